import type { PrimitiveType } from "../table/schema.ts";
import type { Scalar } from "../table/value.ts";
import { formatScalar, shortestFloat } from "../table/value-text.ts";
import { Bytes } from "../transcode/bytes.ts";
import type { Key } from "./encoding.ts";
import { assertText, payloadStart, readPrimitive, TYPE_ID, typeIdOf, withLeastScale } from "./primitives.ts";
import type { Reader } from "./reader.ts";

/**
 * How numbers are written. `spark` is as its `to_json` does, which writes the decimal 1.0 as 1 and the double as 1.0.
 * `exact` reads back as the same types: a decimal keeps its scale, and a double has an exponent.
 */
export type Style = "spark" | "exact";

const [QUOTE, BACKSLASH, SPACE, LAST_ASCII] = [0x22, 0x5c, 0x20, 0x7f];
const PLAIN_KEY = /^[ !#-[\]-~]*$/;

/** Writes variants as UTF-8. What JSON has no type for is a string: dates, times, UUIDs, NaN, and binary in base64. */
export class JsonWriter {
  readonly #style: Style;
  readonly #output = new Bytes();

  constructor(style: Style) {
    this.#style = style;
  }

  /** The value at this offset. The next call overwrites the result. */
  format(reader: Reader, at = 0): Buffer {
    this.#output.length = 0;
    this.#value(reader, at, 0);
    return this.#output.view();
  }

  #value(reader: Reader, at: number, depth: number): void {
    const parts = reader.partsAt(at, depth);
    if (!parts) {
      this.#primitive(reader.bytes, at, reader.endOfPrimitive(at));
      return;
    }
    const { keys, starts } = parts;
    this.#ascii(keys ? "{" : "[");
    for (let index = 0; index < starts.length; index++) {
      if (index > 0) this.#ascii(",");
      if (keys) this.#key(keys[index] as Key);
      this.#value(reader, starts[index] as number, depth + 1);
    }
    this.#ascii(keys ? "}" : "]");
  }

  #key(key: Key): void {
    if (PLAIN_KEY.test(key)) {
      this.#ascii('"');
      this.#ascii(key);
      this.#ascii('":');
      return;
    }
    const bytes = Buffer.from(key, "latin1");
    assertText(bytes, "a key");
    this.#output.append(Buffer.from(`${quote(bytes.toString())}:`));
  }

  /** Most are small integers, or strings that stand for themselves. */
  #primitive(bytes: Buffer, at: number, end: number): void {
    const header = bytes[at] as number;
    const id = typeIdOf(header);
    if (id === TYPE_ID.true || id === TYPE_ID.false) this.#ascii(id === TYPE_ID.true ? "true" : "false");
    else if (id >= TYPE_ID.byte && id <= TYPE_ID.int)
      this.#ascii(String(bytes.readIntLE(at + 1, end - at - 1)));
    else if (id === TYPE_ID.string && isPlain(bytes, at + payloadStart(header), end)) {
      this.#output.push(QUOTE);
      this.#output.append(bytes, at + payloadStart(header), end);
      this.#output.push(QUOTE);
    } else this.#output.append(Buffer.from(primitiveJson(bytes.subarray(at, end), this.#style)));
  }

  #ascii(text: string): void {
    const at = this.#output.extend(text.length);
    const { buffer } = this.#output;
    for (let index = 0; index < text.length; index++) buffer[at + index] = text.charCodeAt(index);
  }
}

function isPlain(bytes: Buffer, from: number, to: number): boolean {
  for (let at = from; at < to; at++) {
    const byte = bytes[at] as number;
    if (byte < SPACE || byte > LAST_ASCII || byte === QUOTE || byte === BACKSLASH) return false;
  }
  return true;
}

function primitiveJson(leaf: Buffer, style: Style): string {
  const { value, type } = readPrimitive(leaf);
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
  const json = JSON.stringify(text);
  return json.includes("\\u")
    ? json.replace(/\\(?:u(....)|.)/g, (whole, code?: string) => (code ? `\\u${code.toUpperCase()}` : whole))
    : json;
}
