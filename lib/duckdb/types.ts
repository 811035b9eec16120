import { type DuckDBType, DuckDBTypeId } from "@duckdb/node-api";
import { LakegateError } from "../errors.ts";
import type { DataType, Field, PrimitiveType, SimpleKind } from "../table/schema.ts";
import type { Value } from "../table/value.ts";
import { formatScalar } from "../table/value-text.ts";
import { sqlIdentifier, sqlString } from "./sql.ts";

const SQL_TYPES: Record<SimpleKind | "fixed", string> = {
  boolean: "BOOLEAN",
  byte: "TINYINT",
  short: "SMALLINT",
  int: "INTEGER",
  long: "BIGINT",
  float: "FLOAT",
  double: "DOUBLE",
  string: "VARCHAR",
  binary: "BLOB",
  fixed: "BLOB",
  uuid: "UUID",
  date: "DATE",
  time: "TIME",
  timestamp: "TIMESTAMPTZ",
  timestamp_ntz: "TIMESTAMP",
  timestamp_ns: "TIMESTAMPTZ_NS",
  timestamp_ntz_ns: "TIMESTAMP_NS",
  // DuckDB stores its own NULL type as this one.
  void: "INTEGER",
};

const PRIMITIVES: Partial<Record<DuckDBTypeId, PrimitiveType>> = {
  [DuckDBTypeId.BOOLEAN]: { kind: "boolean" },
  [DuckDBTypeId.TINYINT]: { kind: "byte" },
  [DuckDBTypeId.SMALLINT]: { kind: "short" },
  [DuckDBTypeId.INTEGER]: { kind: "int" },
  [DuckDBTypeId.BIGINT]: { kind: "long" },
  [DuckDBTypeId.UTINYINT]: { kind: "short" },
  [DuckDBTypeId.USMALLINT]: { kind: "int" },
  [DuckDBTypeId.UINTEGER]: { kind: "long" },
  [DuckDBTypeId.UBIGINT]: { kind: "decimal", precision: 20, scale: 0 },
  [DuckDBTypeId.FLOAT]: { kind: "float" },
  [DuckDBTypeId.DOUBLE]: { kind: "double" },
  [DuckDBTypeId.VARCHAR]: { kind: "string" },
  [DuckDBTypeId.ENUM]: { kind: "string" },
  [DuckDBTypeId.BLOB]: { kind: "binary" },
  [DuckDBTypeId.UUID]: { kind: "uuid" },
  [DuckDBTypeId.DATE]: { kind: "date" },
  [DuckDBTypeId.TIME]: { kind: "time" },
  [DuckDBTypeId.TIMESTAMP_S]: { kind: "timestamp_ntz" },
  [DuckDBTypeId.TIMESTAMP_MS]: { kind: "timestamp_ntz" },
  [DuckDBTypeId.TIMESTAMP]: { kind: "timestamp_ntz" },
  [DuckDBTypeId.TIMESTAMP_NS]: { kind: "timestamp_ntz_ns" },
  [DuckDBTypeId.TIMESTAMP_TZ]: { kind: "timestamp" },
  [DuckDBTypeId.TIMESTAMP_TZ_NS]: { kind: "timestamp_ns" },
  [DuckDBTypeId.SQLNULL]: { kind: "void" },
};

/** The DuckDB type that holds a type's values. Struct members have their logical names. */
export function sqlType(type: DataType): string {
  switch (type.kind) {
    case "decimal":
      return `DECIMAL(${type.precision},${type.scale})`;
    case "struct":
      return `STRUCT(${type.fields.map((field) => `${sqlIdentifier(field.name)} ${sqlType(field.type)}`).join(", ")})`;
    case "array":
      return `${sqlType(type.element.type)}[]`;
    case "map":
      return `MAP(${sqlType(type.key.type)}, ${sqlType(type.value.type)})`;
    case "variant":
      return 'STRUCT(metadata BLOB, "value" BLOB)';
    default:
      return SQL_TYPES[type.kind];
  }
}

/** SQL for exactly this value, of type `sqlType(type)`. It needs no parentheses around it. */
export function sqlLiteral(value: Value, type: DataType): string {
  return `CAST(${value === null ? "NULL" : sqlString(castableText(value, type as PrimitiveType))} AS ${sqlType(type)})`;
}

/** A select item that gives one row for each value. They travel as one string, which is quick to plan. */
export function sqlUnnest(values: readonly Value[], type: DataType): string {
  const texts = values.map((value) => (value === null ? null : castableText(value, type as PrimitiveType)));
  return `CAST(unnest(from_json(${sqlString(JSON.stringify(texts))}, '["VARCHAR"]')) AS ${sqlType(type)})`;
}

/** Text that DuckDB casts to exactly this value. */
export function castableText(value: NonNullable<Value>, type: PrimitiveType): string {
  const text = formatScalar(value, type);
  if (value instanceof Uint8Array) return text.replace(/../g, "\\x$&");
  if (type.kind !== "date" && !type.kind.startsWith("timestamp")) return text;
  // DuckDB reads a year past 9999 only without its sign.
  const zone = type.kind === "timestamp" || type.kind === "timestamp_ns" ? "+00" : "";
  return `${text.replace(/^\+/, "")}${zone}`;
}

/** The type that holds every value of a DuckDB type. Nested fields are nullable, except a map's key. */
export function fromDuckDBType(type: DuckDBType, nextId: () => number): DataType {
  const field = (name: string, inner: DuckDBType, nullable = true): Field => ({
    id: nextId(),
    name,
    type: fromDuckDBType(inner, nextId),
    nullable,
  });
  switch (type.typeId) {
    case DuckDBTypeId.DECIMAL:
      return { kind: "decimal", precision: type.width, scale: type.scale };
    case DuckDBTypeId.VARIANT:
      return { kind: "variant" };
    case DuckDBTypeId.STRUCT:
      return {
        kind: "struct",
        fields: type.entryTypes.map((inner, at) => field(type.entryNames[at] ?? "", inner)),
      };
    case DuckDBTypeId.LIST:
    case DuckDBTypeId.ARRAY:
      return { kind: "array", element: field("element", type.valueType) };
    case DuckDBTypeId.MAP:
      return { kind: "map", key: field("key", type.keyType, false), value: field("value", type.valueType) };
    default: {
      const primitive = PRIMITIVES[type.typeId];
      if (primitive) return primitive;
      throw new LakegateError("SCHEMA_MISMATCH", `no column type can hold a value of type ${type}`);
    }
  }
}
