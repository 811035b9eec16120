import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { created, read } from "../../test/support/input.ts";
import { readRows } from "./csv-rows.ts";
import { parseLines } from "./options.ts";

const schema = "id bigint, code string, name string, total double, qty bigint, seen_at timestamp_ntz";
const rows = [
  [1, "007", "Zoë €", 1234.5, 1200, "2026-03-04T09:30:00.000000"],
  [2, "012", '5" disk', -5.25, 3, "2026-03-15T17:45:00.000000"],
  [3, "450", null, 0.75, 45000, "2026-11-02T00:05:00.000000"],
];
const clean = [
  "id,code,name,total,qty,seen_at",
  "1,007,Zoë €,1234.5,1200,2026-03-04 09:30:00",
  '2,012,"5"" disk",-5.25,3,2026-03-15 17:45:00',
  "3,450,,0.75,45000,2026-11-02 00:05:00\n",
].join("\n");
const semicolons = clean.replaceAll(",", ";");
const commas = semicolons.replaceAll(".", ",");
const dates = (spelling: string) => clean.replace(/(\d{4})-(\d\d)-(\d\d)/g, spelling);
const objects = rows.map(([id, code, name, total, qty, seen_at]) => ({
  id,
  code,
  name,
  total,
  qty,
  seen_at,
}));
const lines = objects.map((object) => JSON.stringify(object));

test.each(
  Object.entries({
    clean,
    semicolons,
    tabs: clean.replaceAll(",", "\t"),
    "a stated delimiter": `sep=:\n${clean.replaceAll(",", ":").replace(/\d{4}-.*/g, '"$&"')}`,
    "CRLF and a byte-order mark": `\ufeff${clean.replaceAll("\n", "\r\n")}`,
    "UTF-16": Buffer.from(`\ufeff${clean}`, "utf16le"),
    "big-endian UTF-16": Buffer.from(`\ufeff${clean}`, "utf16le").swap16(),
    gzip: gzipSync(clean),
    "empty rows": `\n${clean.replace("\n2", "\n  \n,,,,,\n2")},,,,,\n`,
    "a title": `Orders\n${clean}`,
    "a padded title": `Orders;;;;;\n;;;;;\n${semicolons}`,
    "export details": `Exported,2026-01-01\nBy,billing\n\n${clean}`,
    comments: `# Orders, all of them\n${clean}`,
    "a code fence": `\`\`\`csv\n${clean}\`\`\`\n`,
    "a repeated header": clean.replace("\n3", `\n${clean.split("\n")[0]}\n3`),
    "a delimiter at each line's end": clean.replaceAll("\n", ",\n"),
    "spaces after delimiters": clean.replaceAll(",", ", "),
    "a bare quote": clean.replace('"5"" disk"', '5" disk'),
    "decimal commas": commas,
    "points between thousands": commas
      .replace("1234,5", "1.234,5")
      .replace("1200", "1.200")
      .replace("45000", "45.000"),
    "commas between thousands": clean.replace("1234.5", '"1,234.5"').replace("45000", '"45,000"'),
    "spaces between thousands": commas.replace("1234,5", "1\u202f234,5"),
    "a negative in brackets": clean.replace("-5.25", "(5.25)"),
    "the day first": dates("$3/$2/$1"),
    "the month first": dates("$2/$3/$1").replace("17:45:00", "5:45 PM").replace("00:05:00", "12:05 am"),
    "dots in dates": dates("$3.$2.$1"),
    "month names": dates("$3-$2-$1").replaceAll("-03-", " Mar ").replace("-11-", " November "),
    "JSON Lines": lines.join("\r\n"),
    "JSON Lines in UTF-16": Buffer.from(`\ufeff${lines.join("\n")}`, "utf16le"),
    "a JSON array": JSON.stringify(objects, null, 2),
    "JSON with comments and loose commas": `// orders\n${lines.join(",\n").replaceAll("}", ",}")}`,
  }),
)("%s gives the clean table", async (_, content) => {
  expect(await created(content)).toMatchObject({ schema, rows });
  expect(await read(schema, content)).toEqual(rows);
});

test.each([
  ["CSV", "windows-1252", Buffer.from(clean.replace("€", "\x80"), "latin1")],
  ["JSON Lines", "windows-1252", Buffer.from(lines.join("\n").replace("€", "\x80"), "latin1")],
  ["CSV", "utf-16be", Buffer.from(clean, "utf16le").swap16()],
  ["JSON Lines", "utf-16le", Buffer.from(lines.join("\n"), "utf16le")],
])("%s in %s without a mark is refused until --encoding names it", async (_, encoding, content) => {
  await expect(created(content)).rejects.toThrow(/^BAD_FILE: file is not utf-8 text.*--encoding/);
  expect(await created(content, { encoding })).toMatchObject({ schema, rows });
});

test.each([
  ["UTF-16 that is valid UTF-8 too", Buffer.from("v\nx\n", "utf16le")],
  ["the same in Cyrillic", Buffer.from("имя\nМир\n", "utf16le")],
  ["a bad byte far from the start", Buffer.from(`v\n${"x\n".repeat(100_000)}\xe9\n`, "latin1")],
  ["a file that ends inside a character", Buffer.from("v\n€").subarray(0, -1)],
])("%s is refused, and never garbled", async (_, content) => {
  await expect(created(content)).rejects.toThrow("--encoding");
});

test("a byte-order mark outranks --encoding", async () => {
  expect(await read(schema, `\ufeff${clean}`, { encoding: "windows-1252" })).toEqual(rows);
});

test.each([
  ["v\n03/04/2026", "--date-order dmy to read it as 2026-04-03", { dateOrder: "mdy" }, [["2026-03-04"]]],
  ["v\n03/04/2026", '--text "v"', { text: ["V"] }, [["03/04/2026"]]],
  ["v\n25/04/26", "--date-order ymd to read it as 2025-04-26", { dateOrder: "dmy" }, [["2026-04-25"]]],
  ['v\n"1,250"', "--decimal-mark point to read it as 1250", { decimalMark: "comma" }, [[1.25]]],
  ["a;b\nx;1.250", "--decimal-mark comma to read it as 1250", { decimalMark: "point" }, [["x", 1.25]]],
  ["a;b\n1.5;1,250", "line 2, column b", { decimalMark: "comma" }, [["1.5", 1.25]]],
  ['a,b\n"1,2",1.250', "line 2, column b", { decimalMark: "point" }, [["1,2", 1.25]]],
  ["a;b,c\nx;y,z", "--delimiter", { delimiter: ";" }, [["x", "y,z"]]],
  [Buffer.from("v\n\xcc\xe8\xf0", "latin1"), "--encoding", { encoding: "windows-1251" }, [["Мир"]]],
  ["a,b\nx,1\nTotal,1", "--skip-lines last", { skipLines: parseLines("last") }, [["x", 1]]],
  ["a,b\nTotal,1", "--skip-lines none", { skipLines: parseLines("none") }, [["Total", 1]]],
  ["a,b\nkg,m\n1,2\n3,4", "--skip-lines 2", { skipLines: parseLines("2-3") }, [[3, 4]]],
  [
    "Who,,What,\na,b,c,d\nw,x,y,z",
    "--skip-lines 1-1",
    { skipLines: parseLines("1") },
    [["w", "x", "y", "z"]],
  ],
  ['Towns\na,b\n"x",y', "--skip-lines 1-1", { skipLines: parseLines("1") }, [["x", "y"]]],
  ["1,x\n2,y", "looks like data", { skipLines: parseLines("none") }, [[2, "y"]]],
] as const)("%j is refused with %s, and an option settles it", async (content, advice, options, expected) => {
  await expect(created(content)).rejects.toThrow(advice);
  expect((await created(content, options)).rows).toEqual(expected);
});

test.each([
  ["a,b\n1,x\n2,y\n#DIV/0!,z", "a string, b string", 'line 4, column a: "#DIV/0!" is unlike'],
  ["a,b\n1, x", "a bigint, b string", "--trim"],
  ['"a","b"\n"1",""', "a bigint, b string", '--null ""'],
  [
    "a,Total (EUR)\nn/a,1\n2,2",
    "a bigint, Total_EUR bigint",
    /named Total_EUR.*\nn\/a in column a is read as NULL/,
  ],
  ["a,b\n13/01/2026,01/02/2026", "a date, b date", '"01/02/2026" is read as 2026-02-01'],
  [",a\n0,x", "_c0 bigint, a string", /^$/],
  ["tags\na;b\nc;d", "tags string", "if line 1 is a title, add --skip-lines 1-1"],
  ["a,b\n1.250,2", "a double, b bigint", /^$/],
  ["land,2025,2026\nx,1,2", "land string, `2025` bigint, `2026` bigint", /^$/],
])("%j is %s, and what was decided is said", async (content, expected, note) => {
  expect(await created(content)).toMatchObject({
    schema: expected,
    notes: expect.stringMatching(typeof note === "string" ? note.replace(/\W/g, "\\$&") : note),
  });
});

test("a late value decides how the earlier ones are read", async () => {
  const content = `day;n\n${"01/02/2026;1.000\n".repeat(5000)}01/13/2026;0,5\n`;
  const found = await read("day date, n decimal(9,1)", content);
  expect([found[0], found.at(-1)]).toEqual([
    ["2026-01-02", "1000.0"],
    ["2026-01-13", "0.5"],
  ]);
});

test("a column keeps to one notation", async () => {
  await expect(read("n double", "n\n2,5\n1.5\n", { delimiter: ";" })).rejects.toThrow(
    'line 3, column n: "1.5" is not a number with --decimal-mark comma',
  );
});

test("headings, truth values and missing values are read as the table has them", async () => {
  const content = "Sums,,Notes,\nIs Paid,N,Name,Remarks\nyes,-, x ,a\n0,NULL,NULL,b\n";
  const table = "name string, n int, is_paid boolean";
  await expect(read(table, content)).rejects.toThrow("--ignore-extra-columns");
  expect(await read(table, content, { ignoreExtraColumns: true, null: ["-"], trim: true })).toEqual([
    [false, null, "NULL"],
    [true, null, "x"],
  ]);
});

test("Python's NaN is a number, and the same letters in a string are text", async () => {
  expect(await created('{"a":NaN,"b":"NaN,}"}\n{"a":1.5,"b":"\\"}"}')).toMatchObject({
    schema: "a double, b string",
    rows: expect.arrayContaining([
      ["NaN", "NaN,}"],
      [1.5, '"}'],
    ]),
  });
});

test("any table survives CSV, with NULL apart from the empty string", async () => {
  const cell = fc.option(
    fc.string({ unit: fc.constantFrom("a", "é", '"', ",", " ", "\n", "\r\n"), maxLength: 4 }),
  );
  const quote = (text: string | null) =>
    text === null ? "" : /^a[aé"]*$/.test(text) ? text : `"${text.replaceAll('"', '""')}"`;
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.tuple(cell, cell, cell)),
      fc.constantFrom("\n", "\r\n"),
      fc.boolean(),
      async (table, end, trim) => {
        const pieces = async function* () {
          yield* table.map((row) => row.map(quote).join(trim ? ", " : ",") + end).join("");
        };
        const found = [];
        for await (const { cells } of readRows("file", pieces(), { delimiter: ",", trim }))
          found.push(cells.map((each) => each?.text ?? null));
        expect(found).toEqual(table);
      },
    ),
  );
});
