import { afterAll, describe, expect, test } from "vitest";
import { sqlString } from "../../lib/duckdb/sql.ts";
import { Random } from "../simulation/world/random.ts";
import { SEED } from "../support/expressions.ts";
import { DELTA_COPY, ICEBERG_COPY, Lake } from "../support/lake.ts";
import { duckdb, type FileWriter, GROUP_ROWS, Patched } from "../support/patches.ts";
import { python } from "../support/python.ts";

const lake = await Lake.start();
afterAll(() => lake.stop());

const byPyarrow = (from: string, to: string, options: object, required: string[] = []) =>
  python.run(
    `
    given = pq.read_table(args["from"])
    schema = pa.schema([each.with_nullable(each.name not in args["required"]) for each in given.schema])
    pq.write_table(given.cast(schema), args["to"], **args["options"])`,
    { from, to, required, options: { row_group_size: GROUP_ROWS, ...options } },
  );

const WRITERS: Record<string, FileWriter> = {
  pyarrow: (from, to, random) =>
    byPyarrow(
      from,
      to,
      {
        compression: random.pick(["none", "snappy", "gzip", "zstd"]),
        data_page_version: random.pick(["1.0", "2.0"]),
        use_dictionary: random.chance(0.5),
        max_rows_per_page: random.pick([100, 10_000]),
        write_page_index: random.chance(0.7),
        write_page_checksum: random.chance(0.5),
        write_statistics: random.chance(0.8),
        store_decimal_as_integer: random.chance(0.5),
        use_deprecated_int96_timestamps: random.chance(0.3),
        use_compliant_nested_type: random.chance(0.5),
      },
      random.some(["id", "n", "pad", "m"], 0.5),
    ),
  DuckDB: (from, to, random) =>
    duckdb(`
      COPY (FROM read_parquet(${sqlString(from)})) TO ${sqlString(to)} (ROW_GROUP_SIZE ${GROUP_ROWS},
        COMPRESSION ${random.pick(["snappy", "zstd"])}, DICTIONARY_SIZE_LIMIT ${random.pick([0, GROUP_ROWS])})`),
};
const ROUNDS = Number(process.env.LAKEGATE_TEST_ROUNDS ?? 1);

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  const cases = Object.keys(WRITERS).flatMap((writer) =>
    Array.from({ length: ROUNDS }, (_, round) => [writer, round] as const),
  );
  test.each(cases)("random changes to a file of %s's leave the right rows (%i)", async (writer, round) => {
    const random = new Random(SEED + 1000 * round + variant.name.length + writer.length);
    const patched = await Patched.of(lake, variant, WRITERS[writer], random);
    const before = await patched.padChunks();
    expect(before).toHaveLength(4);
    await patched.change(random, 6);
    expect((await patched.padChunks()).filter((chunk) => before.includes(chunk)).length).toBeGreaterThan(1);
    await patched.expectReadRight(random);
    for (const kinds of [
      [0, 3],
      [2, 1],
      [4, 5],
    ]) {
      for (const kind of kinds) await patched.change(random, random.chance(0.7) ? kind : undefined);
      await patched.expectReadRight(random);
    }
  });
});

test("a file with required columns and no statistics has its chunks copied too", async () => {
  const random = new Random(1);
  const write: FileWriter = (from, to) => byPyarrow(from, to, { write_statistics: false }, ["id", "n"]);
  const patched = await Patched.of(lake, DELTA_COPY, write, random);
  const before = await patched.padChunks();
  await patched.table.delete("id = 1");
  patched.rows.splice(1, 1);
  expect((await patched.padChunks()).slice(1)).toEqual(before.slice(1));
  await patched.expectReadRight(random);
});

describe("a file with page indexes and bloom filters", () => {
  const random = new Random(1);
  const options = {
    write_page_index: true,
    max_rows_per_page: 100,
    bloom_filter_options: { pad: { ndv: GROUP_ROWS } },
  };
  const indexed = (variant = DELTA_COPY, more = {}) =>
    Patched.of(lake, variant, (from, to) => byPyarrow(from, to, options), random, more);

  test("keeps them, and every other column's bytes, through an update in each row group", async () => {
    const patched = await indexed();
    const before = await patched.padChunks();
    await patched.table.update("id % 1000 = 1", { n: "100" });
    patched.rows = patched.rows.map((row) => (Number(row[0]) % 1000 === 1 ? row.with(1, 100) : row));
    expect(await patched.padChunks()).toEqual(before);
    await patched.expectReadRight(random);

    const path = await patched.path();
    const indexes = await python.run(
      `
      group = pq.read_metadata(args).row_group(2)
      result = [[group.column(at).has_column_index, group.column(at).has_offset_index] for at in (0, 1, 4)]`,
      path,
    );
    expect(indexes).toEqual([
      [true, true],
      [false, true],
      [true, true],
    ]);
    const probe = `parquet_bloom_probe(${sqlString(path)}, 'pad', '${patched.rows[GROUP_ROWS][4]}')`;
    expect((await duckdb(`SELECT bloom_filter_excludes FROM ${probe} ORDER BY row_group_id`)).flat()).toEqual(
      [true, false, true, true],
    );
  });

  test("loses a dropped column, and gets renamed, widened and new ones as the table has them", async () => {
    const patched = await indexed(ICEBERG_COPY);
    const { table } = patched;
    const before = await patched.padChunks();
    const alterations = [
      { case: "dropColumn", value: { column: "m" } },
      { case: "widenColumn", value: { column: "n", type: "bigint" } },
      { case: "renameColumn", value: { column: "day", newName: "born" } },
      { case: "addColumn", value: { definition: "c int", parent: "s" } },
      { case: "addColumn", value: { definition: "m string" } },
    ].map((kind) => ({ kind }));
    for (const each of alterations)
      await lake.client.tables.alterTable({ table: table.name, alterations: [each] });
    await table.update("id = 1", { m: "'set'" });
    patched.rows = patched.rows.map((row) =>
      row.with(9, row[9] && { ...row[9], c: null }).with(10, row[0] === 1 ? "set" : null),
    );
    expect(await patched.padChunks()).toEqual(before);
    await patched.expectReadRight(random);
    const stored = await python.run(
      "result = {each.name: str(each.type) for each in pq.read_schema(args)}",
      await patched.path(),
    );
    expect(stored).toMatchObject({ n: "int64", born: "date32[day]", m: "string" });
  });

  test("gives up a row whose partition changes", async () => {
    const { table } = await indexed(ICEBERG_COPY, { partitionBy: ["truncate(100000, id)"] });
    await table.update("id = 7", { id: "8" });
    expect(await table.files()).toHaveLength(1);
    await table.update("id = 9", { id: "100009" });
    expect((await table.files()).map(({ rowCount }) => rowCount).sort()).toEqual([1n, 8091n]);
    const found = await python.icebergRows((await table.describe()).metadataLocation, {
      where: "id > 100000",
    });
    expect(found.map(([id]) => id)).toEqual([100009]);
  });
});
