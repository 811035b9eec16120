import fc from "fast-check";
import { describe, expect, test } from "vitest";
import {
  PRIMITIVE_TYPES,
  relation,
  SEED,
  scalars,
  spell,
  toSql,
  typeOf,
  useDatabase,
  values,
} from "../../test/support/expressions.ts";
import { fromDuckDBType } from "../duckdb/types.ts";
import { fromDuckDBValue } from "../duckdb/values.ts";
import { formatType } from "../table/schema.ts";
import { compareScalars } from "../table/value.ts";
import { formatScalar } from "../table/value-text.ts";
import { column, isIn } from "./build.ts";
import { cast } from "./cast.ts";
import { convertScalar, fits, isConvertible } from "./convert.ts";
import { parseSchema } from "./ddl.ts";
import { matchesLike, readLikePattern } from "./like.ts";
import { MAX_DEPTH } from "./limits.ts";
import { parseAssignment, parseExpression, parsePredicate } from "./parse.ts";

const query = useDatabase();
const target = parseSchema(
  "n bigint, z int, s string, missing int, x double, nan double, d decimal(7,2), at timestamp",
);
const ROW = relation(target, [[2n ** 63n - 1n, 0n, "héllo😀", null, 2.5, Number.NaN, -310n, -1n]]);

/** The result as `text: type`, once DuckDB has agreed on the type. */
async function run(text) {
  const node = parseExpression(text, { target });
  const result = await query(`SELECT ${toSql(node)} FROM ${ROW}`);
  const type = formatType(node.type);
  expect(formatType(fromDuckDBType(result.columnType(0), () => 0))).toBe(type);
  const value = fromDuckDBValue(result.value(0, 0), node.type);
  return `${value === null ? "NULL" : formatScalar(value, node.type)}: ${type}`;
}

async function each(node, fields, rows) {
  const result = await query(`SELECT ${toSql(node)} FROM ${relation(fields, rows)} ORDER BY position`);
  return result.getRows().map(([cell]) => fromDuckDBValue(cell, node.type));
}

test.each([
  "NOT (missing = 1 AND false) AND (missing = 1 OR true) AND (missing = 1) IS NULL",
  "(z IN (1, NULL)) IS NULL AND z IN (0, NULL) AND (z NOT IN (1, NULL)) IS NULL AND z NOT IN (1, x)",
  "missing <=> NULL AND z IS DISTINCT FROM NULL AND (missing = 1) IS NOT TRUE",
  "nan = nan AND nan > 1e308 AND nan > CAST('Infinity' AS double) AND nan IN (1, 'NaN') AND -0.0D = 0",
  "n = 9223372036854775807 AND n <> 9223372036854775806 AND n < 9223372036854775808",
  "z < 99999999999 AND z > -99999999999 AND z <> 0.5 AND z < 0.5 AND z > -0.5 AND NOT z IN (0.5, 1e3)",
  "(missing < 99999999999) IS NULL AND (missing = 0.5) IS NULL AND (missing IN (0.5)) IS NULL",
  "d = -3.1 AND d < -3.099999999999999999999999999999999999 AND d = '-3.10' AND d BETWEEN -4 AND -3",
  "CAST(0.1 AS float) <> 0.1 AND CAST(0.5 AS float) = 0.5",
  "at < '1970-01-01' AND at < DATE '1970-01-01' AND at = TIMESTAMP '1970-01-01 00:59:59.999999+01:00'",
  "at < '1969-12-31 23:59:59.999999001' AND CAST(at AS timestamp_ns) < TIMESTAMP '9999-01-01'",
  "s LIKE 'h_llo_' AND s NOT LIKE 'H%' AND s ILIKE 'HÉ%' AND '5%' LIKE '5\\%' AND '5%' LIKE '5!%' ESCAPE '!'",
  "'ab' LIKE 'a' || '%' AND '\uffff' < '😀' AND startswith(s, 'hé') AND endswith(s, '😀') AND contains(s, '')",
  "1 + 2 * 3 = 7 AND 7 - 2 - 1 = 4 AND NOT 1 = 2 OR false AND false",
  "array_contains(array(1, 2), 2L) AND array_contains(array(1, NULL), 2) IS NULL AND NOT array_contains(array(1), 2)",
  "named_struct('a', 1) = named_struct('A', 1.0) AND array(1, 2) < array(1, 3)",
  "NOT (z <> 0 AND 1 / z > 1) AND (z = 0 OR 1 / z > 1)",
  "NOT (z + 0 <> 0 AND 1 / z > 1) AND (missing = 1 AND z + 1 = 1) IS NULL AND (missing + 1 = 1 OR z + 1 = 1)",
  "isnan(nan) AND NOT isnan(missing) AND isnull(missing) AND isnotnull(z)",
])("%s", async (text) => {
  expect(await run(text)).toBe("true: boolean");
});

test.each([
  ["7 / 2", "3.5: double"],
  ["-7 % 3", "-1: int"],
  ["-9223372036854775808 % -1", "0: bigint"],
  ["missing / 0", "NULL: double"],
  ["1Y + 1S", "2: smallint"],
  ["0.1 + 0.2", "0.3: decimal(2,1)"],
  ["d * 2", "-6.20: decimal(9,2)"],
  ["d / 3", "-1.033333: decimal(11,6)"],
  ["d % 2", "-1.10: decimal(3,2)"],
  ["- d", "3.10: decimal(7,2)"],
  ["CAST(1000.5 AS decimal(38,18)) * CAST(-2000.25 AS decimal(38,18))", "-2001250.125000: decimal(38,6)"],
  ["CAST(z + 2.9 AS int)", "2: int"],
  ["CAST(-x AS int)", "-2: int"],
  ["CAST(x - 1.495 AS decimal(3,2))", "1.01: decimal(3,2)"],
  ["CAST(at AS date)", "1969-12-31: date"],
  ["CAST(at AS string)", "1969-12-31 23:59:59.999999: string"],
  ["CAST(CAST(z - 0.5 AS decimal(1,1)) AS string)", "-0.5: string"],
  ["CAST(-nan AS string)", "NaN: string"],
  ["CAST(s AS binary)", "68c3a96c6c6ff09f9880: binary"],
  ["CAST(' 12 ' || '' AS int)", "12: int"],
  ["CAST('1.235' AS decimal(3,2))", "1.24: decimal(3,2)"],
  ["z::boolean", "false: boolean"],
  ["CASE z WHEN 1 THEN 1 / z WHEN 0 THEN 2 END", "2: double"],
  ["CASE WHEN z <> 0 THEN 1 / 0 ELSE 5 END", "5: double"],
  ["coalesce(missing, 1.5)", "1.5: decimal(11,1)"],
  ["nullif(z, 0)", "NULL: int"],
  ["greatest(missing, 1, 2L)", "2: bigint"],
  ["least(nan, x)", "2.5: double"],
  ["abs(d)", "3.10: decimal(7,2)"],
  ["floor(d)", "-4: decimal(6,0)"],
  ["ceil(x)", "3: bigint"],
  ["round(x)", "3: double"],
  ["round(1.005D, 2)", "1.01: double"],
  ["round(nan, 2)", "NaN: double"],
  ["round(9.95, 1)", "10.0: decimal(3,1)"],
  ["round(-125, -1)", "-130: int"],
  ["round(95.5, -2)", "100: decimal(3,0)"],
  ["sign(d)", "-1: double"],
  ["sqrt(-1)", "NaN: double"],
  ["ln(z)", "NULL: double"],
  ["power(2, 10) + exp(z)", "1025: double"],
  ["length(s) + length(X'0001')", "8: int"],
  ["upper(s)", "HÉLLO😀: string"],
  ["trim(' \ta ') || ltrim(' b') || rtrim('c ')", "\tabc: string"],
  ["substring(s, 0, 2)", "hé: string"],
  ["substring(s, -2)", "o😀: string"],
  ["substring(s, -8, 3)", "h: string"],
  ["substring(s, 3, -1)", ": string"],
  ["substring(s, missing)", "NULL: string"],
  ["left(s, -1) || right(s, 1)", "😀: string"],
  ["concat(s, missing)", "NULL: string"],
  ["'n' || z || d", "n0-3.10: string"],
  ["replace(s, 'l')", "héo😀: string"],
  ["instr(s, 'l')", "3: int"],
  ["year(at) * 10000 + month(at) * 100 + day(at)", "19691231: int"],
  ["hour(at) * 10000 + minute(at) * 100 + second(at)", "235959: int"],
  ["DATE '2024-02-28' + 2", "2024-03-01: date"],
  ["date_sub('2024-03-01', 1)", "2024-02-29: date"],
  ["datediff('2024-03-01', '2024-02-01')", "29: int"],
  ["date_trunc('WEEK', at)", "1969-12-29 00:00:00: timestamp"],
  ["date_trunc('second', at)", "1969-12-31 23:59:59: timestamp"],
  ["to_date('2024-03-01 23:00:00')", "2024-03-01: date"],
  ["size(map('a', 1, 'b', 2)) + size(array())", "2: int"],
])("%s is %s", async (text, expected) => {
  expect(await run(text)).toBe(expected);
});

test.each([
  ["n + 1 > 0", /overflow/i],
  ["z + 2147483647 + 1 > 0", /overflow/i],
  ["-(-n - 1) > 0", /overflow/i],
  ["abs(-n - 1) > 0", /overflow/i],
  ["1 / z > 0", /division by zero/],
  ["x % z > 0", /division by zero/],
  ["d / z > 0", /division by zero/],
  ["CAST(n AS int) > 0", /out of range/],
  ["CAST(nan AS int) > 0", /out of range/],
  ["CAST(x * 1e300 AS float) > 0", /out of range/],
  ["CAST('1.5' AS int) > 0", /not a valid int/],
  ["CAST('infinity' AS date) > '2020-01-01'", /not a valid date/],
  ["CAST(s AS fixed(2)) IS NULL", /not a valid fixed/],
])("the filter %s fails", async (text, message) => {
  await expect(query(`FROM ${ROW} WHERE ${toSql(parsePredicate(text, { target }))}`)).rejects.toThrow(
    message,
  );
});

test.each(PRIMITIVE_TYPES)("a %s compares as compareScalars says, alone and in long lists", async (name) => {
  const fields = parseSchema(`a ${name}`);
  const { type } = fields[0];
  const rows = fc.sample(values(type), { seed: SEED, numRuns: 60 }).map((it) => [it]);
  const answers = (holds) => rows.map(([a]) => (a === null ? null : holds(a)));
  const constants = fc.sample(scalars(type), { seed: SEED + 1, numRuns: 300 });
  for (const constant of constants.slice(0, 5)) {
    const node = parsePredicate(`a <= ${spell(constant, type)}`, { target: fields });
    expect(await each(node, fields, rows)).toEqual(answers((a) => compareScalars(a, constant) <= 0));
  }
  for (const list of [constants.slice(0, 3), constants.slice(0, 30), constants]) {
    const expected = answers((a) => list.some((it) => compareScalars(a, it) === 0));
    expect(await each(isIn(column(fields), list), fields, rows)).toEqual(expected);
    expect(await each(isIn(column(fields), [...list, null]), fields, rows)).toEqual(
      expected.map((it) => it || null),
    );
  }
});

test.each(
  PRIMITIVE_TYPES.filter((name) =>
    isConvertible(typeOf(name), typeOf(name).kind === "decimal" ? typeOf("int") : typeOf(name)),
  ),
)("a %s column is cast to the same value as a constant is", async (name) => {
  const fields = parseSchema(`a ${name}`);
  const from = fields[0].type;
  const sample = fc.sample(scalars(from), { seed: SEED, numRuns: 80 });
  for (const to of PRIMITIVE_TYPES.map(typeOf).filter((it) => isConvertible(from, it))) {
    const inRange = sample.filter((it) => convertScalar(it, from, to) !== undefined);
    const results = await each(
      cast(column(fields), to),
      fields,
      inRange.map((it) => [it]),
    );
    expect(results, formatType(to)).toEqual(inRange.map((it) => convertScalar(it, from, to)));
  }
});

test.each([
  ["decimal(7,2)", "decimal(3,3)"],
  ["decimal(18,4)", "decimal(18,9)"],
  ["decimal(38,18)", "decimal(38,18)"],
  ["decimal(38,10)", "decimal(20,0)"],
])("%s times and over %s is exact, then rounded half up", async (first, second) => {
  const fields = parseSchema(`a ${first}, b ${second}`);
  const [a, b] = fields.map(({ type }) => 10n ** BigInt(type.scale));
  const sized = ({ type }) => fc.tuple(scalars(type), fc.nat(20)).map(([it, cut]) => it / 10n ** BigInt(cut));
  const pairs = fc
    .sample(fc.tuple(...fields.map(sized)), { seed: SEED, numRuns: 600 })
    .filter(([, it]) => it !== 0n);
  const rounded = (top, bottom) => (2n * top + (top < 0n === bottom < 0n ? bottom : -bottom)) / (2n * bottom);
  const exact = {
    "*": ([x, y], unit) => rounded(x * y * unit, a * b),
    "/": ([x, y], unit) => rounded(x * b * unit, y * a),
  };
  for (const [operator, compute] of Object.entries(exact)) {
    const node = parseExpression(`a ${operator} b`, { target: fields });
    const unit = 10n ** BigInt(node.type.scale);
    const rows = pairs.filter((pair) => fits(compute(pair, unit), node.type));
    expect(await each(node, fields, rows)).toEqual(rows.map((pair) => compute(pair, unit)));
  }
});

test("LIKE in SQL agrees with the matcher that pruning uses", async () => {
  const fields = parseSchema("a string");
  const rows = fc.sample(scalars(fields[0].type), { seed: SEED, numRuns: 150 }).map((it) => [it]);
  const unit = fc.constantFrom("a", "%", "%", "_", "\\%", "\\_", "\\\\", "😀", "\n", "\0", ".", "é");
  for (const pattern of fc.sample(fc.string({ unit, maxLength: 6 }), { seed: SEED, numRuns: 100 })) {
    const results = await each(parsePredicate(`a LIKE '${pattern}'`, { target: fields }), fields, rows);
    expect(results, pattern).toEqual(rows.map(([a]) => matchesLike(a, readLikePattern(pattern, "\\"))));
  }
});

test("a pattern with many wildcards does not backtrack without end", async () => {
  expect(await run(`'${"a".repeat(200)}' LIKE '${"%a_".repeat(20)}b'`)).toBe("false: boolean");
  expect(await run(`'${"a".repeat(200)}' LIKE '${"%a_".repeat(20)}' || left(s, 1)`)).toBe("false: boolean");
});

test("hostile text and names stay text and names", async () => {
  const pieces = fc.constantFrom(
    "'",
    '"',
    "`",
    "\\",
    "--",
    "/*",
    ";",
    ")",
    " OR true",
    "$1",
    "?",
    "\n",
    "\u00a0",
    "“",
    "x",
  );
  for (const text of fc.sample(fc.string({ unit: pieces, minLength: 1 }), { seed: SEED, numRuns: 100 })) {
    const name = `\`${text.replaceAll("`", "``")}\``;
    const quoted = spell(text, { kind: "string" });
    const fields = parseSchema(`${name} string`);
    const predicate = parsePredicate(`${name} = ${quoted}`, { target: fields });
    expect(await each(predicate, fields, [[text], [`${text}!`]])).toEqual([true, false]);
    const struct = parseAssignment(`named_struct(${quoted}, 1)`, {}, typeOf(`struct<${name}: bigint>`));
    expect((await query(`SELECT ${toSql(struct)}`)).getRowsJS()).toEqual([[{ [text]: 1n }]]);
  }
});

describe("size", () => {
  const fields = parseSchema("id bigint, v bigint");
  const count = async (text) => {
    const sql = toSql(parsePredicate(text, { target: fields }));
    return (
      await query(`SELECT count(*) FROM (SELECT range AS id, range AS v FROM range(1000)) WHERE ${sql}`)
    ).value(0, 0);
  };
  const evens = (length) => Array.from({ length }, (_, index) => index * 2);

  test("100,000 values work as a list and as chains", async () => {
    expect(await count(`id IN (${evens(100_000)})`)).toBe(500n);
    expect(
      await count(
        evens(100_000)
          .map((it) => `id = ${it}`)
          .join(" OR "),
      ),
    ).toBe(500n);
    expect(
      await count(
        evens(100_000)
          .map((it) => `id <> ${it}`)
          .join(" AND "),
      ),
    ).toBe(500n);
  });

  test("a chain of compound tests is not deep", async () => {
    expect(
      await count(
        evens(2000)
          .map((it) => `id = ${it} AND v >= ${it}`)
          .join(" OR "),
      ),
    ).toBe(500n);
  });

  test.each([
    (inner) => `${inner} + 0`,
    (inner) => `abs(${inner})`,
    (inner) => `CASE WHEN v >= 0 THEN ${inner} END`,
  ])("DuckDB runs the deepest expression that the parser takes (%#)", async (wrap) => {
    let text = "id";
    for (let depth = 0; depth < MAX_DEPTH - 4; depth++) text = wrap(text);
    expect(await count(`${text} < 10`)).toBe(10n);
  });

  test("DuckDB runs the deepest chain of the costliest conversions", async () => {
    const steps = Math.floor((MAX_DEPTH - 4) / 2);
    expect(await count(`CAST(id AS decimal(38,6))${" / 1.0".repeat(2 * steps)} < 10`)).toBe(10n);
    expect(
      await count(
        `DATE '1970-01-01' + id > ${"CAST(CAST(".repeat(steps - 1)}DATE '1970-01-01' + v${" AS timestamp) AS date)".repeat(steps - 1)}`,
      ),
    ).toBe(0n);
  });
});

describe("nested values", () => {
  const store = async (sql, from, to) => {
    const node = parseAssignment("a", { source: parseSchema(`a ${from}`) }, typeOf(to));
    return (await query(`SELECT ${toSql(node)} FROM (SELECT ${sql} AS a)`)).getRowsJS()[0][0];
  };

  test("members are matched by name at every level, and NULL stays NULL", async () => {
    const sql = "[{'B': map(['k'], [{'x': 2.9}]), 'a': 1}, NULL]";
    const from = "array<struct<B: map<string, struct<x: decimal(2,1)>>, a: int>>";
    const to = "array<struct<A: bigint, b: map<string, struct<X: int>>, c: string>>";
    expect(await store(sql, from, to)).toEqual([
      { A: 1n, b: [{ key: "k", value: { X: 2 } }], c: null },
      null,
    ]);
  });

  test("overflow inside is an error", async () => {
    await expect(store("[{'a': 300}]", "array<struct<a: int>>", "array<struct<a: tinyint>>")).rejects.toThrow(
      /out of range/,
    );
  });
});
