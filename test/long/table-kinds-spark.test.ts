import { afterAll, describe, expect, test } from "vitest";
import { DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, Lake, TestTable } from "../support/lake.ts";
import { alter, optimize, range } from "../support/lifecycle.ts";
import { failureOf, startPlugin } from "../support/spark-plugin.ts";

// Identity columns, clustering, sort orders and format version 1. Spark's own connectors make each table, and take
// turns with Lakegate.

const lake = await Lake.start();
const plugin = await startPlugin(lake, { conf: { "spark.sql.catalog.stock.cache-enabled": "false" } });
afterAll(() => Promise.all([plugin.spark.stop(), lake.stop()]));

const pathsOf = async (table: TestTable, where?: string) =>
  (await table.files({ where })).map(({ path }) => path).sort();

describe.each([DELTA_COPY, DELTA_VECTORS])("identity columns, $name", (variant) => {
  async function made(name: string, always: boolean, properties = {}) {
    const location = `${lake.warehouse}/identity/${name}_${variant.mode}`;
    await plugin.run(
      `jvm = spark._jvm.io.delta.tables.DeltaTable
column = jvm.columnBuilder(spark._jsparkSession, "id").dataType("bigint")
column = column.generatedAlwaysAsIdentity(100, 7) if args["always"] else column.generatedByDefaultAsIdentity(-1, -2)
builder = jvm.create(spark._jsparkSession).location(args["location"]).addColumn(column.build()).addColumn("v", "string")
for key, value in args["properties"].items():
    builder = builder.property(key, value)
builder.execute()`,
      { location, always, properties: { ...variant.properties, ...properties } },
    );
    const table = new TestTable(
      lake,
      variant,
      `identity.${name}_${variant.mode.replaceAll("-", "_")}`,
      location,
      "v string",
    );
    await lake.client.tables.registerTable({ table: table.name, location });
    return { table, sql: (text: string) => plugin.sql(text.replaceAll("$t", `delta.\`${location}\``)) };
  }

  test("ALWAYS: writers at once all commit, and Spark continues after them", async () => {
    const { table, sql } = await made("always", true, {
      "delta.columnMapping.mode": "name",
      "delta.enableChangeDataFeed": "true",
    });
    await sql("INSERT INTO $t (v) VALUES ('s1'), ('s2')");
    await Promise.all([
      ...range(8).map((n) => (n % 2 ? table.append([[`l${n}`]]) : table.merge([[`l${n}`]], { on: ["v"] }))),
      table.update("v = 's1'", { v: "'s0'" }),
    ]);
    await sql("INSERT INTO $t (v) VALUES ('t')");
    await table.append([["u"]]);
    await sql("ALTER TABLE $t ALTER COLUMN id SYNC IDENTITY");
    await sql("INSERT INTO $t (v) VALUES ('w')");
    const rows = await sql("SELECT id, left(v, 1) FROM $t");
    expect(rows).toEqual([..."sslllllllltuw"].map((text, index) => [100 + 7 * index, text]));

    const name = `lake.${table.name}`;
    expect(await plugin.sql(`SELECT id, left(v, 1) FROM ${name}`)).toEqual(rows);
    expect(await failureOf(plugin.sql(`INSERT INTO ${name} (v) VALUES ('x')`))).toMatch(/identityColumns/);
    await plugin.sql(`DELETE FROM ${name} WHERE id > 100`);
    await plugin.sql(`UPDATE ${name} SET v = upper(v)`);
    expect(await sql("SELECT * FROM $t")).toEqual([[100, "S0"]]);
  });

  test("BY DEFAULT: Spark continues after given values too, also those of the plug-in", async () => {
    const { table, sql } = await made("by_default", false);
    await table.append([["a"]]);
    await plugin.sql(`INSERT INTO lake.${table.name} VALUES (-10, 'given')`);
    expect(await failureOf(plugin.sql(`INSERT INTO lake.${table.name} (v) VALUES ('x')`))).toMatch(
      /identity column id/,
    );
    await sql("INSERT INTO $t (v) VALUES ('b')");
    expect(await sql("SELECT * FROM $t")).toEqual([
      [-11, "b"],
      [-10, "given"],
      [-1, "a"],
    ]);
  });
});

test("Spark generates values in a table that Lakegate made", async () => {
  const schema =
    "id bigint generated always as identity (start with 9007199254740993 increment by 2), v string";
  const { name, location } = await lake.table(DELTA_COPY, [], { schema });
  await new TestTable(lake, DELTA_COPY, name, location, "v string").append([["a"]]);
  await plugin.sql(`INSERT INTO delta.\`${location}\` (v) VALUES ('b')`);
  expect(await plugin.sql(`SELECT string(id), v FROM delta.\`${location}\``)).toEqual([
    ["9007199254740993", "a"],
    ["9007199254740995", "b"],
  ]);
});

const insert = (start: number) =>
  `INSERT INTO $t SELECT id, named_struct('x', int(id * 7919 % 1000)), int(id * 104729 % 997) FROM range(${start}, ${start + 10_000})`;
const COLUMNS = "(id bigint, s struct<x: int>, `y y` int)";
const TOTALS = "SELECT count(*), count(DISTINCT id), count_if(`y y` = -1) FROM $t";
const writeAtOnce = (table: TestTable) =>
  range(4).flatMap((n) => [table.delete(`id = ${n}`), table.update(`id = ${n + 10}`, { "`y y`": "-1" })]);

test("liquid clustering: each engine takes the other's clustered files for done", async () => {
  const { run, register } = await plugin.stockTable(
    DELTA_VECTORS,
    `${COLUMNS} $options CLUSTER BY (s.x, \`y y\`)`,
    { "delta.columnMapping.mode": "name" },
  );
  const sparkOptimize = async () => {
    await plugin.run("spark.sql(args['text']).collect(); result = None", {
      text: `OPTIMIZE delta.\`${table.location}\``,
    });
  };
  for (const start of range(4)) await run(insert(10_000 * start));
  const table = await register();
  const target = { targetFileSizeBytes: (await table.files())[0].sizeBytes / 2n };
  await Promise.all(writeAtOnce(table));
  await optimize(table, target);
  const clustered = await pathsOf(table);
  expect((await pathsOf(table, "s.x = 100")).length).toBeLessThanOrEqual(clustered.length / 2);
  expect((await pathsOf(table, "`y y` = 100")).length).toBeLessThanOrEqual(clustered.length / 2 + 1);
  await sparkOptimize();
  expect([await pathsOf(table), await run(TOTALS)]).toEqual([clustered, [[39_996, 39_996, 4]]]);

  await run(insert(40_000));
  await sparkOptimize();
  expect(await optimize(table, target)).toMatchObject({ binsPlanned: 0 });
  await run(insert(50_000));
  expect(await optimize(table, target)).toMatchObject({ filesRemoved: 1n });
  expect(await plugin.sql(TOTALS.replace("$t", `lake.${table.name}`))).toEqual([[59_996, 59_996, 4]]);
});

test("a sort order that Spark set is followed, and Spark sees the files as sorted", async () => {
  const { run, register } = await plugin.stockTable(ICEBERG_COPY, `${COLUMNS} $options`);
  for (const start of range(4)) await run(insert(10_000 * start));
  await run("ALTER TABLE $t WRITE ORDERED BY s.x DESC, bucket(4, id)");
  const table = await register();
  const target = { targetFileSizeBytes: (await table.files())[0].sizeBytes };
  await Promise.all([optimize(table, target), ...writeAtOnce(table)]);
  await optimize(table, target);
  expect(await pathsOf(table, "s.x = 100")).toHaveLength(1);
  expect(await run("SELECT DISTINCT sort_order_id FROM $t.files")).toEqual([[1]]);
  await run(insert(40_000));
  expect(await run(TOTALS)).toEqual([[49_996, 49_996, 4]]);
});

test.each(["2", "3"])(
  "Spark's table of format version 1 is upgraded to %s, and Spark goes on",
  async (value) => {
    const { run, register } = await plugin.stockTable(
      ICEBERG_COPY,
      `${COLUMNS} $options PARTITIONED BY (bucket(2, id))`,
      { "format-version": "1" },
    );
    await run(insert(0));
    // Version 1 keeps a dropped partition field, as `void`.
    await run("ALTER TABLE $t REPLACE PARTITION FIELD bucket(2, id) WITH truncate(5000, id)");
    await run(insert(10_000));
    const table = await register();
    const properties = { "format-version": value, "write.delete.mode": "merge-on-read" };
    await alter(
      table,
      Object.entries(properties).map(([key, text]) => ({ setProperty: { key, value: text } })),
    );
    await Promise.all(writeAtOnce(table));
    await run("DELETE FROM $t WHERE id IN (100, 10100)");
    await run(insert(20_000));
    await optimize(table);
    expect([await run(TOTALS), await plugin.sql(TOTALS.replace("$t", `lake.${table.name}`))]).toEqual(
      Array(2).fill([[29_994, 29_994, 4]]),
    );
  },
);
