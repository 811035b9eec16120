import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { FileFormat } from "../../clients/typescript/index.ts";
import {
  fragment,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  ICEBERG_VECTORS,
  refusal,
  type TestTable,
} from "../support/lake.ts";
import { erase, NOTHING_OLD, optimize, range, vacuum } from "../support/lifecycle.ts";
import { writeOrc } from "../support/orc-avro.ts";
import { copyAs, deleteKeys, writePlain, writeStrings } from "../support/orc-avro-spark.ts";
import type { Row } from "../support/python.ts";
import { churn, edited, startSparkTables } from "../support/spark-tables.ts";
import { matchingRow, ROW_NUMBERS, valuesQuery } from "../support/spark-values.ts";
import { Transcoding } from "../support/transcoding.ts";

const { lake, spark, sql, sparkTable } = await startSparkTables({ hasPlugin: true });

const CODECS = {
  orc: ["none", "zlib", "snappy", "zstd", "lz4"],
  avro: ["uncompressed", "gzip", "snappy", "zstd"],
};
const ICEBERG = [ICEBERG_COPY, ICEBERG_POSITIONS, ICEBERG_VECTORS];

const writeAs = (table: TestTable, format: string, more: Record<string, string> = {}) => {
  const pairs = Object.entries({
    "write.format.default": format,
    "write.delete.format.default": format,
    ...more,
  });
  return sql(
    `ALTER TABLE lake.${table.name} SET TBLPROPERTIES (${pairs.map(([key, value]) => `'${key}' = '${value}'`)})`,
  );
};

const addFiles = (table: TestTable, folder: string) =>
  sql(`CALL lake.system.add_files('${table.name}', '\`orc\`.\`${folder}\`')`);

/** By the server's scan, and by the plug-in. */
async function expectRead(table: TestTable, rows: Row[]): Promise<void> {
  expect(await table.scan()).toEqual(rows);
  expect(await sql(`SELECT * FROM plugin.${table.name}`)).toEqual(rows);
}

async function expectOnlyParquet(table: TestTable): Promise<void> {
  expect(new Set((await table.files()).map(({ format }) => format))).toEqual(
    new Set([FileFormat.UNSPECIFIED]),
  );
}

describe.each(["orc", "avro"] as const)("%s", (format) => {
  test.each(ICEBERG)("every type of Spark's, under every codec, is kept ($name)", async (variant) => {
    const { table, run } = await sparkTable(variant, `$options AS ${valuesQuery(0)} WHERE false`);
    for (const [index, codec] of CODECS[format].entries()) {
      await writeAs(table, format, { [`write.${format}.compression-codec`]: codec });
      await run(`INSERT INTO $t SELECT /*+ COALESCE(1) */ * FROM (${valuesQuery(10 * index)}
        UNION ALL (SELECT * FROM (${valuesQuery(10 * index + 6)}) WHERE id % 10 IN (6, 7)))`);
    }
    const written = await run("SELECT * FROM $t");
    await expectRead(table, written);
    const pruned = "SELECT id, members.dec20, structs.day, by_name, members IS NULL FROM";
    expect(await sql(`${pruned} plugin.${table.name}`)).toEqual(await run(`${pruned} $t`));
    for (const n of ROW_NUMBERS) {
      for (const given of [matchingRow(n), matchingRow(n === 4 ? 5 : n, "members.")]) {
        // ORC's writer stores the last second of 1969 as the first of 1970, for every reader.
        const where =
          format === "orc" ? given.replaceAll("1969-12-31 23:59:59.", "1970-01-01 00:00:00.") : given;
        const found = await table.scan({ where: `id = ${n} AND ${where}`, columns: ["id"] });
        expect(found, where).toEqual([[n]]);
      }
    }
    await churn(table, async (edits) =>
      expect(await run("SELECT * FROM $t")).toEqual(edited(written, edits)),
    );
    await expectOnlyParquet(table);
  });

  test("the types that Spark lacks are kept, nested too", async () => {
    const schema = `id int, clock time, key uuid, three fixed(3), fine timestamp_ns, local timestamp_ntz_ns,
      members struct<clock: time, keys: array<uuid>, by: map<string, fixed(3)>>`;
    const key = "ff0e8400-e29b-41d4-a716-446655440000";
    const rows = [
      [
        1,
        "23:59:59.999999",
        key,
        "00ff80",
        "1969-12-31T23:59:58.000000001Z",
        "2262-01-01T00:00:00.123456789",
        null,
      ],
      [2, "00:00:00.000000", null, null, "1700-01-01T00:00:00.999999999Z", null, null],
      [3, null, null, null, null, null, { clock: "12:00:00.000001", keys: null, by: [["k", "010203"]] }],
    ];
    const options = { schema, properties: { "format-version": "3" } };
    const [model, table] = [
      await lake.table(ICEBERG_COPY, [], options),
      await lake.table(ICEBERG_COPY, [], options),
    ];
    // pyarrow makes no UUIDs from text.
    await lake.client.statements.append({
      table: model.name,
      rows: await model.input(rows, schema.replaceAll("uuid", "string")),
    });
    await model.update("id = 3", { "members.keys": `array(CAST('${key}' AS uuid), NULL)` });
    await copyAs(spark, model, table, format);
    expect(await table.scan()).toEqual(await model.rows());
    expect(await table.scan({ where: `key = '${key}'`, columns: ["id"] })).toEqual([[1]]);
    for (const each of [model, table]) await each.delete("id = 2");
    expect(await table.rows()).toEqual(await model.rows());
  });

  test("a large file is read in parts, by position and by statistics", async () => {
    const query = `SELECT id, IF(id % 7 = 0, NULL, 'k' || (id % 1000)) AS few, md5(string(id)) AS many, id % 3 = 0 AS flag,
      CAST(id / 8 AS decimal(20,3)) AS amount, timestamp_micros(id * 1234567) AS at, tinyint(id % 100) AS tiny,
      IF(id % 5 = 0, NULL, sequence(id, id + IF(id = 99999, 50000, id % 3))) AS list FROM range(300000)`;
    const { table, run } = await sparkTable(ICEBERG_VECTORS, `$options AS ${query}`, {
      "write.format.default": format,
      "write.orc.stripe-size-bytes": String(2 ** 21),
    });
    const sum = "SELECT count(*), string(sum(decimal(xxhash64(*) % 1000000))) FROM";
    const where = "id IN (0, 9999, 10000, 99999, 123457, 299999)";
    expect(await table.scan({ where })).toEqual(await run(`SELECT * FROM $t WHERE ${where}`));
    await table.update(where, { many: "few" });
    await table.delete("at BETWEEN TIMESTAMP '1970-01-02 00:00:00' AND TIMESTAMP '1970-01-03 00:00:00'");
    const expected =
      await sql(`${sum} (SELECT id, few, IF(${where}, few, many), flag, amount, at, int(tiny), list
      FROM (${query}) WHERE at NOT BETWEEN '1970-01-02' AND '1970-01-03')`);
    expect(await run(`${sum} $t`)).toEqual(expected);
    const inSlices = { "spark.sql.files.maxPartitionBytes": "1m" };
    expect(await sql(`${sum} plugin.${table.name}`, inSlices)).toEqual(expected);
    await optimize(table, { purgeDeletes: true });
    await expectOnlyParquet(table);
    expect(await run(`${sum} $t`)).toEqual(expected);
  });

  test("rows keep their ids and versions through Spark's rewrite and then Lakegate's", async () => {
    const { table, run } = await sparkTable(ICEBERG_COPY, "(id int, v string) $options", {
      "format-version": "3",
      "write.format.default": format,
    });
    for (const first of [0, 10])
      await run(`INSERT INTO $t SELECT id, 'a' FROM range(${first}, ${first + 10})`);
    await run("UPDATE $t SET v = 'b' WHERE id = 13");
    await run("DELETE FROM $t WHERE id = 11");
    await deleteKeys(spark, table, format, [2, 12]);
    const lineage = () => run("SELECT id, _row_id, _last_updated_sequence_number FROM $t");
    const before = await lineage();
    const places = "SELECT id, _row_id, _pos FROM";
    expect(await sql(`${places} plugin.${table.name}`)).toEqual(await run(`${places} $t`));
    await table.delete("id IN (5, 15)");
    await expectOnlyParquet(table);
    expect(await lineage()).toEqual(before.filter(([id]) => id !== 5 && id !== 15));
  });

  test.each([ICEBERG_COPY, ICEBERG_POSITIONS])(
    "the plug-in changes rows, with UUIDs and a new column ($name)",
    async (variant) => {
      const table = await lake.table(variant, [], {
        schema: "id int, key uuid, p string",
        partitionBy: ["p"],
      });
      const key = "ff0e8400-e29b-41d4-a716-446655440000";
      await writeAs(table, format);
      await sql(`INSERT INTO lake.${table.name} SELECT id, '${key}', 'a' FROM range(4)`);
      await sql(`ALTER TABLE lake.${table.name} ADD COLUMN more struct<x: int>`);
      await sql(`DELETE FROM plugin.${table.name} WHERE id % 2 = 1`);
      await sql(`UPDATE plugin.${table.name} SET id = 5 WHERE id = 2`);
      expect(await sql(`SELECT * FROM lake.${table.name}`)).toEqual([0, 5].map((id) => [id, key, "a", null]));
    },
  );

  test("a NULL struct's members are found NULL, though the file's metrics count none", async () => {
    const { table } = await sparkTable(
      ICEBERG_COPY,
      "$options AS SELECT id, IF(id = 0, NULL, named_struct('x', id)) AS at FROM range(3)",
      { "write.format.default": format },
    );
    expect(await table.scan({ where: "at.x IS NULL" })).toEqual([[0, null]]);
    await table.delete("at.x IS NOT NULL");
    expect(await table.rows()).toEqual([[0, null]]);
  });

  test("damaged copies of Java's files, under every codec, are refused as such", async () => {
    const transcoding = await Transcoding.start();
    onTestFinished(() => transcoding.stop());
    for (const [seed, codec] of CODECS[format].entries()) {
      const { table } = await sparkTable(ICEBERG_COPY, `$options AS ${valuesQuery(0)}`, {
        "write.format.default": format,
        [`write.${format}.compression-codec`]: codec,
      });
      const [{ path }] = await table.files();
      expect(await transcoding.fuzz(join(table.location, path), format, seed, 300)).toBeGreaterThan(120);
    }
  });
});

test("variants are read by the plug-in, and kept by a rewrite", async () => {
  const { table, run } = await sparkTable(ICEBERG_COPY, "(id int, v variant) $options", {
    "format-version": "3",
    "write.format.default": "avro",
  });
  await run(`INSERT INTO $t VALUES (1, parse_json('{"a":[1,null]}')), (2, NULL), (0, NULL)`);
  // Iceberg's Java writer fails on a variant in ORC. This one has no keys, and is the 8-bit integer 7.
  const rows = [
    [3, { metadata: "010000", value: "0c07" }],
    [4, null],
    [0, null],
  ];
  await writeOrc(join(table.location, "a.orc"), "id int, v struct<metadata: binary, value: binary>", rows);
  await table.commit({ fragments: [fragment.add("a.orc")] });
  const expected = [
    [1, '{"a":[1,null]}'],
    [2, null],
    [3, "7"],
    [4, null],
  ];
  expect(await sql(`SELECT id, to_json(v) FROM plugin.${table.name} WHERE id > 0`)).toEqual(expected);
  await table.delete("id = 0");
  expect(await run("SELECT id, to_json(v) FROM $t")).toEqual(expected);
});

test.each(ICEBERG)(
  "writers change a table of all three formats at once, and Spark goes on ($name)",
  async (variant) => {
    const formats = ["orc", "avro", "parquet"];
    const { table, run } = await sparkTable(variant, "(id int, v string, n int) $options");
    for (const [index, format] of formats.entries()) {
      await writeAs(table, format);
      await run(`INSERT INTO $t SELECT id, 'v' || id, 0 FROM range(${100 * index}, ${100 * index + 100})`);
    }
    // Files of each kind of delete, in each format, apply to data files of each.
    for (const [index, format] of formats.entries()) {
      await writeAs(table, format, {
        "write.delete.mode": "merge-on-read",
        "write.delete.granularity": "partition",
      });
      await run(`DELETE FROM $t WHERE id % 100 = ${90 + index}`);
      await deleteKeys(
        spark,
        table,
        format,
        [95, 195, 295].map((id) => id + index),
      );
    }
    await writeAs(table, "orc", { "write.delete.mode": variant.mode });
    await run("ALTER TABLE $t RENAME COLUMN v TO w");
    await run("ALTER TABLE $t ALTER COLUMN n TYPE bigint");
    const deleteFormats = await run("SELECT DISTINCT content, file_format FROM $t.delete_files");
    expect(deleteFormats).toHaveLength(variant === ICEBERG_VECTORS ? 4 : 6);
    await expectRead(table, await run("SELECT * FROM $t"));

    const stale = { readVersion: await table.version() };
    await Promise.all([
      ...range(4).map((writer) => table.update(`id % 100 = ${writer}`, { n: "n + 1" }, stale)),
      ...range(4).map((writer) => table.delete(`id % 100 = ${10 + writer}`, stale)),
      ...range(4).map(() => table.update("id % 100 = 20", { n: "n + 1" })),
    ]);
    expect((await refusal(table.update("id = 110", { n: "7" }, stale))).reason).toMatch(/^CONCURRENT_DELETE/);
    const isLive = (rest: number) => ![10, 11, 12, 13, 90, 91, 92, 95, 96, 97].includes(rest);
    const expected = range(300)
      .filter((id) => isLive(id % 100))
      .map((id) => [id, `v${id}`, id % 100 < 4 ? 1 : id % 100 === 20 ? 4 : 0]);
    expect(await run("SELECT * FROM $t")).toEqual(expected);

    await run("INSERT INTO $t VALUES (300, 'v300', 0), (301, 'secret', 0)");
    await run("DELETE FROM $t WHERE id = 0");
    await erase(table, "w = 'secret'");
    await optimize(table, { purgeDeletes: true });
    await vacuum(table, NOTHING_OLD);
    expect(await run("SELECT * FROM $t")).toEqual([...expected.slice(1), [300, "v300", 0]]);
    const data = (await table.filesOnDisk()).filter((path) => /\d\.(orc|avro)$/.test(path));
    const live = (await run("SELECT file_path FROM $t.files")).flat().join();
    expect(data.filter((path) => !live.includes(path))).toEqual([]);
  },
);

describe("ORC files that were imported, without field ids", () => {
  const TIMES = [
    ...["0001-01-02 00:00:00", "1000-03-01 12:00:00", "1582-10-04 23:00:00", "1582-10-15 00:00:00"],
    ...["1883-11-18 12:00:00", "1899-12-31 23:30:00", "1900-01-01 06:00:00", "1911-03-11 00:00:00.5"],
    ...[
      "1944-06-06 06:30:00.000001",
      "1969-12-31 23:59:58.25",
      "1969-12-31 23:59:59.5",
      "1970-01-01 00:00:00",
    ],
    ...["2014-12-31 23:59:59.999999", "2021-03-14 09:59:59", "2021-03-14 10:00:00", "2021-11-07 08:30:00"],
    ...["2021-11-07 09:30:00", "2050-07-01 00:00:00", "9999-07-01 00:00:00"],
  ];
  const query = `SELECT pos AS id, timestamp(col) AS at, date(col) AS day
    FROM posexplode(array(${TIMES.map((time) => `'${time}'`)}))`;
  const ZONES = [
    "UTC",
    "America/Los_Angeles",
    "Europe/Paris",
    "Asia/Kolkata",
    "Australia/Lord_Howe",
    "GMT-03:30",
    "PST",
  ];

  test.each([...ZONES.map((zone) => [zone, "false"]), ["UTC", "true"], ["Asia/Tokyo", "true"]])(
    "dates and times from %s (proleptic: %s) are what Spark shows, before and after a rewrite",
    async (zone, isProleptic) => {
      const { table, run } = await sparkTable(ICEBERG_COPY, "(id int, at timestamp_ntz, day date) $options");
      const folder = join(table.location, "hive");
      await writePlain(spark, query, folder, { zone, options: { "orc.proleptic.gregorian": isProleptic } });
      await addFiles(table, folder);
      const shown = await run("SELECT * FROM $t");
      expect(shown).toHaveLength(TIMES.length);
      await expectRead(table, shown);
      await table.delete("id = 11");
      await expectOnlyParquet(table);
      expect(await run("SELECT * FROM $t")).toEqual(shown.filter(([id]) => id !== 11));
    },
  );

  test("a job's file of old dates in the hybrid calendar is refused, and one of later dates is not", async () => {
    const table = await lake.table(ICEBERG_COPY, [], { schema: "day date" });
    const commit = async (day: string) => {
      await writePlain(spark, `SELECT DATE '${day}' AS day`, join(table.location, day), {});
      const path = (await table.filesOnDisk()).find((each) => each.startsWith(`${day}/part`));
      return table.commit({ fragments: [fragment.add(path)] });
    };
    expect((await refusal(commit("1582-10-04"))).message).toMatch(/^SCHEMA_MISMATCH: .* before October 1582/);
    await commit("1582-10-15");
    expect(await sql(`SELECT * FROM lake.${table.name}`)).toEqual([["1582-10-15"]]);
  });

  test("Hive 0.11's encodings, nameless columns and partition folders", async () => {
    const { table, run } = await sparkTable(
      ICEBERG_COPY,
      "(id bigint, v string, p int) $options PARTITIONED BY (p)",
    );
    const folder = join(table.location, "hive");
    for (const p of [1, 2]) {
      const rows = `SELECT id AS _col0, 'v' || id % 3 AS _col1 FROM range(${100 * p}, ${100 * p + 50})`;
      await writePlain(spark, rows, join(folder, `p=${p}`), { options: { "orc.write.format": "0.11" } });
    }
    const mapping = ["id", "v"].map((name, at) => ({ "field-id": at + 1, names: [name, `_col${at}`] }));
    await run(
      `ALTER TABLE $t SET TBLPROPERTIES ('schema.name-mapping.default' = '${JSON.stringify(mapping)}')`,
    );
    await addFiles(table, folder);
    const shown = await run("SELECT * FROM $t");
    expect(shown[1]).toEqual([101, "v2", 1]);
    await expectRead(table, shown);
    // Without the mapping, Spark goes by position.
    await run("ALTER TABLE $t UNSET TBLPROPERTIES ('schema.name-mapping.default')");
    expect(await run("SELECT * FROM $t")).toEqual(shown);
    await expectRead(table, shown);
    await table.delete("v = 'v0'");
    expect(await run("SELECT * FROM $t")).toEqual(shown.filter(([, v]) => v !== "v0"));
  });

  test("a char loses its padding, as it does in Spark", async () => {
    const { table, run } = await sparkTable(ICEBERG_COPY, "(c string, v string) $options");
    const folder = join(table.location, "hive");
    await writeStrings(spark, join(folder, "000000_0"), "struct<c:char(5),v:varchar(5)>", ["a", "b c ", "é"]);
    await addFiles(table, folder);
    const shown = await run("SELECT * FROM $t");
    await expectRead(table, shown);
    await table.delete("c = 'a'");
    expect(await run("SELECT * FROM $t")).toEqual(shown.slice(1));
  });

  test("LZO is refused by name", async () => {
    const table = await lake.table(ICEBERG_COPY);
    await writePlain(spark, "SELECT 1L AS id", join(table.location, "hive"), {
      options: { compression: "lzo" },
    });
    await addFiles(table, join(table.location, "hive"));
    expect((await refusal(table.scan())).message).toMatch(/^UNSUPPORTED_FEATURE: the ORC codec LZO/);
  });
});
