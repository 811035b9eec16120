import { type Transform, transformType } from "../table/partition.ts";
import { type ColumnPath, type DataType, leafOf, type PrimitiveType } from "../table/schema.ts";
import type { Value } from "../table/value.ts";
import type { Comparison, Expression, Side } from "./tree.ts";

// Constructors for trees that Lakegate builds itself. The caller sees to it that the types agree.

export const BOOLEAN: PrimitiveType = { kind: "boolean" };
export const TRUE = literal(true, BOOLEAN);
export const FALSE = literal(false, BOOLEAN);

export function literal(value: Value, type: DataType): Expression {
  return { kind: "literal", value, type };
}

export function column(path: ColumnPath, side: Side = "target"): Expression {
  return { kind: "column", side, path, type: leafOf(path).type };
}

export function compare(left: Expression, operator: Comparison, right: Expression): Expression {
  return { kind: "compare", operator, left, right, type: BOOLEAN };
}

export function isIn(operand: Expression, values: readonly Value[]): Expression {
  return values.length === 0 ? FALSE : { kind: "in", operand, values, type: BOOLEAN };
}

export function isNull(operand: Expression): Expression {
  return { kind: "is null", operand, type: BOOLEAN };
}

export function not(operand: Expression): Expression {
  return { kind: "not", operand, type: BOOLEAN };
}

export function and(operands: readonly Expression[]): Expression {
  return operands.length > 1 ? { kind: "and", operands, type: BOOLEAN } : (operands[0] ?? TRUE);
}

export function or(operands: readonly Expression[]): Expression {
  return operands.length > 1 ? { kind: "or", operands, type: BOOLEAN } : (operands[0] ?? FALSE);
}

export function transformed(transform: Transform, operand: Expression): Expression {
  if (transform.kind === "identity") return operand;
  return {
    kind: "transform",
    transform,
    operand,
    type: transformType(transform, operand.type as PrimitiveType),
  };
}

export function call(name: string, operands: readonly Expression[], type: DataType): Expression {
  return { kind: "call", name, operands, type };
}
