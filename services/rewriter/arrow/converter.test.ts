import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { python, sortRows } from "../../../test/support/python.ts";
import { ArrowConverter } from "./converter.ts";

const folder = await mkdtemp(join(tmpdir(), "lakegate-arrow-"));
const converter = new ArrowConverter({ partBytes: 1000 });
let paths = 0;
const nextPath = async () => join(folder, String(paths++));
afterAll(async () => {
  await converter.close();
  await rm(folder, { recursive: true });
});

/** `batches` is Python for a list of batches or tables; `options` are those of pyarrow's IpcWriteOptions. */
async function ipc(batches: string, { form = "stream", options = "" } = {}) {
  const path = await nextPath();
  await python.run(
    `
    batches = ${batches}
    with pa.ipc.new_${form}(args, batches[0].schema, options=pa.ipc.IpcWriteOptions(${options})) as writer:
        for batch in batches: writer.write(batch)`,
    path,
  );
  return path;
}

async function fileOf(bytes: Uint8Array | string) {
  const path = await nextPath();
  await writeFile(path, bytes);
  return path;
}

const rowsOf = async (path: string) => python.parquetRows(await converter.convert(path, nextPath));
const refusal = (cause: string) => ({ reason: "BAD_FILE", message: expect.stringContaining(cause) });
const numbers = "[pa.table({'n': range(i * 100, i * 100 + 100)}) for i in range(5)]";
const numberRows = Array.from({ length: 500 }, (_, n) => [n]);

test.each(["stream", "file"])("a %s keeps every value", async (form) => {
  const schema =
    "a bigint, b decimal(38,10), c double, d timestamp, e timestamp_ntz_ns, f binary, g date, " +
    "h struct<x: array<string>>, i map<string, int>";
  const rows = [
    Array(9).fill(null),
    [
      ...["9007199254740993", "-1234567890123456789012345678.0123456789", "-0.0"],
      ...["9999-12-31T23:59:59.999999Z", "2026-03-01T09:00:00.123456789", "00ff", "0001-01-01"],
      ...[{ x: ["é", null] }, [["k", 1]]],
    ],
  ];
  const literal = JSON.stringify(rows).replaceAll("null", "None");
  expect(await rowsOf(await ipc(`[table("${schema}", ${literal})]`, { form }))).toEqual(rows);
});

test.each([{ form: "stream" }, { form: "file" }, { options: "use_legacy_format=True" }])(
  "a large input becomes several files (%o)",
  async (how) => {
    const files = await converter.convert(await ipc(numbers, how), nextPath);
    expect(files).toHaveLength(5);
    expect(await python.parquetRows(files)).toEqual(numberRows);
  },
);

test.each(["stream", "file"])("a %s with no rows gives one file with its schema", async (form) => {
  const files = await converter.convert(await ipc("[table('id int', [])]", { form }), nextPath);
  const read = "result = [[str(pq.read_schema(p).types), pq.read_metadata(p).num_rows] for p in args]";
  expect(await python.run(read, files)).toEqual([["[DataType(int32)]", 0]]);
});

test.each([
  { name: "replaced", words: "[str(i)]", index: "0" },
  { name: "kept", words: "list('012')", index: "i" },
  { name: "grown", words: "list('012')[:i + 1]", index: "i", options: "emit_dictionary_deltas=True" },
  { name: "in a file", words: "list('012')", index: "i", form: "file" },
])("a dictionary reaches later parts: $name", async ({ words, index, ...how }) => {
  const column = `pa.DictionaryArray.from_arrays([${index}] * 200, ${words})`;
  const rows = await rowsOf(await ipc(`[pa.table({'v': ${column}}) for i in range(3)]`, how));
  expect(rows).toEqual(["0", "1", "2"].flatMap((word) => Array(200).fill([word])));
});

test.each(["pa.large_string()", "pa.string_view()"])("%s is text", async (type) => {
  const long = "longer than the twelve bytes of a view";
  const path = await ipc(`[pa.table({'v': pa.array(['a', None, '${long}'], ${type})})]`, { form: "file" });
  expect(await rowsOf(path)).toEqual(sortRows([["a"], [null], [long]]));
});

test("categories and times, in the types that Polars gives them, keep their values", async () => {
  const words = (last: string) => `pa.array(['\\ufeffa', '', '${last}'], pa.string_view())`;
  const batch = (last: string) => `pa.table({
      'word': pa.DictionaryArray.from_arrays(pa.array([0, 1, 2, None], pa.uint32()), ${words(last)}),
      'none': pa.DictionaryArray.from_arrays(pa.array([None] * 4, pa.uint8()), pa.array([], pa.string_view())),
      'time': pa.array([1000] * 4, pa.time64('ns'))})`;
  const whole = new ArrowConverter();
  onTestFinished(() => whole.close());
  const files = await whole.convert(
    await ipc(`[${batch("more than twelve bytes")}, ${batch("b")}]`),
    nextPath,
  );
  const expected = [null, null, "", "", "b", "more than twelve bytes", "\ufeffa", "\ufeffa"];
  expect(await python.parquetRows(files)).toEqual(expected.map((word) => [word, null, "00:00:00.000001"]));
  const tooFine = await ipc("[pa.table({'time': pa.array([1], pa.time64('ns'))})]");
  await expect(rowsOf(tooFine)).rejects.toMatchObject(refusal("cannot hold"));
});

test("units that Parquet lacks do not become plain integers", async () => {
  const path = await ipc(`[pa.table({
      'at': pa.array([86401, None], pa.timestamp('s', 'UTC')),
      'day': pa.array([-86400000, None], pa.date64()),
      'time': pa.array([61, None], pa.time32('s')),
      'list': pa.array([[{'at': 1}], None], pa.list_(pa.struct({'at': pa.timestamp('s')}))),
      'word': pa.array(['a', None]).dictionary_encode(),
      'view': pa.array(['more than twelve bytes', None], pa.string_view())})]`);
  const files = await converter.convert(path, nextPath);
  const read = "result = [pq.ParquetFile(args).schema.column(i).logical_type.type for i in range(4)]";
  expect(await python.run(read, files[0])).toEqual(["TIMESTAMP", "DATE", "TIME", "TIMESTAMP"]);
  expect((await python.parquetRows(files))[1]).toEqual([
    ...["1970-01-02T00:00:01.000000Z", "1969-12-31", "00:01:01.000000"],
    ...[[{ at: "1970-01-01T00:00:01.000000" }], "a", "more than twelve bytes"],
  ]);
});

describe.each(["lz4", "zstd"])("compressed with %s", (codec) => {
  const options = `compression='${codec}'`;

  test.each(["stream", "file"])("a %s gives the rows that it would uncompressed", async (form) => {
    const mixed = `[pa.table({
      'n': range(30_000),
      'text': [None if n % 7 == 0 else f'row {n * n}' for n in range(30_000)],
      'kind': pa.array(['a', 'b', None] * 10_000).dictionary_encode(),
      'view': pa.array(['more than twelve bytes'] * 30_000, pa.string_view()),
    })]`;
    expect(await rowsOf(await ipc(mixed, { form, options }))).toEqual(
      await rowsOf(await ipc(mixed, { form })),
    );
    expect(await rowsOf(await ipc(numbers, { form, options }))).toEqual(numberRows);
    const empty = "[pa.record_batch({'n': pa.array([], pa.int64())})]";
    expect(await rowsOf(await ipc(empty, { form, options }))).toEqual([]);
  });

  test.each([
    [792n, "BAD_FILE"],
    [808n, "BAD_FILE"],
    [2n ** 35n, "LIMIT_EXCEEDED"],
  ])("a buffer of 800 bytes that claims %d is refused", async (claimed, reason) => {
    const bytes = await readFile(await ipc("[pa.table({'n': range(100)})]", { options }));
    const magic = Buffer.from(codec === "lz4" ? "04224d18" : "28b52ffd", "hex");
    bytes.writeBigInt64LE(claimed, bytes.indexOf(magic) - 8);
    await expect(rowsOf(await fileOf(bytes))).rejects.toMatchObject({ reason });
  });
});

test.each(["stream", "file"])("a %s that is cut short is refused", async (form) => {
  const bytes = await readFile(await ipc(numbers, { form }));
  for (const length of [3, 20, 1500, bytes.length - 2]) {
    await expect(rowsOf(await fileOf(bytes.subarray(0, length)))).rejects.toMatchObject(refusal("cut short"));
  }
});

test("what is not one Arrow stream is refused", async () => {
  const stream = await readFile(await ipc(numbers));
  for (const [bytes, cause] of [
    ["", "is empty"],
    ["id,name\n1,a\n", "not an IPC stream"],
    [await python.parquetBytes("id int", [[1]]), "is a Parquet file"],
    [Buffer.concat([stream, stream]), "after its end marker"],
  ] as const) {
    await expect(rowsOf(await fileOf(bytes))).rejects.toMatchObject(refusal(cause));
  }
});

test("corrupt bytes are refused, and later input is still converted", async () => {
  const good = await ipc("[pa.table({'v': ['a', 'b']})]");
  const bytes = await readFile(good);
  const refusals: string[] = [];
  for (let offset = 0; offset < bytes.length; offset += 12) {
    const path = await fileOf(Buffer.from(bytes).fill(0x7f, offset, offset + 2));
    await converter.convert(path, nextPath).catch((error) => refusals.push(error.message));
  }
  expect(refusals.filter((message) => !message.startsWith("BAD_FILE"))).toEqual([]);
  expect(refusals).toContainEqual(expect.stringContaining("it is corrupt"));
  expect(await rowsOf(good)).toEqual([["a"], ["b"]]);
});

test("a cancelled conversion leaves the others alone", async () => {
  const fresh = new ArrowConverter();
  onTestFinished(() => fresh.close());
  const path = await ipc(numbers);
  const controller = new AbortController();
  const abortSoon = () => {
    setImmediate(() => controller.abort());
    return nextPath();
  };
  const cancelled = fresh.convert(path, abortSoon, controller.signal);
  const other = fresh.convert(path, nextPath);
  await expect(cancelled).rejects.toMatchObject({ name: "AbortError" });
  expect(await python.parquetRows(await other)).toEqual(numberRows);
});

test("a fault of the disk is not blamed on the data", async () => {
  const nowhere = async () => join(folder, "missing", "part");
  await expect(converter.convert(await ipc(numbers), nowhere)).rejects.toMatchObject({ code: "ENOENT" });
});
