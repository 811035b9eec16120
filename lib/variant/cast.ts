import { convertScalar, fits } from "../expression/convert.ts";
import {
  DOUBLE,
  decimal,
  INT,
  isInteger,
  isNumeric,
  isTemporal,
  MAX_PRECISION,
} from "../expression/types.ts";
import { parseDate, parseTimestamp } from "../table/calendar.ts";
import { isFloating, type PrimitiveType } from "../table/schema.ts";
import { floorDivide, type Scalar, type Value } from "../table/value.ts";
import { parseScalar } from "../table/value-text.ts";
import { JsonWriter, sparkText } from "./format-json.ts";
import { readPrimitive } from "./primitives.ts";
import type { Reader } from "./reader.ts";

// A variant's value as another type, by Spark's ANSI rules in UTC.

const MICROSECONDS = 1_000_000n;
/** A timestamp is this decimal of seconds. */
const SECONDS = decimal(MAX_PRECISION, 6);
/** Longer text is no number and no time, and would be slow to find out. */
const MAX_TEXT_LENGTH = 1_000;
const NUMBER = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,3}))?$/;
const MOMENT = /^([+-]?\d{4,6})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](.*))?)?)?$/s;
const CLOCK = /^(\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?)?$/;

/** Null for a variant null. Undefined if the type cannot hold the value. */
export function castAt(reader: Reader, at: number, to: PrimitiveType): Value | undefined {
  if (reader.kindAt(at) !== "primitive")
    return to.kind === "string" ? new JsonWriter("spark").format(reader, at).toString() : undefined;
  const { value, type: from } = readPrimitive(reader.bytes.subarray(at, reader.endOfPrimitive(at)));
  if (value === null) return null;
  if (to.kind === "string") return sparkText(value, from);
  if (from.kind === to.kind && to.kind !== "decimal") return isTemporal(to) ? within(value, to) : value;
  if (from.kind === "string") return fromText(value as string, to);
  if (typeof value === "boolean") return isNumeric(to) ? fromNumber(BigInt(value), INT, to) : undefined;
  if (isNumeric(from)) return fromNumber(value, from, to);
  if (isTemporal(from) && isTemporal(to)) return convertScalar(value, from, to);
  if (from.kind !== "timestamp" || !isNumeric(to)) return undefined;
  return isInteger(to)
    ? fromNumber(floorDivide(value as bigint, MICROSECONDS), INT, to)
    : fromNumber(value, SECONDS, to);
}

function fromNumber(value: Scalar, from: PrimitiveType, to: PrimitiveType): Scalar | undefined {
  if (to.kind === "boolean") return Number(value) !== 0;
  if (to.kind === "timestamp") {
    if (typeof value === "number") return within(convertScalar(value * 1e6, DOUBLE, { kind: "long" }), to);
    const unit = 10n ** BigInt(from.kind === "decimal" ? from.scale : 0);
    return within(((value as bigint) * MICROSECONDS) / unit, to);
  }
  if (typeof value === "number" && to.kind === "decimal") return roundedDecimal(String(value), to);
  if (to.kind === "float" && typeof value === "number") return Math.fround(value);
  return isNumeric(to) ? convertScalar(value, from, to) : undefined;
}

function within(value: Scalar | undefined, type: PrimitiveType): Scalar | undefined {
  return typeof value === "bigint" && fits(value, type) ? value : undefined;
}

function fromText(given: string, to: PrimitiveType): Scalar | undefined {
  if (to.kind === "binary") return Buffer.from(given);
  if (given.length > MAX_TEXT_LENGTH) return undefined;
  const text = given.replace(/^[\0- ]+|[\0- ]+$/g, "");
  if (to.kind === "boolean")
    return /^(t|true|y|yes|1)$/i.test(text) ? true : /^(f|false|n|no|0)$/i.test(text) ? false : undefined;
  if (isInteger(to)) return /^[+-]?\d+$/.test(text) ? parseScalar(text, to) : undefined;
  if (to.kind === "decimal") return roundedDecimal(text, to);
  if (isFloating(to)) return parseScalar(text.replace(/(?<=[\d.])[df]$/i, ""), to);
  return isTemporal(to) ? within(moment(text, to), to) : parseScalar(text, to);
}

function roundedDecimal(text: string, to: PrimitiveType): Scalar | undefined {
  const [, sign, whole, fraction = "", exponent = "0"] = NUMBER.exec(text) ?? [];
  if (whole === undefined) return undefined;
  const scale = fraction.length - Number(exponent);
  const digits = BigInt(`${sign}${whole}${fraction}`) * 10n ** BigInt(Math.max(-scale, 0));
  return convertScalar(digits, decimal(MAX_PRECISION, Math.max(scale, 0)), to);
}

/** Parts may be left off its end. A date ignores what follows it, and a type without a zone ignores the zone. */
function moment(text: string, to: PrimitiveType): Scalar | undefined {
  const [, year, month = "1", day = "1", clock] = MOMENT.exec(text) ?? [];
  const date = `${year}-${month}-${day}`;
  if (to.kind === "date") return parseDate(date);
  const [, hour, minute = "0", second = "0", fraction = "", zone = ""] = CLOCK.exec(clock ?? "0") ?? [];
  const digits = to.kind.endsWith("_ns") ? 9 : 6;
  const time = `${hour}:${minute.padStart(2, "0")}:${second.padStart(2, "0")}.${fraction.slice(0, digits) || "0"}`;
  return parseTimestamp(`${date} ${time}${to.kind.includes("ntz") ? "" : zone}`, digits);
}
