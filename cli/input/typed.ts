import * as duckdb from "@duckdb/node-api";
import { parse } from "lossless-json";
import { LakegateError } from "../../lib/errors.ts";
import {
  type DataType,
  type Field,
  findField,
  formatType,
  isPrimitive,
  type PrimitiveType,
} from "../../lib/table/schema.ts";
import type { Scalar } from "../../lib/table/value.ts";
import { isLong } from "../../lib/table/value.ts";
import { parseJson } from "../../lib/variant/parse-json.ts";
import { parseExactly } from "./exact.ts";
import { Cell, isObject, quote, type Raw, type RawObject, scalarText } from "./records.ts";

const SPELLINGS: Partial<Record<DataType["kind"], string>> = {
  boolean: "true or false",
  binary: "hexadecimal",
  date: "2026-03-01",
  time: "09:00:00",
  timestamp: "2026-03-01T09:00:00Z",
  timestamp_ntz: "2026-03-01T09:00:00, with no zone",
  struct: "a JSON object",
  map: "a JSON object",
  array: "a JSON array",
};

const IN_TICKS: Partial<Record<DataType["kind"], new (ticks: bigint) => duckdb.DuckDBValue>> = {
  time: duckdb.DuckDBTimeValue,
  timestamp: duckdb.DuckDBTimestampTZValue,
  timestamp_ntz: duckdb.DuckDBTimestampValue,
  timestamp_ns: duckdb.DuckDBTimestampTZNanosecondsValue,
  timestamp_ntz_ns: duckdb.DuckDBTimestampNanosecondsValue,
};

/** A value that its column cannot hold. The reader adds where it is. */
export class ValueError extends Error {}

/** The value of this type that `raw` spells exactly. Throws a `ValueError` if there is none. */
export function toTyped(raw: Raw, type: DataType): duckdb.DuckDBValue {
  if (raw === null) return null;
  if (type.kind === "variant") return toVariant(raw);
  if (raw instanceof Cell) {
    // Some writers quote every field, the missing ones too.
    if (raw.text === "" && type.kind !== "string" && type.kind !== "binary") return null;
    if (!isPrimitive(type)) return toTyped(parseNested(raw.text, type), type);
  }
  if (isPrimitive(type)) {
    const text = scalarText(raw);
    const value = text === undefined ? undefined : parseExactly(text, type);
    if (value !== undefined) return toDuckDBValue(value, type);
  } else if (type.kind === "array") {
    if (Array.isArray(raw)) return duckdb.listValue(raw.map((item) => toTyped(item, type.element.type)));
  } else if (isObject(raw)) {
    if (type.kind === "struct") return toStruct(raw, type.fields);
    return duckdb.mapValue(
      Object.entries(raw).map(([key, value]) => ({
        key: toTyped(isPrimitive(type.key.type) ? key : new Cell(key), type.key.type),
        value: toTyped(value, type.value.type),
      })),
    );
  }
  throw doesNotFit(raw instanceof Cell ? raw.text : raw, type);
}

/** A cell holds JSON text. In JSON Lines, the value is the JSON itself. */
function toVariant(raw: Raw): duckdb.DuckDBValue {
  if (raw instanceof Cell && raw.text === "") return null;
  try {
    const { metadata, value } = parseJson(
      Buffer.from(raw instanceof Cell ? raw.text : jsonOf(raw)),
      "SCHEMA_MISMATCH",
    );
    return duckdb.structValue({ metadata: duckdb.blobValue(metadata), value: duckdb.blobValue(value) });
  } catch (error) {
    throw error instanceof LakegateError ? new ValueError(error.detail) : error;
  }
}

function jsonOf(raw: Raw): string {
  if (Array.isArray(raw)) return `[${raw.map(jsonOf).join()}]`;
  if (!isObject(raw)) return typeof raw === "string" ? JSON.stringify(raw) : (scalarText(raw) ?? "null");
  return `{${Object.entries(raw).map(([key, value]) => `${JSON.stringify(key)}:${jsonOf(value)}`)}}`;
}

function parseNested(text: string, type: DataType): Raw {
  try {
    return parse(text) as Raw;
  } catch {
    throw doesNotFit(text, type);
  }
}

function toStruct(raw: RawObject, fields: readonly Field[]): duckdb.DuckDBValue {
  const given = new Map<Field, Raw>();
  for (const [name, value] of Object.entries(raw)) {
    const field = findField(fields, name);
    if (!field) throw new ValueError(`${formatType({ kind: "struct", fields })} has no member ${name}`);
    if (given.has(field)) throw new ValueError(`the member ${field.name} is given twice`);
    given.set(field, value);
  }
  const members = fields.map((field) => [field.name, toTyped(given.get(field) ?? null, field.type)]);
  return duckdb.structValue(Object.fromEntries(members));
}

function doesNotFit(raw: Raw, type: DataType): ValueError {
  const spelling = SPELLINGS[type.kind];
  return new ValueError(
    `${formatType(type)} cannot hold ${quote(raw)} exactly${spelling ? `; write it as ${spelling}` : ""}`,
  );
}

function toDuckDBValue(value: Scalar, type: PrimitiveType): duckdb.DuckDBValue {
  if (value instanceof Uint8Array) return duckdb.blobValue(value);
  if (type.kind === "uuid") return duckdb.uuidValue(BigInt(`0x${String(value).replaceAll("-", "")}`));
  if (typeof value !== "bigint") return value;
  if (type.kind === "decimal") return duckdb.decimalValue(value, type.precision, type.scale);
  if (type.kind === "date") return duckdb.dateValue(Number(value));
  if (!isLong(value)) throw new ValueError(`the year is out of the range of ${formatType(type)}`);
  const Ticks = IN_TICKS[type.kind];
  return Ticks ? new Ticks(value) : type.kind === "long" ? value : Number(value);
}
