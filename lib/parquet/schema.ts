import { LakegateError } from "../errors.ts";
import type { PrimitiveType } from "../table/schema.ts";
import type { Struct } from "./thrift.ts";

// The ids and enumerations of parquet.thrift.
export const ELEMENT = {
  physicalType: 1,
  length: 2,
  repetition: 3,
  name: 4,
  childCount: 5,
  convertedType: 6,
  scale: 7,
  precision: 8,
  id: 9,
  logicalType: 10,
} as const;
export const REPETITION = { required: 0, optional: 1, repeated: 2 } as const;
export const PHYSICAL = {
  boolean: 0,
  int32: 1,
  int64: 2,
  int96: 3,
  float: 4,
  double: 5,
  bytes: 6,
  fixed: 7,
} as const;
const CONVERTED = { map: 1, mapKeyValue: 2, list: 3, decimal: 5 } as const;
const LOGICAL = { map: 2, list: 3, decimal: 5, time: 7, timestamp: 8, integer: 10 } as const;
const UNITS = [undefined, "milliseconds", "microseconds", "nanoseconds"] as const;
const MAX_DEPTH = 200;

/** An element of a file's schema, with those below it. */
export interface SchemaNode {
  readonly element: Struct;
  readonly children: readonly SchemaNode[];
}

/** A primitive as a file declares it. */
export interface StoredType {
  /** Undefined if no column type is like it. */
  readonly type?: PrimitiveType;
  /** For people, if the type does not say all. */
  readonly form?: string;
}

/** A column, or a part of one, without the groups that only wrap elements and entries. */
export interface StoredColumn {
  readonly name: string;
  readonly id: number | undefined;
  readonly shape: "primitive" | "struct" | "array" | "map";
  readonly node: SchemaNode;
  /** A struct's members, a list's element, or a map's key and value. */
  readonly children: readonly StoredColumn[];
}

export function schemaTree(elements: readonly Struct[]): SchemaNode {
  let next = 0;
  const read = (depth: number): SchemaNode => {
    const element = elements[next++];
    if (!element || depth > MAX_DEPTH)
      throw new LakegateError("BAD_FILE", "a Parquet file's schema is damaged");
    const children = [];
    for (let left = element.number(ELEMENT.childCount) ?? 0; left > 0; left--) children.push(read(depth + 1));
    return { element, children };
  };
  return read(0);
}

export function storedColumns(root: SchemaNode): StoredColumn[] {
  return root.children.map((node) => toColumn(node));
}

/** The primitives at or below the node, in the order of their chunks. */
export function leavesOf(node: SchemaNode): SchemaNode[] {
  return node.children.length === 0 ? [node] : node.children.flatMap(leavesOf);
}

export function repetitionOf({ element }: SchemaNode): number | undefined {
  return element.number(ELEMENT.repetition);
}

function nameOf({ element }: SchemaNode): string {
  return element.text(ELEMENT.name) ?? "";
}

/** Follows the specification's rules for the lists and maps of old writers. */
function toColumn(node: SchemaNode, isElement = false): StoredColumn {
  const { element, children } = node;
  const column = (shape: StoredColumn["shape"], parts: StoredColumn[]): StoredColumn => ({
    name: nameOf(node),
    id: element.number(ELEMENT.id),
    shape,
    node,
    children: parts,
  });
  const [converted, logical] = [element.number(ELEMENT.convertedType), element.struct(ELEMENT.logicalType)];
  const [inner] = children;
  if (repetitionOf(node) === REPETITION.repeated && !isElement)
    return column("array", [toColumn(node, true)]);
  if (element.number(ELEMENT.physicalType) !== undefined && !inner) return column("primitive", []);
  if (inner && (converted === CONVERTED.list || logical?.struct(LOGICAL.list))) {
    const [only, second] = inner.children;
    const isWrapper =
      only &&
      !second &&
      repetitionOf(only) !== REPETITION.repeated &&
      !["array", `${nameOf(node)}_tuple`].includes(nameOf(inner));
    return column("array", [isWrapper ? toColumn(only) : toColumn(inner, true)]);
  }
  const isMap =
    converted === CONVERTED.map || converted === CONVERTED.mapKeyValue || logical?.struct(LOGICAL.map);
  const parts = (inner && isMap ? inner : node).children.map((child) => toColumn(child));
  return column(inner && isMap ? "map" : "struct", parts);
}

const UNSIGNED = { form: "an unsigned integer" };
const JSON_TEXT: StoredType = { type: { kind: "string" }, form: "JSON" };
const ENUM_TEXT: StoredType = { type: { kind: "string" }, form: "an enumeration" };

const BY_PHYSICAL_TYPE: readonly StoredType[] = [
  { type: { kind: "boolean" } },
  { type: { kind: "int" } },
  { type: { kind: "long" } },
  { type: { kind: "timestamp_ntz" }, form: "INT96" },
  { type: { kind: "float" } },
  { type: { kind: "double" } },
  { type: { kind: "binary" } },
];

const BY_CONVERTED_TYPE: Readonly<Record<number, StoredType>> = {
  0: { type: { kind: "string" } },
  4: ENUM_TEXT,
  6: { type: { kind: "date" } },
  7: { type: { kind: "time" }, form: "milliseconds" },
  8: { type: { kind: "time" } },
  // These say nothing of a zone, and each engine reads them as whichever timestamp the table has.
  9: { type: { kind: "timestamp_ntz" }, form: "milliseconds" },
  10: { type: { kind: "timestamp_ntz" } },
  11: UNSIGNED,
  12: UNSIGNED,
  13: UNSIGNED,
  14: UNSIGNED,
  15: { type: { kind: "byte" } },
  16: { type: { kind: "short" } },
  17: { type: { kind: "int" } },
  18: { type: { kind: "long" } },
  19: JSON_TEXT,
};

const BY_LOGICAL_TYPE: Readonly<Record<number, StoredType>> = {
  1: { type: { kind: "string" } },
  4: ENUM_TEXT,
  6: { type: { kind: "date" } },
  11: { type: { kind: "void" } },
  12: JSON_TEXT,
  14: { type: { kind: "uuid" } },
  15: { form: "a 16-bit float" },
};

export function storedTypeOf({ element }: SchemaNode): StoredType {
  const logical = element.struct(ELEMENT.logicalType);
  const [tag] = logical?.fields.keys() ?? [];
  const details = logical?.struct(tag ?? 0);
  const converted = element.number(ELEMENT.convertedType);
  const unknown = { form: "a type that no table has" };
  if (tag === LOGICAL.decimal || converted === CONVERTED.decimal) {
    const scale = details?.number(1) ?? element.number(ELEMENT.scale) ?? 0;
    const precision = details?.number(2) ?? element.number(ELEMENT.precision) ?? 0;
    return { type: { kind: "decimal", precision, scale } };
  }
  if (details && (tag === LOGICAL.time || tag === LOGICAL.timestamp))
    return timeType(details, tag === LOGICAL.time);
  if (details && tag === LOGICAL.integer) {
    const kind = ({ 8: "byte", 16: "short", 32: "int" } as const)[details.number(1) ?? 0] ?? "long";
    return details.isTrue(2) ? { type: { kind } } : UNSIGNED;
  }
  if (tag !== undefined) return BY_LOGICAL_TYPE[tag] ?? unknown;
  if (converted !== undefined) return BY_CONVERTED_TYPE[converted] ?? unknown;
  const physical = element.number(ELEMENT.physicalType) ?? -1;
  if (physical === PHYSICAL.fixed)
    return { type: { kind: "fixed", length: element.number(ELEMENT.length) ?? 0 } };
  return BY_PHYSICAL_TYPE[physical] ?? unknown;
}

function timeType(details: Struct, isTimeOfDay: boolean): StoredType {
  const [unitTag = 0] = details.struct(2)?.fields.keys() ?? [];
  const unit = UNITS[unitTag] ?? "an unknown unit";
  const form = unit === "microseconds" ? {} : { form: unit };
  if (isTimeOfDay) return { type: { kind: "time" }, ...form };
  const kind = details.isTrue(1) ? "timestamp" : "timestamp_ntz";
  return unit === "nanoseconds" ? { type: { kind: `${kind}_ns` } } : { type: { kind }, ...form };
}
