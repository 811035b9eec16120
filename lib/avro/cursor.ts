import { check } from "../codecs/damage.js";

const MAX_VARINT_BYTES = 10;
export const CUT_SHORT = "it is cut short";

/** Reads Avro's binary encoding, and throws `Damage` at bytes that are cut short or make no sense. */
export class Cursor {
  bytes: Uint8Array;
  at = 0;
  /** The upper 32 bits of the last `long`. */
  high = 0;

  constructor(bytes: Uint8Array) {
    this.bytes = bytes;
  }

  /** Gives its lower 32 bits. */
  long(): number {
    const { bytes } = this;
    let [low, high, at] = [0, 0, this.at];
    for (let shift = 0, byte = 128; byte >= 128; shift += 7) {
      check(at < bytes.length, CUT_SHORT);
      check(shift < 7 * MAX_VARINT_BYTES, "a number is too long");
      byte = bytes[at++] as number;
      if (shift < 32) low |= (byte & 127) << shift;
      if (shift >= 28) high |= shift === 28 ? (byte & 127) >> 4 : (byte & 127) << (shift - 32);
    }
    this.at = at;
    this.high = (high >>> 1) ^ -(low & 1);
    return ((low >>> 1) | (high << 31)) ^ -(low & 1);
  }

  int(): number {
    const low = this.long();
    check(this.high === low >> 31, "an integer does not fit its type");
    return low;
  }

  /** Moves past so many bytes, and gives where they start. */
  skip(count: number): number {
    check(count >= 0 && count <= this.bytes.length - this.at, CUT_SHORT);
    this.at += count;
    return this.at - count;
  }

  /** Bytes or a string. */
  sized(): Buffer {
    const length = this.int();
    return Buffer.from(this.bytes.buffer, this.bytes.byteOffset + this.skip(length), length);
  }

  /** How many items the next block of an array or a map has: 0 at its end. Each takes at least a byte. */
  itemCount(): number {
    const count = this.int();
    // A negative count is followed by the block's size.
    if (count < 0) this.long();
    check(Math.abs(count) <= this.bytes.length - this.at, CUT_SHORT);
    return Math.abs(count);
  }
}
