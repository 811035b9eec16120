import { civilDate } from "../table/calendar.ts";
import type { PrimitiveType } from "../table/schema.ts";
import { applyTransform } from "../table/transform.ts";
import { floorDivide, type Scalar, type Value } from "../table/value.ts";
import { parseScalar } from "../table/value-text.ts";
import { convertScalar, fits, isConvertible } from "./convert.ts";
import type { Expression } from "./tree.ts";
import { isInteger } from "./types.ts";

const SECOND_MICROS = 1_000_000n;
const MAX_EVALUATED_LENGTH = 4096;

/**
 * What DuckDB computes for a node from these operands, none of them NULL. Undefined where it would fail,
 * and for whatever this does not know how to compute in exactly the same way.
 */
export function evaluate(node: Expression, operands: readonly Scalar[]): Value | undefined {
  const value = compute(node, operands);
  return typeof value === "bigint" && !fits(value, node.type) ? undefined : value;
}

/** Whether a greater first operand never gives a lesser result, while the others stay the same. */
export function keepsOrder(node: Expression): boolean {
  switch (node.kind) {
    case "cast":
      return isConvertible(node.operand.type, node.type);
    case "transform":
      return node.transform.kind !== "bucket" && node.transform.kind !== "void";
    case "arithmetic":
      return node.operator === "+" || node.operator === "-";
    default:
      return node.kind === "call" && ["year", "date_add", "date_sub", "datediff"].includes(node.name);
  }
}

function compute(node: Expression, operands: readonly Scalar[]): Value | undefined {
  const [first, second] = operands as [Scalar, Scalar];
  switch (node.kind) {
    case "cast":
      return computeCast(first, node.operand.type as PrimitiveType, node.type as PrimitiveType);
    case "transform":
      return applyTransform(node.transform, first, node.operand.type as PrimitiveType);
    case "negate":
      return typeof first === "bigint" ? -first : undefined;
    case "arithmetic": {
      if (!isInteger(node.type)) return undefined;
      const [left, right] = [first as bigint, second as bigint];
      if (node.operator === "%") return right === 0n ? undefined : left % right;
      return node.operator === "+" ? left + right : node.operator === "-" ? left - right : left * right;
    }
    case "call":
      if (typeof first === "bigint") return computeOnNumber(node.name, first, second as bigint);
      return typeof first === "string" ? computeOnText(node.name, first, operands) : undefined;
    default:
      return undefined;
  }
}

function computeCast(value: Scalar, from: PrimitiveType, to: PrimitiveType): Value | undefined {
  // A float reached through a double is rounded twice, which DuckDB does not do.
  if (isConvertible(from, to)) return to.kind === "float" ? undefined : convertScalar(value, from, to);
  if (to.kind === "string") return isInteger(from) || from.kind === "uuid" ? String(value) : undefined;
  if (from.kind !== "string") return undefined;
  const text = value as string;
  const isPlain = isInteger(to)
    ? /^-?\d{1,19}$/.test(text)
    : to.kind === "date" && /^\d{4}-\d\d-\d\d$/.test(text);
  return isPlain ? parseScalar(text, to) : undefined;
}

function computeOnNumber(name: string, value: bigint, other: bigint): Value | undefined {
  const within = (unit: bigint, count: bigint): bigint =>
    ((floorDivide(value, unit * SECOND_MICROS) % count) + count) % count;
  switch (name) {
    case "year":
    case "month":
    case "day":
      return BigInt(civilDate(value)[name]);
    case "hour":
      return within(3600n, 24n);
    case "minute":
      return within(60n, 60n);
    case "date_add":
      return value + other;
    case "date_sub":
    case "datediff":
      return value - other;
    case "abs":
      return value < 0n ? -value : value;
    default:
      return undefined;
  }
}

function computeOnText(name: string, text: string, operands: readonly Scalar[]): Value | undefined {
  if (text.length > MAX_EVALUATED_LENGTH) return undefined;
  const [, second, third] = operands;
  const characters = [...text];
  switch (name) {
    case "length":
      return BigInt(characters.length);
    case "lower":
    case "upper":
      // Past ASCII, JavaScript's case mapping is not DuckDB's.
      if (!/^\p{ASCII}*$/u.test(text)) return undefined;
      return name === "lower" ? text.toLowerCase() : text.toUpperCase();
    case "concat":
      return operands.join("");
    case "startswith":
      return text.startsWith(second as string);
    case "endswith":
      return text.endsWith(second as string);
    case "contains":
      return text.includes(second as string);
    case "left":
      return characters.slice(0, Math.max(0, Number(second))).join("");
    case "substring": {
      const position = Number(second);
      const start = position < 0 ? characters.length + position : Math.max(0, position - 1);
      return characters.slice(Math.max(0, start), Math.max(0, start + Number(third ?? 2 ** 31 - 1))).join("");
    }
    default:
      return undefined;
  }
}
