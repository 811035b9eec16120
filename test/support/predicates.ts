import fc from "fast-check";
import { isNumeric, isTemporal } from "../../lib/expression/types.ts";
import { asDataFile } from "../../lib/table/file.ts";
import { transformType } from "../../lib/table/partition.ts";
import { acceptsSource, applyTransform } from "../../lib/table/transform.ts";
import { compareScalars, valueKey } from "../../lib/table/value.ts";
import { PRIMITIVE_TYPES, scalars, spell, typeOf, values } from "./expressions.ts";

const OPERATORS = ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"];
const TRANSFORMS = [
  ...["identity", "void", "year", "month", "day", "hour"].map((kind) => ({ kind })),
  { kind: "bucket", count: 3 },
  { kind: "truncate", width: 2 },
];

/** Errors that the language promises for some rows. Any other is a fault in the SQL. */
export const ROW_ERROR =
  /overflow|out of range|division by zero|(could not|failed to) (cast|convert)|not a valid/i;

function relatives(type) {
  const family = [isNumeric, isTemporal].find((it) => it(type));
  return family ? PRIMITIVE_TYPES.filter((name) => family(typeOf(name))) : [];
}

/** Conditions on the columns `a` and `b`, as text. */
export function predicates(type, pool) {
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

/** What `fileOf` takes: rows of two columns whose values are in the pool, and how the file describes them. */
export function fileSpecs(type, pool) {
  const transforms = fc.subarray(
    TRANSFORMS.filter((it) => acceptsSource(it, type)),
    { maxLength: 2 },
  );
  const value = fc.constantFrom(...pool);
  return fc.record({
    rows: fc.array(fc.tuple(value, value), { minLength: 1, maxLength: 3 }),
    transforms,
    blur: fc.oneof(fc.constant(0), fc.nat(31)),
  });
}

/** A file of the rows that share the first row's partition. */
export function fileOf({ rows: offered, transforms, blur }, type) {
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
