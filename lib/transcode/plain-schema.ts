import { ELEMENT, PHYSICAL, REPETITION } from "../parquet/schema.ts";
import { I32, Struct } from "../parquet/thrift.ts";
import type { PrimitiveType } from "../table/schema.ts";
import { isCollection, type SourceColumn } from "./source-column.ts";

/** A decimal with more digits is stored as 16 bytes, highest first. */
export const MAX_LONG_DIGITS = 18;

// The ids and enumerations of parquet.thrift.
const CONVERTED = { string: 0, map: 1, array: 3, decimal: 5, date: 6, time: 8 } as const;
const LOGICAL = { timestamp: 8, unknown: 11, uuid: 14 } as const;
const UNIT = { microseconds: 2, nanoseconds: 3 } as const;

const PHYSICAL_TYPES: Partial<Record<PrimitiveType["kind"], number>> = {
  boolean: PHYSICAL.boolean,
  byte: PHYSICAL.int32,
  short: PHYSICAL.int32,
  int: PHYSICAL.int32,
  date: PHYSICAL.int32,
  void: PHYSICAL.int32,
  float: PHYSICAL.float,
  double: PHYSICAL.double,
  string: PHYSICAL.bytes,
  binary: PHYSICAL.bytes,
  fixed: PHYSICAL.bytes,
  uuid: PHYSICAL.fixed,
};

export function physicalTypeOf(type: PrimitiveType): number {
  if (type.kind === "decimal" && type.precision > MAX_LONG_DIGITS) return PHYSICAL.fixed;
  return PHYSICAL_TYPES[type.kind] ?? PHYSICAL.int64;
}

/** A struct of 32-bit numbers and other structs, by their ids. */
export function structOf(fields: Record<number, number | Struct | undefined>): Struct {
  const struct = new Struct();
  for (const [id, value] of Object.entries(fields)) {
    if (value instanceof Struct) struct.setStruct(Number(id), value);
    else if (value !== undefined) struct.setNumber(Number(id), I32, value);
  }
  return struct;
}

/** Parquet's schema for the columns, depth first. */
export function schemaOf(columns: readonly SourceColumn[]): Struct[] {
  return [named("schema", { [ELEMENT.childCount]: columns.length }), ...columns.flatMap(elementsOf)];
}

function named(name: string, fields: Parameters<typeof structOf>[0]): Struct {
  const element = structOf(fields);
  element.setBytes(ELEMENT.name, Buffer.from(name));
  return element;
}

function elementsOf(column: SourceColumn): Struct[] {
  const { name, id, type, children } = column;
  const shared = {
    [ELEMENT.repetition]: REPETITION.optional,
    [ELEMENT.id]: id,
    [ELEMENT.convertedType]: (CONVERTED as Record<string, number>)[type.kind],
  };
  if (children.length === 0) return [named(name, { ...shared, ...declarationOf(type as PrimitiveType) })];
  const below = children.flatMap(elementsOf);
  const group = { [ELEMENT.childCount]: children.length };
  if (!isCollection(column)) return [named(name, { ...shared, ...group }), ...below];
  return [
    named(name, { ...shared, [ELEMENT.childCount]: 1 }),
    named(wrapperOf(column), { ...group, [ELEMENT.repetition]: REPETITION.repeated }),
    ...below,
  ];
}

function wrapperOf({ type }: SourceColumn): string {
  return type.kind === "map" ? "key_value" : "list";
}

/** The names that lead to a primitive. */
export function namesOf(path: readonly SourceColumn[]): string[] {
  return path.flatMap((column) => (isCollection(column) ? [column.name, wrapperOf(column)] : column.name));
}

function declarationOf(type: PrimitiveType): Parameters<typeof structOf>[0] {
  const physicalType = physicalTypeOf(type);
  return {
    [ELEMENT.physicalType]: physicalType,
    [ELEMENT.length]: physicalType === PHYSICAL.fixed ? 16 : undefined,
    [ELEMENT.logicalType]: logicalTypeOf(type),
    ...(type.kind === "decimal" && { [ELEMENT.precision]: type.precision, [ELEMENT.scale]: type.scale }),
  };
}

function logicalTypeOf({ kind }: PrimitiveType): Struct | undefined {
  if (kind === "void" || kind === "uuid")
    return structOf({ [kind === "void" ? LOGICAL.unknown : LOGICAL.uuid]: new Struct() });
  if (!kind.startsWith("timestamp")) return undefined;
  const unit = structOf({ [kind.endsWith("_ns") ? UNIT.nanoseconds : UNIT.microseconds]: new Struct() });
  const timestamp = structOf({ 2: unit });
  timestamp.setFlag(1, !kind.includes("_ntz"));
  return structOf({ [LOGICAL.timestamp]: timestamp });
}
