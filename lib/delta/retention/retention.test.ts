import { mkdir, readdir, rm, symlink, utimes, writeFile } from "node:fs/promises";
import { expect, test, vi } from "vitest";
import { add, alteration, DeltaTable, withFeatures } from "../../../test/support/delta.ts";
import { checkpointName } from "../log/folder.ts";

const DAY_MS = 86_400_000;

async function needed(table: DeltaTable, sinceMs: number) {
  const paths = await table.log.retention.neededPaths(await table.log.latest(), sinceMs);
  return [...paths].map((path) => path.replace(/^deletion_vector.*/, "vector")).sort();
}

async function expire(table: DeltaTable, sinceMs: number, dryRun = false) {
  return table.log.retention.expire(await table.log.latest(), sinceMs, { dryRun });
}

/** Versions 1 to 6, a day apart, each replacing the one file. Even versions have a checkpoint. */
async function aged(properties: Record<string, string> = {}) {
  const table = await DeltaTable.create("id bigint", { "delta.checkpointInterval": "2", ...properties });
  const startMs = table.nowMs;
  for (let version = 1; version <= 6; version++) {
    table.nowMs += DAY_MS;
    const removed = [...(await table.log.latest()).files.values()];
    const added = [await table.file(`${version}.parquet`, [[version]])];
    await table.log.maintain((await table.commit({ operation: "overwrite", added, removed })).snapshot);
  }
  return { table, timeOf: (version: number) => startMs + version * DAY_MS };
}

const filesFrom = (first: number) => [1, 2, 3, 4, 5, 6].filter((n) => n >= first).map((n) => `${n}.parquet`);

test.each([
  ["a.parquet", true],
  ["deletion_vector_1.bin", true],
  ["_change_data/day=1/a.parquet", true],
  ["_day=1/_hour=2/a.parquet", true],
  ["_delta_log/00000000000000000000.json", false],
  ["_delta_log/_sidecars/a.parquet", false],
  ["_lakegate/writers/a=b/1.json", false],
  ["day=1/_SUCCESS", false],
  ["_a=b", false],
  [".a.parquet.crc", false],
  ["metadata/v1.metadata.json", false],
  ["/elsewhere/a.parquet", false],
])("%s is collectable: %s", (path, expected) => {
  expect(new DeltaTable().log.retention.isCollectable(path)).toBe(expected);
});

test("the files of every version since the one that was then the newest are needed", async () => {
  const { table, timeOf } = await aged({ "delta.deletedFileRetentionDuration": "interval 1 hour" });
  expect(table.log.retention.durationMs(await table.log.latest())).toBe(3_600_000);
  expect(await needed(table, timeOf(6))).toEqual(filesFrom(6));
  expect(await needed(table, timeOf(3))).toEqual(filesFrom(3));
  expect(await needed(table, timeOf(3) - 1)).toEqual(filesFrom(2));
  // Version 2 can still be built from its checkpoint, though nothing says when it ended.
  await table.clean(4);
  expect(await needed(table, timeOf(2))).toEqual(filesFrom(1));
});

test("vectors and change files are needed as long as their versions", async () => {
  const table = await DeltaTable.create("id bigint", { "delta.enableDeletionVectors": "true" });
  await table.append("a.parquet", [[1], [2], [3]]);
  await table.mask("a.parquet", [0]);
  const startMs = table.nowMs++;
  await table.mask("a.parquet", [0, 1]);
  const cdc = { path: "_change_data/a%20b.parquet", partitionValues: {}, size: 1, dataChange: false };
  await table.writeCommit(4, { commitInfo: { timestamp: startMs + 2 } }, { cdc });
  await table.writeCommit(5, { commitInfo: { timestamp: startMs + 3 } });
  expect(await needed(table, startMs)).toEqual(["_change_data/a b.parquet", "a.parquet", "vector", "vector"]);
  expect(await needed(table, startMs + 2)).toEqual(["_change_data/a b.parquet", "a.parquet", "vector"]);
  expect(await needed(table, startMs + 3)).toEqual(["a.parquet", "vector"]);
});

test("a writer with a slow clock hides no recent removal, and a link hides no live file", async () => {
  const { table, timeOf } = await aged();
  await symlink(table.location, `${table.location}-link`);
  await table.writeCommit(
    7,
    { commitInfo: { timestamp: 1 } },
    add(`file://${table.location}-link/linked.parquet`),
  );
  expect(await needed(table, timeOf(4))).toEqual([...filesFrom(4), "linked.parquet"]);
});

test("a removal by a writer with a slow clock is as recent as the version before it", async () => {
  const { table, timeOf } = await aged();
  const slow = { commitInfo: { timestamp: timeOf(6) - 2_000 } };
  const remove = { path: "6.parquet", deletionTimestamp: timeOf(6) - 2_000, dataChange: true };
  await table.writeCommit(7, slow, { remove }, add("7.parquet"));
  await table.writeCommit(8, slow);
  expect(await needed(table, timeOf(6) - 1_000)).toEqual([...filesFrom(5), "7.parquet"]);
  expect(await needed(table, timeOf(6))).toEqual(["7.parquet"]);
});

test("a version of a writer with a slow clock does not show at a time before its predecessor", async () => {
  const { table, timeOf } = await aged();
  await table.writeCommit(7, { commitInfo: { timestamp: timeOf(6) - 2_000 } }, add("7.parquet"));
  const versionAt = async (ms: number) => (await table.log.past.asOf(await table.log.latest(), ms)).version;
  expect([await versionAt(timeOf(6) - 1_000), await versionAt(timeOf(6))]).toEqual([5n, 7n]);
});

test("cleanup takes the protocol's files of a version, and no others", async () => {
  const { table, timeOf } = await aged({ "delta.logRetentionDuration": "interval 1 day" });
  const one = "1".padStart(20, "0");
  const others = [`${one}.json.bak`, `${one}.notes.txt`];
  const own = [
    `${one}.crc`,
    `${one}.${"2".padStart(20, "0")}.compacted.json`,
    `${one}.checkpoint.0000000001.0000000002.parquet`,
    `${one}.checkpoint.${crypto.randomUUID()}.json`,
  ];
  for (const name of [...own, ...others]) await writeFile(table.logPath(name), "");
  expect(await expire(table, timeOf(5))).toBe(4);
  expect((await readdir(table.logPath(""))).filter((name) => name.startsWith(one))).toEqual(others);
});

test("an unknown writer feature stops vacuum and cleanup", async () => {
  const table = await DeltaTable.handMade({ protocol: withFeatures(["vacuumProtocolCheck"], ["future"]) });
  await expect(needed(table, 0)).rejects.toThrow("UNSUPPORTED_FEATURE: future");
  await expect(expire(table, 0)).rejects.toThrow("UNSUPPORTED_FEATURE: future");
});

test("cleanup goes oldest first, and stops at a checkpoint that both retentions have passed", async () => {
  const { table, timeOf } = await aged();
  expect(await expire(table, timeOf(6))).toBe(0);
  await table.alter(alteration.property("delta.logRetentionDuration", "interval 1 day"));
  await writeFile(table.logPath(".00000000000000000003.json.crc"), "");
  expect(await expire(table, timeOf(3), true)).toBe(2);
  expect(await expire(table, timeOf(6), true)).toBe(4);

  const deletes = vi.spyOn(table.storage, "delete");
  expect(await expire(table, timeOf(6))).toBe(4);
  expect(deletes.mock.calls.map(([location]) => Number(/\d{20}/.exec(location)))).toEqual([0, 1, 2, 2, 3, 3]);
  await expect(table.log.snapshotAt(3n)).rejects.toThrow("SNAPSHOT_TOO_OLD");
  expect(await table.deltaRs("result = rows(DeltaTable(location, version=4).to_pyarrow_table())")).toEqual([
    [4],
  ]);
  expect(await expire(table, timeOf(6))).toBe(0);

  table.nowMs += 9 * DAY_MS;
  await table.alter(alteration.property("delta.enableExpiredLogCleanup", "false"));
  expect(await expire(table, table.nowMs)).toBe(0);
});

test("cleanup does not rely on a broken checkpoint", async () => {
  const { table, timeOf } = await aged({ "delta.logRetentionDuration": "interval 1 day" });
  await writeFile(table.logPath(checkpointName(4n)), "not Parquet");
  expect(await expire(table, timeOf(5))).toBe(2);
  expect((await table.log.snapshotAt(4n)).files.get("4.parquet")).toBeDefined();
});

test("a sidecar goes once it is old and no checkpoint names it", async () => {
  const table = await DeltaTable.handMade({ protocol: withFeatures(["v2Checkpoint"]) });
  const sidecar = { path: "used.parquet", sizeInBytes: 1, modificationTime: 0 };
  const lines = [...(await table.actions(0)), { checkpointMetadata: { version: 0 } }, { sidecar }];
  const head = await table.log.latest();
  const checkpoint = table.logPath(`${"0".repeat(20)}.checkpoint.${head.tableId}.json`);
  await writeFile(checkpoint, lines.map((line) => JSON.stringify(line)).join("\n"));
  await mkdir(table.logPath("_sidecars"));
  for (const name of ["used", "unused", "young"]) {
    await writeFile(table.logPath(`_sidecars/${name}.parquet`), "x");
    if (name !== "young") await utimes(table.logPath(`_sidecars/${name}.parquet`), 1, 1);
  }
  await writeFile(table.logPath("_sidecars/notes.txt"), "x");
  await utimes(table.logPath("_sidecars/notes.txt"), 1, 1);
  await table.log.retention.expire(head, 0, { dryRun: false });
  expect(await readdir(table.logPath("_sidecars"))).toEqual(["notes.txt", "used.parquet", "young.parquet"]);
});

test("recent history and versions cost one read each, and are not given once storage has lost them", async () => {
  const table = await DeltaTable.handMade({});
  for (let version = 1; version <= 20; version++) await table.writeCommit(version, add(`${version}.parquet`));
  const head = (await table.commit({})).snapshot;
  const versions = async () => {
    const found = [];
    for await (const { version } of table.log.history(head)) found.push(version);
    return found;
  };
  const [reads, lists] = [vi.spyOn(table.storage, "read"), vi.spyOn(table.storage, "list")];
  expect(await versions()).toEqual(Array.from({ length: 22 }, (_, index) => BigInt(21 - index)));
  expect((await table.log.snapshotAt(7n)).files.size).toBe(7);
  expect([reads.mock.calls.length, lists.mock.calls.length]).toEqual([2, 0]);

  await rm(table.location, { recursive: true });
  await table.create("id bigint");
  expect(await versions()).toEqual([]);
  await expect(table.log.snapshotAt(7n)).rejects.toThrow("VERSION_NOT_FOUND");
});
