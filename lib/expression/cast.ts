import { LakegateError } from "../errors.ts";
import { type DataType, type Field, findField, formatType, isPrimitive } from "../table/schema.ts";
import type { Scalar } from "../table/value.ts";
import { parseScalar } from "../table/value-text.ts";
import { literal } from "./build.ts";
import { convertScalar, fits, isConvertible } from "./convert.ts";
import { formatExpression } from "./inspect.ts";
import { badExpression, MAX_NUMBER_LENGTH } from "./limits.ts";
import type { Expression } from "./tree.ts";
import { isBytes, isInteger, isNumeric, isSameType, isTemporal } from "./types.ts";
import { castWithVariant, whyNotInVariant } from "./variants.ts";

/**
 * The expression as a value for a column of this type, by ANSI store assignment: numbers go to numbers,
 * dates and timestamps to each other, anything flat to a string. Overflow is an error. Struct members are
 * matched by name; a member that the value lacks gets its default, if it may. A variant takes a string as JSON text.
 */
export function castTo(expression: Expression, type: DataType): Expression {
  const isSpelledAsText = isTemporal(type) || type.kind === "time" || type.kind === "uuid";
  if (isSpelledAsText && isStringLiteral(expression)) return readAs(expression.value, type);
  const problem = mismatch(expression.type, type, isAssignable);
  if (problem === undefined) return cast(expression, type);
  throw new LakegateError("SCHEMA_MISMATCH", `cannot store ${formatExpression(expression)}: ${problem}`);
}

/** `CAST(expression AS type)`. */
export function castExplicitly(expression: Expression, type: DataType): Expression {
  const isTyped = expression.type.kind !== "void";
  if (isTyped && (expression.type.kind === "variant" || type.kind === "variant"))
    return castWithVariant(expression, type);
  const problem = mismatch(expression.type, type, isCastable);
  if (problem !== undefined) throw badExpression(`cannot cast ${formatExpression(expression)}: ${problem}`);
  if (isStringLiteral(expression) && (isNumeric(type) || isTemporal(type))) {
    const text = expression.value.trim();
    const value = isInteger(type) && /[.e]/i.test(text) ? undefined : parseText(text, type);
    if (value !== undefined) return readAs(text, type);
  }
  return cast(expression, type);
}

/** A cast that is known to be allowed. One of a constant is done now, so pruning sees a plain value. */
export function cast(operand: Expression, type: DataType): Expression {
  if ((isPrimitive(type) || type.kind === "variant") && isSameType(operand.type, type)) return operand;
  if (operand.type.kind === "void") return literal(null, type);
  if (operand.kind !== "literal") return { kind: "cast", operand, type };
  if (operand.value === null) return literal(null, type);
  if (isBytes(operand.type) && type.kind === "binary") return literal(operand.value, type);
  if (!isConvertible(operand.type, type)) return { kind: "cast", operand, type };
  const value = convertScalar(operand.value, operand.type, type);
  if (value !== undefined) return literal(value, type);
  throw badExpression(`${formatExpression(operand)} overflows ${formatType(type)}`);
}

export function isStringLiteral(node: Expression): node is Expression & { kind: "literal"; value: string } {
  return node.kind === "literal" && node.type.kind === "string" && node.value !== null;
}

/** The literal of this type that the text spells exactly. */
export function readAs(text: string, type: DataType): Expression {
  const value = parseText(text.trim(), type);
  if (value !== undefined && (typeof value !== "bigint" || fits(value, type))) return literal(value, type);
  const quoted = formatExpression(literal(text, { kind: "string" }));
  throw badExpression(`${quoted} is not a valid ${formatType(type)}`);
}

function parseText(text: string, type: DataType): Scalar | undefined {
  const isPlausible = text.length <= MAX_NUMBER_LENGTH || isBytes(type);
  return isPlausible && isPrimitive(type) ? parseScalar(text, type) : undefined;
}

type Rule = (from: DataType, to: DataType) => boolean;

function isAssignable(from: DataType, to: DataType): boolean {
  if (to.kind === "string" || isSameType(from, to)) return true;
  if (to.kind === "uuid") return from.kind === "string" || isBytes(from);
  if (from.kind === "fixed" && to.kind === "fixed") return false;
  return [isNumeric, isTemporal, isBytes].some((family) => family(from) && family(to));
}

function isCastable(from: DataType, to: DataType): boolean {
  if (from.kind === "string") return to.kind !== "void";
  const isTruthValue = (type: DataType): boolean => type.kind === "boolean" || isNumeric(type);
  return isAssignable(from, to) || (isTruthValue(from) && isTruthValue(to));
}

/** Why a value of one type cannot become the other, if it cannot. */
function mismatch(from: DataType, to: DataType, allows: Rule): string | undefined {
  if (from.kind === "void" || (isPrimitive(from) && isPrimitive(to) && allows(from, to))) return undefined;
  if (to.kind === "variant") {
    if (from.kind === "variant" || allows === isAssignable) return whyNotInVariant(from);
    return "a cast makes a variant only of a whole value";
  }
  if (from.kind === "variant")
    return `a variant becomes ${formatType(to)} only by a cast of its own, or by variant_get`;
  if (from.kind === "struct" && to.kind === "struct") return memberMismatch(from.fields, to.fields, allows);
  if (from.kind === "array" && to.kind === "array")
    return mismatch(from.element.type, to.element.type, allows);
  if (from.kind === "map" && to.kind === "map") {
    return mismatch(from.key.type, to.key.type, allows) ?? mismatch(from.value.type, to.value.type, allows);
  }
  return `${formatType(from)} does not convert to ${formatType(to)}`;
}

function memberMismatch(given: readonly Field[], wanted: readonly Field[], allows: Rule): string | undefined {
  const unused = new Set(given);
  for (const field of wanted) {
    const source = findField(given, field.name);
    if (source) {
      unused.delete(source);
      const problem = mismatch(source.type, field.type, allows);
      if (problem !== undefined) return `in member ${field.name}, ${problem}`;
    } else if (!field.nullable && (field.writeDefault ?? null) === null) {
      return `the required member ${field.name} is missing`;
    }
  }
  // A member without a type holds nothing that could be lost.
  const extra = [...unused].find(({ type }) => type.kind !== "void");
  return extra && `there is no member ${extra.name} to take its value`;
}
