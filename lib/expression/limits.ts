import { sumBy } from "../collections.ts";
import { assertWithin, LIMITS } from "../config/limits.ts";
import { LakegateError } from "../errors.ts";
import { assertShallow, FIELDS } from "../table/schema-limits.ts";
import { operandsOf } from "./inspect.ts";
import type { Expression } from "./tree.ts";

export const MAX_TEXT_LENGTH = 8 * 2 ** 20;
export const MAX_DEPTH = 128;
const MAX_TERMS = 100_000;
/** Exact decimal multiplication and division take this much SQL. */
const DECIMAL_PRODUCT_TERMS = 100;
/** For the text of one number, date or time. */
export const MAX_NUMBER_LENGTH = 400;
/** The longest text that functions may build from columns of `NOMINAL_COLUMN_LENGTH`. */
const MAX_BUILT_LENGTH = 64 * 2 ** 10;
const NOMINAL_COLUMN_LENGTH = 16;
const MAX_DIGEST_LENGTH = 64;

export function badExpression(detail: string): LakegateError {
  return new LakegateError("BAD_EXPRESSION", detail);
}

export function tooLarge(detail: string): LakegateError {
  return new LakegateError("LIMIT_EXCEEDED", detail);
}

/** Parsing holds the process, so the texts of one request have a bound together. */
export function assertExpressionsWithin(texts: Iterable<string>): void {
  assertWithin(
    sumBy(texts, ({ length }) => length),
    LIMITS.readCharacters,
    "characters in the expressions",
  );
}

/** Refuses early what `checkSize` would. */
export function checkTerms(terms: number): void {
  if (terms > MAX_TERMS) throw tooLarge(`the expression has more than ${MAX_TERMS} terms`);
}

export function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH) throw badExpression(`the expression is nested deeper than ${MAX_DEPTH} levels`);
}

/**
 * Bounds the work that a tree stands for. Short text can mean a lot of it: BETWEEN repeats its operand,
 * and each `replace` multiplies a length.
 */
export function checkSize(root: Expression): Expression {
  let terms = 0;
  let constantsLength = 0;
  const visit = (node: Expression, depth: number): number => {
    checkDepth(depth);
    if (node.kind === "in") for (const value of node.values) constantsLength += lengthOf(value);
    if (node.kind === "literal") constantsLength += lengthOf(node.value);
    if (node.kind === "cast" || (node.kind === "call" && node.name.endsWith("variant_get")))
      assertShallow([{ id: 0, name: "", type: node.type, nullable: true }], FIELDS);
    terms += ownTerms(node);
    if (terms > MAX_TERMS || constantsLength > MAX_TEXT_LENGTH) {
      throw tooLarge(
        `the expression expands to more than ${MAX_TERMS} terms or ${MAX_TEXT_LENGTH} characters`,
      );
    }
    const lengths = operandsOf(node).map((operand) => visit(operand, depth + 1));
    return resultLength(node, lengths);
  };
  visit(root, 1);
  return root;
}

/** Of a tree that has passed `checkSize`. */
export function termsOf(node: Expression): number {
  return ownTerms(node) + sumBy(operandsOf(node), termsOf);
}

function ownTerms(node: Expression): number {
  const isDecimalProduct =
    node.kind === "arithmetic" && node.type.kind === "decimal" && "*/".includes(node.operator);
  return isDecimalProduct ? DECIMAL_PRODUCT_TERMS : 1;
}

function resultLength(node: Expression, lengths: readonly number[]): number {
  if (node.kind === "literal") return lengthOf(node.value);
  if (node.type.kind === "boolean") return 1;
  const built = node.kind === "call" ? builtLength(node, lengths) : undefined;
  if (node.kind !== "call" || built === undefined)
    return lengths.reduce((longest, length) => Math.max(longest, length), NOMINAL_COLUMN_LENGTH);
  if (built > MAX_BUILT_LENGTH) throw tooLarge(`${node.name} could build too long a value`);
  return built;
}

/** Undefined for a function whose result is no longer than its operands. */
function builtLength(
  { name, operands }: Extract<Expression, { kind: "call" }>,
  lengths: readonly number[],
): number | undefined {
  const [first = 0, second = 0, third = 0] = lengths;
  const given = operands[1]?.kind === "literal" ? operands[1] : undefined;
  switch (name) {
    case "concat":
    case "array":
    case "map":
    case "named_struct":
      return sumBy(lengths, Number);
    case "concat_ws":
      // Each character of an array may be an element.
      return sumBy(lengths.entries(), ([at, length]) =>
        operands[at]?.type.kind === "array" ? length * (first + 1) : length + first,
      );
    case "replace":
      return first * Math.max(1, third / (given ? Math.max(second, 1) : 1));
    // Each quote and backslash gets a backslash.
    case "to_json":
    case "hex":
      return Math.max(2 * first, NOMINAL_COLUMN_LENGTH);
    case "lpad":
    case "rpad":
      return Math.max(0, Number(given?.value));
    case "md5":
    case "sha1":
    case "sha2":
      return MAX_DIGEST_LENGTH;
    default:
      return undefined;
  }
}

function lengthOf(value: unknown): number {
  return typeof value === "string" || value instanceof Uint8Array ? value.length : 1;
}
