import { expect, test } from "vitest";
import { relation, toSql, useDatabase } from "../../test/support/expressions.ts";
import { parseSchema } from "./ddl.ts";
import { parseExpression } from "./parse.ts";

// test/long/functions-spark.test.ts compares these functions with Spark's, on many more values.

const query = useDatabase();
const target = parseSchema("s string, missing string, n int, d date");
const ROW = relation(target, [["abc", null, -1n, 18_321n]]);

test.each([
  ["md5(s)", "900150983cd24fb0d6963f7d28e17f72"],
  ["sha(CAST(s AS binary))", "a9993e364706816aba3e25717850c26c9cd0d89d"],
  ["sha2(s, 256)", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"],
  ["md5(missing)", null],
  ["concat_ws('|', s, missing, n, array('', missing, 'z'), array(missing), d)", "abc|-1||z|2020-02-29"],
  ["concat_ws('|', missing)", ""],
  ["hex(n) || hex(s) || hex(unhex('abc'))", "FFFFFFFFFFFFFFFF6162630ABC"],
  ["unhex('xy')", null],
  ["lpad(s, 6, 'xy') || rpad(s, 5, '') || lpad(s, 2)", "xyxabcabcab"],
  ["split_part(s, 'b', n) || split_part(s, '', 1) || split_part(s, 'b', 3)", "cabc"],
  ["nvl2(missing, 'a', 'b')", "b"],
  ["concat_ws(' ', quarter(d), dayofweek(d), dayofyear(d), weekofyear(d))", "1 7 60 9"],
  ["concat_ws(' ', add_months(d, 12), last_day(make_date(2023, 2, 1)))", "2021-02-28 2023-02-28"],
])("%s", async (text, expected) => {
  const result = await query(`SELECT ${toSql(parseExpression(text, { target }))} FROM ${ROW}`);
  expect(result.value(0, 0)).toBe(expected);
});

test.each([
  ["sha2(s, 512)", "512 is not supported"],
  ["md5(n)", "md5 needs string, not n (int)"],
  ["concat_ws(s, s)", "a literal string for its separator"],
  ["lpad(s, n)", "a literal for its length"],
  ["rpad(s, 2000000000)", "rpad could build too long a value"],
  [`${"hex(".repeat(20)}s${")".repeat(20)}`, "hex could build too long a value"],
])("%s is refused", (text, message) => {
  expect(() => parseExpression(text, { target })).toThrow(message);
});
