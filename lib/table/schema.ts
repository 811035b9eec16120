import { groupBy } from "../collections.ts";
import type { Value } from "./value.ts";

export type SimpleKind =
  | "boolean"
  | "byte"
  | "short"
  | "int"
  | "long"
  | "float"
  | "double"
  | "string"
  | "binary"
  | "uuid"
  | "date"
  | "time"
  | "timestamp"
  | "timestamp_ntz"
  | "timestamp_ns"
  | "timestamp_ntz_ns"
  /** Holds only NULL and is never stored. */
  | "void";

export type PrimitiveType =
  | { readonly kind: SimpleKind }
  | { readonly kind: "decimal"; readonly precision: number; readonly scale: number }
  | { readonly kind: "fixed"; readonly length: number };

export type DataType =
  | PrimitiveType
  /** A value that brings its own type, as JSON does. It has no order, and so is no primitive. */
  | { readonly kind: "variant" }
  | { readonly kind: "struct"; readonly fields: readonly Field[] }
  | { readonly kind: "array"; readonly element: Field }
  | { readonly kind: "map"; readonly key: Field; readonly value: Field };

/** A column, a struct member, an array's element, or a map's key or value. */
export interface Field {
  /** Unique in its schema. A format without ids numbers its fields itself. */
  readonly id: number;
  readonly name: string;
  readonly type: DataType;
  readonly nullable: boolean;
  /** The name that new data files use, when it is not `name`. */
  readonly physicalName?: string;
  /** The names that find it in a file without field ids. Default: its physical name. */
  readonly mappedNames?: readonly string[];
  /** What a file that lacks the field reads as. Default: NULL. */
  readonly initialDefault?: Value;
  /** What an insert that omits the field writes. Default: NULL. */
  readonly writeDefault?: Value;
  /** In Spark's SQL: the default of an insert, where the format stores it as text. */
  readonly defaultSql?: string;
  /** In Spark's SQL: what the column always equals, from the row's other columns. */
  readonly generatedSql?: string;
  readonly identity?: Identity;
  /** The most characters that a string may have. */
  readonly maxLength?: number;
  /** Other engines pad the string to that length when they read it, so trailing spaces mean nothing. */
  readonly isPadded?: boolean;
  /** An empty string or binary is stored as NULL. */
  readonly emptyIsNull?: boolean;
  readonly comment?: string;
}

/** How a `bigint` column numbers new rows. The numbers are text, so that a schema stays JSON. */
export interface Identity {
  readonly start: string;
  readonly step: string;
  /** Only the table gives it values. Otherwise a writer may too. */
  readonly isAlways: boolean;
}

/** The fields from a top-level column down through structs to one member. Never empty. */
export type ColumnPath = readonly Field[];

export function isPrimitive(type: DataType): type is PrimitiveType {
  return type.kind !== "struct" && type.kind !== "array" && type.kind !== "map" && type.kind !== "variant";
}

/** Whether it is a variant, or has one at any depth. */
export function holdsVariant(type: DataType): boolean {
  return type.kind === "variant" || childrenOf(type).some((child) => holdsVariant(child.type));
}

export function isFloating(type: DataType): boolean {
  return type.kind === "float" || type.kind === "double";
}

export function physicalName(field: Field): string {
  return field.physicalName ?? field.name;
}

export function childrenOf(type: DataType): readonly Field[] {
  if (type.kind === "struct") return type.fields;
  if (type.kind === "array") return [type.element];
  return type.kind === "map" ? [type.key, type.value] : [];
}

export function mapChildren(type: DataType, change: (child: Field) => Field): DataType {
  if (type.kind === "struct") return { ...type, fields: type.fields.map((field) => change(field)) };
  if (type.kind === "array") return { ...type, element: change(type.element) };
  return type.kind === "map" ? { ...type, key: change(type.key), value: change(type.value) } : type;
}

export function leafOf(path: ColumnPath): Field {
  return path[path.length - 1] as Field;
}

export function pathName(path: ColumnPath): string {
  return path.map((field) => field.name).join(".");
}

/** Lists of more fields than this get an index, or matching two wide schemas would take quadratic time. */
const MAX_SEARCHED_FIELDS = 32;
const indexes = new WeakMap<readonly Field[], Map<string, Field[]>>();

/** Names ignore case; an exact match wins where a schema has both spellings. */
export function findField(fields: readonly Field[], name: string): Field | undefined {
  const folded = name.toLowerCase();
  if (fields.length > MAX_SEARCHED_FIELDS && !indexes.has(fields)) {
    indexes.set(
      fields,
      groupBy(fields, (field) => field.name.toLowerCase()),
    );
  }
  const index = indexes.get(fields);
  const alike = index
    ? (index.get(folded) ?? [])
    : fields.filter((field) => field.name.toLowerCase() === folded);
  return alike.find((field) => field.name === name) ?? alike[0];
}

/** Every column and struct member, parents first. Arrays and maps are not entered. */
export function columnPaths(fields: readonly Field[], parent: ColumnPath = []): ColumnPath[] {
  return fields.flatMap((field) => {
    const path = [...parent, field];
    return field.type.kind === "struct" ? [path, ...columnPaths(field.type.fields, path)] : [path];
  });
}

export function findPathById(fields: readonly Field[], id: number): ColumnPath | undefined {
  return columnPaths(fields).find((path) => leafOf(path).id === id);
}

const SQL_NAMES: Partial<Record<DataType["kind"], string>> = {
  byte: "tinyint",
  short: "smallint",
  long: "bigint",
};

/** The type as a schema spells it: `bigint`, `decimal(7,2)`, `array<string>`. */
export function formatType(type: DataType): string {
  switch (type.kind) {
    case "decimal":
      return `decimal(${type.precision},${type.scale})`;
    case "fixed":
      return `fixed(${type.length})`;
    case "array":
      return `array<${formatType(type.element.type)}>`;
    case "map":
      return `map<${formatType(type.key.type)}, ${formatType(type.value.type)}>`;
    case "struct":
      return `struct<${type.fields.map((field) => formatField(field, ": ")).join(", ")}>`;
    default:
      return SQL_NAMES[type.kind] ?? type.kind;
  }
}

/** The type of a field, with the length that a string may have. */
export function declaredTypeOf({ type, maxLength, isPadded }: Field): string {
  return maxLength === undefined ? formatType(type) : `${isPadded ? "char" : "varchar"}(${maxLength})`;
}

/** The schema in the form that `CreateTable` takes. */
export function formatSchema(fields: readonly Field[]): string {
  return fields.map((field) => formatField(field, " ")).join(", ");
}

/** A name as an expression or a schema must spell it. */
export function formatName(name: string): string {
  return /^[A-Za-z_][A-Za-z0-9_]*$/.test(name) ? name : `\`${name.replaceAll("`", "``")}\``;
}

function formatField(field: Field, separator: string): string {
  return `${formatName(field.name)}${separator}${formatType(field.type)}${field.nullable ? "" : " not null"}`;
}

/** A replacer for `JSON.stringify` that leaves out fields' comments. */
export function withoutComments(key: string, value: unknown): unknown {
  return key === "comment" ? undefined : value;
}

/** Leaves out the fields that hold only NULL, and so have no type. */
export function withTypes(fields: readonly Field[]): Field[] {
  return fields.filter(({ type }) => type.kind !== "void");
}
