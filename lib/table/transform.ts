import { civilDate } from "./calendar.ts";
import type { Transform } from "./partition.ts";
import type { PrimitiveType } from "./schema.ts";
import { floorDivide, type Scalar, type Value } from "./value.ts";

type Kind = PrimitiveType["kind"];

const INTEGERS: readonly Kind[] = ["byte", "short", "int", "long"];
const TIMESTAMPS: readonly Kind[] = ["timestamp", "timestamp_ntz", "timestamp_ns", "timestamp_ntz_ns"];
const SOURCE_KINDS: Partial<Record<Transform["kind"], readonly Kind[]>> = {
  bucket: [...INTEGERS, ...TIMESTAMPS, "decimal", "date", "time", "string", "uuid", "fixed", "binary"],
  truncate: [...INTEGERS, "decimal", "string", "binary"],
  year: ["date", ...TIMESTAMPS],
  month: ["date", ...TIMESTAMPS],
  day: ["date", ...TIMESTAMPS],
  hour: TIMESTAMPS,
};

export function acceptsSource(transform: Transform, source: PrimitiveType): boolean {
  return SOURCE_KINDS[transform.kind]?.includes(source.kind) ?? true;
}

/** How many units of a date or timestamp make a day. */
export function ticksPerDay({ kind }: { readonly kind: string }): bigint {
  if (kind === "date") return 1n;
  return kind.endsWith("_ns") ? 86_400_000_000_000n : 86_400_000_000n;
}

/**
 * The partition value of a source value. Truncating a number at the very bottom of its type gives a
 * result that the type cannot hold; it is returned exactly, not wrapped around.
 */
export function applyTransform(transform: Transform, value: Value, sourceType: PrimitiveType): Value {
  if (value === null) return null;
  switch (transform.kind) {
    case "identity":
      return value;
    case "void":
      return null;
    case "bucket":
      return BigInt((hashValue(value, sourceType) & 0x7fffffff) % transform.count);
    case "truncate":
      return truncate(value, transform.width);
    case "hour":
      return floorDivide(value as bigint, ticksPerDay(sourceType) / 24n);
    case "day":
      return floorDivide(value as bigint, ticksPerDay(sourceType));
    case "month":
    case "year": {
      const { year, month } = civilDate(floorDivide(value as bigint, ticksPerDay(sourceType)));
      return BigInt(transform.kind === "year" ? year - 1970 : (year - 1970) * 12 + month - 1);
    }
  }
}

/** Iceberg's signed 32-bit hash of a value. */
export function hashValue(value: Scalar, type: PrimitiveType): number {
  if (value instanceof Uint8Array) return murmur3(Buffer.from(value.buffer, value.byteOffset, value.length));
  if (typeof value === "string") {
    return murmur3(type.kind === "uuid" ? Buffer.from(value.replaceAll("-", ""), "hex") : Buffer.from(value));
  }
  const whole = value as bigint;
  if (type.kind === "decimal") return murmur3(shortestTwosComplement(whole));
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeBigInt64LE(type.kind.endsWith("_ns") ? floorDivide(whole, 1000n) : whole);
  return murmur3(bytes);
}

function truncate(value: Scalar, width: number): Scalar {
  if (value instanceof Uint8Array) return value.subarray(0, width);
  if (typeof value === "string") return [...value.slice(0, width * 2)].slice(0, width).join("");
  return floorDivide(value as bigint, BigInt(width)) * BigInt(width);
}

function shortestTwosComplement(value: bigint): Buffer {
  let bits = 8;
  while (BigInt.asIntN(bits, value) !== value) bits += 8;
  const digits = BigInt.asUintN(bits, value).toString(16);
  return Buffer.from(digits.padStart(bits / 4, "0"), "hex");
}

/** MurmurHash3, x86 32-bit variant, seed 0. */
function murmur3(bytes: Buffer): number {
  const tailLength = bytes.length % 4;
  const tailStart = bytes.length - tailLength;
  let hash = 0;
  for (let offset = 0; offset < tailStart; offset += 4) {
    hash = Math.imul(rotate(hash ^ scramble(bytes.readInt32LE(offset)), 13), 5) + 0xe6546b64;
  }
  if (tailLength > 0) hash ^= scramble(bytes.readUIntLE(tailStart, tailLength));
  hash ^= bytes.length;
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

function scramble(word: number): number {
  return Math.imul(rotate(Math.imul(word, 0xcc9e2d51), 15), 0x1b873593);
}

function rotate(word: number, bits: number): number {
  return (word << bits) | (word >>> (32 - bits));
}
