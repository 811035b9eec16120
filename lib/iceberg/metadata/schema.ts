import { unsupported } from "../../errors.ts";
import {
  childrenOf,
  type DataType,
  declaredTypeOf,
  type Field,
  formatType,
  isPrimitive,
  type PrimitiveType,
  type SimpleKind,
} from "../../table/schema.ts";
import type { Value } from "../../table/value.ts";
import { formatScalar, parseScalar } from "../../table/value-text.ts";
import { parseJson } from "./json.ts";
import { corrupt, currentSchema } from "./lookup.ts";
import { memoize } from "./memo.ts";
import type { FieldJson, SchemaJson, TableMetadata, TypeJson } from "./shapes.ts";

const KINDS = new Map<string, SimpleKind>([
  ["boolean", "boolean"],
  ["int", "int"],
  ["long", "long"],
  ["float", "float"],
  ["double", "double"],
  ["string", "string"],
  ["binary", "binary"],
  ["uuid", "uuid"],
  ["date", "date"],
  ["time", "time"],
  ["timestamp", "timestamp_ntz"],
  ["timestamptz", "timestamp"],
  ["timestamp_ns", "timestamp_ntz_ns"],
  ["timestamptz_ns", "timestamp_ns"],
  ["unknown", "void"],
]);
const NAMES = new Map([...KINDS].map(([name, kind]) => [kind, name]));

/** Undefined for a nested type, and for one that Lakegate does not know. */
export function primitiveOf(type: TypeJson): PrimitiveType | undefined {
  if (typeof type !== "string") return undefined;
  const [, precision, scale] = /^decimal\(\s*(\d+)\s*,\s*(\d+)\s*\)$/i.exec(type) ?? [];
  if (precision) return { kind: "decimal", precision: Number(precision), scale: Number(scale) };
  const [, length] = /^fixed\[\s*(\d+)\s*\]$/i.exec(type) ?? [];
  if (length) return { kind: "fixed", length: Number(length) };
  const kind = KINDS.get(type.toLowerCase());
  return kind && { kind };
}

/** The members of a struct; the element of a list, or the key and value of a map, as fields. */
export function membersOf(type: TypeJson): FieldJson[] {
  if (typeof type === "string") return [];
  if (type.type === "struct") return type.fields;
  if (type.type === "list") {
    return [
      { id: type["element-id"], name: "element", required: type["element-required"], type: type.element },
    ];
  }
  return [
    { id: type["key-id"], name: "key", required: true, type: type.key },
    { id: type["value-id"], name: "value", required: type["value-required"], type: type.value },
  ];
}

/** Every field at any depth, parents first. */
export function allFields(fields: readonly FieldJson[]): FieldJson[] {
  return fields.flatMap((field) => [field, ...allFields(membersOf(field.type))]);
}

/** The type of each primitive field that any schema has, by the last one that has it. */
export const primitiveTypes = memoize(
  (schemas: readonly SchemaJson[]): ReadonlyMap<number, PrimitiveType> => {
    const oldestFirst = schemas.toSorted((left, right) => left["schema-id"] - right["schema-id"]);
    const types = new Map<number, PrimitiveType>();
    for (const field of oldestFirst.flatMap((schema) => allFields(schema.fields))) {
      const type = primitiveOf(field.type);
      if (type) types.set(field.id, type);
    }
    return types;
  },
);

const typesFrom = memoize((schemas: readonly SchemaJson[]) =>
  memoize((current: SchemaJson) =>
    memoize((schema: SchemaJson): ReadonlyMap<number, PrimitiveType> => {
      const types = new Map([...primitiveTypes(schemas), ...primitiveTypes([current])]);
      for (const [id, type] of primitiveTypes([schema])) {
        if (!readsAs(type, types.get(id) ?? type)) types.set(id, type);
      }
      return types;
    }),
  ),
);

/**
 * The type of each primitive field that any schema has, for files written under `schema`: the current one, unless
 * the table has since been replaced by one in which the field has an unrelated type.
 */
export function fieldTypes(metadata: TableMetadata, schema?: SchemaJson): ReadonlyMap<number, PrimitiveType> {
  const current = currentSchema(metadata);
  return typesFrom(metadata.schemas)(current)(schema ?? current);
}

/** Whether a value keeps its form in Lakegate when its type changes so. */
function readsAs(earlier: PrimitiveType, later: PrimitiveType): boolean {
  if (earlier.kind === "decimal" && later.kind === "decimal") {
    return earlier.scale === later.scale && earlier.precision <= later.precision;
  }
  return (
    formatType(earlier) === formatType(later) ||
    ["int long", "float double"].includes(`${earlier.kind} ${later.kind}`)
  );
}

/** `mappedNames` gives the names of a field in files without ids, if the table has a name mapping. */
export function fieldFromJson(json: FieldJson, mappedNames: (id: number) => string[] | undefined): Field {
  const type = typeFromJson(json, mappedNames);
  const names = mappedNames(json.id);
  const initialDefault = defaultFromJson(json["initial-default"], json.name, type);
  const writeDefault = defaultFromJson(json["write-default"], json.name, type);
  return {
    id: json.id,
    name: json.name,
    type,
    nullable: !json.required,
    ...(names && { mappedNames: names }),
    ...(initialDefault !== null && { initialDefault }),
    ...(writeDefault !== null && { writeDefault }),
    ...(json.doc && { comment: json.doc }),
  };
}

function typeFromJson(
  { name, type }: FieldJson,
  mappedNames: (id: number) => string[] | undefined,
): DataType {
  if (type === "variant") return { kind: type };
  if (typeof type === "string") {
    const primitive = primitiveOf(type);
    if (!primitive) throw unsupported(type.replace(/\(.*/s, ""), `is not supported (the type of ${name})`);
    return primitive;
  }
  const fields = membersOf(type).map((member) => fieldFromJson(member, mappedNames));
  if (type.type === "struct") return { kind: "struct", fields };
  const [first, second] = fields as [Field, Field];
  return type.type === "list"
    ? { kind: "array", element: first }
    : { kind: "map", key: first, value: second };
}

function defaultFromJson(json: unknown, name: string, type: DataType): Value {
  if (json === undefined || json === null) return null;
  if (!isPrimitive(type)) throw unsupported(`a default value for the ${type.kind} ${name}`);
  const value = parseScalar(String(json), type);
  if (value === undefined) throw corrupt(`the default of ${name}, ${String(json)}, is no ${type.kind}`);
  return value;
}

/** Iceberg has no 8-bit or 16-bit integers; they become `int`. */
export function fieldToJson(field: Field): FieldJson {
  assertHasNoLength(field);
  return {
    id: field.id,
    name: field.name,
    required: !field.nullable,
    type: typeToJson(field.type),
    doc: field.comment,
    "initial-default": defaultToJson(field.initialDefault, field.type),
    "write-default": defaultToJson(field.writeDefault, field.type),
  };
}

function assertHasNoLength(field: Field): void {
  if (field.maxLength !== undefined)
    throw unsupported(declaredTypeOf(field), "is not a type of Iceberg; use string");
  if (field.type.kind !== "struct") childrenOf(field.type).forEach(assertHasNoLength);
}

export function typeToJson(type: DataType): TypeJson {
  switch (type.kind) {
    case "struct":
      return { type: "struct", fields: type.fields.map(fieldToJson) };
    case "array":
      return {
        type: "list",
        "element-id": type.element.id,
        element: typeToJson(type.element.type),
        "element-required": !type.element.nullable,
      };
    case "map":
      return {
        type: "map",
        "key-id": type.key.id,
        key: typeToJson(type.key.type),
        "value-id": type.value.id,
        value: typeToJson(type.value.type),
        "value-required": !type.value.nullable,
      };
    case "variant":
      return type.kind;
    case "decimal":
      return `decimal(${type.precision}, ${type.scale})`;
    case "fixed":
      return `fixed[${type.length}]`;
    default:
      return NAMES.get(type.kind) ?? "int";
  }
}

function defaultToJson(value: Value | undefined, type: DataType): unknown {
  if (value === undefined || value === null || !isPrimitive(type)) return undefined;
  if (["boolean", "byte", "short", "int", "long"].includes(type.kind)) return value;
  const text = formatScalar(value, type);
  if (typeof value === "number") {
    return parseJson(/^-?\d+$/.test(text) ? `${text}.0` : text, "BAD_REQUEST", `the default ${text}`);
  }
  if (type.kind === "timestamp" || type.kind === "timestamp_ns") return `${text.replace(" ", "T")}+00:00`;
  return type.kind.startsWith("timestamp") ? text.replace(" ", "T") : text;
}

/** Whether a name, at any depth, no longer stands in `later` for the field that it did in `earlier`. */
export function losesName(earlier: readonly FieldJson[], later: readonly FieldJson[]): boolean {
  const membersOf = (type: TypeJson): FieldJson[][] => {
    if (typeof type === "string") return [];
    if (type.type === "struct") return [type.fields];
    return type.type === "list"
      ? membersOf(type.element)
      : [...membersOf(type.key), ...membersOf(type.value)];
  };
  const byName = new Map(later.map((field) => [field.name.toLowerCase(), field]));
  return earlier.some(({ id, name, type }) => {
    const namesake = byName.get(name.toLowerCase());
    if (!namesake) return true;
    const others = membersOf(namesake.type);
    return (
      namesake.id !== id || membersOf(type).some((members, index) => losesName(members, others[index] ?? []))
    );
  });
}
