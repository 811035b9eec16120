import type { DuckDBListValue, DuckDBMapValue, DuckDBStructValue, DuckDBValue } from "@duckdb/node-api";
import { fromDuckDBValue } from "../../lib/duckdb/values.ts";
import { type DataType, type Field, isPrimitive } from "../../lib/table/schema.ts";
import type { Scalar } from "../../lib/table/value.ts";
import { formatScalar, shortestFloat } from "../../lib/table/value-text.ts";

const BARE_IN_JSON = new Set<DataType["kind"]>([
  "boolean",
  "byte",
  "short",
  "int",
  "long",
  "float",
  "double",
]);
const NUMERIC = new Set<DataType["kind"]>(["byte", "short", "int", "long", "float", "double", "decimal"]);

export function isNumeric(type: DataType): boolean {
  return NUMERIC.has(type.kind);
}

/** A value that is not NULL, as text that reads back as the same value. Nested values are JSON. */
export function cellText(value: DuckDBValue, type: DataType): string {
  if (!isPrimitive(type)) return cellJson(value, type);
  const scalar = fromDuckDBValue(value, type) as Scalar;
  const text = formatScalar(type.kind === "float" ? shortestFloat(scalar as number) : scalar, type);
  if (!type.kind.startsWith("timestamp")) return text;
  return `${text.replace(" ", "T")}${type.kind.includes("ntz") ? "" : "Z"}`;
}

/** Decimals are strings, since most JSON readers would round them. So are the numbers that JSON lacks. */
function cellJson(value: DuckDBValue, type: DataType): string {
  if (value === null) return "null";
  switch (type.kind) {
    // A scan gives it as JSON text.
    case "variant":
      return String(value);
    case "struct": {
      const { entries } = value as DuckDBStructValue;
      return objectJson(
        type.fields,
        type.fields.map(({ name }) => entries[name] ?? null),
      );
    }
    case "array":
      return `[${(value as DuckDBListValue).items.map((item) => cellJson(item, type.element.type))}]`;
    case "map": {
      const members = (value as DuckDBMapValue).entries.map(
        (entry) =>
          `${JSON.stringify(cellText(entry.key, type.key.type))}:${cellJson(entry.value, type.value.type)}`,
      );
      return `{${members}}`;
    }
    default: {
      const isBare = BARE_IN_JSON.has(type.kind) && (typeof value !== "number" || Number.isFinite(value));
      return isBare ? cellText(value, type) : JSON.stringify(cellText(value, type));
    }
  }
}

export function objectJson(fields: readonly Field[], values: readonly DuckDBValue[]): string {
  const members = fields.map(
    ({ name, type }, index) => `${JSON.stringify(name)}:${cellJson(values[index] ?? null, type)}`,
  );
  return `{${members}}`;
}
