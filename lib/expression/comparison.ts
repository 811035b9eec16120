import { childrenOf, type DataType, formatType, holdsVariant, isFloating, leafOf } from "../table/schema.ts";
import type { Value } from "../table/value.ts";
import { and, BOOLEAN, call, compare, FALSE, isIn, isNull, literal, not, or, TRUE } from "./build.ts";
import { cast, isStringLiteral } from "./cast.ts";
import { fits, floorIn } from "./convert.ts";
import { formatExpression, shorten } from "./inspect.ts";
import { badExpression, checkTerms } from "./limits.ts";
import { readLoosely } from "./literals.ts";
import type { Comparison, Expression } from "./tree.ts";
import { commonType, DOUBLE, isBytes, isExact, isSameType, isTemporal, VOID } from "./types.ts";

const MIRRORED: Partial<Record<Comparison, Comparison>> = { "<": ">", "<=": ">=", ">": "<", ">=": "<=" };
/** From this many tests of one column in a chain, they become one list. */
const MIN_MERGED_TESTS = 8;

/** The expression and its type, for a message. */
export function describe(node: Expression): string {
  return `${formatExpression(node)} (${shorten(formatType(node.type))})`;
}

export function asCondition(node: Expression): Expression {
  if (node.type.kind === "boolean" || node.type.kind === "void") return cast(node, BOOLEAN);
  throw badExpression(`${describe(node)} is not a condition`);
}

/** Converts the operands to their common type. A string literal follows the others. */
export function unify(operands: readonly Expression[]): { operands: Expression[]; type: DataType } {
  const leader = operands.find((operand) => !isStringLiteral(operand) && operand.type.kind !== "void");
  const read = operands.map((operand) => (leader ? readBeside(operand, leader.type) : operand));
  let type: DataType = VOID;
  for (const operand of read) {
    const common = commonType(type, operand.type);
    if (!common) throw badExpression(`${describe(operand)} and ${formatType(type)} do not mix; use CAST`);
    type = common;
  }
  return {
    operands: read.map((operand) => (isSameType(operand.type, type) ? operand : cast(operand, type))),
    type,
  };
}

export function typedComparison(left: Expression, operator: Comparison, right: Expression): Expression {
  for (const side of [left, right]) assertComparable(side);
  if (isPadded(left) || isPadded(right)) return typedComparison(trimmed(left), operator, trimmed(right));
  if (left.kind === "literal" && right.kind !== "literal") {
    return typedComparison(right, MIRRORED[operator] ?? operator, left);
  }
  const other = readBeside(right, left.type);
  if (other.kind === "literal" && typeof other.value === "bigint" && areOnOneScale(left.type, other.type)) {
    return compareExactly(left, operator, other.value, other.type);
  }
  const narrowed = exactValue(other, left.type);
  if (narrowed !== undefined && isOrdered(left.type))
    return compare(left, operator, literal(narrowed, left.type));
  const { operands, type } = unify([left, other]);
  if (!isOrdered(type)) throw badExpression(`${describe(left)} cannot be compared, because of its map`);
  return compare(operands[0] as Expression, operator, operands[1] as Expression);
}

export function assertComparable(node: Expression): void {
  if (!holdsVariant(node.type)) return;
  throw badExpression(
    `${describe(node)} cannot be compared, because a variant has no order; take a typed part of it, as in v:a::int`,
  );
}

/** `operand IN (items)`. The constants become one list of values, however many they are. */
export function typedIn(operand: Expression, items: readonly Expression[]): Expression {
  assertComparable(operand);
  if (isPadded(operand)) return typedIn(trimmed(operand), items.map(trimmed));
  const values: Value[] = [];
  const doubles: Value[] = [];
  const others: Expression[] = [];
  for (const item of items) {
    const value = exactValue(item, operand.type);
    if (value !== undefined && isOrdered(operand.type)) {
      values.push(value);
      continue;
    }
    const test = typedComparison(operand, "=", item);
    if (test.kind === "compare" && test.right.kind === "literal") {
      if (test.left === operand) values.push(test.right.value);
      else if (test.right.type.kind === "double") doubles.push(test.right.value);
      else others.push(test);
    } else if (test.kind === "compare") others.push(test);
  }
  if (doubles.length > 0) others.push(isIn(cast(operand, DOUBLE), doubles));
  const tests = values.length > 0 ? [isIn(operand, values), ...others] : others;
  return tests.length > 0 ? or(tests) : unlessNull(operand, false);
}

/** A flat AND or OR, in which many `<>` or `=` tests of one column are one list. */
export function chain(kind: "and" | "or", parts: readonly Expression[]): Expression {
  const operands = parts.map(asCondition).flatMap((part) => (part.kind === kind ? part.operands : part));
  const join = kind === "and" ? and : or;
  if (operands.length < MIN_MERGED_TESTS) return join(operands);
  const lists = new Map<string, { column: Expression; values: Value[]; first: Expression }>();
  const rest = operands.filter((test) => {
    if (test.kind !== "compare" || test.operator !== (kind === "or" ? "=" : "<>")) return true;
    if (test.left.kind !== "column" || test.right.kind !== "literal") return true;
    const key = `${test.left.side} ${test.left.path.map(({ id }) => id)}`;
    const list = lists.get(key) ?? { column: test.left, values: [], first: test };
    lists.set(key, list);
    list.values.push(test.right.value);
    return false;
  });
  checkTerms(rest.length);
  const merged = [...lists.values()].map(({ column, values, first }) => {
    if (values.length === 1) return first;
    return kind === "or" ? isIn(column, values) : not(isIn(column, values));
  });
  return join([...merged, ...rest]);
}

/** Spark pads a `char(n)` when it reads one, and stores it either way, so trailing spaces take no part. */
function isPadded(node: Expression): boolean {
  return node.kind === "column" && leafOf(node.path).isPadded === true;
}

function trimmed(node: Expression): Expression {
  if (node.type.kind !== "string") return node;
  if (!isStringLiteral(node)) return call("rtrim", [node], node.type);
  let end = node.value.length;
  while (node.value[end - 1] === " ") end--;
  return literal(node.value.slice(0, end), node.type);
}

function readBeside(node: Expression, type: DataType): Expression {
  if (!isStringLiteral(node) || type.kind === "string" || type.kind === "void" || isBytes(type)) return node;
  return readLoosely(node.value, type);
}

/** The constant as a value of this type, if comparing with that gives the same answers. */
function exactValue(node: Expression, type: DataType): Value | undefined {
  if (node.kind !== "literal") return undefined;
  if (node.value === null || isSameType(node.type, type)) return node.value;
  if (type.kind === "fixed" && node.value instanceof Uint8Array) {
    return node.value.length === type.length ? node.value : undefined;
  }
  if (type.kind !== "float" || !(isExact(node.type) || isFloating(node.type))) return undefined;
  const wide = cast(node, DOUBLE);
  return wide.kind === "literal" && Object.is(Math.fround(wide.value as number), wide.value)
    ? wide.value
    : undefined;
}

function areOnOneScale(left: DataType, right: DataType): boolean {
  return (isExact(left) && isExact(right)) || (isTemporal(left) && isTemporal(right));
}

/** Compares in the operand's own type, even with a constant that is too fine or too large for it. */
function compareExactly(
  operand: Expression,
  operator: Comparison,
  value: bigint,
  type: DataType,
): Expression {
  const { floor, exact } = floorIn(value, type, operand.type);
  const isInRange = fits(floor, operand.type);
  if (exact && isInRange) return compare(operand, operator, literal(floor, operand.type));
  if (operator === "is distinct from") return TRUE;
  if (operator === "is not distinct from") return FALSE;
  if (operator === "=" || operator === "<>") return unlessNull(operand, operator === "<>");
  const wantsLess = operator.startsWith("<");
  if (!isInRange) return unlessNull(operand, wantsLess === floor > 0n);
  return compare(operand, wantsLess ? "<=" : ">", literal(floor, operand.type));
}

function unlessNull(operand: Expression, answer: boolean): Expression {
  const unknown = literal(null, BOOLEAN);
  return answer ? or([not(isNull(operand)), unknown]) : and([isNull(operand), unknown]);
}

function isOrdered(type: DataType): boolean {
  return type.kind !== "map" && childrenOf(type).every((field) => isOrdered(field.type));
}
