import { isUtf8 } from "node:buffer";
import type { PrimitiveType } from "../../table/schema.ts";
import type { Scalar, Value } from "../../table/value.ts";

const MICROSECONDS_PER_DAY = 86_400_000_000n;

/** The bytes that hold any decimal of this precision. */
export function decimalBytes(precision: number): number {
  return toTwosComplement(10n ** BigInt(precision) - 1n).length;
}

/** Big-endian; as short as possible unless a length is given. */
function toTwosComplement(value: bigint, length?: number): Buffer {
  const size = length ?? Math.floor((value < 0n ? ~value : value).toString(2).length / 8) + 1;
  const digits = BigInt.asUintN(size * 8, value).toString(16);
  return Buffer.from(digits.padStart(size * 2, "0"), "hex");
}

function fromTwosComplement(bytes: Buffer): bigint {
  return BigInt.asIntN(bytes.length * 8, BigInt(`0x0${bytes.toString("hex")}`));
}

function isFourBytes({ kind }: PrimitiveType): boolean {
  return kind === "int" || kind === "date" || kind === "float";
}

/** The specification's single-value serialization. Undefined if the type cannot hold the value. */
export function encodeBound(value: Scalar, type: PrimitiveType): Buffer | undefined {
  if (value instanceof Uint8Array) return Buffer.from(value);
  if (typeof value === "boolean") return Buffer.of(Number(value));
  if (typeof value === "string") {
    return type.kind === "uuid" ? Buffer.from(value.replaceAll("-", ""), "hex") : Buffer.from(value);
  }
  if (typeof value === "bigint" && type.kind === "decimal") return toTwosComplement(value);
  const bytes = Buffer.alloc(isFourBytes(type) ? 4 : 8);
  if (typeof value === "number") {
    if (type.kind === "float") bytes.writeFloatLE(value);
    else bytes.writeDoubleLE(value);
    return bytes;
  }
  const fits = BigInt.asIntN(bytes.length * 8, value) === value;
  return fits ? toTwosComplement(value, bytes.length).reverse() : undefined;
}

/** Allows for a type that was promoted after the bound was written. Undefined if it makes no sense. */
export function decodeBound(bytes: Buffer, type: PrimitiveType): Scalar | undefined {
  switch (type.kind) {
    case "string":
      return isUtf8(bytes) ? bytes.toString() : undefined;
    case "binary":
    case "fixed":
      return new Uint8Array(bytes);
    case "boolean":
      return bytes.length === 1 ? bytes[0] !== 0 : undefined;
    case "decimal":
      return bytes.length > 0 ? fromTwosComplement(bytes) : undefined;
    case "uuid":
      return bytes.length === 16 ? formatUuid(bytes) : undefined;
    case "float":
    case "double":
      if (bytes.length === 4) return bytes.readFloatLE();
      return bytes.length === 8 ? bytes.readDoubleLE() : undefined;
    default:
      if (bytes.length === 8) return bytes.readBigInt64LE();
      return bytes.length === 4 ? promote(BigInt(bytes.readInt32LE()), type) : undefined;
  }
}

/** A 32-bit value under a timestamp type is a date from before a promotion. */
function promote(value: bigint, { kind }: PrimitiveType): bigint {
  if (!kind.startsWith("timestamp")) return value;
  return value * MICROSECONDS_PER_DAY * (kind.endsWith("_ns") ? 1000n : 1n);
}

function formatUuid(bytes: Buffer): string {
  return bytes.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** A partition value from its Avro datum. Without a type, it is good only for comparing. */
export function partitionValueFromAvro(datum: unknown, type: PrimitiveType | undefined): Value {
  if (datum === null || datum === undefined) return null;
  if (Buffer.isBuffer(datum)) return (type && decodeBound(datum, type)) ?? new Uint8Array(datum);
  if (typeof datum !== "number" || !type || type.kind === "float" || type.kind === "double") {
    return datum as Scalar;
  }
  return promote(BigInt(datum), type);
}

export function partitionValueToAvro(value: Value, type: PrimitiveType): unknown {
  if (value === null) return null;
  if (type.kind === "decimal") return toTwosComplement(value as bigint, decimalBytes(type.precision));
  if (type.kind === "uuid" || value instanceof Uint8Array) return encodeBound(value, type);
  return isFourBytes(type) ? Number(value) : value;
}
