import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFile, readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { keyedRows } from "../integration/writer-support.ts";
import { event, keyChange, UNAVAILABLE } from "../support/change-events.ts";
import { runCli, spawnCli } from "../support/cli.ts";
import { startKafka } from "../support/debezium.ts";
import {
  DELTA_VECTORS,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  ICEBERG_VECTORS,
  Lake,
  type TestTable,
  VARIANTS,
} from "../support/lake.ts";
import { eventually, temporaryFolder } from "../support/processes.ts";
import { sortRows } from "../support/rows.ts";
import { startSpark } from "../support/spark.ts";
import { projectPath } from "../support/worker.ts";

const KILLS = 6;
const CHANGES_PER_KILL = 150;
const schema = "id bigint, v string, big string";

let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start();
});
afterAll(() => lake.stop());

/** A table that changes, and the events of that. */
class Source {
  readonly rows = new Map<number, [number, string, string]>();
  /** The events that change a row. */
  count = 0;
  #step = 0;

  next(changesKeys: boolean): { id: number; text: string }[] {
    return Array.from({ length: CHANGES_PER_KILL }, () => this.#change(changesKeys)).flat();
  }

  #change(changesKeys: boolean): { id: number; text: string }[] {
    const step = ++this.#step;
    const [id, v] = [(step * step + (step >> 2)) % 53, `v${step}`];
    const big = this.rows.get(id)?.[2];
    this.rows.delete(id);
    this.count++;
    let texts = [event("d", { id }), "null"];
    if (big !== undefined && changesKeys && step % 7 === 0) {
      this.rows.set(1000 + step, [1000 + step, v, big]);
      this.count++;
      texts = keyChange({ id }, { id: 1000 + step, v, big: UNAVAILABLE });
    } else if (big === undefined || step % 5 !== 0) {
      this.rows.set(id, [id, v, big ?? `big ${step}`]);
      texts = [
        big === undefined
          ? event("c", { id, v, big: `big ${step}` })
          : event("u", { id, v, big: UNAVAILABLE }),
      ];
    }
    return texts.map((text) => ({ id, text }));
  }
}

/** Upserts hide an event that came twice, but the commits' counts do not. */
async function appliedTo(table: TestTable): Promise<number> {
  const { commits } = await lake.client.tables.listHistory({ table: table.name });
  return commits
    .flatMap(({ transactions }) => transactions)
    .reduce((sum, each) => sum + Number(each.rowsInserted + each.rowsUpdated + each.rowsDeleted), 0);
}

async function killAtWork(table: TestTable, start: () => ChildProcess, round: number): Promise<void> {
  const version = await table.version();
  const child = start();
  const ended = once(child, "close");
  const stderr = text(child.stderr as Readable);
  await eventually(async () =>
    expect(child.exitCode !== null || (await table.version()) > version).toBe(true),
  );
  if (child.exitCode) throw new Error(await stderr);
  await delay(round * 23);
  child.kill("SIGKILL");
  await ended;
}

async function expectMirrored(table: TestTable, source: Source): Promise<void> {
  await eventually(async () => expect(await appliedTo(table)).toBeGreaterThanOrEqual(source.count));
  expect(await keyedRows(table)).toEqual(sortRows([...source.rows.values()]));
  expect(await appliedTo(table)).toBe(source.count);
}

test.each([
  ...VARIANTS.map((variant) => ({ variant, from: "a file" })),
  { variant: ICEBERG_COPY, from: "standard input" },
])("mirror applies each event of $from once, across kills: $variant.name", async ({ variant, from }) => {
  const [table, source] = [await lake.table(variant, [], { schema }), new Source()];
  const file = join(await temporaryFolder(), "events.jsonl");
  const grow = () =>
    appendFile(
      file,
      source
        .next(true)
        .map(({ text }) => `${text}\n`)
        .join(""),
    );
  const args = ["mirror", table.name, "--key", "id", "--batch", "40", "--server", lake.server.address];
  await writeFile(file, "");
  for (let round = 0; round < KILLS; round++) {
    await grow();
    const input = await readFile(file);
    await killAtWork(
      table,
      () => (from === "a file" ? spawnCli([...args, file, "--follow"]) : spawnCli(args, { input })),
      round,
    );
  }
  const follower = spawnCli([...args, file, "--follow"]);
  onTestFinished(() => void follower.kill("SIGKILL"));
  await expectMirrored(table, source);
  // The file is emptied, as by a rotation of logs.
  await writeFile(file, "");
  await grow();
  await expectMirrored(table, source);
  follower.kill("SIGINT");
  expect(await once(follower, "exit")).toEqual([0, null]);
});

test("Spark reads the manual's example where it leaves equality deletes, which PyIceberg cannot", async () => {
  const spark = await startSpark({ conf: { "spark.sql.catalog.iceberg.warehouse": lake.warehouse } });
  onTestFinished(() => spark.stop());
  for (const variant of [ICEBERG_POSITIONS, ICEBERG_VECTORS]) {
    const table = await lake.table(variant, [], {
      schema: "id bigint, price decimal(10,2), placed date, note string",
    });
    const args = [
      "mirror",
      table.name,
      projectPath("examples/mirror/events.jsonl"),
      "--key",
      "id",
      "--server",
      lake.server.address,
    ];
    expect((await runCli([...args, "--source-table", "sales.orders"])).stderr).toContain(
      "every event was skipped, being of tables such as shop.public.orders",
    );
    expect(await runCli([...args, "--source-table", "orders", "--from-start", "--batch", "1"])).toMatchObject(
      { code: 0 },
    );
    expect(await spark.sql(`SELECT * FROM iceberg.${table.name}`)).toEqual([
      [1, "15.00", "2026-03-01", "Ring twice", null],
      [3, "7.50", "2026-03-02", null, true],
      [20, "5.00", "2026-03-01", "For the café", null],
    ]);
    expect(await spark.sql(`SELECT DISTINCT content FROM iceberg.${table.name}.delete_files`)).toEqual([[2]]);
  }
});

test("the Kafka example applies each message once, across kills", async () => {
  const broker = await startKafka();
  const example = projectPath("examples/kafka-mirror/mirror.js");
  const { Kafka, logLevel, Partitioners } = createRequire(example)("kafkajs");
  const kafka = new Kafka({ brokers: [broker], logLevel: logLevel.NOTHING, retry: { retries: 10 } });
  const [admin, producer] = [
    kafka.admin(),
    kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner }),
  ];
  await producer.connect();
  onTestFinished(() => Promise.all([admin.disconnect(), producer.disconnect()]).then(() => {}));
  for (const [variant, numPartitions] of [
    [DELTA_VECTORS, 3],
    [ICEBERG_COPY, 1],
  ] as const) {
    const [table, source, topic] = [
      await lake.table(variant, [], { schema }),
      new Source(),
      `orders-${numPartitions}`,
    ];
    await admin.createTopics({ topics: [{ topic, numPartitions }], waitForLeaders: false });
    const env = { ...process.env, LAKEGATE_SERVER: lake.server.address };
    const start = () =>
      spawn(process.execPath, [example, broker, topic, table.name, "id"], {
        env,
        stdio: ["ignore", "ignore", "pipe"],
      });
    for (let round = 0; round < KILLS; round++) {
      const messages = source
        .next(numPartitions === 1)
        .map(({ id, text }) => ({ key: String(id), value: text === "null" ? null : text }));
      await producer.send({ topic, messages });
      await killAtWork(table, start, round);
    }
    const last = start();
    onTestFinished(() => void last.kill("SIGKILL"));
    await expectMirrored(table, source);
    const ends: { partition: number; high: string }[] = await admin.fetchTopicOffsets(topic);
    await eventually(async () => {
      const { status } = await lake.client.writers.getWriter({ table: table.name, writer: `kafka/${topic}` });
      expect(JSON.parse(status?.state ?? "")).toEqual(
        Object.fromEntries(ends.map(({ partition, high }) => [partition, high])),
      );
    });
    last.kill("SIGKILL");
  }
});
