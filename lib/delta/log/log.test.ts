import { rm } from "node:fs/promises";
import { expect, test } from "vitest";
import { add, DeltaTable, pathsOf, withFeatures } from "../../../test/support/delta.ts";
import { positionsOf, toArray } from "../../table/positions.ts";
import { decodeVectorData, encodeVector } from "../../table/vector.ts";
import { decodeZ85, encodeZ85 } from "../deletes/z85.ts";

const vector = (offset: number) => ({
  storageType: "u",
  pathOrInlineDv: "ab^-aqEH.-t@S}K{vb[*k^",
  offset,
  sizeInBytes: 40,
  cardinality: 6,
});
const remove = (path: string, rest: object = {}) => ({ remove: { path, dataChange: true, ...rest } });

test("commits by delta-rs are steps with exact changes", async () => {
  const table = await DeltaTable.create("id bigint, p string", {}, ["p"]);
  const start = await table.log.latest();
  await table.deltaRs(`
    write_deltalake(location, table("id bigint, p string", [[1, "a: %b+"], [2, "a: %b+"], [3, None]]), mode="append")
    DeltaTable(location).delete("id = 1")`);
  const { snapshot, steps } = await table.log.advance(start);

  expect(steps.map(({ commit }) => [commit.operation, commit.filesAdded, commit.filesRemoved])).toEqual([
    ["WRITE", 2, 0],
    ["DELETE", 1, 1],
  ]);
  const before = steps[1].commit.changes.flatMap((change) => change.before ?? []);
  expect(before).toMatchObject([{ rowCount: 2, partition: { values: ["a: %b+"] } }]);
  expect(pathsOf(snapshot)).toEqual(pathsOf(await table.log.latest()));
  for (const file of snapshot.files.values()) {
    expect(await table.storage.stat(`${table.location}/${file.path}`)).toMatchObject({
      sizeBytes: file.sizeBytes,
    });
  }
  expect((await table.log.snapshotAt(1n)).files.get(before[0].path)?.rowCount).toBe(2);
});

test("a file is its path and its vector, whatever the order of actions", async () => {
  const table = await DeltaTable.handMade(
    { protocol: withFeatures(["deletionVectors"]) },
    add("a"),
    add("b%20c"),
  );
  const start = await table.log.latest();
  await table.writeCommit(1, add("a", { deletionVector: vector(1) }), remove("a"));
  await table.writeCommit(2, remove("a"), remove("never"), { futureAction: {} });
  await table.writeCommit(3, { commitInfo: { isBlindAppend: true } }, add("b%20c", { size: 2 }));
  await table.writeCommit(
    4,
    remove(`file://${table.location}/b%20c`),
    remove("a", { deletionVector: vector(1) }),
  );
  const { steps } = await table.log.advance(start);

  expect(steps.map(({ commit }) => commit.changes)).toMatchObject([
    [{ before: { deletes: [] }, after: { deletes: [{ offset: 1 }] } }],
    [],
    [{ before: { path: "b c", sizeBytes: 1 }, after: { sizeBytes: 2 } }],
    [
      { before: { path: "b c" }, after: undefined },
      { before: { path: "a" }, after: undefined },
    ],
  ]);
  expect(steps[2].commit.blindAppend).toBe(false);
});

test("vectors of all three kinds are found, and paths that leave the table stay absolute", async () => {
  const data = Buffer.from(encodeVector(positionsOf([3, 4, 700])).subarray(4, -4));
  const inline = encodeZ85(Buffer.concat([data], Math.ceil(data.length / 4) * 4));
  const table = await DeltaTable.handMade(
    { protocol: withFeatures(["deletionVectors"]) },
    add("u", { deletionVector: vector(4) }),
    add("i", {
      deletionVector: { storageType: "i", pathOrInlineDv: inline, sizeInBytes: data.length, cardinality: 3 },
    }),
    add("%2E%2E/p", {
      deletionVector: { ...vector(1), storageType: "p", pathOrInlineDv: "file:/else%20where/v.bin" },
    }),
  );
  const [outside, i, u] = pathsOf(await table.log.latest());
  expect((await table.live(u)).deletes).toMatchObject([
    {
      kind: "vector",
      path: "ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin",
      offset: 4,
      rowCount: 6,
    },
  ]);
  expect([...toArray(decodeVectorData((await table.live(i)).deletes[0].data, i))]).toEqual([3, 4, 700]);
  expect(outside).toBe(table.location.replace(/[^/]+$/, "p"));
  expect((await table.live(outside)).deletes).toMatchObject([{ path: "/else where/v.bin" }]);
  expect(decodeZ85("HelloWorld")?.toString("hex")).toBe("864fd26fb559f75b");
});

test("files are read under the schema of their snapshot", async () => {
  const fields = (type: string) => [
    { name: "id", type: "long" },
    { name: "p", type },
  ];
  const table = await DeltaTable.handMade(
    {
      fields: fields("integer"),
      metadata: { partitionColumns: ["p"] },
      protocol: withFeatures(["typeWidening"]),
    },
    add("a", { partitionValues: { p: "7" } }),
  );
  const start = await table.log.latest();
  const { metaData } = (await table.actions(0))[1];
  const schemaString = JSON.stringify({ type: "struct", fields: fields("decimal(12,2)") });
  await table.writeCommit(1, { metaData: { ...metaData, schemaString } });
  const { snapshot } = await table.log.advance(start);
  expect([start, snapshot].map(({ files }) => files.get("a").partition.values)).toEqual([[7n], [700n]]);
  expect(snapshot.metadataKey).not.toBe(start.metadataKey);
});

test("the metadata key holds only the properties that mean something to a write, in any order", async () => {
  const [a, b] = [{ "delta.appendOnly": "true" }, { "delta.isolationLevel": "Serializable" }];
  const table = await DeltaTable.handMade({ metadata: { configuration: { ...a, ...b } } });
  const start = await table.log.latest();
  const { metaData } = (await table.actions(0))[1];
  const idle = { "lakegate.2pc": "{}", owner: "etl", "delta.checkpointInterval": "7" };
  await table.writeCommit(1, { metaData: { ...metaData, configuration: { ...b, ...a, ...idle } } });
  await table.writeCommit(2, { metaData: { ...metaData, configuration: a } });
  await table.writeCommit(3, { protocol: { minReaderVersion: 1, minWriterVersion: 3 } });
  const { steps } = await table.log.advance(start);
  expect(
    steps.map(({ snapshot }) => [
      snapshot.metadataKey === start.metadataKey,
      snapshot.protocolKey === start.protocolKey,
    ]),
  ).toEqual([
    [true, true],
    [false, true],
    [false, false],
  ]);
});

test("advance gives the same snapshot when nothing happened, and no steps across a cleaned log", async () => {
  const table = await DeltaTable.create("id bigint", { "delta.checkpointInterval": "3" });
  const { snapshot: first } = await table.append("1.parquet", [[1]]);
  const idle = await table.log.advance(first);
  expect([idle.snapshot === first, idle.steps]).toEqual([true, []]);

  await table.append("2.parquet", [[2]]);
  const { snapshot: third } = await table.append("3.parquet", [[3]]);
  await table.log.maintain(third);
  await table.clean(4);
  expect(await table.log.advance(first)).toMatchObject({ snapshot: { version: 3n }, steps: undefined });
  expect((await table.log.advance(third)).snapshot).toBe(third);
  const { snapshot: fourth } = await table.append("4.parquet", [[4]]);
  const versions = [];
  for await (const { version } of table.log.history(fourth)) versions.push(version);
  expect(versions).toEqual([4n]);
  await expect(table.log.snapshotAt(2n)).rejects.toThrow(/SNAPSHOT_TOO_OLD/);
  await expect(table.log.snapshotAt(5n)).rejects.toThrow(/VERSION_NOT_FOUND/);
  await expect(table.log.snapshotAt(-1n)).rejects.toThrow(/VERSION_NOT_FOUND/);
  await expect(table.create("id bigint")).rejects.toThrow(/ALREADY_EXISTS/);
});

test("advance notices a table that was dropped, and one that took its place", async () => {
  const table = await DeltaTable.create("id bigint");
  const old = await table.log.latest();
  await rm(table.location, { recursive: true });
  expect(await table.format.discover(table.location)).toBeUndefined();
  await expect(table.log.advance(old)).rejects.toThrow(/TABLE_NOT_FOUND/);
  await table.create("id bigint");
  await table.append("a.parquet", [[1]]);
  const { snapshot, steps } = await table.log.advance(old);
  expect([steps, snapshot.tableId === old.tableId]).toEqual([undefined, false]);
});

test.each([
  ["is cut short", 1, '{"add":{"path":"a"', /00001.json holds an action that cannot be read/],
  ["is empty", 1, "", /00001.json is empty/],
  ["has an add without a path", 1, '{"add":{"size":1}}', /needs a path/],
  ["follows a gap", 2, "{}", /lacks version 1/],
])("a commit that %s is corruption", async (_, version, text, message) => {
  const table = await DeltaTable.handMade({});
  await table.writeCommit(version, text);
  await expect(table.log.latest()).rejects.toMatchObject({
    reason: "TABLE_CORRUPT",
    message: expect.stringMatching(message),
  });
  expect((await table.log.snapshotAt(0n)).version).toBe(0n);
});
