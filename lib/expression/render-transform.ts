import { bind, convertTime, floorDivision, fromUnscaled, toTicks, toUnscaled } from "../duckdb/functions.ts";
import { murmurOfHex, murmurOfLong } from "../duckdb/murmur.ts";
import { sqlLiteral, sqlType } from "../duckdb/types.ts";
import type { Transform } from "../table/partition.ts";
import type { DataType } from "../table/schema.ts";
import { ticksPerDay } from "../table/transform.ts";
import { DATE, isBytes, isInteger } from "./types.ts";

/** SQL that computes what `applyTransform` does. */
export function renderTransform(transform: Transform, value: string, source: DataType): string {
  switch (transform.kind) {
    case "identity":
      return value;
    case "void":
      return sqlLiteral(null, source);
    case "bucket":
      return `CAST((CAST(${hash(value, source)} AS BIGINT) & 2147483647) % ${transform.count} AS INTEGER)`;
    case "truncate":
      return truncate(value, source, transform.width);
    case "hour":
      return `CAST(${floorDivision(toTicks(value, source), ticksPerDay(source) / 24n)} AS INTEGER)`;
    case "day":
      return convertTime(value, source, DATE);
    case "month":
    case "year": {
      const count = transform.kind === "year" ? "year(d) - 1970" : "(year(d) - 1970) * 12 + month(d) - 1";
      return bind({ d: convertTime(value, source, DATE) }, `CAST(${count} AS INTEGER)`);
    }
  }
}

function hash(value: string, type: DataType): string {
  if (isInteger(type)) return murmurOfLong(`CAST(${value} AS BIGINT)`);
  if (type.kind === "string" || isBytes(type)) return murmurOfHex(`hex(${value})`);
  if (type.kind === "uuid") return murmurOfHex(`replace(CAST(${value} AS VARCHAR), '-', '')`);
  if (type.kind !== "decimal") {
    return murmurOfLong(floorDivision(toTicks(value, type), type.kind.endsWith("_ns") ? 1000n : 1n));
  }
  // Leading bytes that only repeat the sign are dropped.
  const padded = `lpad(hex(${toUnscaled(value)}), 32, '0')`;
  return murmurOfHex(`regexp_replace(${padded}, '^(?:(?:00)+([0-7])|(?:FF)+([89A-F]))', '\\1\\2')`);
}

function truncate(value: string, type: DataType, width: number): string {
  if (type.kind === "string") return `left(${value}, ${width})`;
  if (isBytes(type)) return `(${value})[1:${width}]`;
  const whole = type.kind === "decimal" ? toUnscaled(value) : `CAST(${value} AS BIGINT)`;
  const cut = bind({ v: whole }, `v - (v % ${width} + ${width}) % ${width}`);
  return type.kind === "decimal" ? fromUnscaled(cut, type) : `CAST(${cut} AS ${sqlType(type)})`;
}
