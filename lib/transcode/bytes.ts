import { copyBytes } from "../codecs/copy-bytes.js";

/** Bytes that grow at their end. */
export class Bytes {
  buffer = Buffer.allocUnsafeSlow(256);
  length = 0;

  /** Adds so many bytes, not yet set, and gives where they start. `buffer` may then be another. */
  extend(count: number): number {
    const start = this.length;
    this.length += count;
    if (this.length > this.buffer.length) {
      const larger = Buffer.allocUnsafeSlow(Math.max(this.length, 2 * this.buffer.length));
      this.buffer.copy(larger, 0, 0, start);
      this.buffer = larger;
    }
    return start;
  }

  push(byte: number): void {
    const at = this.extend(1);
    this.buffer[at] = byte;
  }

  pushInt32(value: number): void {
    const at = this.extend(4);
    this.buffer.writeInt32LE(value, at);
  }

  append(source: Uint8Array, from = 0, to = source.length): void {
    const at = this.extend(to - from);
    copyBytes(source, from, to, this.buffer, at);
  }

  view(): Buffer {
    return this.buffer.subarray(0, this.length);
  }
}

/** The memory of the first `count` numbers, which is in Parquet's order on every machine that DuckDB runs on. */
export function bytesOf(numbers: Int32Array | Uint16Array | Uint8Array, count = numbers.length): Uint8Array {
  return new Uint8Array(numbers.buffer, numbers.byteOffset, count * numbers.BYTES_PER_ELEMENT);
}

/** Eight flags to a byte, the first one lowest. */
export function packFlags(flags: Uint8Array): Uint8Array {
  const packed = new Uint8Array(Math.ceil(flags.length / 8));
  for (let index = 0; index < flags.length; index++)
    packed[index >> 3] = (packed[index >> 3] as number) | ((flags[index] as number) << (index & 7));
  return packed;
}
