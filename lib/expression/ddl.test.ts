import { expect, test } from "vitest";
import { formatSchema } from "../table/schema.ts";
import { parsePartitionField, parseSchema } from "./ddl.ts";

test("a schema reads back as it is formatted", () => {
  const ddl =
    "id bigint not null, `a ``b` decimal(7,2), not fixed(3), t array<array<timestamp_ntz>>, " +
    "s struct<a: int not null, m: map<string, struct<x: uuid>>>";
  expect(formatSchema(parseSchema(ddl))).toBe(ddl);
});

test("aliases, case and colons are accepted", () => {
  const fields = parseSchema(
    "A LONG NULL, \"b\": Integer COMMENT 'note', c numeric, d double precision, e struct<x text>",
  );
  expect(formatSchema(fields)).toBe("A bigint, b int, c decimal(10,0), d double, e struct<x: string>");
  expect(fields[1].comment).toBe("note");
});

test("top-level columns are numbered first", () => {
  const [s, m, id] = parseSchema("s struct<a: array<int>, b: int>, m map<int, int>, id int");
  const [a, b] = s.type.fields;
  const all = [s, m, id, a, b, a.type.element, m.type.key, m.type.value];
  expect(all.map((field) => field.id)).toEqual([1, 2, 3, 4, 5, 6, 7, 8]);
  expect([m.type.key.nullable, m.type.value.nullable]).toEqual([false, true]);
});

test.each([
  [" ", /schema is empty/],
  ["id", /expected a type/],
  ["id int,", /expected a name/],
  ["id int, ID int", /ID occurs twice/],
  ["s struct<a: int, A: int>", /A occurs twice/],
  ["s struct< >", /expected a name/],
  ["id bigin", /unknown type bigin/],
  ["d decimal(39,0)", /precision from 1 to 38/],
  ["d decimal(5,6)", /scale from 0 to 5/],
  ["v varchar(0)", /a length from 1/],
  ["id int primary key", /found primary/],
  ["`` int", /cannot be empty/],
  [`a ${"array<".repeat(10_000)}`, /nested deeper/],
])("bad schema %#", (ddl, message) => {
  expect(() => parseSchema(ddl)).toThrow(message);
  expect(() => parseSchema(ddl)).toThrow(/^BAD_REQUEST/);
});

const fields = parseSchema("id bigint, day date, at timestamp, s struct<name: string>, x double, `a b` int");

test.each([
  ["DAY", 2, { kind: "identity" }],
  ["a b", 6, { kind: "identity" }],
  ["days(at)", 3, { kind: "day" }],
  ["Month(day)", 2, { kind: "month" }],
  ["bucket(16, id)", 1, { kind: "bucket", count: 16 }],
  ["truncate(4, s.name)", 7, { kind: "truncate", width: 4 }],
])("partition by %s", (text, sourceId, transform) => {
  expect(parsePartitionField(text, fields)).toEqual({ sourceId, transform });
});

test.each([
  ["hour(day)", /^SCHEMA_MISMATCH.*hour does not take day, which is date/],
  ["bucket(4, x)", /^SCHEMA_MISMATCH/],
  ["s", /^SCHEMA_MISMATCH/],
  ["idd", /^SCHEMA_MISMATCH.*did you mean id/],
  ["bucket(0, id)", /^BAD_REQUEST.*a count from 1/],
  ["week(at)", /^BAD_REQUEST.*unknown partition transform week/],
])("no partition by %s", (text, message) => {
  expect(() => parsePartitionField(text, fields)).toThrow(message);
});
