import { isUtf8 } from "node:buffer";
import { present } from "../errors.ts";
import { decimal, MAX_PRECISION } from "../expression/types.ts";
import type { PrimitiveType, SimpleKind } from "../table/schema.ts";
import type { Scalar, Value } from "../table/value.ts";
import { BASIC, damaged, VARIANT_NULL } from "./encoding.ts";

// The primitives of a variant, as the values and types that columns have.

export interface Primitive {
  /** Null only for a variant null, whose type is void. */
  readonly value: Value;
  readonly type: PrimitiveType;
}

export const TYPE_ID = {
  true: 1,
  false: 2,
  byte: 3,
  short: 4,
  int: 5,
  long: 6,
  double: 7,
  decimal4: 8,
  decimal8: 9,
  decimal16: 10,
  float: 14,
  binary: 15,
  string: 16,
  uuid: 20,
} as const;

/** The types that are a signed number of ticks or units: the id and the bytes of each. */
const COUNTED: Partial<Record<PrimitiveType["kind"], readonly [id: number, bytes: number]>> = {
  byte: [3, 1],
  short: [4, 2],
  int: [5, 4],
  long: [6, 8],
  date: [11, 4],
  timestamp: [12, 8],
  timestamp_ntz: [13, 8],
  time: [17, 8],
  timestamp_ns: [18, 8],
  timestamp_ntz_ns: [19, 8],
};
const COUNTED_TYPES = new Map(
  Object.entries(COUNTED).map(([kind, [id]]) => [id, { kind: kind as SimpleKind }]),
);

export const MAX_SHORT_STRING_BYTES = 63;
const DAY_MICROSECONDS = 86_400_000_000n;
const TRUE = Buffer.from([TYPE_ID.true << 2]);
const FALSE = Buffer.from([TYPE_ID.false << 2]);

/** Both kinds of string have the id of the long one. */
export function typeIdOf(header: number): number {
  return (header & 3) === BASIC.shortString ? TYPE_ID.string : header >> 2;
}

/** Where a string's or a binary's own bytes start. */
export function payloadStart(header: number): number {
  return (header & 3) === BASIC.shortString ? 1 : 5;
}

/** Decoding would put other characters in the place of what is not UTF-8. */
export function assertText(bytes: Uint8Array, what: "a string" | "a key"): void {
  if (!isUtf8(bytes)) throw damaged(`${what} is not UTF-8`);
}

export function readPrimitive(leaf: Buffer): Primitive {
  const header = leaf[0] as number;
  const id = typeIdOf(header);
  switch (id) {
    case TYPE_ID.true:
    case TYPE_ID.false:
      return { value: id === TYPE_ID.true, type: { kind: "boolean" } };
    case TYPE_ID.double:
      return { value: leaf.readDoubleLE(1), type: { kind: "double" } };
    case TYPE_ID.float:
      return { value: leaf.readFloatLE(1), type: { kind: "float" } };
    case TYPE_ID.decimal4:
    case TYPE_ID.decimal8:
    case TYPE_ID.decimal16: {
      const scale = leaf[1] as number;
      if (scale > MAX_PRECISION) throw damaged(`a decimal has the scale ${scale}`);
      return { value: readInteger(leaf, 2), type: decimal(MAX_PRECISION, scale) };
    }
    case TYPE_ID.string:
      assertText(leaf.subarray(payloadStart(header)), "a string");
      return { value: leaf.toString("utf8", payloadStart(header)), type: { kind: "string" } };
    case TYPE_ID.binary:
      return { value: leaf.subarray(payloadStart(header)), type: { kind: "binary" } };
    case TYPE_ID.uuid: {
      const value = leaf.toString("hex", 1).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
      return { value, type: { kind: "uuid" } };
    }
    default: {
      const type = COUNTED_TYPES.get(id);
      if (!type) return { value: null, type: { kind: "void" } };
      const value = readInteger(leaf, 1);
      if (type.kind === "time" && (value < 0n || value > DAY_MICROSECONDS))
        throw damaged("a time lies outside the day");
      return { value, type };
    }
  }
}

export function writePrimitive(value: Value, type: PrimitiveType): Buffer {
  if (value === null) return VARIANT_NULL;
  if (typeof value === "boolean") return value ? TRUE : FALSE;
  if (typeof value === "number") {
    const isFloat = type.kind === "float";
    const leaf = isFloat ? start(TYPE_ID.float, 4) : start(TYPE_ID.double, 8);
    leaf[isFloat ? "writeFloatLE" : "writeDoubleLE"](value, 1);
    return leaf;
  }
  if (typeof value !== "bigint") return writeBytes(value, type);
  if (type.kind === "decimal") return writeDecimal(value, type.scale);
  const [id, bytes] = present(COUNTED[type.kind], "a variant type for each number");
  return writeInteger(start(id, bytes), 1, value);
}

/** In the fewest bytes. It must fit 64 bits. */
export function writeWhole(value: bigint): Buffer {
  const size = Number(value < 0n ? ~value : value);
  const kind = size < 2 ** 7 ? "byte" : size < 2 ** 15 ? "short" : size < 2 ** 31 ? "int" : "long";
  return writePrimitive(value, { kind });
}

/** Spark takes a decimal for damaged if its scale, or its digits, are too many for its width. */
export function writeDecimal(unscaled: bigint, scale: number): Buffer {
  const size = unscaled < 0n ? -unscaled : unscaled;
  const leaf =
    scale <= 9 && size < 10n ** 9n
      ? start(TYPE_ID.decimal4, 5)
      : scale <= 18 && size < 10n ** 18n
        ? start(TYPE_ID.decimal8, 9)
        : start(TYPE_ID.decimal16, 17);
  leaf[1] = scale;
  return writeInteger(leaf, 2, unscaled);
}

/** The same number with no zeros at the end of its fraction. */
export function withLeastScale(unscaled: bigint, scale: number): [unscaled: bigint, scale: number] {
  return scale > 0 && unscaled % 10n === 0n ? withLeastScale(unscaled / 10n, scale - 1) : [unscaled, scale];
}

function writeBytes(value: Extract<Scalar, string | Uint8Array>, type: PrimitiveType): Buffer {
  if (typeof value !== "string") return sized(TYPE_ID.binary, value);
  if (type.kind !== "uuid") return sized(TYPE_ID.string, Buffer.from(value));
  const leaf = start(TYPE_ID.uuid, 16);
  leaf.write(value.replaceAll("-", ""), 1, "hex");
  return leaf;
}

function start(id: number, bytes: number): Buffer {
  const leaf = Buffer.allocUnsafe(1 + bytes);
  leaf[0] = id << 2;
  return leaf;
}

function sized(id: number, bytes: Uint8Array): Buffer {
  const leaf = start(id, 4 + bytes.length);
  leaf.set(bytes, leaf.writeUInt32LE(bytes.length, 1));
  return leaf;
}

/** It fills the leaf from `at` on. */
function readInteger(leaf: Buffer, at: number): bigint {
  const bytes = leaf.length - at;
  if (bytes < 8) return BigInt(leaf.readIntLE(at, bytes));
  return bytes === 8
    ? leaf.readBigInt64LE(at)
    : (leaf.readBigInt64LE(at + 8) << 64n) | leaf.readBigUInt64LE(at);
}

function writeInteger(leaf: Buffer, at: number, value: bigint): Buffer {
  const bytes = leaf.length - at;
  if (bytes < 8) leaf.writeIntLE(Number(value), at, bytes);
  else leaf.writeBigUInt64LE(BigInt.asUintN(64, value), at);
  if (bytes > 8) leaf.writeBigInt64LE(value >> 64n, at + 8);
  return leaf;
}
