import { utimes } from "node:fs/promises";
import { expect, test } from "vitest";
import { add, alteration, DeltaTable, withFeatures } from "../../../test/support/delta.ts";
import { formatSchema } from "../../table/schema.ts";

const { add: addColumn, rename, drop, widen, property, constraint } = alteration;
const kindsOf = (actions: object[]) => actions.map((action) => Object.keys(action)[0]);
const legacy = (minWriterVersion: number, minReaderVersion = 1) => ({ minReaderVersion, minWriterVersion });

test("old rows have NULL in new columns, at the top and in a struct", async () => {
  const table = await DeltaTable.create("id bigint, at struct<x: int>");
  await table.append("a.parquet", [[1, { x: 2 }]]);
  const { commit } = await table.alter(addColumn("v string"), addColumn("y int", ["AT"]));
  await table.append("b.parquet", [[2, { x: 3, y: 4 }, "b"]]);
  expect(commit).toMatchObject({ operation: "ADD COLUMNS", blindAppend: false });
  expect(await table.rows()).toEqual([
    [1, { x: 2, y: null }, null],
    [2, { x: 3, y: 4 }, "b"],
  ]);
});

test("rename and drop turn on column mapping, and a dropped column's name comes back empty", async () => {
  const listed = { "delta.dataSkippingStatsColumns": "id, old" };
  const table = await DeltaTable.create("id bigint, old string, day int", listed, ["day"]);
  await table.append("a.parquet", [[1, "secret"]], { partition: [7n] });
  await table.alter(rename("id", "the id"), rename("day", "d"), drop("old"));
  const { snapshot } = await table.alter(addColumn("old string"));
  expect((await table.actions(2))[1]).toEqual({ protocol: legacy(5, 2) });
  expect(snapshot.layout.fields).toMatchObject([
    { id: 1, name: "the id", physicalName: "id" },
    { id: 3, name: "d", physicalName: "day" },
    { id: 4, name: "old", physicalName: expect.stringMatching(/^col-/) },
  ]);
  expect(snapshot.properties).toEqual({
    "delta.columnMapping.mode": "name",
    "delta.columnMapping.maxColumnId": "4",
    "delta.dataSkippingStatsColumns": "`the id`",
  });
  expect(await table.rows()).toEqual([[1, 7, null]]);
});

test("a widening is recorded on the nearest struct field", async () => {
  const table = await DeltaTable.create("n smallint, m map<int, array<float>>, s struct<d: date>");
  await table.alter(widen("n", "int"), widen("m", "map<int, array<double>>"), widen("s.d", "timestamp_ntz"));
  const { snapshot } = await table.alter(widen("n", "decimal(12,2)"));
  const [n, m, s] = JSON.parse((await table.actions(2))[1].metaData.schemaString).fields;
  expect([n, m, s.type.fields[0]].map(({ metadata }) => metadata["delta.typeChanges"])).toEqual([
    [
      { fromType: "short", toType: "integer" },
      { fromType: "integer", toType: "decimal(12,2)" },
    ],
    [{ fromType: "float", toType: "double", fieldPath: "value.element" }],
    [{ fromType: "date", toType: "timestamp_ntz" }],
  ]);
  expect(snapshot.features).toEqual(["appendOnly", "invariants", "timestampNtz", "typeWidening"]);
  expect(snapshot.properties).toEqual({ "delta.enableTypeWidening": "true" });
});

test.each([
  [constraint("Positive", "id > 0"), legacy(3)],
  [property("delta.enableChangeDataFeed", "true"), legacy(4)],
  [property("delta.columnMapping.mode", "name"), legacy(5, 2)],
  [
    property("delta.enableDeletionVectors", "true"),
    withFeatures(["deletionVectors"], ["appendOnly", "invariants"]),
  ],
  [property("delta.checkpointPolicy", "v2"), withFeatures(["v2Checkpoint"], ["appendOnly", "invariants"])],
  [addColumn("at array<timestamp_ntz>"), withFeatures(["timestampNtz"], ["appendOnly", "invariants"])],
])("%j raises the protocol, and keeps what the old one implied", async (change, protocol) => {
  const table = await DeltaTable.create("id bigint");
  await table.append("a.parquet", [[1]]);
  await table.alter(change);
  protocol.writerFeatures?.sort();
  expect((await table.actions(2))[1]).toEqual({ protocol });
  expect((await table.rows()).map(([id]) => id)).toEqual([1]);
});

test("an upgrade keeps reader features that are not in use", async () => {
  const table = await DeltaTable.handMade({ protocol: withFeatures(["variantType"]) });
  await table.alter(constraint("positive", "id > 0"));
  expect((await table.actions(1))[1].protocol).toMatchObject({
    readerFeatures: ["variantType"],
    writerFeatures: ["checkConstraints", "variantType"],
  });
});

const guarded = () =>
  DeltaTable.handMade({
    protocol: legacy(4),
    fields: [
      { name: "id", type: "integer" },
      { name: "day", type: "float" },
      { name: "price", type: "decimal(7,2)" },
      { name: "base", type: "integer" },
      { name: "twice", type: "integer", metadata: { "delta.generationExpression": "hash(base)" } },
      { name: "at", type: { type: "struct", fields: [{ name: "x y", type: "long", nullable: true }] } },
      { name: "hash", type: "long" },
    ],
    metadata: {
      partitionColumns: ["day"],
      configuration: { "delta.constraints.small": "ID < 9 AND at . `x y` <> 'price'" },
    },
  });

test.each([
  [drop("id"), /BAD_REQUEST: cannot drop id: the constraint small/],
  [rename("at", "b"), /BAD_REQUEST: cannot rename at: the constraint small/],
  [widen("id", "bigint"), /BAD_REQUEST: cannot widen id: the constraint small/],
  [rename("base", "b"), /BAD_REQUEST: cannot rename base: the generated column twice/],
  [widen("twice", "bigint"), /BAD_REQUEST: cannot widen twice/],
  [drop("day"), /BAD_REQUEST: cannot drop day: the partitioning/],
  [widen("day", "double"), /BAD_REQUEST: cannot widen day: the partitioning/],
  [drop("nothing"), /SCHEMA_MISMATCH: the table has no column nothing/],
  [rename("price", "ID"), /SCHEMA_MISMATCH: there is a column id already/],
  [addColumn("Price int"), /SCHEMA_MISMATCH: there is a column price already/],
  [addColumn("n int", ["id"]), /SCHEMA_MISMATCH: id is not a struct/],
  [addColumn("n int not null"), /BAD_REQUEST: the new column n cannot be NOT NULL/],
  [addColumn("`a b` int"), /needs column mapping/],
  [addColumn("n uuid"), /UNSUPPORTED_FEATURE: uuid/],
  [widen("price", "decimal(7,3)"), /SCHEMA_MISMATCH: Delta cannot widen price/],
  [widen("hash", "int"), /SCHEMA_MISMATCH/],
  [widen("hash", "double"), /SCHEMA_MISMATCH/],
  [widen("hash", "decimal(19,0)"), /SCHEMA_MISMATCH/],
  [constraint("SMALL", "true"), /has a constraint SMALL already/],
  [constraint("other", null), /has no constraint other/],
  [property("delta.constraints.unchecked", "false"), /is a constraint/],
  [property("delta.columnMapping.mode", "id"), /UNSUPPORTED_FEATURE: columnMapping/],
  [property("delta.columnMapping.maxColumnId", null), /cannot be removed/],
  [property("delta.redirectReaderWriter-preview", "{}"), /UNSUPPORTED_FEATURE: redirectReaderWriter-preview/],
  [property("delta.enableIcebergCompatV2", "true"), /UNSUPPORTED_FEATURE: icebergCompatV2/],
  [property("delta.dataSkippingStatsColumns", "nothing"), /names no column/],
  [property("delta.appendOnly", "yes"), /must be one of/],
])("%j is refused", async (change, message) => {
  const table = await guarded();
  await expect(table.alter(change)).rejects.toThrow(message);
  expect((await table.log.latest()).version).toBe(0n);
});

test("a name in a string or of a function is no use of a column, and alterations see earlier ones", async () => {
  const table = await guarded();
  const changes = [
    drop("price"),
    drop("hash"),
    constraint("small", null),
    drop("id"),
    drop("twice"),
    drop("base"),
  ];
  const { snapshot, commit } = await table.alter(...changes);
  expect(formatSchema(snapshot.layout.fields)).toBe("day float, at struct<`x y`: bigint>");
  expect(commit.operation).toBe("ALTER TABLE");
  await expect(table.alter(drop("at"))).rejects.toThrow("the table stores no other column");
  await expect(table.alter(drop("at.x y"))).rejects.toThrow("at stores no other column");
  await expect(table.alter(property("delta.columnMapping.mode", null))).rejects.toThrow("from name to none");
});

test("what Lakegate does not interpret survives, and comments reach other readers", async () => {
  const column = '{"name":"id","type":"long","nullable":true,"metadata":{"theirs":9007199254740993}}';
  const table = await DeltaTable.handMade({
    metadata: { schemaString: `{"type":"struct","fields":[${column}]}` },
  });
  await table.alter(
    { kind: "comment", path: ["id"], comment: "key" },
    { kind: "comment", path: [], comment: "all" },
  );
  expect((await table.actions(1))[1].metaData.schemaString).toContain('"theirs":9007199254740993');
  const read =
    "t = DeltaTable(location)\nresult = [t.metadata().description, t.schema().fields[0].metadata['comment']]";
  expect(await table.deltaRs(read)).toEqual(["all", "key"]);
});

test("alterations that change nothing write no metadata, and lakegate.2pc keeps the metadata key", async () => {
  const table = await DeltaTable.create("id bigint", { "delta.appendOnly": "true" });
  const before = await table.log.latest();
  const same = [
    property("DELTA.APPENDONLY", "TRUE"),
    property("x", null),
    rename("id", "id"),
    widen("id", "bigint"),
  ];
  await table.alter(...same, { kind: "comment", path: ["id"], comment: "" });
  expect(kindsOf(await table.actions(1))).toEqual(["commitInfo"]);

  const added = [await table.file("a.parquet", [[1]])];
  const { snapshot, commit } = await table.commit({ added, alterations: [property("lakegate.2pc", "{}")] });
  expect(kindsOf(await table.actions(2))).toEqual(["commitInfo", "metaData", "add"]);
  expect([snapshot.metadataKey, commit.operation]).toEqual([before.metadataKey, "WRITE"]);
  const changed = await table.alter(property("delta.appendOnly", "false"));
  expect(changed.snapshot.metadataKey).not.toBe(before.metadataKey);
});

test("lakegate.2pc keeps the metadata key of a table with leftover properties too", async () => {
  const configuration = {
    "delta.columnMapping.mode": "name",
    "delta.inCommitTimestampEnablementVersion": "0",
  };
  const table = await DeltaTable.handMade({
    protocol: withFeatures([], ["inCommitTimestamp"]),
    metadata: { configuration },
  });
  const { metadataKey } = await table.log.latest();
  expect((await table.alter(property("lakegate.2pc", "{}"))).snapshot.metadataKey).toBe(metadataKey);
  expect((await table.alter(rename("id", "n"))).snapshot.layout.fields).toMatchObject([
    { physicalName: "id" },
  ]);
});

test("the first in-commit timestamp passes the previous file's time, and is recorded", async () => {
  const table = await DeltaTable.create("id bigint");
  const laterSeconds = Math.ceil(table.nowMs / 1000) + 3600;
  await utimes(table.logPath(0), laterSeconds, laterSeconds);
  await table.alter(property("delta.enableInCommitTimestamps", "true"));
  const { snapshot, commit } = await table.alter(property("x", "1"));
  expect((await table.actions(1))[0].commitInfo.inCommitTimestamp).toBe(laterSeconds * 1000 + 1);
  expect(commit.timestampMs).toBe(laterSeconds * 1000 + 2);
  expect(snapshot.properties).toMatchObject({
    "delta.inCommitTimestampEnablementVersion": "1",
    "delta.inCommitTimestampEnablementTimestamp": String(laterSeconds * 1000 + 1),
  });
  const off = await table.alter(property("delta.enableInCommitTimestamps", null));
  expect(off.snapshot.properties).toEqual({ x: "1" });
});

test("turning on row tracking gives the existing files ids, or is refused without their row counts", async () => {
  const table = await DeltaTable.create("id bigint");
  await table.append("a.parquet", [[1], [2]]);
  await table.alter(property("delta.enableRowTracking", "true"));
  const { snapshot } = await table.append("b.parquet", [[3]]);
  expect(["a.parquet", "b.parquet"].map((path) => snapshot.files.get(path).firstRowId)).toEqual([0n, 2n]);
  expect((await table.actions(2)).at(-1).add).toMatchObject({
    dataChange: false,
    defaultRowCommitVersion: 2,
  });
  expect(await table.rows()).toEqual([[1], [2], [3]]);

  const uncounted = await DeltaTable.handMade({}, add("a.parquet"));
  await expect(uncounted.alter(property("delta.enableRowTracking", "true"))).rejects.toThrow(
    /UNSUPPORTED_FEATURE: rowTracking needs the row count of a.parquet/,
  );
});

test("application versions outlive checkpoints, and Lakegate's own never expire", async () => {
  const table = await DeltaTable.create("id bigint", {
    "delta.checkpointInterval": "1",
    "delta.setTransactionRetentionDuration": "interval 1 hour",
  });
  const big = 2n ** 62n + 1n;
  const versionOf = (appId: string, version: bigint) => ({ appId, version });
  await table.commit({
    appVersions: [versionOf("lakegate.w", 1n), versionOf("lakegate.w", big), versionOf("old", 1n)],
  });
  table.nowMs += 7_200_000;
  await table.log.maintain((await table.commit({ appVersions: [versionOf("new", 0n)] })).snapshot);
  await table.clean(2);
  const snapshot = await table.log.latest();
  expect(["lakegate.w", "old", "new"].map((id) => snapshot.appVersion(id))).toEqual([big, undefined, 0n]);
  expect(await table.deltaRs('result = str(DeltaTable(location).transaction_version("lakegate.w"))')).toBe(
    String(big),
  );
});
