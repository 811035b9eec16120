import { LosslessNumber, stringify } from "lossless-json";
import { fits } from "../../../../lib/expression/convert.ts";
import { isBytes, isInteger, isNumeric } from "../../../../lib/expression/types.ts";
import { formatDate, formatTime, formatTimestamp } from "../../../../lib/table/calendar.ts";
import { formatType, isFloating, type PrimitiveType } from "../../../../lib/table/schema.ts";
import type { Scalar } from "../../../../lib/table/value.ts";
import { formatScalar, parseScalar } from "../../../../lib/table/value-text.ts";
import { type EventSettings, TIME_UNITS } from "../../../../lib/tasks/writer-tasks.ts";
import { type ConnectSchema, isObject, type Json, type JsonObject, Refusal } from "./envelope.ts";

// How Debezium encodes one value, and what a column of each type makes of it.

/** Where a value was found. */
export interface Origin {
  readonly settings: EventSettings;
  /** The event's `source.connector`. */
  readonly connector: Json | undefined;
  /** The top-level column. */
  readonly column: string;
  /** Is told of each text that must be JSON which a variant can hold. */
  expectJson(text: string): void;
}

/** A count since 1970 or since midnight. `digits` are the powers of ten that make a second. */
export type Count = { readonly of: "date" } | { readonly of: "time" | "timestamp"; readonly digits: number };

export const DECIMAL = "org.apache.kafka.connect.data.Decimal";
export const VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal";
export const STRUCTURED = /^io\.debezium\.time\.Structured(Date|(?:Zoned)?Time(?:stamp)?)$/;

export const COUNTS: ReadonlyMap<string | undefined, Count> = new Map<string, Count>([
  ["io.debezium.time.Date", { of: "date" }],
  ["io.debezium.time.Time", { of: "time", digits: 3 }],
  ["io.debezium.time.MicroTime", { of: "time", digits: 6 }],
  ["io.debezium.time.NanoTime", { of: "time", digits: 9 }],
  ["io.debezium.time.Timestamp", { of: "timestamp", digits: 3 }],
  ["io.debezium.time.MicroTimestamp", { of: "timestamp", digits: 6 }],
  ["io.debezium.time.NanoTimestamp", { of: "timestamp", digits: 9 }],
  ["org.apache.kafka.connect.data.Date", { of: "date" }],
  ["org.apache.kafka.connect.data.Time", { of: "time", digits: 3 }],
  ["org.apache.kafka.connect.data.Timestamp", { of: "timestamp", digits: 3 }],
]);

/** The connectors that send nanoseconds by default, for columns that are finer than a microsecond. */
const SENDS_NANOSECONDS: ReadonlySet<unknown> = new Set(["sqlserver", "oracle", "db2"]);
/** What PostgreSQL's connector sends for `infinity` and `-infinity`. */
const INFINITE_COUNTS = new Map([
  ["9223372036825200000", "infinity"],
  ["-9223372036832400000", "-infinity"],
  ["9223372036854775807", "infinity"],
  ["-9223372036854775808", "-infinity"],
]);
const [FIRST_DAY, LAST_DAY, DAY_SECONDS] = [-719_162n, 2_932_896n, 86_400n];
/** PostgreSQL's declared decimals have the most: 1,000 digits, at a scale of up to 1,000 either way. */
const MAX_DECIMAL_BYTES = 1_024;
const MAX_SCALE = 1_000;
const WHOLE_NUMBER = /^-?\d{1,20}$/;
const HEX = /^[0-9a-f]*$/;
const LONE_SURROGATE = /\p{Surrogate}/u;

export function cannotHold(type: string, json: Json, meaning?: string): Refusal {
  return new Refusal(
    "SCHEMA_MISMATCH",
    `the column is ${type}, which cannot hold this value`,
    meaning ?? stringify(json),
  );
}

function ambiguous(json: Json, readings: readonly string[], option: string): Refusal {
  const problem = `the value could be ${readings.join(" or ")}, and the event does not say which; set ${option}`;
  return new Refusal("SCHEMA_MISMATCH", problem, stringify(json));
}

/** The value that `json`, which is not null, stands for. Throws unless the type holds exactly that. */
export function scalarOf(
  json: Json,
  schema: ConnectSchema | undefined,
  type: PrimitiveType,
  origin: Origin,
): Scalar {
  const text = isBytes(type) ? undefined : plainText(json, schema, type, origin);
  const value = isBytes(type)
    ? bytesFor(json, schema, origin)
    : text === undefined
      ? undefined
      : parseScalar(text, type);
  const isTooLarge = isFloating(type) && json instanceof LosslessNumber && !Number.isFinite(value);
  const hasWrongLength = type.kind === "fixed" && (value as Uint8Array | undefined)?.length !== type.length;
  const overflows = typeof value === "bigint" && !fits(value, type);
  if (value === undefined || isTooLarge || overflows || hasWrongLength)
    throw cannotHold(formatType(type), json, text);
  if (typeof value === "string" && LONE_SURROGATE.test(value))
    throw new Refusal("SCHEMA_MISMATCH", "the text has half of a surrogate pair, which UTF-8 cannot hold");
  return value;
}

/** The value as `parseScalar` reads it. Undefined if it is of another sort than the type. */
function plainText(
  json: Json,
  schema: ConnectSchema | undefined,
  type: PrimitiveType,
  origin: Origin,
): string | undefined {
  const takesNumbers = isNumeric(type) || type.kind === "string";
  if (typeof json === "boolean")
    return type.kind === "boolean" || type.kind === "string" ? String(json) : undefined;
  if (json instanceof LosslessNumber) {
    const digits = json.value.replace(/\.0+$/, "");
    const count = schema ? COUNTS.get(schema.name) : countFor(digits, type, origin);
    if (count && !isInteger(type)) return countText(digits, count);
    // MySQL's BOOLEAN is a small integer.
    if (type.kind === "boolean") return { 0: "false", 1: "true" }[digits];
    return takesNumbers ? json.value : undefined;
  }
  if (typeof json === "string") {
    if (schema?.name === DECIMAL)
      return takesNumbers ? decimalText(json, Number(schema.parameters?.scale)) : undefined;
    if (schema?.name === "io.debezium.data.Bits" && isInteger(type)) return bitsText(json);
    if (schema?.type === "bytes" && type.kind !== "string") return undefined;
    if (!schema && isNumeric(type)) return numberText(json, type, origin);
    // Debezium gives ISO dates and times in UTC, and marks even those without a zone so.
    return type.kind === "date" || type.kind === "time" ? json.replace(/Z$/, "") : json;
  }
  if (!isObject(json)) return type.kind === "string" ? stringify(json) : undefined;
  if (schema ? schema.name === VARIABLE_DECIMAL : Object.keys(json).sort().join() === "scale,value")
    return takesNumbers && typeof json.value === "string"
      ? decimalText(json.value, Number(json.scale))
      : undefined;
  const isStructured = schema ? STRUCTURED.test(schema.name ?? "") : !takesNumbers;
  return isStructured ? structuredText(json) : type.kind === "string" ? stringify(json) : undefined;
}

export function fromBase64(text: string): Buffer | undefined {
  const bytes = Buffer.from(text, "base64");
  return bytes.toString("base64") === text ? bytes : undefined;
}

/** A decimal's unscaled digits come as a big-endian two's complement. */
function decimalText(base64: string, scale: number): string | undefined {
  const bytes = fromBase64(base64);
  if (
    !bytes?.length ||
    bytes.length > MAX_DECIMAL_BYTES ||
    !Number.isInteger(scale) ||
    Math.abs(scale) > MAX_SCALE
  )
    return undefined;
  const unscaled = BigInt.asIntN(8 * bytes.length, BigInt(`0x${bytes.toString("hex")}`));
  if (scale < 0) return String(unscaled * 10n ** BigInt(-scale));
  return formatScalar(unscaled, { kind: "decimal", precision: 0, scale });
}

/** Bits come in little-endian order. */
function bitsText(base64: string): string | undefined {
  const bytes = fromBase64(base64);
  return bytes && bytes.length <= 8 ? String(BigInt(`0x0${bytes.reverse().toString("hex")}`)) : undefined;
}

/** Without a schema, text for a number is its digits, or its unscaled bytes at the column's scale. */
function numberText(
  json: string,
  type: PrimitiveType,
  { settings: { decimalMode } }: Origin,
): string | undefined {
  // The bytes have a scale that a floating column cannot tell.
  if (isFloating(type) && decimalMode === "precise" && fromBase64(json)) return undefined;
  const packed = isFloating(type) ? undefined : decimalText(json, type.kind === "decimal" ? type.scale : 0);
  if (packed === undefined || (decimalMode && decimalMode !== "precise")) return json;
  if (decimalMode === "precise" || parseScalar(json, type) === undefined) {
    // Digits that overflow the column, or a word for no number, are not to pass as bytes.
    const isSpelled = !decimalMode && (/^(\d+|Infinity)$/.test(json) || type.kind !== "decimal");
    return isSpelled ? json : packed;
  }
  if (parseScalar(packed, type) === undefined) return json;
  throw ambiguous(json, ["digits", "base64"], "the decimal handling mode");
}

function bytesFor(
  json: Json,
  schema: ConnectSchema | undefined,
  { settings }: Origin,
): Uint8Array | undefined {
  if (typeof json !== "string" || schema?.name === DECIMAL) return undefined;
  const mode = schema?.type === "bytes" ? "bytes" : settings.binaryMode;
  const asHex = json.length % 2 === 0 && HEX.test(json) ? Buffer.from(json, "hex") : undefined;
  if (mode === "hex") return asHex;
  const standard = json.replaceAll("-", "+").replaceAll("_", "/");
  const asBase64 = fromBase64(standard);
  if (mode || json === "") return asBase64;
  if (asHex && asBase64) throw ambiguous(json, ["base64", "hexadecimal"], "the binary handling mode");
  return asHex ?? asBase64;
}

/** Without a schema, what a number counts in a column of this type: the only unit that gives a day's time, or a year from 1 to 9999. */
function countFor(digits: string, { kind }: PrimitiveType, origin: Origin): Count | undefined {
  if (kind === "date") return { of: "date" };
  if (kind !== "time" && !kind.startsWith("timestamp")) return undefined;
  const of = kind === "time" ? "time" : "timestamp";
  const {
    settings: { timeUnits },
    column,
    connector,
  } = origin;
  const stated = timeUnits.get(column.toLowerCase()) ?? timeUnits.get("*");
  if (stated || digits === "0" || !WHOLE_NUMBER.test(digits) || INFINITE_COUNTS.has(digits))
    return { of, digits: TIME_UNITS[stated ?? "us"] };
  const ticks = BigInt(digits);
  const [first, last] = of === "time" ? [0n, 0n] : [FIRST_DAY, LAST_DAY];
  const units = (["ms", "us", "ns"] as const).filter((unit) => {
    const perDay = DAY_SECONDS * 10n ** BigInt(TIME_UNITS[unit]);
    const isSent = unit !== "ns" || kind.endsWith("_ns") || SENDS_NANOSECONDS.has(connector);
    return isSent && ticks >= first * perDay && ticks < (last + 1n) * perDay;
  });
  const [only, other] = units;
  if (only && !other) return { of, digits: TIME_UNITS[only] };
  throw ambiguous(
    new LosslessNumber(digits),
    only ? units.map((unit) => `in ${unit}`) : ["in ns", "out of range"],
    "the column's time unit",
  );
}

function countText(digits: string, count: Count): string | undefined {
  if (!WHOLE_NUMBER.test(digits)) return undefined;
  const ticks = BigInt(digits);
  if (count.of === "date") return formatDate(ticks);
  if (count.of === "timestamp") return INFINITE_COUNTS.get(digits) ?? formatTimestamp(ticks, count.digits);
  // MySQL's TIME is a duration.
  return ticks < 0n ? `-${formatTime(-ticks, count.digits)}` : formatTime(ticks, count.digits);
}

/** A date or time of `time.precision.mode=structured`. */
function structuredText(json: JsonObject): string | undefined {
  if (json.specialValue) return json.specialValue === "NEGATIVE_INFINITY" ? "-infinity" : "infinity";
  const padded = (value: Json | number | undefined, width: number): string =>
    String(value ?? 0).replace(/\d+/, (digits) => digits.padStart(width, "0"));
  const has = (name: string): boolean => json[name] instanceof LosslessNumber;
  const date = has("year") ? [`${padded(json.year, 4)}-${padded(json.month, 2)}-${padded(json.day, 2)}`] : [];
  const fraction = `.${padded(json.nanos, 9)}`.replace(/\.?0+$/, "");
  const clock = `${padded(json.hour, 2)}:${padded(json.minute, 2)}:${padded(json.second, 2)}${fraction}`;
  const text = [...date, ...(has("hour") ? [clock] : [])].join(" ");
  if (!has("offsetSeconds")) return text || undefined;
  const offset = BigInt(Math.trunc(Number(json.offsetSeconds)) || 0);
  if (offset === 0n) return `${text}Z`;
  return `${text}${offset < 0n ? "-" : "+"}${formatTime(offset < 0n ? -offset : offset, 0).replace(/:00$/, "")}`;
}
