import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { stat, symlink } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { testCluster } from "../support/cluster.ts";
import { task } from "../support/faults.ts";
import { clientOf } from "../support/headers.ts";
import { DELTA_COPY, fragment, type Lake, refusal, VARIANTS } from "../support/lake.ts";
import { lineageOf, otlpReceiver } from "../support/otlp.ts";
import { eventually, metricAt, startProcess, temporaryFolder } from "../support/processes.ts";
import { python } from "../support/python.ts";

const fallbacks = (lake: Lake) => lake.metric("lakegate_task_fallbacks_total");

test("a rewriter gives the same rows, conflicts and errors as work in the coordinator", async () => {
  const cluster = await testCluster();
  const [rewriter, lake] = [await cluster.rewriter(), await cluster.coordinator()];
  for (const variant of VARIANTS) {
    const schema = "id bigint not null, v string";
    const table = await lake.table(
      variant,
      [
        [
          [1, "a"],
          [2, "b"],
          [3, "c"],
        ],
      ],
      { schema },
    );
    await table.update("id = 1", { v: "'x'" }, { readVersion: 1n });
    await table.delete("id = 3", { readVersion: 1n });
    await table.merge([
      [2, "y"],
      [4, "d"],
    ]);
    await table.commit({ fragments: [fragment.add(await table.writeFile([[5, "e"]]))] });
    expect((await refusal(table.delete("id = 2", { readVersion: 1n }))).metadata.row).toContain('"b"');
    expect((await refusal(table.update("id = 1", { id: "NULL" }))).reason).toBe("CONSTRAINT_VIOLATED");
    const expected = [
      [1, "x"],
      [2, "y"],
      [4, "d"],
      [5, "e"],
    ];
    expect([await table.rows(), await table.scan()], variant.name).toEqual([expected, expected]);
  }
  expect(rewriter.faults.calls).toEqual(
    expect.arrayContaining(["run check", "run rewrite", "run mask", "run scan"]),
  );
  expect(await fallbacks(lake)).toBe(0);
  await eventually(async () => expect(await cluster.redis.command("KEYS", "*:input:*")).toEqual([]));
});

test("a conflict check does not queue behind a long rewrite, and a cancelled task that waits never runs", async () => {
  const cluster = await testCluster();
  const [rewriter, lake] = [await cluster.rewriter({ concurrency: 1 }), await cluster.coordinator()];
  // Too much for the quick lane.
  const long = randomBytes(7 * 2 ** 20).toString("base64");
  const busy = await lake.table(DELTA_COPY, [
    [
      [1, long],
      [2, "b"],
    ],
  ]);
  const checked = await lake.table(DELTA_COPY, [[[1, "a"]]]);
  const path = await checked.writeFile([[9, "z"]]);
  const rewriting = rewriter.faults.pause(task("rewrite"));
  const deletion = busy.delete("id = 1");
  await rewriting.reached;

  const controller = new AbortController();
  const waiting = refusal(
    lake.client.statements.append(
      { table: checked.name, rows: await checked.input([[2, long]]) },
      controller,
    ),
  );
  await eventually(async () =>
    expect(await metricAt(rewriter, 'lakegate_task_queue_depth{queue="slow"}')).toBe(1),
  );
  expect(await lake.metric("lakegate_task_queue_depth", { queue: "slow" })).toBe(1);
  const sizeBytes = BigInt((await stat(join(checked.location, path))).size);
  const fragments = [fragment.add(path, { sizeBytes, rowCount: 1n })];
  const conflict = await refusal(
    checked.commit({ readVersion: 0n, readSet: { predicates: ["id = 1"] }, fragments }),
  );
  expect(conflict.metadata).toMatchObject({ tier: "row" });

  controller.abort();
  await waiting;
  await eventually(async () => expect(await cluster.redis.command("KEYS", "*:input:*")).toHaveLength(1));
  rewriter.faults.clear();
  rewriting.resume();
  await deletion;
  await busy.scan();
  expect(rewriter.faults.calls).not.toContain("run write");
});

test("a task that Redis forgets runs again", async () => {
  const cluster = await testCluster();
  const [rewriter, lake] = [await cluster.rewriter(), await cluster.coordinator()];
  const table = await lake.table(DELTA_COPY);
  const writing = rewriter.faults.pause(task("write"));
  const append = table.append([[1, "a"]]);
  await writing.reached;
  await cluster.redis.command("FLUSHALL");
  await append;
  writing.resume();
  await eventually(async () => expect(await metricAt(rewriter, "lakegate_tasks_running")).toBe(0));
  expect([await table.rows(), await fallbacks(lake)]).toEqual([[[1, "a"]], 0]);
  expect(await table.filesOnDisk()).toHaveLength(1);
});

test("the task of a rewriter that vanishes runs on another, without the caller doing anything", async () => {
  const cluster = await testCluster();
  await cluster.redis.command("ACL", "SETUSER", "doomed", "on", ">password", "~*", "+@all");
  const doomed = await cluster.rewriter({ redis: cluster.redis.url.replace("//", "//doomed:password@") });
  const lake = await cluster.coordinator();
  const table = await lake.table(DELTA_COPY);
  const writing = doomed.faults.pause(task("write"));
  const append = table.append([[1, "a"]]);
  await writing.reached;
  const heir = await cluster.rewriter();
  await cluster.redis.command("ACL", "DELUSER", "doomed");
  await append;
  writing.resume();
  expect(heir.faults.calls).toContain("run write");
  expect([await table.rows(), await fallbacks(lake)]).toEqual([[[1, "a"]], 0]);
});

test("a task that keeps going missing fails in the end", async () => {
  const cluster = await testCluster();
  let runs = 0;
  const run = async (_kind: string, _input: unknown, signal: AbortSignal) => {
    runs++;
    await Promise.all([once(signal, "abort"), cluster.redis.command("FLUSHALL")]);
    throw signal.reason;
  };
  await cluster.rewriter({}, { tasks: () => ({ run }) });
  const table = await (await cluster.coordinator()).table(DELTA_COPY);
  expect([(await refusal(table.append([[1, "a"]]))).reason, runs]).toEqual(["REWRITER_UNAVAILABLE", 3]);
});

test("a rewriter that stops finishes its task, and without one the coordinator does the work", async () => {
  const cluster = await testCluster();
  const [rewriter, lake] = [await cluster.rewriter(), await cluster.coordinator()];
  const table = await lake.table(DELTA_COPY);
  const writing = rewriter.faults.pause(task("write"));
  const append = table.append([[1, "a"]]);
  await writing.reached;
  const closed = rewriter.close();
  writing.resume();
  await Promise.all([append, closed]);
  expect(await fallbacks(lake)).toBe(0);
  await table.append([[2, "b"]]);
  expect(await fallbacks(lake)).toBeGreaterThan(0);
  expect(await table.rows()).toEqual([
    [1, "a"],
    [2, "b"],
  ]);
});

test("a rewriter opens only what lies under its own locations", async () => {
  const [cluster, elsewhere] = [await testCluster(), await temporaryFolder()];
  const lake = await cluster.coordinator({ allowLocation: [elsewhere] });
  const rewriter = await cluster.rewriter();
  await symlink(elsewhere, join(cluster.warehouse, "link"));
  const table = "shop.outside";
  await lake.client.tables.createTable({ table, schema: "id bigint", location: "link/outside" });
  const rows = { source: { case: "parquet", value: await python.parquetBytes("id bigint", [[1]]) } } as const;
  expect((await refusal(lake.client.statements.append({ table, rows }))).reason).toBe("LOCATION_NOT_ALLOWED");
  await cluster.rewriter({ allowLocation: [elsewhere] });
  await rewriter.close();
  await lake.client.statements.append({ table, rows });
  expect(await python.deltaRows(join(elsewhere, "outside"))).toEqual([[1]]);
});

test("one trace follows a call through forwarding, the queue and a rewriter", async () => {
  const [{ redis, warehouse }, receiver] = [
    await testCluster({ password: "the-redis-secret" }),
    await otlpReceiver(),
  ];
  const args = [
    "--redis",
    redis.url.replace("//", "//:the-redis-secret@"),
    "--warehouse",
    warehouse,
    "--log-level",
    "debug",
  ];
  const processes = await Promise.all(
    ["serve", "serve", "rewriter"].map((command) => startProcess([command, ...args], { env: receiver.env })),
  );
  const table = "shop.orders";
  await clientOf(processes[0]).tables.createTable({ table, schema: "id bigint" });
  const rows = { source: { case: "parquet", value: await python.parquetBytes("id bigint", [[1]]) } } as const;
  await clientOf(processes[1]).statements.append({ table, rows });
  expect(await Promise.all(processes.map((each) => each.stop("SIGTERM")))).toEqual([0, 0, 0]);

  const spans = receiver.spans();
  const last = spans.find(({ name }) => name === "run write");
  expect(lineageOf(last, spans)).toEqual([
    "lakegate-coordinator: lakegate.v1.StatementService/Append",
    "lakegate-coordinator: forward Append",
    "lakegate-coordinator: lakegate.v1.StatementService/Append",
    "lakegate-coordinator: task write",
    "lakegate-rewriter: run write",
  ]);
  for (const each of processes)
    expect(each.logs()).toContainEqual(expect.objectContaining({ trace_id: last.traceId }));
  expect(JSON.stringify([receiver.requests, processes.map((each) => each.output())])).not.toContain(
    "the-redis-secret",
  );
});
