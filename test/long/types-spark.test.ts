import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Random } from "../simulation/world/random.ts";
import { expectEveryTypeKept } from "../support/every-type.ts";
import { SEED } from "../support/expressions.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  fragment,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  refusal,
  type TestTable,
} from "../support/lake.ts";
import { alter, optimize } from "../support/lifecycle.ts";
import { expectPatchesReadRight } from "../support/patches-spark.ts";
import { LEGACY, type Settings, startSparkTables, storedAs, TOKYO } from "../support/spark-tables.ts";
import { valuesQuery } from "../support/spark-values.ts";

// The other write modes, and partitions of every type, are in values-spark.test.ts.

const OLD_LAYOUT = { "spark.sql.parquet.writeLegacyFormat": "true" };
const tables = await startSparkTables();
const { lake, under, sql, sparkTable, registered } = tables;

test.each([
  { ...DELTA_COPY, more: { "delta.enableChangeDataFeed": "true" } },
  { ...ICEBERG_POSITIONS, more: { "write.parquet.bloom-filter-enabled.column.dec20": "true" } },
])("$name: every type keeps its value, however Spark wrote it", ({ more, ...variant }) =>
  expectEveryTypeKept(tables, variant, more),
);

test.each([DELTA_COPY, DELTA_VECTORS])(
  "$name: an update leaves alone what Spark generated, and checked, in Tokyo time",
  async (variant) => {
    const location = join(lake.warehouse, `generated-${variant.mode}`);
    const name = `delta.\`${location}\``;
    await under(
      TOKYO,
      `builder = spark._jvm.io.delta.tables.DeltaTable
    day = builder.columnBuilder("day").dataType("date").generatedAlwaysAs("CAST(ts AS DATE)").build()
    builder.create().location(args["location"]).addColumn("id", "int").addColumn("note", "string").addColumn("ts", "timestamp").addColumn(day).partitionedBy(spark._jvm.PythonUtils.toSeq(["day"])).property("delta.enableDeletionVectors", args["vectors"]).execute()`,
      { location, vectors: String(variant === DELTA_VECTORS) },
    );
    await sql(`ALTER TABLE ${name} ADD CONSTRAINT mornings CHECK (hour(ts) < 12)`, TOKYO);
    await sql(
      `INSERT INTO ${name} (id, note, ts) SELECT id, 'a', TIMESTAMP '2026-03-02 01:00' FROM range(4)`,
      TOKYO,
    );
    const table = await registered(variant, `spark.generated_${variant.mode.replaceAll("-", "_")}`, location);
    const ts = "2026-03-01T16:00:00.000000Z";
    const stale = { readVersion: await table.version() };
    await optimize(table, { zorderBy: ["id"] });
    await table.update("id = 0", { note: "'b'" }, stale);
    const rows = await table.input([[1, "b", ts]], "id int, note string, ts timestamp");
    await lake.client.statements.merge({ table: table.name, rows, on: ["id"] });
    await table.update("id = 2", { ts: "TIMESTAMP '2026-05-05 05:00:00'" });
    expect((await refusal(table.update("id = 3", { day: "DATE '2026-03-09'" }))).message).toContain(
      "generated column",
    );
    expect(await sql(`SELECT * FROM ${name}`, TOKYO)).toEqual([
      [0, "b", ts, "2026-03-02"],
      [1, "b", ts, "2026-03-02"],
      [2, "a", "2026-05-05T05:00:00.000000Z", "2026-05-05"],
      [3, "a", ts, "2026-03-02"],
    ]);
  },
);

test.each([ICEBERG_COPY, ICEBERG_POSITIONS])(
  "$name: a partition column has the type of the last replacement",
  async (variant) => {
    const holding = (type: string) =>
      `$options PARTITIONED BY (p) AS SELECT id, CAST(date_add(DATE '2026-03-01', CAST(id AS int)) AS ${type}) AS p FROM range(3)`;
    const { table, run } = await sparkTable(variant, holding("date"));
    await run(`REPLACE TABLE $t ${holding("timestamp")}`);
    const version = await table.version();
    const timestamps = await run("SELECT * FROM $t");
    await run(`REPLACE TABLE $t ${holding("date")}`);
    expect((await table.delete("p = DATE '2026-03-02'")).rowsDeleted).toBe(1n);
    await table.update("id = 2", { id: "9" });
    expect(await run("SELECT * FROM $t WHERE p <> DATE '2026-03-09'")).toEqual([
      [0, "2026-03-01"],
      [9, "2026-03-03"],
    ]);
    expect(await table.scan({ version, where: "p >= TIMESTAMP '2026-03-01 00:00:00'" })).toEqual(timestamps);
  },
);

test.each([[[]], [["key", "code"]]])(
  "Iceberg by %j: Spark finds each fixed and uuid value",
  async (partitionBy) => {
    const schema = "id int, code fixed(4), key uuid, codes array<fixed(2)>";
    const table = await lake.table(ICEBERG_COPY, [], { schema, partitionBy });
    const keys = ["00000000-0000-0000-0000-000000000001", "ffffffff-0000-0000-0000-000000000002"];
    const rows = [0, 1, 2, 3].map((id) => [id, `ff00000${id % 2}`, keys[id % 2] ?? "", ["0001", null]]);
    await table.append(rows);
    await table.append([rows[0]?.with(0, 4) ?? []]);
    await optimize(table);
    const found = await sql(
      `SELECT * FROM lake.${table.name} WHERE code = X'ff000000' AND key = '${keys[0]}'`,
    );
    expect(found).toEqual([0, 2, 4].map((id) => [id, ...(rows[0]?.slice(1) ?? [])]));
    expect((await table.rows()).map(([id, code]) => [id, code])).toEqual(
      [0, 1, 2, 3, 4].map((id) => [id, `ff00000${id % 2}`]),
    );
    await sql(`INSERT INTO lake.${table.name} SELECT id + 10, code, key, codes FROM lake.${table.name}`);
    expect((await table.delete("code = X'ff000001'")).rowsDeleted).toBe(4n);
    const left = [0, 2, 4, 10, 12, 14];
    expect((await table.scan({ columns: ["id"] })).flat().sort((one, other) => one - other)).toEqual(left);
    expect((await sql(`SELECT count(*) FROM lake.${table.name} WHERE code = X'ff000000'`))[0]).toEqual([6]);
  },
);

test.each([DELTA_COPY, DELTA_VECTORS])(
  "$name: char(n) and varchar(n) hold at any depth, in every way of writing, and after an alteration",
  async (variant) => {
    const columns =
      "id int, c char(4), v varchar(3), s struct<a: char(2), l: array<varchar(2)>>, m map<varchar(1), varchar(2)>";
    const { table, run } = await sparkTable(variant, `(${columns}) $options`);
    await run("INSERT INTO $t (id, c) VALUES (1, 'ab'), (2, 'ab  '), (3, 'cd  ')");
    const schema = columns.replace(/(var)?char\(\d\)/g, "string");
    const fitting = [4, "é😀", "abc", { a: "x", l: ["yy"] }, [["k", "vv"]]];
    const tooLong = [
      fitting.with(1, "abcde"),
      fitting.with(2, "abcd"),
      fitting.with(3, { a: "xxx", l: [] }),
      fitting.with(3, { a: "x", l: [null, "yyy"] }),
      fitting.with(4, [["kk", "v"]]),
      fitting.with(4, [["k", "vvv"]]),
    ];
    const { fence } = await lake.client.writers.openWriter({
      table: table.name,
      writer: "w",
      keyColumns: ["id"],
    });
    for (const row of tooLong) {
      const rows = await table.input([row], schema);
      const path = await table.writeFile([row], undefined, schema);
      const sizeBytes = BigInt((await readFile(join(table.location, path))).length);
      const request = { table: table.name, rows };
      for (const write of [
        () => lake.client.statements.append(request),
        () => lake.client.statements.overwrite(request),
        () => lake.client.statements.merge({ ...request, on: ["id"] }),
        () => lake.client.writers.prepare({ ...request, writer: "w", fence, epoch: 1n }),
        () => table.commit({ fragments: [fragment.add(path, { sizeBytes, rowCount: 1n })] }),
        () => table.update("id = 1", { v: "'abc '" }),
      ])
        expect((await refusal(write())).message).toMatch(/^CONSTRAINT_VIOLATED: the length of .*char\(\d\)/);
    }
    await lake.client.statements.append({ table: table.name, rows: await table.input([fitting], schema) });

    // Spark pads when it reads, so both spellings are one value.
    expect((await table.delete("c = 'ab'")).rowsDeleted).toBe(2n);
    const keyed = await table.input([[5, "cd"]], "id int, c string");
    expect(
      (await lake.client.statements.merge({ table: table.name, rows: keyed, on: ["c"] })).rowsUpdated,
    ).toBe(1n);

    await alter(table, [
      { addColumn: { parent: "s", definition: "n int" } },
      { renameColumn: { column: "s.a", newName: "b" } },
    ]);
    expect((await refusal(table.update("id = 4", { "s.b": "'xxx'" }))).reason).toBe("CONSTRAINT_VIOLATED");
    expect(await run("SELECT * FROM $t")).toEqual([
      [4, "é😀  ", "abc", { b: "x ", l: ["yy"], n: null }, [["k", "vv"]]],
      [5, "cd  ", null, null, null],
    ]);
  },
);

test("Delta: a table that asks for symlink manifests is read, and not written", async () => {
  const feature = "delta.compatibility.symlinkFormatManifest.enabled";
  const { table } = await sparkTable(DELTA_COPY, "$options AS SELECT 1 AS id", { [feature]: "true" });
  expect(await refusal(table.delete("true"))).toMatchObject({
    reason: "UNSUPPORTED_FEATURE",
    metadata: { feature },
  });
  expect(await table.scan()).toEqual([[1]]);
});

test("Spark's own Parquet files, as rows and as a job's files, give the values that Spark wrote or are refused", async () => {
  const query = `SELECT id, day, at, days, by_time, lone FROM (${valuesQuery(0)})`;
  const schema =
    "id int, day date, at timestamp, days array<date>, by_time map<timestamp, array<date>>, lone array<struct<day: date>>";
  const expected = await sql(query);
  let jobs = 0;
  const write = async (table: TestTable, settings: Settings, where = "true") => {
    const folder = `job-${++jobs}`;
    const code = 'spark.sql(args["query"]).where(args["where"]).coalesce(1).write.parquet(args["folder"])';
    await under(settings, code, { query, where, folder: join(table.location, folder) });
    return `${folder}/${(await readdir(join(table.location, folder))).find((name) => name.endsWith(".parquet"))}`;
  };
  const delta = await lake.table(DELTA_COPY, [], { schema });
  const iceberg = await lake.table(ICEBERG_COPY, [], { schema });
  for (const table of [delta, iceberg]) {
    const value = await write(table, { ...LEGACY, ...TOKYO, ...OLD_LAYOUT });
    await lake.client.statements.append({
      table: table.name,
      rows: { source: { case: "stagedPath", value } },
    });
    expect(await table.rows()).toEqual(expected);
    const { fence } = await lake.client.writers.openWriter({
      table: table.name,
      writer: "w",
      keyColumns: ["id"],
    });
    await table.delete("true");
    const epoch = { table: table.name, writer: "w", fence, epoch: 1n };
    await lake.client.writers.prepare({ ...epoch, rows: { source: { case: "stagedPath", value } } });
    await lake.client.writers.commitPrepared(epoch);
    expect(await table.rows()).toEqual(expected);
    await table.delete("true");
  }

  await delta.commit({
    fragments: [fragment.add(await write(delta, { ...LEGACY, ...TOKYO, ...OLD_LAYOUT }))],
  });
  expect(await delta.scan()).toEqual(expected);
  const early = `SELECT * FROM delta.\`${delta.location}\` WHERE day = DATE '1066-10-14'`;
  expect(await sql(early)).toEqual([expected[1]]);
  const add = async (settings: Settings, where?: string) =>
    iceberg.commit({ fragments: [fragment.add(await write(iceberg, settings, where))] });
  expect((await refusal(add({ ...LEGACY, ...storedAs("TIMESTAMP_MICROS") }))).message).toContain(
    "LEGACY calendar",
  );
  expect((await refusal(add(storedAs("INT96")))).message).toContain("INT96");
  expect((await refusal(add(storedAs("TIMESTAMP_MILLIS")))).message).toContain("milliseconds");
  await add({ ...LEGACY, ...storedAs("INT96") }, "id = 3");
  expect((await refusal(add({ ...storedAs("TIMESTAMP_MICROS"), ...OLD_LAYOUT }))).message).toContain(
    "two levels",
  );
  await add(storedAs("TIMESTAMP_MICROS"), "id <> 3");
  expect(await sql(`SELECT * FROM lake.${iceberg.name}`)).toEqual(expected);
  expect(await iceberg.rows()).toEqual(expected);
});

test.each([DELTA_COPY, ICEBERG_COPY])(
  "$name: Spark reads its own file right when chunks of it were copied",
  async (variant) => {
    for (let round = 0; round < Number(process.env.LAKEGATE_TEST_ROUNDS ?? 1); round++)
      await expectPatchesReadRight(tables, variant, new Random(SEED + round));
  },
);
