import avro from "avsc";

/** So many bytes hold 48 bits and a sign, which the library's arithmetic on numbers keeps exact. */
const MAX_SHORT_BYTES = 7;
const SHORT_LIMIT = 2n ** 48n;

/** The library's cursor. */
interface Tap {
  pos: number;
  readLong(): number;
  writeLong(value: number): void;
}

interface Codec {
  _read(tap: Tap): bigint;
  _write(tap: Tap, value: unknown): void;
}

const throughBuffers = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer: (value: bigint) => {
    const bytes = Buffer.allocUnsafe(8);
    bytes.writeBigInt64LE(value);
    return bytes;
  },
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === "bigint",
  compare: (left: bigint, right: bigint) => (left < right ? -1 : Number(left > right)),
}) as unknown as Codec;

const throughNumbers: Codec = {
  _read(tap) {
    const start = tap.pos;
    const value = tap.readLong();
    if (tap.pos - start <= MAX_SHORT_BYTES) return BigInt(value);
    tap.pos = start;
    return throughBuffers._read(tap);
  },
  _write(tap, value) {
    if (typeof value === "bigint" && value < SHORT_LIMIT && value > -SHORT_LIMIT)
      tap.writeLong(Number(value));
    else throughBuffers._write(tap, value);
  },
};

/** Avro's `long` as a bigint. The library's own way makes a buffer for each, which most values can do without. */
export const exactLong: avro.Type = Object.create(
  throughBuffers,
  Object.getOwnPropertyDescriptors(throughNumbers),
);
