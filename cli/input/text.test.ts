import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { infer, read, withInput } from "../../test/support/input.ts";
import { python } from "../../test/support/python.ts";
import { renderScan } from "../output/scanned.ts";
import { readAsTable } from "./text.ts";

const render = (parquet: Uint8Array, format: "csv" | "jsonl" | "table", raw = false) =>
  withInput("unused", {}, (run) =>
    run.withDuckDB(async (session) => {
      let text = "";
      for await (const piece of renderScan(session, [{ version: 3n, parquet }], { format, raw }))
        text += piece;
      return text;
    }),
  );

test("CSV is matched by name, and tells NULL from the empty string", async () => {
  const text = '\ufeffCODE,id\r\n007,1\r\n"",2\n\n,""\r\n"a,""b""\nc",4';
  expect(await read("id bigint, code string, other int", text)).toEqual([
    [null, null],
    ["", 2],
    ["007", 1],
    ['a,"b"\nc', 4],
  ]);
});

test("quotes and delimiters inside a field do not confuse its empty neighbours", async () => {
  expect(
    await read("a string, b string, c string, d string", 'a,b,c,d\r\n\r\n""",é\r\n,""",,"",\r\n'),
  ).toEqual([['",é\r\n,"', null, "", null]]);
});

test("a JSON key that some lines lack is NULL there, and one that all lack is left out", async () => {
  const text = '{"id":9007199254740993}\n\n{"v":1.10,"id":1}';
  expect(await read("id bigint, v string, other int", text)).toEqual([
    [1, "1.10"],
    ["9007199254740993", null],
  ]);
});

test("JSON objects are found, and their lines counted, wherever a read ends", async () => {
  // Each starts 1 byte later in its 64 KiB read than the one before, so a read ends at every place in one.
  const object = '{"v":\r\n"é}\\"{\\\\"},\r\n// {[\r\n';
  const count = Buffer.byteLength(object) + 1;
  const text = `[${(" ".repeat(2 ** 16 + 2 - count) + object).repeat(count)}`;
  const readJson = (content: string) => read("v string", content, { inputFormat: "jsonl" });
  expect(await readJson(`${text}]`)).toEqual(Array(count).fill(['é}"{\\']));
  await expect(readJson(`${text}7]`)).rejects.toThrow(`line ${3 * count + 1} is not a JSON object`);
});

test("many rows arrive whole, and as the same bytes each time", async () => {
  const text = `id\n${Array.from({ length: 130_000 }, (_, id) => id).join("\n")}`;
  const convert = () =>
    withInput(text, {}, async (run, input) => readFile(await readAsTable(run, input, "id int")));
  const [first, second] = [await convert(), await convert()];
  expect(first.equals(second)).toBe(true);
  const check =
    "result = pq.read_table(pa.BufferReader(bytes.fromhex(args)))['id'].to_pylist() == list(range(130000))";
  expect(await python.run(check, first)).toBe(true);
});

test.each([
  ["int", "1.5"],
  ["int", "2147483648"],
  ["bigint", "about 1"],
  ["bigint", "1 2"],
  ["date", "46085"],
  ["date", "2026-03-01 09:00"],
  ["decimal(5,2)", "1.005"],
  ["double", "9007199254740993"],
  ["double", "1e999"],
  ["double", "1e-999"],
  ["float", "16777217"],
  ["boolean", "maybe"],
  ["date", "2026-02-30"],
  ["timestamp", "2026-03-01 09:00:00.0000001"],
  ["timestamp_ntz", "2026-03-01T09:00:00+02:00"],
  ["timestamp_ns", "9999-01-01"],
  ["array<int>", "[1.5]"],
  ["struct<a: int>", "[]"],
])("%s refuses %s, and says where", async (type, text) => {
  await expect(read(`id int, v ${type}`, `id,v\n1,\n2,${text}\n`)).rejects.toThrow(
    /^SCHEMA_MISMATCH: .* line 3, column v: /,
  );
});

test("a double takes any spelling of its own digits", async () => {
  const text = "v\n0.1\n0.10000000000000001\n1.000000000000000056e-01\n100\n";
  expect(await read("v double", text)).toEqual([[0.1], [0.1], [0.1], [100]]);
});

test.each([
  ["id,w\n1,2", "has a column w, but the table has only id, v"],
  ["id,ID\n1,2", "two columns named ID"],
  ["id,\n1,2", "no name for column 2"],
  ["id,v\n1,a\n2", "line 3 has 1 fields"],
  ['id,v\n1,"a', "Quote Not Closed"],
  ['id,v\n1,"a"b"', "quote inside a quoted field"],
  ['[{"id":1},', "cut short"],
  ['{"id":1,"ID":2}', "given twice"],
  ['{"id":1}\n{"id":', "line 2 is not a JSON object"],
  ['{"v":"a}\n{"v":"b"}', "line 1 is not a JSON object"],
  ['{"id":1,"id":2}', "Duplicate key"],
  ['{"v":"\\ud800"}', "string cannot hold"],
  ['{"v":{"a":1}}', "string cannot hold"],
  ["", "is empty"],
])("%j is refused: %s", async (text, cause) => {
  await expect(read("id int, v string", text)).rejects.toThrow(cause);
});

test("another delimiter is read when it is named", async () => {
  expect(await read("id int, v string", "id;v\n1;a,b", { delimiter: ";" })).toEqual([[1, "a,b"]]);
});

test.each([
  [["1", "-9223372036854775808"], "bigint"],
  [["1", "007"], "string"],
  [["+49123"], "string"],
  [["12E3"], "string"],
  [["1", "19.99", "1.5e3", "NaN"], "double"],
  [["100000000000000000000"], "decimal(38,0)"],
  [["0.5", "9007199254740993"], "decimal(38,1)"],
  [["1".repeat(39)], "string"],
  [["true", "FALSE"], "boolean"],
  [["2026-03-01"], "date"],
  [["13/04/2026", "1/5/2026"], "date"],
  [["13/04/2026", "04/13/2026"], "string"],
  [["1.2.10", "1.3.11"], "string"],
  [["192.168.100.200"], "string"],
  [["555 123 456"], "string"],
  [["20260304"], "bigint"],
  [["1", "NA"], "bigint"],
  [["NA", "EU"], "string"],
  [["2026-03-01T09:00:00Z"], "timestamp"],
  [["2026-03-01 09:00:00"], "timestamp_ntz"],
  [["2026-03-01 09:00:00", "2026-03-01T09:00:00Z"], "string"],
  [[""], "string"],
])("a CSV column of %j is %s", async (values, type) => {
  expect(await infer(`id,v\n${values.map((value) => `1,${value}\n`).join("")}`)).toBe(`id bigint, v ${type}`);
});

test("JSON keeps its own kinds", async () => {
  expect(await infer('{"a":"1","b":[1],"c":{"x":true}}\n{"c":{"y":1.5},"d":null}')).toBe(
    "a string, b array<bigint>, c struct<x: boolean, y: double>, d string",
  );
  await expect(infer('{"a":1}\n{"a":[1]}')).rejects.toThrow("column a holds both plain values and arrays");
});

test.each(["csv", "jsonl"] as const)("what a scan prints as %s reads back the same", async (format) => {
  const schema =
    "a bigint, b decimal(38,10), c double, d float, e timestamp, f timestamp_ntz, g timestamp_ns, h date, i time, " +
    "j binary, k uuid, l boolean, m string, n struct<x: array<double>, y: string>, o map<int, date>, p tinyint, q timestamp_ntz_ns";
  const full = [
    ...["-9223372036854775808", "-1234567890123456789012345678.0123456789", "-0.0", 0.1],
    ...["0001-01-01T00:00:00.000001Z", "9999-12-31T23:59:59.999999", "2026-03-01T09:00:00.123456789Z"],
    ...["1969-12-31", "23:59:59.000001", "00ff", "f47ac10b-58cc-4372-a567-0e02b2c3d479", true, '=é"\r\n,'],
    ...[{ x: ["NaN", null, 5e-324], y: "" }, [[1, "2026-03-01"]], -128, "1969-12-31T23:59:59.999999999"],
  ];
  const sparse = full.map(
    (_, index) => ({ 2: "-Infinity", 3: 3.4e38, 9: "", 12: "", 14: [] })[index] ?? null,
  );
  const parquet = await python.parquetBytes(schema, [full, sparse]);
  expect(await read(schema, await render(parquet, format, true))).toEqual(await python.parquetRows(parquet));
});

test("CSV output cannot start a formula, and leaves numbers alone", async () => {
  const rows = ["=1+1", "@a", "-2", " +3", "\tx", "a;=1", ""].map((text) => [text, -1]);
  expect(await render(await python.parquetBytes("`=v` string, n int", rows), "csv")).toBe(
    `'=v,n\n'=1+1,-1\n'@a,-1\n'-2,-1\n' +3,-1\n"'\tx",-1\n"a;=1",-1\n"",-1\n`,
  );
});

test("a table lines up wide characters, and shows control characters as escapes", async () => {
  const parquet = await python.parquetBytes("v string, total int", [
    ["日本語", 1],
    ["\u001b[2J\n", null],
  ]);
  expect((await render(parquet, "table")).split("\n")).toEqual([
    "v            total",
    "-----------  -----",
    "日本語           1",
    "\\u001b[2J\\n   NULL",
    "(2 rows at version 3)",
    "",
  ]);
});

test("a scan without rows still has its header", async () => {
  expect(await render(await python.parquetBytes("a int, b int", []), "csv")).toBe("a,b\n");
});
