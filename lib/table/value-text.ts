import { formatDate, formatTime, formatTimestamp, parseDate, parseTime, parseTimestamp } from "./calendar.ts";
import type { PrimitiveType } from "./schema.ts";
import type { Scalar } from "./value.ts";

export const INTEGER_BITS = { byte: 8, short: 16, int: 32, long: 64 } as const;

const NUMBER = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,4}))?$/;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/** Longer than the exact digits of any double. Reading far more would take time that grows faster than the text. */
const MAX_SPELLED_LENGTH = 2_000;
const MAX_FLOAT_DIGITS = 9;

/**
 * Reads a value from its plain text: binary is hexadecimal, dates and times are ISO 8601.
 * Gives undefined when the type cannot hold exactly what the text says.
 */
export function parseScalar(text: string, type: PrimitiveType): Scalar | undefined {
  if (text.length > MAX_SPELLED_LENGTH && !["string", "binary", "fixed"].includes(type.kind))
    return undefined;
  switch (type.kind) {
    case "string":
      return text;
    case "boolean":
      return /^(true|false)$/i.test(text) ? text.length === 4 : undefined;
    case "byte":
    case "short":
    case "int":
    case "long": {
      const value = parseUnscaled(text, 0);
      return value !== undefined && BigInt.asIntN(INTEGER_BITS[type.kind], value) === value
        ? value
        : undefined;
    }
    case "decimal": {
      const value = parseUnscaled(text, type.scale);
      const limit = 10n ** BigInt(type.precision);
      return value !== undefined && value > -limit && value < limit ? value : undefined;
    }
    case "float":
    case "double": {
      const value = parseFloating(text);
      return value !== undefined && type.kind === "float" ? Math.fround(value) : value;
    }
    case "binary":
    case "fixed": {
      const fits = type.kind !== "fixed" || text.length === type.length * 2;
      const isHex = text.length % 2 === 0 && /^[0-9a-f]*$/i.test(text);
      return fits && isHex ? new Uint8Array(Buffer.from(text, "hex")) : undefined;
    }
    case "uuid":
      return UUID.test(text) ? text.toLowerCase() : undefined;
    case "date":
      return parseDate(text);
    case "time":
      return parseTime(text, 6);
    case "timestamp":
    case "timestamp_ntz":
      return parseTimestamp(text, 6);
    case "timestamp_ns":
    case "timestamp_ntz_ns":
      return parseTimestamp(text, 9);
    case "void":
      return undefined;
  }
}

/** The text that `parseScalar` reads back as the same value. */
export function formatScalar(value: Scalar, type: PrimitiveType): string {
  if (value instanceof Uint8Array) return Buffer.from(value).toString("hex");
  if (typeof value !== "bigint") return Object.is(value, -0) ? "-0.0" : String(value);
  switch (type.kind) {
    case "decimal":
      return formatUnscaled(value, type.scale);
    case "date":
      return formatDate(value);
    case "time":
      return formatTime(value, 6);
    case "timestamp":
    case "timestamp_ntz":
      return formatTimestamp(value, 6);
    case "timestamp_ns":
    case "timestamp_ntz_ns":
      return formatTimestamp(value, 9);
    default:
      return String(value);
  }
}

/** A float's 0.1 would otherwise print as the double that holds it, 0.10000000149011612. */
export function shortestFloat(value: number): number {
  for (let digits = 1; value !== 0 && digits <= MAX_FLOAT_DIGITS; digits++) {
    const shorter = Number(value.toPrecision(digits));
    if (Math.fround(shorter) === value) return shorter;
  }
  return value;
}

function parseUnscaled(text: string, scale: number): bigint | undefined {
  const [, sign, whole, fraction = "", exponent = "0"] = NUMBER.exec(text) ?? [];
  if (whole === undefined) return undefined;
  const digits = BigInt(`${sign}${whole}${fraction}`);
  const shift = scale + Number(exponent) - fraction.length;
  const factor = 10n ** BigInt(Math.abs(shift));
  if (shift >= 0) return digits * factor;
  return digits % factor === 0n ? digits / factor : undefined;
}

function formatUnscaled(value: bigint, scale: number): string {
  const digits = String(value < 0n ? -value : value).padStart(scale + 1, "0");
  const fraction = scale === 0 ? "" : `.${digits.slice(-scale)}`;
  return `${value < 0n ? "-" : ""}${digits.slice(0, digits.length - scale)}${fraction}`;
}

function parseFloating(text: string): number | undefined {
  if (NUMBER.test(text)) return Number(text);
  if (/^[+-]?nan$/i.test(text)) return Number.NaN;
  if (/^[+-]?inf(inity)?$/i.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  return undefined;
}
