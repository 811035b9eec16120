import { truncate } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { Holder } from "../integration/writer-support.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  ICEBERG_VECTORS,
  Lake,
} from "../support/lake.ts";
import { changes } from "../support/lifecycle.ts";
import { restUri, withPyIceberg } from "../support/rest-catalog.ts";
import { failureOf, startPlugin } from "../support/spark-plugin.ts";
import { expectEveryTypeWritten, expectPartitionsFound } from "../support/spark-plugin-values.ts";
import { expectSameAsStock } from "../support/spark-statements.ts";

const lake = await Lake.start();
const plugin = await startPlugin(lake);
afterAll(() => Promise.all([lake.stop(), plugin.spark.stop()]));

const ABC = "VALUES (1, 'a'), (2, 'b'), (3, 'c')";
const DYNAMIC = { "spark.sql.sources.partitionOverwriteMode": "dynamic" };
const MAPPED = { "delta.columnMapping.mode": "name" };

// test/long has more seeds, on every kind of table.
test("random statements leave the rows that stock Spark's do", () =>
  expectSameAsStock(plugin, ICEBERG_POSITIONS, 1, 8));

test("every type is written, and found again by its bounds", () =>
  expectEveryTypeWritten(plugin, ICEBERG_VECTORS));

test("rows land in the partitions of Iceberg's transforms", () =>
  expectPartitionsFound(plugin, ICEBERG_COPY, [
    "bucket(7, words)",
    "truncate(9, dec15)",
    "months(day)",
    "hours(clock)",
  ]));

describe.each([DELTA_VECTORS, ICEBERG_COPY])("$name", (variant) => {
  test("an overwrite replaces just what it names", async () => {
    const table = await plugin.table(variant, "(id bigint, p string) $options PARTITIONED BY (p)");
    const write = (rows: string, how: string, settings = {}) =>
      table.run(`spark.sql("SELECT * FROM VALUES ${rows} AS t(id, p)").${how}`, {}, settings);
    const ids = async () => (await table.rows()).map(([id]) => id);
    await table.sql(`INSERT INTO $t ${ABC}`);
    await table.sql("INSERT OVERWRITE $t PARTITION (p = 'a') VALUES (4)");
    await table.sql("INSERT OVERWRITE $t VALUES (5, 'b'), (6, NULL)", DYNAMIC);
    expect(await ids()).toEqual([3, 4, 5, 6]);
    await write(
      "(7L, 'c')",
      `write.mode("overwrite").option("replaceWhere", "id BETWEEN 6 AND 9").saveAsTable("$t")`,
    );
    await write(
      "(8L, 'a')",
      `write.mode("overwrite").option("partitionOverwriteMode", "dynamic").insertInto("$t")`,
    );
    expect(await ids()).toEqual([3, 5, 7, 8]);
    expect(await failureOf(table.sql("INSERT INTO $t REPLACE WHERE id = 3 VALUES (9, 'x')"))).toMatch(
      /CONSTRAINT_VIOLATED/,
    );
    expect(await failureOf(write("(9L, 'a')", 'write.mode("overwrite").saveAsTable("$t")', DYNAMIC))).toMatch(
      /some partitions or all/,
    );
    await table.sql("CREATE OR REPLACE TABLE $t AS SELECT id + 10 AS id, p FROM $t WHERE p = 'c'");
    expect(await ids()).toEqual([13, 17]);
    expect(await failureOf(table.sql("REPLACE TABLE $t AS SELECT 1 AS other"))).toMatch(
      /cannot change the columns/,
    );
    await table.sql("TRUNCATE TABLE $t");
    expect(await ids()).toEqual([]);
  });

  test("columns are added, renamed, widened and dropped at any depth, and old files keep their meaning", async () => {
    const table = await plugin.table(
      variant,
      "(id int, a string, b string, l array<struct<x: int>>) $options",
      variant.format === "delta" ? MAPPED : {},
    );
    await table.sql("INSERT INTO $t VALUES (1, 'a', 'b', array(struct(1))), (2, 'c', 'd', NULL)");
    for (const change of [
      "DROP COLUMN a",
      "RENAME COLUMN b TO a",
      "ADD COLUMNS (b string COMMENT 'it\\'s new', l.element.y int)",
      "RENAME COLUMN l.element.x TO z",
      "ALTER COLUMN id TYPE bigint",
      "SET TBLPROPERTIES ('team' = 'b')",
    ])
      await table.sql(`ALTER TABLE $t ${change}`);
    await table.sql("UPDATE $t SET b = a, id = 5000000000 WHERE a = 'd'");
    const expected = [
      [1, "b", [{ z: 1, y: null }], null],
      [5000000000, "d", null, "d"],
    ];
    expect([await table.sql("SELECT * FROM $t"), await table.stock()]).toEqual([expected, expected]);
    expect(await table.sql("SELECT l.y FROM $t WHERE id = 1")).toEqual([[[null]]]);
    expect(await table.sql("SELECT a, b FROM $t VERSION AS OF 1 WHERE a = 'a'")).toEqual([["a", "b"]]);
    expect(await table.sql("DESCRIBE $t")).toContainEqual(["b", "string", "it's new"]);
    expect(await table.sql("SHOW TBLPROPERTIES $t ('team')")).toEqual([["team", "b"]]);
    expect(await failureOf(table.sql("ALTER TABLE $t ADD COLUMN c int FIRST"))).toMatch(
      /UNSUPPORTED_FEATURE: FIRST/,
    );
  });

  test("a query reads the files of its partitions, at the newest version or the one that it names", async () => {
    const table = await plugin.table(
      variant,
      `$options PARTITIONED BY (v) AS SELECT * FROM ${ABC} AS t(id, v)`,
    );
    await table.run('spark.table("$t").createOrReplaceTempView("early")');
    const then = new Date().toISOString();
    await table.delete("id = 3");
    const tasks = (query: string) =>
      table.run(
        `result = spark.sql("${query}").rdd.getNumPartitions()`,
        {},
        { "spark.sql.files.maxPartitionBytes": "100000" },
      );
    expect([
      await tasks("SELECT * FROM $t"),
      await tasks("SELECT * FROM $t WHERE v = 'a'"),
      await tasks("SELECT * FROM $t WHERE id > 1"),
    ]).toEqual([2, 1, 1]);
    for (const [from, count] of [
      ["early", 2],
      ["$t VERSION AS OF 1", 3],
      [`$t TIMESTAMP AS OF '${then}'`, 3],
    ])
      expect(await table.sql(`SELECT count(*) FROM ${from}`), from).toEqual([[count]]);
    expect(
      await table.sql(
        "SELECT t.id FROM $t t JOIN (SELECT chr(id) AS v FROM range(97, 99) WHERE id = 98) u ON t.v = u.v",
      ),
    ).toEqual([[2]]);
  });

  test("a MERGE takes a source's new column", async () => {
    const table = await plugin.table(variant, `$options AS SELECT * FROM ${ABC} AS t(id, v)`);
    await table.sql(
      "MERGE WITH SCHEMA EVOLUTION INTO $t t USING (SELECT 1 AS id, 'x' AS v, 7 AS n) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *",
    );
    expect(await table.rows()).toEqual([
      [1, "x", 7],
      [2, "b", null],
      [3, "c", null],
    ]);
  });
});

test("Delta's own settings and habits hold", async () => {
  const table = await plugin.table(DELTA_COPY, `$options AS SELECT * FROM ${ABC} AS t(id, v)`);
  const merge =
    "MERGE INTO $t t USING (SELECT 1 AS id, 'x' AS v, 7 AS n) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *";
  await table.sql(merge, { "spark.databricks.delta.schema.autoMerge.enabled": "true" });
  expect((await table.rows())[0]).toEqual([1, "x", 7]);
  await table.sql("INSERT OVERWRITE $t SELECT 1, 'a', 1 WHERE false", DYNAMIC);
  expect(await table.rows()).toEqual([]);
});

test("a DELETE drops a file that matches as a whole without reading it, and only by its whole condition", async () => {
  const table = await plugin.table(
    DELTA_COPY,
    `$options PARTITIONED BY (v) AS SELECT * FROM ${ABC} AS t(id, v)`,
  );
  const [{ path }] = await table.files({ where: "v = 'a'" });
  await truncate(join(table.location, path));
  await table.sql("DELETE FROM $t WHERE v = 'a'");
  const unpushed = {
    "spark.sql.optimizer.excludedRules": "org.apache.spark.sql.catalyst.optimizer.PushDownPredicates",
  };
  await table.sql("DELETE FROM $t WHERE id + 1 BETWEEN 4 AND 5", unpushed);
  await table.sql("DELETE FROM $t WHERE v = 'b' AND hash(id) = 0");
  expect(await table.rows()).toEqual([[2, "b"]]);
});

test("names ignore case, a path is no table, and one statement fills two tables", async () => {
  const [first, second] = [await plugin.table(DELTA_COPY), await plugin.table(ICEBERG_COPY)];
  const path = join(
    first.location,
    await first.writeFile([
      [1, "a"],
      [2, "b"],
    ]),
  );
  const inLake = { "spark.sql.defaultCatalog": "lake" };
  await plugin.sql(
    `FROM parquet.\`${path}\` INSERT INTO ${first.name} SELECT * WHERE id = 1 INSERT INTO ${second.name} SELECT *`,
    inLake,
  );
  await plugin.run(
    `spark.sql("SELECT 3L AS id, 'c' AS v").write.mode("append").saveAsTable("lake.${first.name.toUpperCase()}")`,
  );
  expect([await first.rows(), await second.rows()]).toEqual([
    [
      [1, "a"],
      [3, "c"],
    ],
    [
      [1, "a"],
      [2, "b"],
    ],
  ]);
});

test("namespaces and tables are listed, renamed and dropped, and a failed CTAS leaves nothing", async () => {
  const sql = (text: string) => plugin.sql(text);
  await sql("CREATE NAMESPACE lake.shop COMMENT 'orders'");
  await sql("CREATE NAMESPACE IF NOT EXISTS lake.shop");
  await sql("ALTER NAMESPACE lake.shop SET PROPERTIES ('team' = 'a')");
  await sql("CREATE TABLE lake.shop.eu.a USING iceberg AS SELECT 1 AS id");
  await sql("CREATE TABLE lake.shop.b (id int) COMMENT 'bees'");
  await sql("ALTER TABLE lake.shop.b RENAME TO lake.shop.c");
  expect(await failureOf(sql("CREATE TABLE lake.shop.d AS SELECT 1 / (id - id) AS x FROM range(3)"))).toMatch(
    /DIVIDE_BY_ZERO/,
  );
  expect(await failureOf(sql("CREATE TABLE lake.shop.c (id int)"))).toMatch(/TABLE_OR_VIEW_ALREADY_EXISTS/);
  expect(await sql("SHOW NAMESPACES IN lake.shop")).toEqual([["shop.eu"]]);
  expect(await sql("SHOW TABLES IN lake.shop")).toEqual([["shop", "c", false]]);
  expect(await sql("DESCRIBE NAMESPACE EXTENDED lake.shop")).toContainEqual(["Properties", "((team,a))"]);
  expect(await failureOf(sql("DROP NAMESPACE lake.shop"))).toMatch(/SCHEMA_NOT_EMPTY/);
  await sql("DROP TABLE lake.shop.c PURGE");
  await sql("DROP NAMESPACE lake.shop CASCADE");
  expect(await failureOf(sql("SHOW TABLES IN lake.shop"))).toMatch(/SCHEMA_NOT_FOUND/);
  expect(await failureOf(sql("SELECT * FROM lake.shop.eu.a"))).toMatch(/TABLE_OR_VIEW_NOT_FOUND/);
});

test("Delta's constraints, lengths, defaults and change feed hold", async () => {
  const properties = {
    "delta.enableChangeDataFeed": "true",
    "delta.feature.allowColumnDefaults": "supported",
    "delta.constraints.small": "id < 10",
  };
  const made = await plugin.stockTable(
    DELTA_COPY,
    "(id int NOT NULL, v varchar(3) DEFAULT 'new') $options",
    properties,
  );
  const table = await made.register();
  await table.sql("INSERT INTO $t (id) VALUES (1), (2)");
  await table.sql("UPDATE $t SET v = 'x' WHERE id = 1");
  const files = await table.filesOnDisk();
  for (const [values, problem] of [
    ["(10, 'a')", /CONSTRAINT_VIOLATED.*small/],
    ["(NULL, 'a')", /NOT_NULL/],
    ["(3, 'long')", /EXCEED_LIMIT_LENGTH/],
  ])
    expect(await failureOf(table.sql(`INSERT INTO $t VALUES ${values}`))).toMatch(problem);
  expect(await table.filesOnDisk()).toEqual(files);
  const version = await table.version();
  const feed = await plugin.sql(
    `SELECT id, v, _change_type IN ('insert', 'update_postimage') FROM table_changes('delta.\`${table.location}\`', ${version})`,
  );
  expect(feed).toEqual([
    [1, "new", false],
    [1, "x", true],
  ]);
  expect(await changes(table, { startVersion: version })).toHaveLength(2);

  const declared = await plugin.table(DELTA_COPY, "(c char(3), l array<varchar(2)>) $options");
  await declared.sql("INSERT INTO $t VALUES ('a', array('bc'))");
  expect(await declared.sql("SELECT * FROM $t WHERE c = 'a'")).toEqual([["a  ", ["bc"]]]);
  expect(
    await failureOf(plugin.sql(`INSERT INTO delta.\`${declared.location}\` VALUES ('a', array('bcd'))`)),
  ).toMatch(/varchar|length/i);
});

test.each([
  {
    ...DELTA_VECTORS,
    properties: { ...DELTA_VECTORS.properties, "delta.enableRowTracking": "true" },
    id: "_metadata.row_id",
  },
  { ...ICEBERG_COPY, properties: { "format-version": "3" }, id: "_row_id" },
])("on $name, an updated row keeps its id", async (variant) => {
  const table = await plugin.table(variant, `$options AS SELECT * FROM ${ABC} AS t(id, v)`);
  const stored = async () => {
    const path = variant.format === "delta" ? table.location : (await table.describe()).metadataLocation;
    return table.run(
      `result = rows(spark.read.format("${variant.format}").load("${path}").select("id", "${variant.id}"))`,
    );
  };
  const before = await stored();
  await table.sql("UPDATE $t SET v = 'x' WHERE id < 3");
  await table.sql(
    "MERGE INTO $t t USING (SELECT * FROM VALUES (2, 'y'), (4, 'z') t(id, v)) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
  );
  const after = await stored();
  expect(after.slice(0, 3)).toEqual(before);
  expect(new Set(after.map(([, id]) => id)).size).toBe(4);
});

test("Iceberg's uuid, fixed, defaults, tags and equality deletes are understood", async () => {
  const schema = "id bigint, u uuid, f fixed(2), m map<string, struct<u: uuid>>";
  const table = await plugin.open(
    ICEBERG_VECTORS,
    (await lake.table(ICEBERG_VECTORS, [], { schema, partitionBy: ["bucket(4, u)"] })).name,
  );
  const [A, B] = ["f79c3e09-677c-4bbd-a479-3f349cb785e7", "00000000-0000-0000-0000-000000000001"];
  await table.sql(
    `INSERT INTO $t VALUES (1, '${A}', X'0102', map('k', struct('${B}'))), (2, '${B}', NULL, NULL), (3, NULL, NULL, map())`,
  );
  await table.sql(
    `MERGE INTO $t t USING (SELECT explode(array('${B}', 'none')) AS u) s ON t.u = s.u WHEN MATCHED THEN UPDATE SET f = X'0304'`,
  );
  expect(await table.sql(`SELECT id, hex(f), m.k.u FROM $t WHERE u = '${A}' OR f = X'0304'`)).toEqual([
    [1, "0102", B],
    [2, "0304", null],
  ]);
  expect(await table.stock(`SELECT id FROM $t WHERE u = '${A}'`)).toEqual([[1]]);
  expect(await failureOf(table.sql("UPDATE $t SET u = 'none'"))).toMatch(/SCHEMA_MISMATCH: a uuid/);

  const keyed = await plugin.table(
    ICEBERG_POSITIONS,
    `$options AS SELECT bigint(id), v FROM ${ABC} AS t(id, v)`,
  );
  const tagging =
    't = catalog.load_table(args["name"])\nresult = str(t.current_snapshot().snapshot_id)\nt.manage_snapshots().create_tag(int(result), "first").commit()';
  const snapshotId = await withPyIceberg(restUri(lake), tagging, { name: keyed.name });
  await (await Holder.open(keyed, ["id"])).change(1, [
    ["d", 1],
    ["u", 2, "x"],
  ]);
  await keyed.sql("UPDATE $t SET v = concat(v, '!')");
  expect(await keyed.stock()).toEqual([
    [2, "x!"],
    [3, "c!"],
  ]);
  for (const name of ["'first'", snapshotId])
    expect(await keyed.sql(`SELECT * FROM $t VERSION AS OF ${name}`)).toHaveLength(3);
});

test("what cannot be done right is refused by name", async () => {
  const generated = await plugin.run(
    `from pyspark.sql.types import *
path = args["path"]
spark._jvm.io.delta.tables.DeltaTable.create(spark._jsparkSession).location(path).addColumn("id", "int").addColumn(
    spark._jvm.io.delta.tables.DeltaTable.columnBuilder(spark._jsparkSession, "twice").dataType("int").generatedAlwaysAs("id * 2").build()
).execute()
result = path`,
    { path: `${lake.warehouse}/generated` },
  );
  await plugin.sql(`CREATE TABLE lake.odd.generated LOCATION '${generated}'`);
  const table = await plugin.table(DELTA_COPY);
  const timed = await lake.table(ICEBERG_COPY, [], { schema: "at time" });
  for (const [sql, problem] of [
    ["INSERT INTO lake.odd.generated (id) VALUES (1)", "UNSUPPORTED_FEATURE: generatedColumns"],
    [`SELECT * FROM lake.${timed.name}`, "UNSUPPORTED_FEATURE: time"],
    ["CREATE TABLE lake.odd.t (v interval day)", "UNSUPPORTED_FEATURE: interval day"],
    ["CREATE TABLE lake.odd.t (v string COLLATE UTF8_LCASE)", "UNSUPPORTED_FEATURE: string collate"],
    ["CREATE TABLE lake.odd.t (v int DEFAULT 1)", "UNSUPPORTED_FEATURE: DEFAULT"],
    ["CREATE TABLE lake.odd.t (v int) USING orc", "UNSUPPORTED_FEATURE: USING orc"],
    ["SELECT * FROM $t WITH ('readChangeFeed' = 'true')", "UNSUPPORTED_FEATURE: readChangeFeed"],
    ["INSERT INTO $t VALUES (1, CAST(X'80' AS string))", "is not UTF-8"],
  ])
    expect(await failureOf(table.sql(sql)), sql).toContain(problem);
  expect(await table.filesOnDisk()).toEqual([]);
});
