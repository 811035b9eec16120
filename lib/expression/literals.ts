import type { DataType, PrimitiveType } from "../table/schema.ts";
import { parseScalar } from "../table/value-text.ts";
import { literal } from "./build.ts";
import { readAs } from "./cast.ts";
import { fits } from "./convert.ts";
import { shorten } from "./inspect.ts";
import { badExpression, MAX_NUMBER_LENGTH } from "./limits.ts";
import type { Expression } from "./tree.ts";
import { BINARY, DATE, DOUBLE, decimal, INT, isNumeric, isTemporal, LONG, MAX_PRECISION } from "./types.ts";

const NUMBER = /^(-?(?=\.?\d)(\d*)(\.\d*)?(?:e([+-]?\d{1,3}))?)(l|s|y|d|f|bd)?$/i;
const SUFFIXES: Record<string, PrimitiveType> = {
  y: { kind: "byte" },
  s: { kind: "short" },
  l: LONG,
  f: { kind: "float" },
  d: DOUBLE,
};
const PREFIXES = new Map<string, PrimitiveType>([
  ["date", DATE],
  ["time", { kind: "time" }],
  ["timestamp", { kind: "timestamp" }],
  ["timestamp_ltz", { kind: "timestamp" }],
  ["timestamp_ntz", { kind: "timestamp_ntz" }],
  ["timestamp_ns", { kind: "timestamp_ns" }],
  ["timestamp_ntz_ns", { kind: "timestamp_ntz_ns" }],
  ["uuid", { kind: "uuid" }],
  ["x", BINARY],
]);

/** Whole numbers take the first of int, bigint and decimal that fits. Only an exponent makes a double. */
export function numberLiteral(text: string): Expression {
  const match = text.length > MAX_NUMBER_LENGTH ? null : NUMBER.exec(text);
  if (!match) throw badExpression(`${shorten(text)} is not a valid number`);
  const [, digits = "", whole = "", fraction, exponent, suffix = ""] = match;
  const type = SUFFIXES[suffix.toLowerCase()] ?? (exponent && !suffix ? DOUBLE : undefined);
  if (type) {
    const value = parseScalar(digits, type);
    if (value !== undefined && value !== Infinity && value !== -Infinity) return literal(value, type);
    throw badExpression(`${shorten(text)} is out of range`);
  }
  if (!fraction && !suffix) {
    const value = BigInt(digits);
    if (fits(value, LONG)) return literal(value, fits(value, INT) ? INT : LONG);
  }
  const decimals = fraction?.slice(1) ?? "";
  const shift = Number(exponent ?? 0) - decimals.length;
  const scale = Math.max(-shift, 0);
  const precision = Math.max(`${whole}${decimals}`.replace(/^0+/, "").length + Math.max(shift, 0), scale, 1);
  if (precision > MAX_PRECISION)
    throw badExpression(`${shorten(text)} has more than ${MAX_PRECISION} digits`);
  return readAs(digits, decimal(precision, scale));
}

/** `DATE '...'`, `X'...'` and the like; undefined if the word starts no such literal. */
export function typedLiteral(word: string, text: string): Expression | undefined {
  const type = PREFIXES.get(word);
  return type && readLoosely(text, type);
}

/** A string literal beside a value of this type, read as that kind of value without losing digits. */
export function readLoosely(text: string, type: DataType): Expression {
  if (type.kind === "binary" && text.length % 2 === 1) return readAs(`0${text}`, type);
  if (isTemporal(type) && type.kind !== "date") {
    const zone = type.kind.includes("_ntz") ? "_ntz" : "";
    return readAs(text, { kind: `timestamp${zone}${/\.\d{6}0*[1-9]/.test(text) ? "_ns" : ""}` });
  }
  const isExactNumber = isNumeric(type) && type.kind !== "float" && type.kind !== "double";
  return isExactNumber && /^-?\d+(\.\d+)?$/.test(text) ? numberLiteral(text) : readAs(text, type);
}
