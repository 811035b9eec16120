import {
  DuckDBBlobValue,
  DuckDBDateValue,
  DuckDBDecimalValue,
  DuckDBTimestampNanosecondsValue,
  DuckDBTimestampTZNanosecondsValue,
  DuckDBTimestampTZValue,
  DuckDBTimestampValue,
  DuckDBTimeValue,
  DuckDBUUIDValue,
  type DuckDBValue,
} from "@duckdb/node-api";
import { LakegateError } from "../errors.ts";
import { formatType, isFloating, type PrimitiveType } from "../table/schema.ts";
import type { Value } from "../table/value.ts";

/** Reads a result cell of type `sqlType(type)`. */
export function fromDuckDBValue(value: DuckDBValue, type: PrimitiveType): Value {
  if (typeof value === "number") return isFloating(type) ? value : BigInt(value);
  if (value === null || typeof value !== "object") return value;
  if (value instanceof DuckDBDecimalValue) return value.value;
  if (value instanceof DuckDBDateValue) return BigInt(value.days);
  if (value instanceof DuckDBBlobValue) return new Uint8Array(value.bytes);
  if (value instanceof DuckDBUUIDValue) return value.toString();
  if (
    value instanceof DuckDBTimestampTZValue ||
    value instanceof DuckDBTimestampValue ||
    value instanceof DuckDBTimeValue
  ) {
    return value.micros;
  }
  if (
    value instanceof DuckDBTimestampNanosecondsValue ||
    value instanceof DuckDBTimestampTZNanosecondsValue
  ) {
    return value.nanos;
  }
  throw new LakegateError("INTERNAL", `a ${value.constructor.name} is not a ${formatType(type)}`);
}
