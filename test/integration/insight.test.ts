import { readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, afterEach, describe, expect, onTestFinished, test } from "vitest";
import { Lakegate } from "../../clients/typescript/index.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { runCli } from "../support/cli.ts";
import { Faults, task } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  fragment,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  Lake,
  refusal,
} from "../support/lake.ts";
import { optimize, range, vacuum } from "../support/lifecycle.ts";
import { Holder } from "./writer-support.ts";

const faults = new Faults();
const lake = await Lake.start({}, faults.seams);
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const { insight, tables } = lake.client;
const healthOf = (table, more = {}) =>
  table.lake.client.insight.getTableHealth({ table: table.name, ...more });
const fileOf = (start: number) => range(4, start).map((id) => [id, `v${id}`]);

async function bytesBelow(folder: string, paths?: string[]): Promise<bigint> {
  const stats = await Promise.all(
    (paths ?? (await readdir(folder, { recursive: true }))).map((path) => stat(join(folder, path))),
  );
  return BigInt(stats.reduce((sum, each) => sum + (each.isFile() ? each.size : 0), 0));
}

describe.each([DELTA_VECTORS, ICEBERG_POSITIONS])("$name", (variant) => {
  test("health leads from optimize to vacuum to nothing, and its bytes are those on the disk", async () => {
    const table = await lake.table(variant, [fileOf(0), fileOf(10), fileOf(20)]);
    await table.delete("id IN (1, 2, 11)");
    const live = (await table.files()).map(({ path }) => path);
    expect(await healthOf(table)).toMatchObject({
      version: 4n,
      files: 3n,
      smallFiles: 3n,
      rows: 9n,
      deletedRows: 3n,
      reclaimableBytes: 0n,
      retainedBytes: 0n,
      bytes: await bytesBelow(table.location, live),
      step: "optimize",
      advice: [{ isPressing: true }],
      notes: [],
    });
    expect(await table.rows()).toHaveLength(9);

    const replaced = await bytesBelow(table.location, await table.filesOnDisk());
    await optimize(table);
    expect(await healthOf(table)).toMatchObject({
      files: 1n,
      deletedRows: 0n,
      deleteFiles: 0n,
      retainedBytes: replaced,
      step: "none",
    });

    const environment = { ...systemEnvironment, now: () => Date.now() + 8 * 86_400_000 };
    const later = table.through(await Lake.start({ warehouse: lake.warehouse }, { environment }));
    onTestFinished(() => later.lake.stop());
    expect(await healthOf(later)).toMatchObject({
      reclaimableBytes: replaced,
      retainedBytes: 0n,
      step: "vacuum",
    });
    expect(await later.lake.metric("lakegate_tables_open")).toBe(0);
    expect((await vacuum(later)).bytesDeleted).toBe(replaced);
    expect(await healthOf(later)).toMatchObject({ reclaimableBytes: 0n, step: "none", advice: [] });
  });

  test("metadata is all that the folder holds besides data", async () => {
    const table = await lake.table(variant, [fileOf(0)]);
    const other = table.through(await Lake.start({ warehouse: lake.warehouse }));
    onTestFinished(() => other.lake.stop());
    // A commit's own records may follow its reply.
    const isWhole = async () => {
      const { bytes, metadataBytes } = await healthOf(other);
      return metadataBytes > 0n && bytes + metadataBytes === (await bytesBelow(table.location));
    };
    await expect.poll(isWhole, { timeout: 30_000 }).toBe(true);
  });

  test("history counts a job's rows where its files tell, and a sample shows what any version changed", async () => {
    const table = await lake.table(variant);
    const [first, second] = [
      await table.writeFile(fileOf(0)),
      await table.writeFile([
        [0, "v0"],
        [9, "new"],
      ]),
    ];
    await table.commit({ fragments: [fragment.add(first)] });
    await table.commit({ readVersion: 1n, fragments: [fragment.deleteRows(first, [1, 2])] });
    await table.commit({ readVersion: 2n, fragments: [fragment.rewrite(first, [second])] });
    const { commits } = await tables.listHistory({ table: table.name, pageSize: 3 });
    expect(commits.map(({ transactions: [each] }) => [each.rowsInserted, each.rowsDeleted])).toEqual([
      [0n, 0n],
      [0n, 2n],
      [4n, 0n],
    ]);
    const changesOf = async (version: bigint) =>
      (await insight.sampleRows({ table: table.name, version, changes: true })).rows
        .map(({ changeType, cells }) => `${changeType} ${cells[1].text}`)
        .sort();
    expect(await changesOf(2n)).toEqual(["delete v1", "delete v2"]);
    expect(await changesOf(3n)).toEqual(["delete v3", "insert new"]);
    expect(await changesOf(0n)).toEqual([]);
  });

  test("history starts at any version, and pages on from there", async () => {
    const table = await lake.table(
      variant,
      range(5).map((id) => [[id, "v"]]),
    );
    const other = await Lake.start({ warehouse: lake.warehouse });
    onTestFinished(() => other.stop());
    for (const { client } of [lake, other]) {
      const page = async (request) => {
        const { commits, nextPageToken } = await client.tables.listHistory({
          table: table.name,
          pageSize: 2,
          ...request,
        });
        return [commits.map(({ version }) => Number(version)), nextPageToken];
      };
      expect(await page({ fromVersion: 4n })).toEqual([[4, 3], "2"]);
      expect((await page({ fromVersion: 4n, pageToken: "2" }))[0]).toEqual([2, 1]);
      expect(await page({ fromVersion: 99n })).toEqual([[5, 4], "3"]);
      expect(await page({ fromVersion: -1n })).toEqual([[], ""]);
    }
  });
});

test("files that are alone in their partitions are small, but no step would help", async () => {
  const table = await lake.table(ICEBERG_COPY, [fileOf(0)], { partitionBy: ["v"] });
  expect(await healthOf(table)).toMatchObject({ files: 4n, smallFiles: 4n, step: "none" });
});

test("a table that forbids vacuum says so, and gives the other figures", async () => {
  const table = await lake.table(ICEBERG_COPY, [fileOf(0)], { properties: { "gc.enabled": "false" } });
  const health = await healthOf(table);
  expect([health.rows, health.reclaimableBytes]).toEqual([4n, undefined]);
  expect(health.notes).toEqual([expect.stringMatching(/^Vacuum is refused .*gc\.enabled/)]);
});

test("a table that has lost a file is damaged, and the note names the file", async () => {
  const table = await lake.table(DELTA_COPY, [fileOf(0)]);
  const [{ path }] = await table.files();
  expect((await healthOf(table)).isDamaged).toBe(false);
  await rm(join(table.location, path));
  expect(await healthOf(table)).toMatchObject({ isDamaged: true, notes: [expect.stringContaining(path)] });
});

test("a sample has live rows as exact text, and opens no more files than it needs", async () => {
  const schema = "id bigint, v string, price decimal(38,2), tags array<bigint>";
  const table = await lake.table(DELTA_VECTORS, [], { schema });
  await table.append([
    [1, "é".repeat(300), null, null],
    [2, null, null, null],
    [3, "gone", null, null],
  ]);
  await table.update("id = 2", {
    price: "123456789012345678901234567890.12",
    tags: "array(9007199254740993)",
  });
  await table.delete("id = 3");
  const sample = async (request) =>
    (await insight.sampleRows({ table: table.name, ...request })).rows
      .map(({ cells }) => cells.map(({ text }) => text))
      .sort();
  expect(await sample({})).toEqual([
    ["1", `${"é".repeat(200)}...`, undefined, undefined],
    ["2", undefined, "123456789012345678901234567890.12", "[9007199254740993]"],
  ]);
  expect(await sample({ version: 1n, where: "id > 2" })).toEqual([["3", "gone", undefined, undefined]]);
  expect(await sample({ version: 0n })).toEqual([]);
  expect((await refusal(sample({ limit: 201 }))).reason).toBe("LIMIT_EXCEEDED");

  const documents = await lake.table(DELTA_COPY, [], { schema: "id bigint, v variant" });
  await lake.client.statements.append({
    table: documents.name,
    rows: await table.input([[1, '{"a":[1.50,null]}']], "id bigint, v string"),
  });
  expect((await insight.sampleRows({ table: documents.name })).rows[0].cells[1].text).toMatch(
    /^\{"a":\[1\.50?,null\]\}$/,
  );

  const scattered = await lake.table(DELTA_COPY, [range(260).map((id) => [id, `v${id}`])], {
    partitionBy: ["v"],
  });
  faults.clear();
  expect((await insight.sampleRows({ table: scattered.name, limit: 3 })).rows).toHaveLength(3);
  expect(faults.calls.filter((call) => call === "run sample")).toHaveLength(1);
});

test("running work is listed with its progress, until it ends", async () => {
  const table = await lake.table(DELTA_COPY, [fileOf(0), fileOf(0)], { partitionBy: ["v"] });
  const bin = faults.pause(task("rewrite"));
  const optimizing = optimize(table);
  await bin.reached;
  await expect
    .poll(async () => (await insight.listWork({})).work, { timeout: 20_000 })
    .toMatchObject([{ table: table.name, operation: "Optimize", progress: { done: 3n, total: 4n } }]);
  expect((await insight.listWork({ ofTable: "test.other" })).work).toEqual([]);
  const { stdout } = await runCli(["work", "--server", lake.server.address]);
  expect(stdout).toMatch(/Optimize .* 3 of 4 bins rewritten/);
  bin.resume();
  await optimizing;
  expect((await insight.listWork({})).work).toEqual([]);
});

test("a writer lags from its oldest waiting epoch, or else from its last commit", async () => {
  const job = await Holder.open(await lake.table(DELTA_COPY));
  expect((await job.status()).lagsSince).toBeUndefined();
  const startSeconds = BigInt(Math.floor(Date.now() / 1000));
  await job.write(1, [[1, "a"]]);
  const { committedAt, lagsSince } = await job.status();
  expect([committedAt.seconds >= startSeconds, lagsSince]).toEqual([true, committedAt]);
  await job.prepare(2);
  await job.prepare(3);
  const status = await job.status();
  expect(status.lagsSince).toEqual(status.prepared[0].preparedAt);
});

test("the client and the commands reach each call, and health takes a pattern", async () => {
  for (const table of ["Zoo.Apes", "zoo.bats", "farm.apes"])
    await tables.createTable({ table, schema: "id bigint, v string" });
  const client = new Lakegate(lake.server.address, { writer: "keeper" });
  onTestFinished(() => client.close());
  expect((await client.listTables("", "zOO*PE")).map(({ name }) => name)).toEqual(["Zoo.Apes"]);
  const bats = await client.table("zoo.bats");
  for (const id of [1, 2]) await bats.append([{ id, v: "a" }]);
  await refusal(bats.delete({ where: "id = 2", readVersion: 1n }));
  const [{ id }] = await bats.conflicts({ loser: "keeper" });
  expect((await bats.conflict(id)).conflict.row).toBe('{"id":2,"v":"a"}');
  expect((await refusal(bats.conflict("other"))).reason).toBe("CONFLICT_NOT_FOUND");
  expect([(await bats.health()).files, (await bats.sample({ limit: 1 })).rows.length]).toEqual([2n, 1]);
  expect((await bats.activity({ spanMs: 120_000 })).periods).toHaveLength(2);
  expect([(await client.listWork()).work, (await client.getCaller()).rights]).toEqual([
    [],
    ["read", "write", "admin"],
  ]);

  const lakegate = async (line: string) =>
    (await runCli([...line.split(" "), "--server", lake.server.address])).stdout;
  expect(await lakegate("health zoo.bats")).toMatch(/small files +2 .*`lakegate optimize zoo.bats`/s);
  expect((await lakegate("health *.*s")).trim().split("\n")).toEqual([
    expect.stringMatching(/^Zoo.Apes: 0 files .* no step would help$/),
    expect.stringMatching(/^farm.apes: /),
    expect.stringMatching(/^zoo.bats: 2 files \(2 small\), 0 deleted rows, .* could use optimize$/),
  ]);
  expect(await lakegate("activity zoo.bats")).toMatch(/^keeper +keeper +1 /m);
  expect(await lakegate(`conflicts zoo.bats --id ${id}`)).toMatch(/row +\{"id":2.*write-serializable/s);
  expect(await lakegate("sample zoo.bats --where id=1")).toMatch(/^1 +a$/m);
  expect(await lakegate("whoami")).toContain("authentication is off");
});
