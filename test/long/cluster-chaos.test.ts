import { randomUUID } from "node:crypto";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import { expect, onTestFinished, test } from "vitest";
import { type Connection, TableFormat } from "../../clients/typescript/index.ts";
import { clientOf } from "../support/headers.ts";
import { startMinio } from "../support/minio.ts";
import { eventually, type LakegateProcess, metricAt, startProcess } from "../support/processes.ts";
import { python } from "../support/python.ts";
import { TestRedis } from "../support/redis.ts";

const SCHEMA = "id bigint, n bigint";
const TABLES = { "chaos.delta": TableFormat.DELTA, "chaos.iceberg": TableFormat.ICEBERG };
const COUNTER_ROW = 0;

const rowsOf = async (rows: number[][]) =>
  ({ source: { case: "parquet", value: await python.parquetBytes(SCHEMA, rows) } }) as const;

/** A job that resends with the same request id, to the next coordinator, until it has an answer. */
class Writer {
  readonly table: string;
  readonly kind: string;
  readonly acknowledged: { requestId: string; version: bigint; row?: number }[] = [];
  readonly finished: Promise<void>;
  failure: unknown;
  #isStopping = false;
  static #rows = 0;

  constructor(table: string, kind: "append" | "increment", clients: Connection[], home: number) {
    this.table = table;
    this.kind = kind;
    this.finished = this.#run(kind, clients, home).catch((error) => {
      this.failure = error;
    });
  }

  stop(): Promise<void> {
    this.#isStopping = true;
    return this.finished;
  }

  async #run(kind: "append" | "increment", clients: Connection[], home: number): Promise<void> {
    while (!this.#isStopping) {
      const row = kind === "append" ? ++Writer.#rows : undefined;
      const rows = row === undefined ? undefined : await rowsOf([[row, 0]]);
      const [requestId, sentAt] = [randomUUID(), timestampNow()];
      for (let tries = 0; ; tries++) {
        const { statements } = clients[(home + tries) % clients.length];
        const common = { table: this.table, requestId, firstSentAt: tries > 0 ? sentAt : undefined };
        const options = { timeoutMs: 120_000 };
        const reply = await (rows
          ? statements.append({ ...common, rows }, options)
          : statements.update({ ...common, where: `id = ${COUNTER_ROW}`, set: { n: "n + 1" } }, options)
        ).catch((error) => {
          if (!["UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED"].includes(error.code) || tries > 100)
            throw error;
        });
        if (!reply) continue;
        this.acknowledged.push({ requestId, version: reply.version, row });
        break;
      }
    }
  }
}

/** Waits until each of these writers has had two more commits, the second of which began after now. */
async function progress(writers: readonly Writer[]): Promise<void> {
  const goals = writers.map(({ acknowledged }) => acknowledged.length + 2);
  await eventually(() =>
    expect(
      writers.filter((each, index) => !each.failure && each.acknowledged.length < goals[index]),
    ).toHaveLength(0),
  );
  for (const { failure } of writers) if (failure) throw failure;
}

/** Freezes the rewriter to look at its log, until it is caught with a task begun and not ended. */
async function killMidTask(rewriter: LakegateProcess): Promise<void> {
  const count = (message: string) => rewriter.logs().filter(({ msg }) => msg === message).length;
  const isBusy = () => count("task started") > count("task ended");
  await eventually(async () => {
    expect(isBusy()).toBe(true);
    rewriter.signal("SIGSTOP");
    await expect(
      fetch(`http://${rewriter.httpAddress}/healthz`, { signal: AbortSignal.timeout(200) }),
    ).rejects.toThrow();
    if (!isBusy()) rewriter.signal("SIGCONT");
    expect(isBusy()).toBe(true);
  });
  await rewriter.stop("SIGKILL");
}

const READ_FROM_S3 = `
  location, is_delta, env = args
  if is_delta:
      from deltalake import DeltaTable
      found = DeltaTable(location, storage_options={**env, "AWS_ALLOW_HTTP": "true"}).to_pyarrow_table()
  else:
      from pyiceberg.table import StaticTable
      found = StaticTable.from_metadata(location, {
          "s3.endpoint": env["AWS_ENDPOINT_URL"], "s3.region": env["AWS_REGION"],
          "s3.access-key-id": env["AWS_ACCESS_KEY_ID"], "s3.secret-access-key": env["AWS_SECRET_ACCESS_KEY"],
      }).scan().to_arrow()
  result = sorted([row["id"], row["n"]] for row in found.to_pylist())`;

test("every acknowledged commit is there exactly once, whatever is killed, paused or emptied", async () => {
  // The readers' own process inherits this.
  process.env.AWS_EC2_METADATA_DISABLED = "true";
  const [redis, minio] = await Promise.all([TestRedis.start(), startMinio()]);
  onTestFinished(async () => void (await Promise.all([redis.stop(), minio.stop()])));
  const env = { ...minio.env, LAKEGATE_WAREHOUSE: `s3://${minio.bucket}/tables`, LAKEGATE_REDIS: redis.url };
  const startRewriter = () => startProcess(["rewriter", "--log-level", "debug"], { env });
  const rewriters = await Promise.all([startRewriter(), startRewriter()]);
  const coordinators = await Promise.all([0, 1].map(() => startProcess(["serve"], { env })));
  const clients = coordinators.map((each) => clientOf(each));
  const ownedBy = (index: number) =>
    eventually(async () => {
      for (const table in TABLES) expect(await redis.ownerOf(table)).toBe(coordinators[index].address);
    });

  for (const [table, format] of Object.entries(TABLES)) {
    await clients[0].tables.createTable({ table, format, schema: SCHEMA });
    await clients[0].statements.append({ table, rows: await rowsOf([[COUNTER_ROW, 0]]) });
  }
  const atHome = [0, 1].map((home) =>
    Object.keys(TABLES).flatMap((table) =>
      (["append", "increment"] as const).map((kind) => new Writer(table, kind, clients, home)),
    ),
  );
  const writers = atHome.flat();
  onTestFinished(() => {
    for (const writer of writers) writer.stop();
  });
  await progress(writers);
  await ownedBy(0);
  expect(await metricAt(coordinators[1], 'lakegate_forwarded_total{outcome="answered"}')).toBeGreaterThan(0);
  expect(await metricAt(coordinators[0], "lakegate_task_fallbacks_total")).toBe(0);

  // The owner is killed. Its leases run out within ten seconds by Redis's own clock, and are taken.
  await coordinators[0].stop("SIGKILL");
  for (const key of await redis.command("KEYS", "lakegate:*:lease:*")) {
    expect(await redis.command("PTTL", key)).toBeLessThan(8_000);
  }
  await ownedBy(1);
  await progress(writers);
  coordinators[0] = await startProcess(["serve", "--listen", coordinators[0].address], { env });
  // Until their channel has connected again, its writers go straight to the owner.
  await eventually(async () =>
    expect(await metricAt(coordinators[0], 'lakegate_forwarded_total{outcome="answered"}')).toBeGreaterThan(
      0,
    ),
  );
  await progress(writers);

  // The new owner is paused past its leases, with calls in its hands, and then goes on with them.
  coordinators[1].signal("SIGSTOP");
  await ownedBy(0);
  await progress(atHome[0]);
  expect(await metricAt(coordinators[0], 'lakegate_forwarded_total{outcome="lost"}')).toBeGreaterThan(0);
  coordinators[1].signal("SIGCONT");
  await eventually(async () => expect(await metricAt(coordinators[1], "lakegate_leases_held")).toBe(0));
  await progress(writers);

  await killMidTask(rewriters[0]);
  await progress(writers);

  await redis.kill();
  await progress(writers);
  await redis.revive();
  const tasksBefore = rewriters[1].logs().length;
  await eventually(async () => {
    for (const table in TABLES) expect(await redis.ownerOf(table)).not.toBeNull();
    expect(rewriters[1].logs().slice(tasksBefore)).toContainEqual(
      expect.objectContaining({ msg: "task ended" }),
    );
  });
  await progress(writers);

  await Promise.all(writers.map((writer) => writer.stop()));
  expect(writers.flatMap(({ failure }) => failure ?? [])).toEqual([]);
  for (const [table, format] of Object.entries(TABLES)) {
    const acknowledged = writers.filter((each) => each.table === table).flatMap((each) => each.acknowledged);
    const appended = acknowledged.flatMap(({ row }) => row ?? []).sort((left, right) => left - right);
    const { location, metadataLocation } = (await clients[0].tables.getTable({ table })).table;
    const rows = await python.run(READ_FROM_S3, [
      metadataLocation || location,
      format === TableFormat.DELTA,
      minio.env,
    ]);
    expect(rows).toEqual([
      [COUNTER_ROW, acknowledged.length - appended.length],
      ...appended.map((row) => [row, 0]),
    ]);

    const inHistory: string[] = [];
    for (let pageToken: string | undefined; pageToken !== ""; ) {
      const page = await clients[1].tables.listHistory({ table, pageToken });
      for (const { version, transactions } of page.commits) {
        inHistory.push(
          ...transactions.flatMap(({ requestId }) => (requestId ? `${requestId} ${version}` : [])),
        );
      }
      pageToken = page.nextPageToken;
    }
    expect(inHistory.sort()).toEqual(
      acknowledged.map(({ requestId, version }) => `${requestId} ${version}`).sort(),
    );
  }
  const survivors = [...coordinators, rewriters[1]];
  expect(survivors.flatMap((each) => each.logs().filter(({ level }) => level === "error"))).toEqual([]);
  expect(await Promise.all(survivors.map((each) => each.stop("SIGTERM")))).toEqual([0, 0, 0]);
});
