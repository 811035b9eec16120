import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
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
import { readParquet, sqlString } from "../duckdb/sql.ts";
import { hasReason } from "../errors.ts";
import { asDataFile } from "../table/file.ts";
import { transformType } from "../table/partition.ts";
import { isFloating } from "../table/schema.ts";
import { acceptsSource, applyTransform } from "../table/transform.ts";
import { compareScalars, valueKey } from "../table/value.ts";
import { parseSchema } from "./ddl.ts";
import { parsePredicate } from "./parse.ts";
import { mayMatch, mustMatch } from "./prune.ts";
import { isNumeric, isTemporal } from "./types.ts";

const folder = realpathSync(mkdtempSync(join(tmpdir(), "lakegate-prune-")));
const query = useDatabase([folder]);
afterAll(() => rmSync(folder, { recursive: true }));

const OPERATORS = ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"];
const TRANSFORMS = [
  ...["identity", "void", "year", "month", "day", "hour"].map((kind) => ({ kind })),
  { kind: "bucket", count: 3 },
  { kind: "truncate", width: 2 },
];
/** Errors that the language promises for some rows. Any other is a fault in the SQL. */
const ROW_ERROR = /overflow|out of range|division by zero|(could not|failed to) (cast|convert)|not a valid/i;

/** Undefined if the work fails in a way that the language promises. */
function unlessRefused(work) {
  return work().catch((error) => {
    if (!(hasReason(error, "BAD_EXPRESSION") ? /overflows/ : ROW_ERROR).test(error.message)) throw error;
  });
}

function relatives(type) {
  const family = [isNumeric, isTemporal].find((it) => it(type));
  return family ? PRIMITIVE_TYPES.filter((name) => family(typeOf(name))) : [];
}

function predicates(type, pool) {
  const own = fc
    .oneof({ arbitrary: fc.constantFrom(...pool), weight: 3 }, values(type))
    .map((it) => spell(it, type));
  const related = relatives(type).map((name) => scalars(typeOf(name)).map((it) => spell(it, typeOf(name))));
  const constant = related.length > 0 ? fc.oneof(own, own, fc.oneof(...related)) : own;
  const derived = [
    "b",
    "coalesce(a, b)",
    "if(a < b, a, b)",
    "greatest(a, b)",
    ...relatives(type).map((it) => `CAST(a AS ${it})`),
  ];
  if (isNumeric(type)) derived.push("a + 1", "a - b", "1 - a", "a % 3", "a * 2", "a / 2", "-a", "abs(a)");
  if (isTemporal(type)) derived.push("date_add(a, 1)", "date_sub(a, 31)");
  if (type.kind === "string")
    derived.push("lower(a)", "upper(a)", "left(a, 2)", "substring(a, -2, 1)", "a || b");
  const operand = fc.oneof(fc.constant("a"), fc.constant("a"), fc.constantFrom(...derived));
  const operator = fc.constantFrom(...OPERATORS);
  const words = (...parts) =>
    fc.tuple(...parts.map((it) => (typeof it === "string" ? fc.constant(it) : it))).map((it) => it.join(" "));
  const small = fc.constantFrom("0", "1", "2", "12", "23", "31", "1969", "1970");
  const tests = [
    words(operand, operator, constant),
    words(constant, operator, operand),
    words(operand, operator, "b"),
    words(operand, "IS NULL"),
    words(operand, "IN (", fc.array(constant, { minLength: 1, maxLength: 4 }).map(String), ")"),
    words(operand, "BETWEEN", constant, "AND", constant),
  ];
  if (isNumeric(type)) tests.push(fc.constant("isnan(a)"));
  if (type.kind === "boolean") tests.push(operand);
  if (isTemporal(type))
    tests.push(words(fc.constantFrom("year", "month", "day", "hour", "minute"), "(a)", operator, small));
  if (type.kind === "string") {
    const start = fc
      .tuple(fc.constantFrom(...pool), fc.nat(3))
      .map(([it, length]) => [...(it ?? "")].slice(0, length).join(""));
    const pattern = fc
      .tuple(start, fc.constantFrom("%", "", "_", "%a", "_%", "%_%"))
      .map(([it, end]) => spell(it.replace(/[\\%_]/g, "\\$&") + end, type));
    const call = fc.constantFrom("startswith", "endswith", "contains");
    tests.push(
      words("a LIKE", pattern),
      words(
        call,
        "(a,",
        start.map((it) => spell(it, type)),
        ")",
      ),
      words("length(a)", operator, small),
    );
  }
  const one = fc.oneof(...tests);
  const two = words(one, fc.constantFrom("AND", "OR", "AND NOT", "OR NOT"), one);
  return fc.oneof(
    one,
    one,
    two,
    words("NOT (", fc.oneof(one, two), ")"),
    words("(", two, ")", fc.constantFrom("IS NULL", "IS NOT TRUE", "= false")),
  );
}

/** True statistics, of which the bits of `blur` drop or loosen some. */
function statisticsOf(all, blur) {
  const sorted = all.filter((it) => it !== null && !Number.isNaN(it)).sort(compareScalars);
  let [min, max] = [sorted[0], sorted.at(-1)];
  if (blur & 16 && typeof min === "string" && !/^[\da-f-]{36}$/.test(min)) {
    min = [...min].slice(0, 1).join("");
    max = max.startsWith("\u{10ffff}") ? undefined : `${[...max].slice(0, 1).join("")}\u{10ffff}`;
    if (max !== undefined && compareScalars(max, sorted.at(-1)) < 0) max = undefined;
  }
  return {
    min: blur & 1 ? undefined : min,
    max: blur & 2 ? undefined : max,
    nullCount: blur & 4 ? undefined : all.filter((it) => it === null).length,
    nanCount: blur & 8 ? undefined : all.filter((it) => Number.isNaN(it)).length,
  };
}

function scenarios(type) {
  const transforms = fc.subarray(
    TRANSFORMS.filter((it) => acceptsSource(it, type)),
    { maxLength: 2 },
  );
  return fc.array(values(type), { minLength: 5, maxLength: 5 }).chain((pool) => {
    const value = fc.constantFrom(...pool);
    const file = fc.record({
      rows: fc.array(fc.tuple(value, value), { minLength: 1, maxLength: 3 }),
      transforms,
      blur: fc.oneof(fc.constant(0), fc.nat(31)),
    });
    return fc.tuple(fc.array(file, { minLength: 12, maxLength: 12 }), predicates(type, pool));
  });
}

/** A file of the rows that share the first row's partition. */
function fileOf({ rows: offered, transforms, blur }, type) {
  const partitionOf = ([a]) => transforms.map((it) => applyTransform(it, a, type));
  const keyOf = (row) => partitionOf(row).map(valueKey).join();
  const rows = offered.filter((row) => keyOf(row) === keyOf(offered[0]));
  const fields = transforms.map((transform) => ({
    name: "p",
    sourceId: 1,
    transform,
    type: transformType(transform, type),
  }));
  const columns = new Map(
    [0, 1].map((at) => [
      at + 1,
      statisticsOf(
        rows.map((row) => row[at]),
        blur,
      ),
    ]),
  );
  const partition = { spec: { id: 0, fields }, values: partitionOf(rows[0]) };
  return { rows, file: asDataFile({ path: "f", sizeBytes: 1, rowCount: rows.length, partition, columns }) };
}

test.each(PRIMITIVE_TYPES)("pruning on a %s never contradicts DuckDB", async (name) => {
  const fields = parseSchema(`a ${name}, b ${name}`);
  const { type } = fields[0];
  const seen = { cleared: 0, claimed: 0 };
  const property = fc.asyncProperty(scenarios(type), async ([specs, text]) => {
    const files = specs.map((spec) => fileOf(spec, type));
    const outcome = await unlessRefused(async () => {
      const predicate = parsePredicate(text, { target: fields });
      const rows = relation(
        fields,
        files.flatMap((it) => it.rows),
      );
      const result = await query(`SELECT ${toSql(predicate)} FROM ${rows} ORDER BY position`);
      return { predicate, answers: result.getRows().flat() };
    });
    fc.pre(outcome !== undefined);
    const { predicate, answers } = outcome;
    for (const { rows, file } of files) {
      const results = answers.splice(0, rows.length);
      const isCleared = !mayMatch(predicate, file, "partition") || !mayMatch(predicate, file, "statistics");
      const isClaimed = mustMatch(predicate, file);
      if (isCleared) expect(results).not.toContain(true);
      if (isClaimed) expect(results).toEqual(rows.map(() => true));
      seen.cleared += Number(isCleared);
      seen.claimed += Number(isClaimed);
    }
  });
  await fc.assert(property, { seed: SEED, numRuns: 150, endOnFailure: true });
  expect(seen.cleared).toBeGreaterThan(200);
  expect(seen.claimed).toBeGreaterThan(100);
});

test.each(PRIMITIVE_TYPES)("DuckDB's own pruning of a Parquet %s loses no row", async (name) => {
  const fields = parseSchema(`a ${name}, b ${name}`);
  const { type } = fields[0];
  const pools = fc.sample(fc.array(values(type), { minLength: 3, maxLength: 3 }), { seed: SEED, numRuns: 3 });
  if (isFloating(type)) pools.push([-0, 1, null], [0, -1, Number.NaN]);
  for (const [index, pool] of pools.entries()) {
    // Repeats make the writer use a dictionary and a Bloom filter.
    const rows = `${relation(
      fields,
      pool.flatMap((a) => pool.map((b) => [a, b])),
    )}, range(10)`;
    const path = join(folder, `${name}-${index}.parquet`);
    await query(`COPY (FROM ${rows}) TO ${sqlString(path)}`);
    const texts = fc.sample(predicates(type, pool), { seed: SEED, numRuns: 15 });
    const listed = [...pool, ...(isFloating(type) ? [0, -0] : [])].map((it) => spell(it, type));
    for (const text of [...texts, ...listed.flatMap((it) => [`a = ${it}`, `a IN (${it}, ${listed[1]})`])]) {
      const outcome = await unlessRefused(async () => {
        const sql = toSql(parsePredicate(text, { target: fields }));
        return {
          sql,
          count: (await query(`SELECT count(CASE WHEN ${sql} THEN 1 END) FROM ${rows}`)).value(0, 0),
        };
      });
      if (!outcome) continue;
      const filtered = await query(`SELECT count(*) FROM ${readParquet([path])} WHERE ${outcome.sql}`);
      expect.soft(filtered.value(0, 0), `${text} on ${listed}`).toBe(outcome.count);
    }
  }
});
