import { readdir, rm, writeFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { add, DeltaTable, pathsOf, withFeatures } from "../../../test/support/delta.ts";
import { python } from "../../../test/support/python.ts";
import { checkpointName } from "../log/folder.ts";
import { MAX_CACHED_FILES } from "../snapshot/file.ts";

const EVERY_VERSION = { "delta.checkpointInterval": "1" };

async function checkpoint(table: DeltaTable): Promise<string> {
  const snapshot = await table.log.latest();
  await table.log.maintain(snapshot);
  return table.logPath(checkpointName(snapshot.version));
}

/** By pyarrow: the values of a Python expression over `a`, each action of one kind. */
function pick(path: string, action: string, expression: string) {
  return python.run(
    `result = sorted(${expression} for a in pq.read_table(args)["${action}"].to_pylist() if a)`,
    path,
  );
}

test.each([
  ["classic", {}],
  ["v2", { "delta.checkpointPolicy": "v2" }],
  ["struct", { "delta.checkpoint.writeStatsAsStruct": "true" }],
])("after a %s checkpoint the earlier commits can go", async (kind, properties) => {
  const features = { "delta.enableDeletionVectors": "true", "delta.enableRowTracking": "true" };
  const table = await DeltaTable.create(
    "id bigint, p string",
    { ...EVERY_VERSION, ...features, ...properties },
    ["p"],
  );
  await table.append("a b.parquet", [[1], [2]], { partition: ["x"], columns: { id: { min: 1n, max: 2n } } });
  await table.append("c.parquet", [[3]], { partition: [null] });
  const { snapshot } = await table.mask("a b.parquet", [0]);
  const path = await checkpoint(table);
  await table.clean(4);

  expect(await table.rows()).toEqual([
    [2, "x"],
    [3, null],
  ]);
  const reopened = await table.log.latest();
  for (const file of snapshot.files.values()) expect(reopened.files.get(file.path)).toEqual(file);
  expect([reopened.metadataKey, reopened.protocolKey]).toEqual([snapshot.metadataKey, snapshot.protocolKey]);
  expect(await table.statistics("a b.parquet", "id")).toEqual({ min: 1n, max: 2n });
  expect(await python.run('result = "checkpointMetadata" in pq.read_schema(args).names', path)).toBe(
    kind === "v2",
  );
  const next = await table.append("d.parquet", [[4]], { partition: ["y"] });
  expect(next.snapshot.files.get("d.parquet").firstRowId).toBe(3n);
  expect(await table.rows("id > 2")).toEqual([
    [3, null],
    [4, "y"],
  ]);
});

test("checkpoints come at the interval, counted from anyone's last", async () => {
  const table = await DeltaTable.create("id bigint", { "delta.checkpointInterval": "3" });
  for (let version = 1; version <= 8; version++) {
    await table.log.maintain((await table.append(`${version}.parquet`, [[version]])).snapshot);
    if (version === 4) await table.deltaRs("DeltaTable(location).create_checkpoint()");
  }
  const names = (await readdir(table.logPath(""))).filter((name) => name.endsWith(".parquet"));
  expect(names.sort()).toEqual([3n, 4n, 7n].map(checkpointName));
});

test("tombstones pass from one checkpoint to the next until they expire or the file returns", async () => {
  const table = await DeltaTable.create("id bigint", {
    ...EVERY_VERSION,
    "delta.deletedFileRetentionDuration": "2 days",
  });
  for (const name of ["old", "young", "back"]) await table.append(name, [[1]]);
  await table.remove("old");
  table.nowMs += 86_400_000;
  await table.remove("young");
  await table.remove("back");
  expect(await pick(await checkpoint(table), "remove", 'a["path"]')).toEqual(["back", "old", "young"]);
  await table.clean(6);
  table.nowMs += 86_400_001;
  await table.append("back", [[1]]);
  expect(await pick(await checkpoint(table), "remove", 'a["path"]')).toEqual(["young"]);
});

test("application transactions, domains and tags are kept", async () => {
  const domain = (name: string, removed: boolean) => ({
    domainMetadata: { domain: name, configuration: "{}", removed },
  });
  const table = await DeltaTable.handMade(
    { protocol: withFeatures([], ["domainMetadata"]), metadata: { configuration: EVERY_VERSION } },
    domain("kept", false),
    domain("gone", false),
    add("a", { tags: { k: "v" } }),
  );
  await table.writeCommit(1, '{"txn":{"appId":"job","version":9007199254740993}}', domain("gone", true));
  await checkpoint(table);
  await table.clean(2);
  await table.commit({ operation: "empty" });
  const path = await checkpoint(table);
  expect(await pick(path, "domainMetadata", 'a["domain"]')).toEqual(["kept"]);
  expect(await pick(path, "add", 'dict(a["tags"])')).toEqual([{ k: "v" }]);
  expect(await table.deltaRs('result = str(DeltaTable(location).transaction_version("job"))')).toBe(
    "9007199254740993",
  );
});

test("statistics held only as structs are exact", async () => {
  const properties = {
    "delta.checkpoint.writeStatsAsStruct": "true",
    "delta.checkpoint.writeStatsAsJson": "false",
  };
  const schema =
    "l bigint, d decimal(38,10), c decimal(2,2), f float, n struct<`s'`: string>, day date, t timestamp, z timestamp_ntz, p timestamp";
  const table = await DeltaTable.create(schema, { ...EVERY_VERSION, ...properties }, ["p"]);
  const columns = {
    l: { min: -9007199254740993n, max: 9007199254740993n, nullCount: 0 },
    d: { min: -1n, max: 10n ** 38n - 1n },
    c: { min: -5n, max: 50n },
    f: { min: Math.fround(1e-30), max: Math.fround(1.1), nanCount: 0 },
    "n.s'": { min: '"\n', max: "é", nullCount: 1 },
    day: { min: -1n, max: 20000n },
    t: { min: -1000n, max: 1000n },
    z: { min: -1000n, max: 1000n },
  };
  await table.append("a.parquet", [Array(8).fill(null)], { columns, partition: [1n] });
  const readAll = () => Promise.all(Object.keys(columns).map((name) => table.statistics("a.parquet", name)));
  const before = await readAll();
  const path = await checkpoint(table);
  await table.clean(2);

  expect(before[1]).toEqual(columns.d);
  expect(await readAll()).toEqual(before);
  expect(
    await pick(
      path,
      "add",
      '["stats" in a, str(a["stats_parsed"]["maxValues"]["d"]), a["partitionValues_parsed"]["p"].microsecond]',
    ),
  ).toEqual([[false, "9999999999999999999999999999.9999999999", 1]]);
});

test("a checkpoint by delta-rs is read, and its tombstones are carried on", async () => {
  const table = await DeltaTable.create("id bigint", EVERY_VERSION);
  await table.append("gone.parquet", [[1]]);
  await table.append("kept.parquet", [[2]], { columns: { id: { min: 2n, max: 2n, nullCount: 0 } } });
  await table.remove("gone.parquet");
  await table.deltaRs("DeltaTable(location).create_checkpoint()");
  await table.clean(4);
  expect(await table.statistics("kept.parquet", "id")).toEqual({ min: 2n, max: 2n, nullCount: 0 });
  await table.append("new.parquet", [[3]]);
  expect(await pick(await checkpoint(table), "remove", 'a["path"]')).toEqual(["gone.parquet"]);
  expect(await table.rows()).toEqual([[2], [3]]);
});

test.each(['{"version":1,"size":3}', '{"version":99}', '{"vers', "null", ""])(
  "the hint %j changes nothing",
  async (hint) => {
    const table = await DeltaTable.create("id bigint", EVERY_VERSION);
    for (const name of ["a", "b"]) await table.log.maintain((await table.append(name, [[1]])).snapshot);
    await table.clean(3);
    await writeFile(table.logPath("_last_checkpoint"), hint);
    expect(pathsOf(await table.log.latest())).toEqual(["a", "b"]);
  },
);

test("a broken or partial checkpoint is passed over while an older way exists", async () => {
  const table = await DeltaTable.create("id bigint", EVERY_VERSION);
  for (const name of ["a", "b"]) await table.log.maintain((await table.append(name, [[1]])).snapshot);
  await writeFile(table.logPath(checkpointName(2n)), "not Parquet");
  await writeFile(
    table.logPath(checkpointName(3n).replace("parquet", "0000000001.0000000002.parquet")),
    "half",
  );
  await table.clean(2);
  expect(pathsOf(await table.log.latest())).toEqual(["a", "b"]);
  await rm(table.logPath(checkpointName(1n)));
  await expect(table.log.latest()).rejects.toThrow(/TABLE_CORRUPT: .*checkpoint.parquet cannot be read/);
});

test("a table too large to keep as objects reads and changes like a small one", async () => {
  const table = await DeltaTable.handMade({ metadata: { configuration: EVERY_VERSION } });
  const count = MAX_CACHED_FILES + 5000;
  const stats = (id: number) => (id % 2 ? undefined : `{"numRecords":${id},"minValues":{"id":${id}},"é":0}`);
  await table.writeCommit(
    1,
    ...Array.from({ length: count }, (_, id) => add(`%C3%A9${id}`, { stats: stats(id) })),
  );
  await checkpoint(table);
  await table.clean(2);
  const { snapshot, commit } = await table.remove("é10");

  expect(commit.changes).toMatchObject([{ before: { path: "é10", rowCount: 10 } }]);
  const files = [...snapshot.files.values()];
  const isRight = (file) =>
    file.rowCount === (Number(file.path.slice(1)) % 2 ? undefined : Number(file.path.slice(1)));
  expect([snapshot.files.size, files.filter(isRight).length]).toEqual([count - 1, count - 1]);
  expect(await table.statistics("é24998", "id")).toEqual({ min: 24998n });

  await table.writeCommit(3, add("%C3%A912", { size: 7 }), add("new"));
  const rewritten = await pick(await checkpoint(table), "add", '[a["path"], a["size"], a["dataChange"]]');
  const expected = [...(await table.log.latest()).files.values()].map(({ path, sizeBytes }) => [
    encodeURI(path),
    sizeBytes,
    false,
  ]);
  expect(rewritten).toHaveLength(count);
  expect(rewritten.filter(([path]) => ["%C3%A910", "%C3%A912"].includes(path))).toEqual([
    ["%C3%A912", 7, false],
  ]);
  expect(rewritten.sort()).toEqual(expected.sort());
});

test("a checkpoint that is damaged after its first rows gives no table with fewer files", async () => {
  const table = await DeltaTable.handMade({ metadata: { configuration: EVERY_VERSION } });
  await table.writeCommit(1, ...Array.from({ length: 120_000 }, (_, id) => add(`${id}`)));
  const path = await checkpoint(table);
  await python.run(
    `
    metadata = pq.read_metadata(args)
    start = metadata.row_group(metadata.num_row_groups - 1).column(0).data_page_offset
    with open(args, "r+b") as file:
        file.seek(start + 100)
        file.write(bytes([255]) * 2000)`,
    path,
  );
  expect((await table.log.latest()).files.size).toBe(120_000);
  await table.clean(2);
  await expect(table.log.latest()).rejects.toMatchObject({ reason: "TABLE_CORRUPT" });
});

test("the history counts the files of a very large commit", async () => {
  const table = await DeltaTable.handMade({ metadata: { configuration: EVERY_VERSION } });
  const adds = (from: number) => Array.from({ length: 10_000 }, (_, id) => add(`${from + id}`));
  await table.writeCommit(1, ...adds(0), { commitInfo: { operation: "CONVERT" } });
  await table.writeCommit(2, ...adds(10_000), { remove: { path: "7", dataChange: true } });
  await checkpoint(table);
  const counts = [];
  for await (const commit of table.log.history(await table.log.latest()))
    counts.push([commit.operation, commit.filesAdded, commit.filesRemoved]);
  expect(counts.slice(0, 2)).toEqual([
    ["", 10_000, 1],
    ["CONVERT", 10_000, 0],
  ]);
});
