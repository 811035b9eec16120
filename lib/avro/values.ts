import { check } from "../codecs/damage.js";
import type { PrimitiveType } from "../table/schema.ts";
import type { Bytes } from "../transcode/bytes.ts";
import { MAX_LONG_DIGITS } from "../transcode/plain-schema.ts";
import { MICROSECONDS_PER_DAY } from "../transcode/source.ts";
import type { Cursor } from "./cursor.ts";
import type { Node } from "./schema.ts";

const OUT_OF_RANGE = "an integer does not fit its type";
const BYTES_OF_FORM: Partial<Record<Node["form"], number>> = { null: 0, boolean: 1, float: 4, double: 8 };

/** Moves past one value of a primitive. */
export function skipperOf({ form, size = BYTES_OF_FORM[form] }: Node, cursor: Cursor): () => unknown {
  if (size !== undefined) return () => cursor.skip(size);
  return form === "bytes" || form === "string" ? () => cursor.skip(cursor.int()) : () => cursor.long();
}

/** Adds one value of a primitive to `plain`, as Parquet stores `type`. A boolean takes a byte there. */
export function copierOf(node: Node, type: PrimitiveType, cursor: Cursor, plain: Bytes): () => void {
  const { form, size = BYTES_OF_FORM[form], symbols } = node;
  if (form === "int" || form === "long") return integerCopierOf(node, type, cursor, plain);
  if (form === "boolean") {
    return () => {
      const byte = cursor.bytes[cursor.skip(1)] as number;
      check(byte <= 1, "a boolean is neither true nor false");
      plain.push(byte);
    };
  }
  if (symbols) {
    return () => {
      const symbol = symbols[cursor.int()];
      check(symbol, "a value is not in its enumeration");
      plain.pushInt32(symbol.length);
      plain.append(symbol);
    };
  }
  const hasLength = type.kind === "string" || type.kind === "binary" || type.kind === "fixed";
  const exactLength = type.kind === "uuid" ? 16 : type.kind === "fixed" ? type.length : undefined;
  return () => {
    const length = size ?? cursor.int();
    const start = cursor.skip(length);
    if (type.kind === "decimal") return copyDecimal(cursor.bytes, start, length, type.precision, plain);
    check(length === (exactLength ?? length), "a value has an impossible length");
    if (hasLength) plain.pushInt32(length);
    plain.append(cursor.bytes, start, start + length);
  };
}

function integerCopierOf(node: Node, type: PrimitiveType, cursor: Cursor, plain: Bytes): () => void {
  if (node.form === "int" && !node.isMilliseconds) return () => plain.pushInt32(cursor.int());
  if (!node.isMilliseconds && type.kind !== "time") {
    return () => {
      plain.pushInt32(cursor.long());
      plain.pushInt32(cursor.high);
    };
  }
  const [lowest, highest] =
    type.kind === "time" ? [0n, BigInt(MICROSECONDS_PER_DAY)] : [-(2n ** 63n), 2n ** 63n - 1n];
  return () => {
    const low = cursor.long();
    const value = ((BigInt(cursor.high) << 32n) + BigInt(low >>> 0)) * (node.isMilliseconds ? 1000n : 1n);
    check(value >= lowest && value <= highest, OUT_OF_RANGE);
    const at = plain.extend(8);
    plain.buffer.writeBigInt64LE(value, at);
  };
}

/** From any number of bytes, the highest first, to 8 with the lowest first or 16 with the highest. */
function copyDecimal(
  bytes: Uint8Array,
  start: number,
  length: number,
  precision: number,
  plain: Bytes,
): void {
  const width = precision <= MAX_LONG_DIGITS ? 8 : 16;
  const sign = (bytes[start] as number) >= 128 ? 255 : 0;
  const first = start + Math.max(0, length - width);
  for (let at = start; at < first; at++) check(bytes[at] === sign, "a decimal does not fit its type");
  check(length > 0 && ((bytes[first] as number) ^ sign) < 128, "a decimal does not fit its type");
  const at = plain.extend(width);
  for (let place = 0; place < width; place++) {
    const byte = place < length ? (bytes[start + length - 1 - place] as number) : sign;
    plain.buffer[width === 8 ? at + place : at + 15 - place] = byte;
  }
}
