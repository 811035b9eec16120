import { describe, expect, test } from "vitest";
import { lakeWithSpark, nameOf, ROWS } from "../support/delta-spark.ts";
import { readAsJob } from "../support/job.ts";
import { DELTA_COPY, DELTA_VECTORS, fragment, refusal, TestTable, type Variant } from "../support/lake.ts";

const { lake, spark, sql, command } = await lakeWithSpark();

let made = 0;
/** A table that Spark creates, by `create`, and Lakegate registers. */
async function fromSpark(variant: Variant, schema: string, create: (table: TestTable) => Promise<unknown>) {
  const table = new TestTable(lake, variant, `spark.t${++made}`, `${lake.warehouse}/spark/t${made}`, schema);
  await create(table);
  await lake.client.tables.registerTable({ table: table.name, location: table.location });
  return table;
}

describe.each([DELTA_COPY, DELTA_VECTORS])("$name", (variant) => {
  test("row ids and the change feed survive statements, rewrites and rebases, under column mapping", async () => {
    const properties = {
      "delta.enableRowTracking": "true",
      "delta.enableChangeDataFeed": "true",
      "delta.columnMapping.mode": "name",
    };
    const schema = "id bigint, v string, s struct<x: int>, p int";
    const table = await lake.table(variant, [ROWS.map((row) => [...row, { x: 1 }, 0])], {
      schema,
      partitionBy: ["p"],
      properties,
    });
    const ids = () => sql(table, "SELECT id, _metadata.row_id, _metadata.row_commit_version FROM $t");
    const before = await ids();
    await table.update("id = 1", { v: "'A'", p: "1" });
    await table.delete("id = 2", { readVersion: 1n });
    await table.merge([
      [3, "C", { x: 2 }, 0],
      [7, "g", null, 0],
    ]);
    await sql(table, "UPDATE $t SET v = 'D' WHERE id = 4");
    await table.delete("p = 1");

    const after = await ids();
    expect(after.slice(0, 4)).toEqual([[3, before[2][1], 4], [4, before[3][1], 5], before[4], before[5]]);
    expect(new Set(after.map(([, rowId]) => rowId)).size).toBe(5);
    expect(
      await spark.sql(
        `SELECT _commit_version, id, v, s.x, p, _change_type FROM table_changes('${nameOf(table)}', 2)`,
      ),
    ).toEqual([
      [2, 1, "A", 1, 1, "update_postimage"],
      [2, 1, "a", 1, 0, "update_preimage"],
      [3, 2, "b", 1, 0, "delete"],
      [4, 3, "C", 2, 0, "update_postimage"],
      [4, 3, "c", 1, 0, "update_preimage"],
      [4, 7, "g", null, 0, "insert"],
      [5, 4, "D", 1, 0, "update_postimage"],
      [5, 4, "d", 1, 0, "update_preimage"],
      [6, 1, "A", 1, 1, "delete"],
    ]);
  });
});

test("a job's rewrite puts only the rows that it changed into the change feed", async () => {
  const table = await lake.table(DELTA_COPY, [ROWS], {
    properties: { "delta.enableChangeDataFeed": "true" },
  });
  for (const rows of [ROWS.with(0, [1, "A"]), ROWS.with(0, [1, "A"])]) {
    const readVersion = await table.version();
    const [{ path }] = await readAsJob(table, readVersion);
    await table.commit({ readVersion, fragments: [fragment.rewrite(path, [await table.writeFile(rows)])] });
  }
  await table.overwrite([[9, "z"]]);
  const changes = await spark.sql(
    `SELECT _commit_version, _change_type, id, v FROM table_changes('${nameOf(table)}', 2)`,
  );
  expect(changes.slice(0, 2)).toEqual([
    [2, "delete", 1, "a"],
    [2, "insert", 1, "A"],
  ]);
  expect(changes.filter(([version]) => version === 3)).toEqual([]);
  expect(changes.filter(([version]) => version === 4).map(([, type]) => type)).toEqual([
    ...ROWS.map(() => "delete"),
    "insert",
  ]);
});

test("defaults and generated columns get the values that Spark gives them", async () => {
  const table = await fromSpark(DELTA_COPY, "id bigint, at timestamp", async (each) => {
    await spark.run(
      `
      tables = spark._jvm.io.delta.tables.DeltaTable
      generated = lambda name, kind, sql: tables.columnBuilder(name).dataType(kind).generatedAlwaysAs(sql).build()
      (tables.create().location(args).addColumn("id", "BIGINT").addColumn("at", "TIMESTAMP").addColumn("v", "STRING")
          .addColumn(generated("day", "DATE", "CAST(at AS DATE)")).addColumn(generated("twice", "BIGINT", "id * 2"))
          .property("delta.feature.allowColumnDefaults", "supported").execute())
      result = None`,
      each.location,
    );
    await sql(each, "ALTER TABLE $t ALTER COLUMN v SET DEFAULT 'none'");
  });
  await table.append([[1, "2026-03-01T23:00:00Z"]]);
  await table.merge([[2, "2026-03-02T01:00:00Z"]]);
  await table.update("id = 2", { id: "3" });
  await sql(
    table,
    "INSERT INTO $t (id, at, day, twice) VALUES (4, TIMESTAMP '2026-03-02 01:00:00', DATE '2026-03-02', 8)",
  );
  await sql(table, "UPDATE $t SET id = 5 WHERE id = 4");
  expect((await refusal(table.update("id = 1", { twice: "7" }))).message).toMatch(
    /^CONSTRAINT_VIOLATED: the generated column twice/,
  );
  const expected = [
    [1, "none", "2026-03-01", 2],
    [3, "none", "2026-03-02", 6],
    [5, "none", "2026-03-02", 10],
  ];
  expect(await sql(table, "SELECT id, v, day, twice FROM $t")).toEqual(expected);
  expect(await table.scan({ columns: ["id", "v", "day", "twice"] })).toEqual(expected);
});

test.each([
  [
    "a clustered table with id mapping",
    "CLUSTER BY (id) TBLPROPERTIES ('delta.columnMapping.mode' = 'id')",
    "OPTIMIZE $t",
  ],
  [
    "materialized partition columns and vacuumProtocolCheck",
    "PARTITIONED BY (v) TBLPROPERTIES ('delta.feature.materializePartitionColumns' = 'supported', 'delta.feature.vacuumProtocolCheck' = 'supported')",
    "VACUUM $t",
  ],
  [
    "a column that is widened",
    "TBLPROPERTIES ('delta.enableTypeWidening' = 'true')",
    "ALTER TABLE $t ALTER COLUMN id TYPE bigint",
  ],
])("Spark and Lakegate take turns on %s", async (_, clauses, upkeep) => {
  const table = await fromSpark(DELTA_COPY, "id int, v string", (each) =>
    sql(each, `CREATE TABLE $t (id int, v string) USING delta ${clauses}`),
  );
  await table.append(ROWS.slice(0, 3));
  await table.update("id = 1", { v: "'b'" });
  await command(table, upkeep);
  await sql(table, "INSERT INTO $t VALUES (4, 'd')");
  await table.delete("id = 2");
  const expected = [
    [1, "b"],
    [3, "c"],
    [4, "d"],
  ];
  expect(await sql(table, "SELECT * FROM $t")).toEqual(expected);
  expect(await table.scan()).toEqual(expected);
});
