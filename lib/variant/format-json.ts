import type { PrimitiveType } from "../table/schema.ts";
import type { Scalar } from "../table/value.ts";
import { formatScalar, shortestFloat } from "../table/value-text.ts";
import { keyText, sortedEntries, type Tree } from "./encoding.ts";
import { readPrimitive, withLeastScale } from "./primitives.ts";

/**
 * How numbers are written. `spark` is as its `to_json` does, which writes the decimal 1.0 as 1 and the double as 1.0.
 * `exact` reads back as the same types: a decimal keeps its scale, and a double has an exponent.
 */
export type Style = "spark" | "exact";

/** What JSON has no type for is a string: dates, times, UUIDs, NaN, and binary in base64. */
export function formatJson(tree: Tree, style: Style): string {
  if (Array.isArray(tree)) return `[${tree.map((element) => formatJson(element, style)).join()}]`;
  if (tree instanceof Map) {
    const members = Array.from(
      sortedEntries(tree),
      ([key, member]) => `${quote(keyText(key))}:${formatJson(member, style)}`,
    );
    return `{${members.join()}}`;
  }
  const { value, type } = readPrimitive(tree);
  if (value === null) return "null";
  if (value instanceof Uint8Array) return `"${Buffer.from(value).toString("base64")}"`;
  if (style === "exact" && type.kind === "decimal") return formatScalar(value, type);
  const text = sparkText(value, type);
  if (typeof value === "number") {
    if (!Number.isFinite(value)) return `"${text}"`;
    return style === "spark" || text.includes("E") ? text : `${text}E0`;
  }
  if (typeof value === "string") return quote(text);
  if (type.kind === "timestamp" || type.kind === "timestamp_ns") return `"${text}+00:00"`;
  return type.kind === "date" || type.kind.startsWith("time") ? `"${text}"` : text;
}

/** A primitive as Spark casts it to a string, in UTC. */
export function sparkText(value: Scalar, type: PrimitiveType): string {
  if (value instanceof Uint8Array) return Buffer.from(value).toString();
  if (typeof value === "number") return javaText(type.kind === "float" ? shortestFloat(value) : value);
  if (type.kind === "decimal") {
    const [unscaled, scale] = withLeastScale(value as bigint, type.scale);
    return formatScalar(unscaled, { ...type, scale });
  }
  const text = formatScalar(value, type);
  return type.kind.startsWith("time") ? text.replace(/(\.\d*?)0+$/, "$1") : text;
}

/** Java always writes a fraction, and an exponent outside 0.001 to 10,000,000. */
function javaText(value: number): string {
  if (!Number.isFinite(value)) return String(value);
  const size = Math.abs(value);
  if (size === 0) return Object.is(value, -0) ? "-0.0" : "0.0";
  const [digits = "", exponent] = (size >= 1e-3 && size < 1e7 ? String(value) : value.toExponential()).split(
    "e",
  );
  return `${digits}${digits.includes(".") ? "" : ".0"}${exponent ? `E${Number(exponent)}` : ""}`;
}

/** Spark's escapes have capital digits. */
function quote(text: string): string {
  if (/^[ !#-[\]-~]*$/.test(text)) return `"${text}"`;
  const json = JSON.stringify(text);
  return json.includes("\\u")
    ? json.replace(/\\(?:u(....)|.)/g, (whole, code?: string) => (code ? `\\u${code.toUpperCase()}` : whole))
    : json;
}
