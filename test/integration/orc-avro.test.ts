import { copyFile, mkdir, readdir, readFile, stat, truncate, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { FileFormat, TableFormat } from "../../clients/typescript/index.ts";
import {
  DELTA_COPY,
  fragment,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  ICEBERG_VECTORS,
  Lake,
  refusal,
  TestTable,
} from "../support/lake.ts";
import { alter, changes, erase, NOTHING_OLD, optimize, range, revert, vacuum } from "../support/lifecycle.ts";
import { AVRO_ID_AND_V, addAs, writeAs, writeAvro, writeOrc } from "../support/orc-avro.ts";
import { python, sortRows } from "../support/python.ts";
import { restUri } from "../support/rest-catalog.ts";
import { Holder } from "./writer-support.ts";

let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start();
});
afterAll(() => lake.stop());

const rowsOf = (ids: number[]) => ids.map((id) => [id, `v${id}`]);
const messageOf = async (call: Promise<unknown>) => (await refusal(call)).message;

test.each([ICEBERG_COPY, ICEBERG_POSITIONS, ICEBERG_VECTORS])(
  "writers that read one version change rows of all three formats, and PyIceberg reads the result ($name)",
  async (variant) => {
    const table = await lake.table(variant, [rowsOf(range(100))]);
    await addAs(table, "000000_0", rowsOf(range(100, 100)));
    const { version: readVersion } = await addAs(table, "b.avro", rowsOf(range(100, 200)));
    expect((await table.files()).map(({ format }) => format).sort()).toEqual([
      FileFormat.UNSPECIFIED,
      FileFormat.ORC,
      FileFormat.AVRO,
    ]);

    await Promise.all([
      table.delete("id % 100 = 15", { readVersion }),
      table.update("id IN (37, 137, 237)", { v: "'x'" }, { readVersion }),
      table.commit({
        readVersion,
        readSet: { predicates: ["id IN (199, 200, 260)"] },
        fragments: [fragment.deleteRows("000000_0", [99]), fragment.deleteRows("b.avro", [0, 60])],
      }),
    ]);
    for (const where of ["v = 'v137'", "v = 'v237'"])
      expect(await messageOf(table.delete(where, { readVersion }))).toMatch(/^CONCURRENT_DELETE/);
    const gone = [15, 115, 215, 199, 200, 260];
    const expected = range(300).flatMap((id) =>
      gone.includes(id) ? [] : [[id, id % 100 === 37 ? "x" : `v${id}`]],
    );
    expect(await table.scan()).toEqual(expected);
    const changed = await changes(table, { startVersion: readVersion + 1n });
    expect(sortRows(changed.map((row) => row.slice(1)))).toEqual(
      sortRows([
        ...rowsOf([...gone, 37, 137, 237]).map((row) => ["delete", ...row]),
        ...[37, 137, 237].map((id) => ["insert", id, "x"]),
      ]),
    );

    await optimize(table);
    expect(await table.rows()).toEqual(expected);
    await vacuum(table, NOTHING_OLD);
    expect(await table.filesOnDisk()).toEqual((await table.files()).map(({ path }) => path));
  },
);

describe.each(["a.orc", "a.avro"])("%s", (path) => {
  test("a delete from it, and its own commit, are reverted", async () => {
    const table = await lake.table(ICEBERG_COPY, [rowsOf([100])]);
    const added = await addAs(table, path, rowsOf(range(50)));
    await revert(table, (await table.delete("id BETWEEN 20 AND 24")).version);
    expect(await table.scan()).toEqual(rowsOf([...range(50), 100]));
    await revert(table, added.version);
    expect(await table.rows()).toEqual(rowsOf([100]));
  });

  test("a prepared epoch commits it in its own format", async () => {
    const table = await lake.table(ICEBERG_COPY);
    const job = await Holder.open(table);
    await job.prepare(1, { fragments: [fragment.add(await writeAs(table, path, rowsOf([1, 2])))] });
    await lake.restart();
    await job.commit(1);
    await table.delete("id = 1");
    expect(await table.rows()).toEqual(rowsOf([2]));
  });

  test("as a job's rewrite of a file that has changed since, it is rebased by its rows", async () => {
    const table = await lake.table(ICEBERG_COPY, [rowsOf([1, 2, 3])]);
    const [[old], readVersion] = [await table.files(), await table.version()];
    await writeAs(table, path, [[1, "job"], ...rowsOf([2, 3])]);
    await table.delete("id = 3");
    const fragments = [fragment.rewrite(old.path, [path])];
    await table.commit({ readVersion, readSet: { predicates: ["id = 1"] }, fragments });
    expect(await table.rows()).toEqual([[1, "job"], ...rowsOf([2])]);
  });

  test("a transaction across tables commits it in its own format", async () => {
    const tables = [await lake.table(ICEBERG_COPY), await lake.table(ICEBERG_COPY)];
    for (const table of tables) await writeAs(table, path, rowsOf([1, 2]));
    await lake.client.transactions.transact({
      tables: tables.map(({ name }) => ({
        table: name,
        steps: [{ kind: { case: "fragments", value: { fragments: [fragment.add(path)] } } }],
      })),
    });
    for (const table of tables) expect(await table.scan()).toEqual(rowsOf([1, 2]));
  });

  test("an engine that does not say that it reads the format is refused by name", async () => {
    const table = await lake.table(ICEBERG_COPY);
    await addAs(table, path, rowsOf([1]));
    expect(await messageOf(table.files({ engine: {} }))).toMatch(/^UNSUPPORTED_FEATURE: (ORC|Avro) files/);
    expect(await table.files({ engine: { readsOrcAndAvro: true } })).toMatchObject([{ path }]);
  });

  test("cut short, it fails a statement by its name, and a commit as a bad file", async () => {
    const table = await lake.table(ICEBERG_COPY);
    await addAs(table, path, rowsOf(range(200)));
    const local = join(table.location, path);
    const bytes = await readFile(local);
    // The marker that ends an Avro file ends each of its blocks.
    const marker = bytes.subarray(-16);
    await truncate(local, path.endsWith(".avro") ? bytes.lastIndexOf(marker, -17) + 16 : bytes.length - 9);
    expect(await messageOf(table.delete("id % 2 = 0"))).toMatch(`TABLE_CORRUPT: ${path} is not a readable`);
    await writeFile(join(table.location, "cut"), bytes.subarray(0, -9));
    expect(await messageOf(table.commit({ fragments: [fragment.add("cut")] }))).toMatch(
      /^BAD_FILE: cut is not a/,
    );
  });

  test("a Delta table refuses it", async () => {
    const table = await lake.table(DELTA_COPY);
    expect(await messageOf(addAs(table, path, rowsOf([1])))).toMatch(/^BAD_FILE: .* holds only Parquet/);
  });
});

test("an erasure takes the ORC and Avro files that hold the row, named or not, and no manifest", async () => {
  const table = await lake.table(ICEBERG_POSITIONS);
  for (const [index, format] of ["orc", "avro"].entries()) {
    await addAs(table, `holds.${format}`, [[1, "secret"], ...rowsOf([10 + index])]);
    await addAs(table, `clean.${format}`, rowsOf([0, 20 + index]));
    await writeAs(table, `stray.${format}`, [[1, "secret"]]);
    await writeAs(table, `other.${format}`, rowsOf([2]));
  }
  // Its field 1 is a snapshot's id, and it lacks most of the table's.
  const metadata = join(table.location, "metadata");
  await mkdir(join(table.location, "elsewhere"));
  for (const [index, name] of (await readdir(metadata)).filter((each) => each.endsWith(".avro")).entries())
    await copyFile(join(metadata, name), join(table.location, "elsewhere", `${index}.avro`));
  const manifests = (await table.filesOnDisk()).filter((path) => path.startsWith("elsewhere"));

  expect(await erase(table, "id = 1 OR id > 1000")).toMatchObject({ rowsDeleted: 2n });
  const kept = async () => (await table.filesOnDisk()).filter((path) => !path.endsWith(".parquet"));
  expect(await kept()).toEqual(["clean.avro", "clean.orc", ...manifests, "other.avro", "other.orc"]);
  expect(await table.scan()).toEqual(rowsOf([0, 0, 10, 11, 20, 21]));
  await vacuum(table, NOTHING_OLD);
  expect(await kept()).toEqual(["clean.avro", "clean.orc", ...manifests]);
});

test("vacuum leaves an Avro file that is older than the table in its given folder", async () => {
  const [name, location] = ["test.given_avro", join(lake.warehouse, "given-avro")];
  const schema = "id bigint, v string";
  await lake.client.tables.createTable({ table: name, format: TableFormat.ICEBERG, schema, location });
  const table = new TestTable(lake, ICEBERG_COPY, name, location, schema);
  await writeAs(table, "theirs.avro", rowsOf([1]));
  await utimes(join(location, "theirs.avro"), 1000, 1000);
  await table.append(rowsOf([2]));
  await writeAs(table, "orphan.avro", rowsOf([3]));
  await vacuum(table, NOTHING_OLD);
  expect((await table.filesOnDisk()).filter((path) => path.endsWith(".avro"))).toEqual(["theirs.avro"]);
});

test("a file that was imported without a count is changed, and gets no row ids until it is rewritten", async () => {
  const table = await lake.table(ICEBERG_POSITIONS, [rowsOf(range(5))]);
  const { size } = await stat(join(table.location, await writeAs(table, "a.avro", rowsOf(range(5, 5)))));
  await python.run(
    `
    from pyiceberg.catalog.rest import RestCatalog
    from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
    from pyiceberg.typedef import Record
    found = RestCatalog("lake", uri=args[0]).load_table(args[1])
    file = DataFile.from_args(content=DataFileContent.DATA, file_path=found.location() + "/a.avro",
        file_format=FileFormat.AVRO, partition=Record(), record_count=-1, file_size_in_bytes=args[2])
    file.spec_id = 0
    with found.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)`,
    [restUri(lake), table.name, size],
  );
  const upgrade = () => alter(table, [{ setProperty: { key: "format-version", value: "3" } }]);
  expect(await messageOf(upgrade())).toMatch(/^UNSUPPORTED_FEATURE: row lineage cannot number .* a.avro/);
  await table.delete("id = 9");
  await optimize(table, { purgeDeletes: true });
  await upgrade();
  await table.append(rowsOf([9]));
  expect(await table.rows()).toEqual(rowsOf(range(10)));
});

test("every type that pyarrow writes comes through a rewrite", async () => {
  const schema = `id bigint, b boolean, i int, f float, d double, small decimal(9,2), large decimal(38,10), s string,
    bytes binary, three fixed(3), day date, at timestamp, local timestamp_ntz, fine timestamp_ntz_ns,
    nested struct<tags: array<string>, by: map<string, double>>`;
  const rows = [
    [1, true, -(2 ** 31), "NaN", "-0.0", "-9999999.99", "9999999999999999999999999999.9999999999", "é\0😀"]
      .concat(["00ff", "010203", "0001-01-01", "1969-12-31T23:59:58.500000Z", "1900-01-01T00:00:00.000001"])
      .concat(["2262-01-01T00:00:00.000000001", { tags: ["a", null], by: [["k", "Infinity"]] }]),
    [2, ...Array(13).fill(null), { tags: [], by: null }],
    [3, ...Array(14).fill(null)],
  ];
  const table = await lake.table(ICEBERG_COPY, [], { schema, properties: { "format-version": "3" } });
  await writeOrc(join(table.location, "a.orc"), schema, [...rows, [4, ...rows[0].slice(1)]], {
    compression: "zstd",
  });
  await table.commit({ fragments: [fragment.add("a.orc")] });
  await table.delete("id = 4");
  expect(await table.rows()).toEqual(rows);
});

test("files follow renamed, widened, dropped and added columns, with and without field ids", async () => {
  const schema = "id int, v string, at struct<x: float, y: int>";
  const table = await lake.table(ICEBERG_COPY, [], { schema });
  await writeOrc(join(table.location, "a.orc"), schema, [[1, "a", { x: 0.5, y: 1 }]]);
  const members = [{ name: "y", type: "int", "field-id": 5 }];
  const fields = [
    { name: "second", type: "string", "field-id": 2 },
    { name: "first", type: "int", "field-id": 1 },
    { name: "third", type: ["null", { type: "record", name: "at", fields: members }], "field-id": 3 },
  ];
  await writeAvro(join(table.location, "b.avro"), fields, [
    ["b", 2, { y: 2 }],
    ["c", 3, null],
  ]);
  await table.commit({ fragments: [fragment.add("a.orc"), fragment.add("b.avro")] });
  await alter(table, [
    { renameColumn: { column: "id", newName: "key" } },
    { widenColumn: { column: "key", type: "bigint" } },
    { widenColumn: { column: "at.x", type: "double" } },
    { dropColumn: { column: "at.y" } },
    { dropColumn: { column: "v" } },
    { addColumn: { definition: "v string" } },
  ]);
  await optimize(table);
  expect(await table.rows()).toEqual([
    [1, { x: 0.5 }, null],
    [2, { x: null }, null],
    [3, null, null],
  ]);
});

test("Hive's nameless columns go by position, until the table's have moved", async () => {
  const table = await lake.table(ICEBERG_COPY);
  await addAs(table, "a.orc", rowsOf([1, 2]));
  // Only an engine's import brings such a file in.
  await writeOrc(join(table.location, "a.orc"), "_col0 bigint, _col1 string", rowsOf([1, 2]));
  expect(await table.scan({ columns: ["v"], where: "id = 2" })).toEqual([["v2"]]);
  await alter(table, [{ addColumn: { definition: "w bigint" } }, { dropColumn: { column: "id" } }]);
  expect(await messageOf(table.scan())).toMatch(/^UNSUPPORTED_FEATURE: files without column names/);
  const mapping = JSON.stringify([{ "field-id": 2, names: ["v", "_col1"] }]);
  await alter(table, [{ setProperty: { key: "schema.name-mapping.default", value: mapping } }]);
  expect(await table.scan()).toEqual([
    ["v1", null],
    ["v2", null],
  ]);
});

test("a predicate that skips groups of an ORC file by their statistics loses no row", async () => {
  const schema = "id bigint, v string, day date, at timestamp";
  const rows = range(100).map((id) => {
    const day = `${1920 + id}-01-01`;
    return [id, id % 40 < 15 ? null : `v${1000 + id}`, day, `${day}T00:00:00.999999Z`];
  });
  const table = await lake.table(ICEBERG_POSITIONS, [], { schema });
  await writeOrc(join(table.location, "a.orc"), schema, rows, { row_index_stride: 10 });
  await table.commit({ fragments: [fragment.add("a.orc")] });
  for (const [where, ids] of [
    ["id IN (9, 10, 99)", [9, 10, 99]],
    ["v >= 'v1079' AND v <= 'v1095'", [79, 95]],
    ["v IS NULL AND id BETWEEN 50 AND 80", [50, 51, 52, 53, 54, 80]],
    ["day = DATE '1949-01-01'", [29]],
    ["at IN (TIMESTAMP '1939-01-01 00:00:00.999999', TIMESTAMP '2009-01-01 00:00:00.999999')", [19, 89]],
  ] as const)
    expect((await table.scan({ where, columns: ["id"] })).flat(), where).toEqual(ids);
  await table.delete("id IN (33, 77)");
  expect((await table.rows()).map(([id]) => id)).toEqual(range(100).filter((id) => id !== 33 && id !== 77));
});

test("bounds that pyarrow took only up to a NUL hide no string", async () => {
  const table = await lake.table(ICEBERG_COPY);
  await addAs(
    table,
    "a.orc",
    ["a\0b", "a\0a", "a\0c"].map((v, id) => [id, v]),
  );
  expect(await table.delete("v = 'a\0a' OR v = 'a\0c'")).toMatchObject({ rowsDeleted: 2n });
});

test("a file that Iceberg's readers could not read as the table's is refused at its commit", async () => {
  const table = await lake.table(ICEBERG_COPY, [], { schema: "id bigint not null, v string, at timestamp" });
  const local = join(table.location, "a");
  const commit = () => messageOf(table.commit({ fragments: [fragment.add("a")] }));
  for (const [schema, row, problem] of [
    ["id smallint", [1], /^SCHEMA_MISMATCH: a stores id as short/],
    ["id bigint, at timestamp_ntz", [1, null], /^SCHEMA_MISMATCH: a stores at as timestamp_ntz/],
    ["id bigint, w string", [1, "w"], /^SCHEMA_MISMATCH: a has the column w/],
    ["id bigint", [null], /^CONSTRAINT_VIOLATED/],
  ] as const) {
    await writeOrc(local, schema, [row]);
    expect(await commit()).toMatch(problem);
  }
  const codecs = { bzip2: (bytes, done) => done(null, bytes) };
  await writeAvro(local, AVRO_ID_AND_V, rowsOf([1]), { codec: "bzip2", codecs });
  expect(await commit()).toMatch(/^UNSUPPORTED_FEATURE: the Avro codec bzip2/);
  await python.run(
    `
    import pyarrow.orc
    either = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array(["a"]), pa.array([1])])
    pyarrow.orc.write_table(pa.table({"id": [1], "v": either}), args)`,
    local,
  );
  expect(await commit()).toMatch(/^UNSUPPORTED_FEATURE: ORC's union type/);
});
