import { expect, test } from "vitest";
import { changeOf, DeltaTable, withFeatures } from "../../../test/support/delta.ts";
import { parseSchema } from "../../expression/ddl.ts";
import { formatSchema } from "../../table/schema.ts";

const refusal = (feature: string) => ({ reason: "UNSUPPORTED_FEATURE", metadata: { feature } });
const column = (metadata: object) => [{ name: "id", type: "long", metadata }];
const legacy = (minWriterVersion: number, minReaderVersion = 1) => ({ minReaderVersion, minWriterVersion });

test.each([
  ["id bigint", {}, legacy(2)],
  ["id bigint", { "delta.constraints.positive": "id > 0" }, legacy(3)],
  ["id bigint", { "delta.enableChangeDataFeed": "TRUE" }, legacy(4)],
  ["id bigint", { "delta.columnMapping.mode": "id" }, legacy(5, 2)],
  [
    "id bigint",
    { "delta.enableRowTracking": "true" },
    { ...legacy(7), writerFeatures: ["domainMetadata", "rowTracking"] },
  ],
  [
    "id bigint",
    { "delta.columnMapping.mode": "name", "delta.enableInCommitTimestamps": "true" },
    { ...legacy(7, 2), writerFeatures: ["columnMapping", "inCommitTimestamp"] },
  ],
  [
    "id bigint not null",
    { "delta.enableDeletionVectors": "true" },
    withFeatures(["deletionVectors"], ["invariants"]),
  ],
  ["at array<timestamp_ntz>", {}, withFeatures(["timestampNtz"])],
])("(%s) with %j gets the lowest protocol", async (schema, properties, protocol) => {
  const table = await DeltaTable.create(schema, properties);
  expect((await table.actions(0))[1]).toEqual({ protocol });
  expect(await table.rows()).toEqual([]);
});

test.each(["none", "name", "id"])("a nested schema comes back under column mapping %s", async (mode) => {
  const schema =
    "a tinyint not null, b map<string, array<struct<c: decimal(7,2), d: binary>>>, e struct<f: date>";
  const table = await DeltaTable.create(schema, { "delta.columnMapping.mode": mode });
  const { layout, properties } = await table.log.latest();
  expect(formatSchema(layout.fields)).toBe(schema);
  expect([
    layout.columnLookup,
    layout.writtenFieldIds,
    properties["delta.columnMapping.maxColumnId"],
  ]).toEqual(
    { none: ["name", "none", undefined], name: ["name", "named", "6"], id: ["id", "named", "6"] }[mode],
  );
  expect(await table.deltaRs("result = [f.name for f in DeltaTable(location).schema().fields]")).toEqual([
    "a",
    "b",
    "e",
  ]);
});

test.each([
  ["id uuid", {}, [], /UNSUPPORTED_FEATURE: uuid/],
  ["at array<time>", {}, [], /UNSUPPORTED_FEATURE: time/],
  ["n struct<`a b`: int>", {}, [], /"a b" needs column mapping/],
  ["id int", {}, ["id"], /not a partition column/],
  ["id int, n array<int>", {}, ["n"], /n is nested/],
  [
    "id int",
    { "delta.enableDeletionVector": "true" },
    [],
    /delta.enableDeletionVector is not a Delta property/,
  ],
  ["id int", { "delta.appendOnly": "yes" }, [], /delta.appendOnly must be one of true, false/],
  ["id int", { "delta.checkpointInterval": "0" }, [], /at least 1/],
  ["id int", { "delta.logRetentionDuration": "1 month" }, [], /must be an interval/],
  ["id int", { "delta.dataSkippingStatsColumns": "id, other" }, [], /other/],
  ["id int", { "delta.feature.catalogManaged": "supported" }, [], /UNSUPPORTED_FEATURE: catalogManaged/],
  ["id int", { "delta.universalFormat.enabledFormats": "iceberg" }, [], /UNSUPPORTED_FEATURE: UniForm/],
])("(%s) with %j by %j is not created", async (schema, properties, partitionBy, message) => {
  const table = new DeltaTable();
  await expect(table.create(schema, properties, partitionBy)).rejects.toThrow(message);
  expect(await table.format.discover(table.location)).toBeUndefined();
});

test("a partition transform is refused by name", async () => {
  const { format, location } = new DeltaTable();
  const fields = parseSchema("id int, at date");
  const partitionBy = [{ sourceId: fields[1].id, transform: { kind: "month" } }];
  await expect(
    format.create({ name: "t", location, fields, partitionBy, properties: {} }),
  ).rejects.toMatchObject(refusal("month(at)"));
});

test.each([
  ["catalogManaged", { protocol: withFeatures(["catalogManaged"]) }],
  ["interval day", { fields: [{ name: "v", type: "interval day" }] }],
  ["Delta reader version 4", { protocol: legacy(7, 4) }],
  ["orc", { metadata: { format: { provider: "orc" } } }],
])("a table with %s is not read", async (feature, options) => {
  await expect((await DeltaTable.handMade(options)).log.latest()).rejects.toMatchObject(refusal(feature));
});

test.each(["future", "catalogManaged"])(
  "advance refuses %s, and recovers when it is dropped",
  async (name) => {
    const table = await DeltaTable.handMade({});
    const start = await table.log.latest();
    await table.writeCommit(1, { protocol: withFeatures([name]) });
    await expect(table.log.advance(start)).rejects.toMatchObject(refusal(name));
    await expect(table.log.snapshotAt(1n)).rejects.toMatchObject(refusal(name));
    await table.writeCommit(2, { protocol: legacy(2) });
    expect(await table.log.advance(start)).toMatchObject({ snapshot: { version: 2n }, steps: undefined });
  },
);

test.each([
  ["generatedColumns", { protocol: legacy(4), fields: column({ "delta.generationExpression": 1 }) }],
  ["identityColumns", { protocol: legacy(6), fields: column({ "delta.identity.start": 1 }) }],
  [
    "allowColumnDefaults",
    { protocol: withFeatures([], ["allowColumnDefaults"]), fields: column({ CURRENT_DEFAULT: 1 }) },
  ],
  ["invariants", { fields: column({ "delta.invariants": "id > 0" }) }],
  ["icebergCompatV2", { metadata: { configuration: { "delta.enableIcebergCompatV2": "true" } } }],
  ["UniForm", { metadata: { configuration: { "delta.universalFormat.enabledFormats": "hudi" } } }],
  ["checkpointProtection", { protocol: withFeatures([], ["checkpointProtection"]) }],
  ["Delta writer version 8", { protocol: legacy(8) }],
  ["void", { fields: [{ name: "v", type: { type: "array", elementType: "void", containsNull: true } }] }],
])("a table with %s is read but not written", async (feature, options) => {
  const table = await DeltaTable.handMade(options);
  await expect(table.log.prepare(await table.log.latest(), changeOf({}))).rejects.toMatchObject(
    refusal(feature),
  );
});

test.each([
  legacy(6),
  withFeatures(["variantType"], ["generatedColumns", "identityColumns", "allowColumnDefaults"]),
])("features that are not used stop nothing: %j", async (protocol) => {
  const table = await DeltaTable.handMade({ protocol });
  expect((await table.append("a.parquet", [[1]])).snapshot.files.size).toBe(1);
});

test("defaults and generation expressions are stored, and given back as SQL", async () => {
  const table = new DeltaTable();
  const { format, location, log } = table;
  const [id, twice] = parseSchema("id bigint, twice bigint");
  const fields = [
    { ...id, defaultSql: "7" },
    { ...twice, generatedSql: "id * 2" },
  ];
  await format.create({ name: "t", location, fields, partitionBy: [], properties: {} });
  const snapshot = await log.latest();
  expect(snapshot.layout.fields).toEqual(fields);
  expect(snapshot.features).toEqual(["allowColumnDefaults", "generatedColumns"]);
  snapshot.assertWritable({ removesRows: true });
  expect(await table.deltaRs("result = [f.metadata for f in DeltaTable(location).schema().fields]")).toEqual([
    { CURRENT_DEFAULT: "7" },
    { "delta.generationExpression": "id * 2" },
  ]);
});

test("a snapshot gives the table's constraints, policy and layout", async () => {
  const table = await DeltaTable.handMade(
    {
      protocol: withFeatures(
        ["deletionVectors"],
        ["materializePartitionColumns", "clustering", "domainMetadata"],
      ),
      fields: column({ "delta.invariants": '{"expression":{"expression":"id > 3"}}' }),
      metadata: {
        configuration: {
          "delta.constraints.small": "id < 9",
          "delta.enableDeletionVectors": "true",
          "delta.isolationLevel": "WriteSerializable",
          "delta.dataSkippingNumIndexedCols": "0",
          "delta.targetFileSize": "2mb",
        },
      },
    },
    {
      domainMetadata: {
        domain: "delta.clustering",
        configuration: '{"clusteringColumns":[["id"]]}',
        removed: false,
      },
    },
  );
  const snapshot = await table.log.latest();
  expect(snapshot.constraints).toEqual([
    { name: "small", sql: "id < 9" },
    { name: "invariant on id", sql: "id > 3" },
  ]);
  expect(snapshot.policy("update")).toEqual({ mode: "merge-on-read", isolation: "write-serializable" });
  expect(snapshot.layout).toMatchObject({
    storesPartitionColumns: true,
    statisticsFieldIds: [1],
    targetFileSizeBytes: 2 ** 21,
  });
});
