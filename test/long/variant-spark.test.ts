import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { DELTA_COPY, DELTA_VECTORS, ICEBERG_VECTORS, refusal, type TestTable } from "../support/lake.ts";
import { alter, changes, optimize, range } from "../support/lifecycle.ts";
import { python } from "../support/python.ts";
import { churn, edited, LEGACY, startSparkTables } from "../support/spark-tables.ts";
import { propertiesOf, quoted, READ, rowsFrom, shown, VALUES } from "../support/spark-variants.ts";
import { ICEBERG_3, JSON_VALUES } from "../support/variants.ts";

const { lake, spark, sql, sparkTable } = await startSparkTables();

const KINDS = [DELTA_COPY, DELTA_VECTORS, ICEBERG_3, ICEBERG_VECTORS];
const CASES = KINDS.flatMap((kind) => [false, true].map((isShredded) => ({ kind, isShredded })));

async function shreddedFiles(table: TestTable): Promise<number> {
  const paths = (await table.files()).map(({ path }) => join(table.location, path));
  return python.run(
    "result = sum('typed_value' in str(pq.ParquetFile(path).schema) for path in args)",
    paths,
  );
}

describe.each(CASES)("$kind.name, shredded: $isShredded", ({ kind, isShredded }) => {
  const properties = propertiesOf(kind, isShredded);

  test("rewrites, compaction and rebases keep every value, and Spark goes on writing", async () => {
    const { table, run } = await sparkTable(kind, `$options AS ${rowsFrom(0)}`, properties);
    await run(`INSERT INTO $t ${rowsFrom(100)}`);
    expect(await shreddedFiles(table)).toBe(isShredded ? 2 : 0);
    const [before, scanned] = [await run(READ), await table.scan()];
    await churn(table, async (edits) => {
      expect(await run(READ)).toEqual(edited(before, edits));
      expect(await table.scan()).toEqual(edited(scanned, edits));
    });

    await run("UPDATE $t SET v = parse_json('[7]') WHERE o:i::int = 1");
    await run(`INSERT INTO $t ${rowsFrom(500, 1)}`);
    expect(await table.scan({ columns: ["id", "v"], where: "o:i::int IN (1)" })).toEqual([[1, "[7]"]]);
    expect(await table.scan({ columns: ["id"], where: "o:n::double > 400" })).toEqual([[500]]);
  });

  test("several writers change one file at once, and all commit", async () => {
    const { table, run } = await sparkTable(kind, `$options AS ${rowsFrom(0)}`, properties);
    const stale = { readVersion: await table.version() };
    const untouched = `${READ} WHERE id >= 12`;
    const before = await run(untouched);
    await Promise.all(
      range(12).map((id) =>
        id % 3 === 0
          ? table.delete(`o:i::int = ${id}`, stale)
          : table.update(`o:i::int = ${id}`, { v: `parse_json('{"by":${id}.50}')`, "s.x": "o:['']" }, stale),
      ),
    );
    expect(await run(untouched)).toEqual(before);
    expect(await run("SELECT id, v:by::double, to_json(s.x) FROM $t WHERE id < 12")).toEqual(
      [1, 2, 4, 5, 7, 8, 10, 11].map((id) => [id, id + 0.5, "[1,null,2]"]),
    );
  });

  test("rows that Spark carries over cancel, and one that it changes conflicts", async () => {
    const { table, run } = await sparkTable(kind, "(id bigint, note string, o variant) $options", properties);
    // Lakegate's file is not shredded, and has its own order of keys.
    const rows = range(6).map((id) => [
      id,
      "old",
      `{"z":${id},"n":${id % 2 ? id : `${id}.5`},"a":{"b":1.0}}`,
    ]);
    await lake.client.statements.append({
      table: table.name,
      rows: await table.input(rows, "id bigint, note string, o string"),
    });
    const stale = { readVersion: await table.version() };
    await run(`UPDATE $t SET o = parse_json('{"z":0,"n":9.125}') WHERE id = 0`);
    await run("INSERT INTO $t SELECT 9, 'old', parse_json('{\"n\":0.001}')");
    await run(
      kind.format === "delta"
        ? "OPTIMIZE $t"
        : `CALL lake.system.rewrite_data_files(table => '${table.name}', options => map('rewrite-all', 'true'))`,
    );
    expect(await shreddedFiles(table)).toBe(isShredded ? 1 : 0);

    await table.update("o:z::int = 1", { note: "'new'" }, stale);
    await table.delete("o:n::int = 3", stale);
    expect((await refusal(table.update("o:z::int = 0", { note: "'new'" }, stale))).reason).toBe(
      "CONCURRENT_DELETE_DELETE",
    );
    expect(await run("SELECT id, note, o:n::string FROM $t")).toEqual([
      [0, "old", "9.125"],
      [1, "new", "1"],
      [2, "old", "2.5"],
      [4, "old", "4.5"],
      [5, "old", "5"],
      [9, "old", "0.001"],
    ]);
    if (kind.format === "delta") return;
    const first = { startVersion: stale.readVersion + 1n, endVersion: stale.readVersion + 1n };
    expect((await changes(table, first)).map(([, type, id]) => [type, id]).sort()).toEqual([
      ["delete", 0],
      ["insert", 0],
    ]);
  });
});

test.each([DELTA_COPY, ICEBERG_3])(
  "$name: Spark reads and writes a table that Lakegate made and altered",
  async (kind) => {
    const properties = {
      ...propertiesOf(kind, true),
      ...(kind.format === "delta" && { "delta.columnMapping.mode": "id" }),
    };
    const table = await lake.table(kind, [], { schema: "id bigint, v variant not null", properties });
    await alter(table, [{ addColumn: { definition: "more struct<list: array<variant>>" } }]);
    const rows = JSON_VALUES.map((text, id) => [id, text, { list: [text, null] }]);
    await lake.client.statements.append({
      table: table.name,
      rows: await table.input(rows, "id bigint, v string, more struct<list: array<string>>"),
    });
    const name = kind.format === "delta" ? `delta.\`${table.location}\`` : `lake.${table.name}`;
    const texts = `VALUES ${JSON_VALUES.map((text, id) => `(${id}, ${quoted(text)})`)} AS t(id, text)`;
    expect(
      await sql(`SELECT id, ${shown("v")}, ${shown("more.list[0]")}, more.list[1] IS NULL FROM ${name}`),
    ).toEqual(
      await sql(`SELECT id, ${shown("parse_json(text)")}, ${shown("parse_json(text)")}, true FROM ${texts}`),
    );
    await sql(`INSERT INTO ${name} SELECT 100, parse_json('{"a":1}'), NULL`);
    expect(await shreddedFiles(table)).toBe(1);
    expect(await table.scan({ where: "id = 100" })).toEqual([[100, '{"a":1}', null]]);
  },
);

// Spark cannot write a variant as ORC.
test("variants in Iceberg's Avro files are read, and rewritten as Parquet", async () => {
  const properties = { ...propertiesOf(ICEBERG_3, false), "write.format.default": "avro" };
  const { table, run } = await sparkTable(ICEBERG_3, `$options AS ${rowsFrom(0)}`, properties);
  expect((await table.files()).map(({ path }) => path.split(".").at(-1))).toEqual(["avro"]);
  const before = await run(READ);
  await churn(table, async (edits) => expect(await run(READ)).toEqual(edited(before, edits)));
});

test("shredded dates in Spark's legacy calendar keep their days", async () => {
  const { table, run } = await sparkTable(
    DELTA_COPY,
    `$options AS ${rowsFrom(0, 3)}`,
    propertiesOf(DELTA_COPY, true),
    LEGACY,
  );
  const before = await run(READ);
  expect(JSON.stringify(before)).toContain("1500-02-03");
  await table.delete("id = 1");
  expect(await shreddedFiles(table)).toBe(0);
  expect(await run(READ)).toEqual(before.filter(([id]) => id !== 1));
});

test.each(
  [DELTA_COPY, ICEBERG_3].flatMap((kind) => [false, true].map((isShredded) => ({ kind, isShredded }))),
)(
  "$kind.name, shredded: $isShredded: a patch copies the chunks of a variant, or writes them anew",
  async ({ kind, isShredded }) => {
    const rows = `SELECT id, 'old' AS note, sha2(string(id), 512) AS filler,
      parse_json(concat('{"h":"', md5(string(id)), '","i":', id, '}')) AS o FROM range(0, 20000, 1, 1)`;
    const { table, run } = await sparkTable(kind, `$options AS ${rows}`, propertiesOf(kind, isShredded));
    const digest = "SELECT count(*), sum(hash(id, to_json(o))) FROM $t WHERE id <> 8";
    const before = await run(digest);
    await table.update("id = 7", { note: "'new'" });
    await table.update("id = 8", { o: "parse_json('[]')" });
    await optimize(table);
    expect(await run(digest)).toEqual(before);
    expect(await run("SELECT note, o:i::int, to_json(o) = '[]' FROM $t WHERE id IN (7, 8)")).toEqual([
      ["new", 7, false],
      ["old", null, true],
    ]);
  },
);

describe("expressions give what Spark's give", async () => {
  const strings = [
    " 12 ",
    "+7",
    "1.5",
    "1e3",
    "300",
    "NaN",
    "-inf",
    "1.5d",
    "0x10",
    "yes",
    "F",
    "",
    "2024",
    "2024-2-3",
    "2024-02-30",
    "2024-02-03 4:5",
    "2024-02-03T04:05:06.1234567+09:00",
    "2024-02-03 junk",
    "99999999999999999999",
    "1.005",
  ];
  const numbers = [
    "127",
    "128",
    "-2.5",
    "2.5e0",
    "0.005",
    "1e-7",
    "1e7",
    "9223372036854775807",
    "9.3e18",
    "0",
    "99.995",
  ];
  const values = [
    ...VALUES,
    ...[...strings.map((text) => JSON.stringify(text)), ...numbers].map(
      (text) => `parse_json(${quoted(text)})`,
    ),
  ];
  const types = [
    "boolean",
    "tinyint",
    "int",
    "bigint",
    "float",
    "double",
    "decimal(4,2)",
    "decimal(38,0)",
    "string",
    "binary",
    "date",
    "timestamp",
    "timestamp_ntz",
    "array<int>",
    "array<array<string>>",
    "map<string,string>",
    "struct<a:int,b:struct<c:array<double>>>",
  ];
  const texts = [
    ...types.map((type) => `try_variant_get(v, '$', '${type}')`),
    "to_json(v)",
    "is_variant_null(v)",
    "is_variant_null(v:a)",
    "to_json(v:b.c[1])",
    "to_json(v:[0])",
    `variant_get(v, '$[""]', 'string')`,
    "v:['A']::string",
    "v:`é😀`::string",
    `variant_get(v, '$["b"].c[0]', 'double')`,
    "to_json(variant_get(v, '$.A'))",
    "to_json(try_parse_json(v::string))",
    "to_json(CAST(v::string AS variant))",
    "to_json(to_variant_object(named_struct('id', id, 'in', array(v), 'm', map('k', DATE '2020-01-02'))))",
  ];
  const { table } = await sparkTable(
    DELTA_COPY,
    `$options AS SELECT id, v, ${texts.map((text, at) => `${text} AS r${at}`)}
    FROM (SELECT id, array(${values})[CAST(id AS int)] AS v FROM range(0, ${values.length}, 1, 1))`,
  );
  test.each(texts.map((text, at) => [text, `r${at}`]))("%s", async (text, column) => {
    const bySpark = await table.scan({ columns: ["id", "v", column] });
    expect(bySpark.some(([, , result]) => result !== null)).toBe(true);
    await table.update("true", { [column]: text });
    expect(await table.scan({ columns: ["id", "v", column] })).toEqual(bySpark);
  });
});

// Last, since the restart gives the catalog another address.
test("Spark reads the change feed, and each reads the other's checkpoints with statistics of variants", async () => {
  const properties = {
    ...propertiesOf(DELTA_COPY, true),
    "delta.checkpointInterval": "1",
    "delta.checkpoint.writeStatsAsStruct": "true",
    "delta.checkpoint.writeStatsAsJson": "false",
  };
  const settings = {
    "spark.databricks.delta.variantShredding.collectVariantDataSkippingStats": "true",
    "spark.databricks.delta.variantShredding.parseFooterForStats": "true",
  };
  const { table, run } = await sparkTable(DELTA_COPY, `$options AS ${rowsFrom(0, 3)}`, properties, settings);
  await run(`INSERT INTO $t ${rowsFrom(10, 3)}`, settings);
  const checkpointOf = (version: bigint) =>
    join(table.location, "_delta_log", `${String(version).padStart(20, "0")}.checkpoint.parquet`);
  const bounds = `SELECT schema_of_variant(add.stats_parsed.minValues.o) FROM parquet.\`${checkpointOf(1n)}\` WHERE add IS NOT NULL`;
  expect((await sql(bounds)).flat()).toEqual([0, 1].map(() => expect.stringMatching(/^OBJECT</)));
  await lake.restart();
  expect((await table.files({ where: "id > 5" })).length).toBe(1);
  const { version } = await table.update("id = 1", { o: "parse_json('null')" });
  await expect.poll(() => existsSync(checkpointOf(version)), { timeout: 30_000 }).toBe(true);
  await spark.run("spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()");
  expect(
    await run("SELECT id FROM $t WHERE o IS NOT NULL AND (is_variant_null(o) OR o:i::int = 11)"),
  ).toEqual([[1], [11]]);
  expect(await run(`SELECT _change_type, to_json(o) FROM table_changes('$t', ${version})`)).toEqual([
    ["update_postimage", "null"],
    ["update_preimage", '{"":[1,null,2],"I":"x","i":1,"n":1.25}'],
  ]);
});
