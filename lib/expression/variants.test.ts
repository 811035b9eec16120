import { DuckDBStructVector } from "@duckdb/node-api";
import { expect, test, vi } from "vitest";
import { toSql, useDatabase } from "../../test/support/expressions.ts";
import { parseSchema } from "./ddl.ts";
import { formatExpression } from "./inspect.ts";
import { parseAssignment, parseExpression } from "./parse.ts";
import { mayMatch } from "./prune.ts";

// test/long/variant-spark.test.ts compares these with Spark's, on many more values.

const query = useDatabase();
const target = parseSchema("v variant, missing variant, text string, s struct<x: variant>, t time");
const JSON_TEXT = '{"a":{"b":[7,"8",null,1.50]},"":true,"A b":"2024-2-3 4:05","null":null}';
const given = toSql(parseExpression(`parse_json('${JSON_TEXT}')`, {}));
const ROW = `(SELECT ${given} AS v, ${toSql(parseExpression("CAST(NULL AS variant)", {}))} AS missing, '[1]' AS text, {'x': v} AS s)`;
const resultOf = async (sql: string) =>
  (await query(`SELECT CAST(${sql} AS VARCHAR) FROM ${ROW}`)).value(0, 0);

test.each([
  ["variant_get(v, '$.a.b[0]', 'int') + v:a.b[1]::int", "15"],
  ["s.x:a:b[3]::decimal(3,1)", "1.5"],
  ["CAST(v:a.b[3] AS int)", "1"],
  [`variant_get(v, '$[""]', 'boolean')`, "true"],
  ["v:`A b`::timestamp_ntz", "2024-02-03 04:05:00"],
  ["v:['a b']::string", null],
  ["v:a.b[4]::int", null],
  ["v:a[0]::int", null],
  ["try_variant_get(v, '$.a', 'int')", null],
  ["v:a.b::array<int>", "[7, 8, NULL, 1]"],
  ["v::struct<a: map<string, string>, z: int>", "{'a': {b='[7,\"8\",null,1.5]'}, 'z': NULL}"],
  ["parse_json('[[],null,[[]]]')::array<array<array<int>>>", "[[], NULL, [[]]]"],
  [`parse_json('{"":{"a,b;":1},"é":{}}')::map<string, map<string, int>>`, "{''={'a,b;'=1}, é={}}"],
  ["to_json(CAST(2.5 AS variant)) || to_json(CAST(true AS variant))", "2.5true"],
  ["to_json(to_variant_object(named_struct('n', 7)))", '{"n":7}'],
  ["v:null IS NULL", "false"],
  ["v:null::string", null],
  ["is_variant_null(v:null) AND NOT is_variant_null(v:other) AND NOT is_variant_null(missing)", "true"],
  ["to_json(coalesce(missing, variant_get(v, '$.a')))", '{"b":[7,"8",null,1.5]}'],
  ["to_json(CAST(text AS variant)) || to_json(parse_json(text))", '"[1]"[1]'],
  ["to_json(try_parse_json('{'))", null],
  // The last day and the last microsecond, which no column holds.
  ["try_variant_get(named_struct('metadata', X'010000', 'value', X'2cffffff7f'), '$', 'date')", null],
  [
    "try_variant_get(named_struct('metadata', X'010000', 'value', X'30ffffffffffffff7f'), '$', 'timestamp')",
    null,
  ],
  [
    "to_json(to_variant_object(named_struct('d', DATE '2020-01-02', 'v', array(missing, v:a.b[0]))))",
    '{"d":"2020-01-02","v":[null,7]}',
  ],
])("%s", async (text, expected) =>
  expect(await resultOf(toSql(parseExpression(text, { target })))).toBe(expected),
);

test("deep types and long chains are planned in time", async () => {
  const [type, json] = [
    `${"struct<a:".repeat(40)}${"array<".repeat(8)}int${">".repeat(48)}`,
    `${'{"a":'.repeat(40)}${"[".repeat(8)}7${"]".repeat(8)}${"}".repeat(40)}`,
  ];
  const sqlOf = (text: string) => toSql(parseExpression(text, { target }));
  expect(await resultOf(sqlOf(`coalesce(missing, parse_json('${json}'))::${type}`))).toContain(
    "[[[[[[[[7]]]]]]]]",
  );
  expect(await resultOf(sqlOf(`${"parse_json(".repeat(25)}text${")::string".repeat(25)}`))).toBe("[1]");
});

test("an assignment takes a string as JSON text", async () => {
  const value = toSql(parseAssignment("text", { target }, target[0].type));
  expect(await resultOf(`${value} = ${toSql(parseExpression("parse_json('[1]')", {}))}`)).toBe("true");
  const bySpark = toSql(parseAssignment("text", { target, dialect: "spark" }, target[0].type));
  expect(await resultOf(`${bySpark} = ${toSql(parseExpression(`parse_json('"[1]"')`, {}))}`)).toBe("true");
});

test.each([
  ["v:a = 1", "variant_get(v, '$.a', 'variant') (variant) cannot be compared"],
  ["s IN (s)", "a variant has no order"],
  ["greatest(v, v)", "greatest cannot order variant"],
  ["array_contains(array(v), v)", "a variant has no order"],
  ["map(v, 1)", "a variant has no order"],
  ["v.a", "a colon leads into a variant"],
  ["text:a", "needs a variant, not text (string); parse_json makes one"],
  ["variant_get(v, 'a')", "a is not a path into a variant"],
  ["variant_get(v, '$.a[-1]')", "is not a path into a variant"],
  ["variant_get(v, text)", "a literal string for its path"],
  ["variant_get(v, '$', 'integral')", "unknown type integral"],
  ["v::map<int, int>", "cannot be cast to map<int, int>"],
  ["to_variant_object(named_struct('metadata', X'010000', 'typed_value', 1))", "it is a shredded variant"],
  ["CAST(t AS variant)", "Spark cannot read a variant that holds a time"],
  ["CAST(array(text) AS array<variant>)", "only of a whole value"],
])("%s is refused", (text, message) => expect(() => parseExpression(text, { target })).toThrow(message));

test("a chunk of large values is parsed in many calls, and each row keeps its own", async () => {
  const spy = vi.spyOn(DuckDBStructVector.prototype, "flush");
  const first = toSql(parseExpression("parse_json(text):[0]::int", { target }));
  const rows = `(SELECT range AS n, CASE WHEN n % 7 > 0 THEN '[' || n || ',"' || repeat('x', n % 3 * 100_000) || '"]' END AS text FROM range(100))`;
  const result = await query(`SELECT ${first} FROM ${rows} ORDER BY n`);
  const calls = spy.mock.calls.length;
  spy.mockRestore();
  expect(result.getRows().flat()).toEqual(Array.from({ length: 100 }, (_, n) => (n % 7 > 0 ? n : null)));
  expect(calls).toBeGreaterThan(25);
});

test("other work gets its turn between the chunks of a long query", async () => {
  const chunks = 40;
  const parsed = toSql(parseExpression("parse_json(text)", { target }));
  const many = `(SELECT '[' || range || ']' AS text FROM range(${(chunks / 4) * 2048}))`;
  // Counted in turns of the event loop during which a chunk was parsed.
  let [turns, isDone] = [0, false];
  const spy = vi.spyOn(DuckDBStructVector.prototype, "flush");
  const watch = () => {
    turns += Math.sign(spy.mock.calls.length);
    spy.mockClear();
    if (!isDone) setImmediate(watch);
  };
  watch();
  await Promise.all([1, 2, 3, 4].map(() => query(`SELECT count(${parsed}) FROM ${many}`)));
  isDone = true;
  spy.mockRestore();
  expect(turns).toBeGreaterThanOrEqual(chunks / 8);
});

test("a path is shown as it can be written", () => {
  const shown = formatExpression(parseExpression("v:a[0]['b c']::int", { target }));
  expect(shown).toBe(`variant_get(v, '$.a[0]["b c"]', 'int')`);
});

test("a file whose variants are all NULL is not skipped by what holds of NULL", () => {
  const file = {
    rowCount: 1,
    partition: { spec: { id: 0, fields: [] }, values: [] },
    deletes: [],
    statistics: () => ({ nullCount: 1 }),
  };
  const matches = (text: string) => mayMatch(parseExpression(text, { target }), file, "statistics");
  expect([matches("NOT is_variant_null(v)"), matches("v:a::int = 1")]).toEqual([true, false]);
});
