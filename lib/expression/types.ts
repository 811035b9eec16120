import { childrenOf, type DataType, isFloating, isPrimitive, type PrimitiveType } from "../table/schema.ts";
import { INTEGER_BITS } from "../table/value-text.ts";

export type DecimalType = Extract<DataType, { kind: "decimal" }>;

export const INT: PrimitiveType = { kind: "int" };
export const LONG: PrimitiveType = { kind: "long" };
export const DOUBLE: PrimitiveType = { kind: "double" };
export const STRING: PrimitiveType = { kind: "string" };
export const BINARY: PrimitiveType = { kind: "binary" };
export const DATE: PrimitiveType = { kind: "date" };
export const TIMESTAMP: PrimitiveType = { kind: "timestamp" };
export const VARIANT: DataType = { kind: "variant" };
export const VOID: PrimitiveType = { kind: "void" };

export const MAX_PRECISION = 38;
const INTEGER_DIGITS: Partial<Record<DataType["kind"], number>> = { byte: 3, short: 5, int: 10, long: 20 };

export function isInteger(type: DataType): type is { readonly kind: keyof typeof INTEGER_BITS } {
  return type.kind in INTEGER_BITS;
}

export function isExact(type: DataType): boolean {
  return isInteger(type) || type.kind === "decimal";
}

export function isNumeric(type: DataType): boolean {
  return isExact(type) || isFloating(type);
}

/** A date or any timestamp. */
export function isTemporal(type: DataType): boolean {
  return type.kind === "date" || type.kind.startsWith("timestamp");
}

export function isBytes(type: DataType): boolean {
  return type.kind === "binary" || type.kind === "fixed";
}

export function decimal(precision: number, scale: number): DecimalType {
  return { kind: "decimal", precision, scale };
}

export function arrayOf(type: DataType): DataType {
  return { kind: "array", element: { id: 0, name: "element", type, nullable: true } };
}

/** The decimal type that holds every value of an exact type. */
export function asDecimal(type: DataType): DecimalType {
  return type.kind === "decimal" ? type : decimal(INTEGER_DIGITS[type.kind] ?? 1, 0);
}

/** Whether two types have the same values and member names. Ids and nullability play no part. */
export function isSameType(left: DataType, right: DataType): boolean {
  if (left.kind !== right.kind) return false;
  if (left.kind === "decimal" && right.kind === "decimal") {
    return left.precision === right.precision && left.scale === right.scale;
  }
  if (left.kind === "fixed" && right.kind === "fixed") return left.length === right.length;
  if (isPrimitive(left)) return true;
  const [ours, theirs] = [childrenOf(left), childrenOf(right)];
  return (
    ours.length === theirs.length &&
    ours.every((field, index) => {
      const other = theirs[index] ?? field;
      return (left.kind !== "struct" || field.name === other.name) && isSameType(field.type, other.type);
    })
  );
}

/** The type in which values of two types meet, by Spark's ANSI rules; undefined if there is none. */
export function commonType(left: DataType, right: DataType): DataType | undefined {
  if (right.kind === "void" || isSameType(left, right)) return left;
  if (left.kind === "void") return right;
  if (isInteger(left) && isInteger(right)) {
    return INTEGER_BITS[left.kind] > INTEGER_BITS[right.kind] ? left : right;
  }
  if (isExact(left) && isExact(right)) {
    const [first, second] = [asDecimal(left), asDecimal(right)];
    const whole = Math.max(first.precision - first.scale, second.precision - second.scale);
    const scale = Math.min(Math.max(first.scale, second.scale), MAX_PRECISION - whole);
    return decimal(whole + scale, scale);
  }
  if (isNumeric(left) && isNumeric(right)) return DOUBLE;
  if (isBytes(left) && isBytes(right)) return BINARY;
  const kinds = [left.kind, right.kind];
  if (isTemporal(left) && isTemporal(right)) {
    const isInstant = kinds.includes("timestamp") || kinds.includes("timestamp_ns");
    const unit = kinds.some((kind) => kind.endsWith("_ns")) ? "_ns" : "";
    return { kind: isInstant ? `timestamp${unit}` : `timestamp_ntz${unit}` };
  }
  if (kinds.includes("uuid") && kinds.includes("string")) return STRING;
  return isPrimitive(left) || left.kind !== right.kind ? undefined : commonNestedType(left, right);
}

function commonNestedType(left: DataType, right: DataType): DataType | undefined {
  const theirs = childrenOf(right);
  const fields = childrenOf(left).flatMap((field, index) => {
    const other = theirs[index];
    const isNamedAlike = left.kind !== "struct" || other?.name.toLowerCase() === field.name.toLowerCase();
    const type = other && isNamedAlike ? commonType(field.type, other.type) : undefined;
    return type ? [{ ...field, type }] : [];
  });
  const [first, second] = fields;
  if (!first || fields.length !== theirs.length || fields.length !== childrenOf(left).length)
    return undefined;
  if (left.kind === "struct") return { kind: "struct", fields };
  return second ? { kind: "map", key: first, value: second } : { kind: "array", element: first };
}
