import { check } from "../codecs/damage.js";
import type { Decompress } from "../codecs/decompress.js";
import type { LocalFile } from "../transcode/source.ts";

const HEADER_BYTES = 3;
const PLAIN_READ_BYTES = 128 * 1024;
/** More than any run of numbers takes. So many bytes after `end` may be read, and mean nothing. */
export const RUN_BYTES = 4608;

export interface Compression {
  readonly decompress: Decompress;
  /** No block expands to more. */
  readonly blockBytes: number;
}

export interface Extent {
  readonly offset: number;
  readonly length: number;
}

/** Where a group of rows starts in each stream of a column. Each decoder takes its own numbers off the front. */
export type Seek = number[] | undefined;

export function nextOf(seek: Seek): number {
  const position = seek ? seek.shift() : 0;
  check(position !== undefined, "an index lacks a position");
  return position;
}

/** A stream's bytes, a block at a time. Decoders read `bytes` from `at` up to `end`, and move `at`. */
export class Stream {
  bytes = new Uint8Array(0);
  view = new DataView(this.bytes.buffer);
  at = 0;
  end = 0;
  readonly #file: LocalFile;
  readonly #compression: Compression | undefined;
  readonly #limit: number;
  #next: number;

  constructor(
    file: LocalFile,
    compression: Compression | undefined,
    { offset, length }: Extent,
    seek?: Seek,
  ) {
    this.#file = file;
    this.#compression = compression;
    this.#limit = offset + length;
    this.#next = offset + nextOf(seek);
    check(this.#next <= this.#limit, "an index points outside its stream");
    const skipped = compression ? nextOf(seek) : 0;
    check(skipped <= (compression?.blockBytes ?? 0), "an index points outside its block");
    this.take(skipped);
  }

  /** Brings in at least `count` bytes, or all that are left. Memory grows only with what the file really has. */
  fill(count: number): void {
    while (this.end - this.at < count && this.#next < this.#limit) {
      const block = this.#nextBlock();
      const held = this.end - this.at;
      if (held + block.length + RUN_BYTES > this.bytes.length) {
        const larger = Buffer.allocUnsafeSlow(2 * held + block.length + 2 * RUN_BYTES);
        larger.set(this.bytes.subarray(this.at, this.end));
        this.bytes = new Uint8Array(larger.buffer);
        this.view = new DataView(larger.buffer);
      } else if (this.at > 0) this.bytes.copyWithin(0, this.at, this.end);
      this.bytes.set(block, held);
      this.at = 0;
      this.end = held + block.length;
    }
  }

  /** Comes before a run, which may then be decoded with no test for each byte. */
  beginRun(): void {
    if (this.end - this.at < RUN_BYTES) this.fill(RUN_BYTES);
    check(this.at < this.end, "a column has too few values");
  }

  endRun(at: number): void {
    check(at <= this.end, "a column has too few values");
    this.at = at;
  }

  /** They are valid until the next call. */
  take(count: number): Uint8Array {
    this.fill(count);
    this.endRun(this.at + count);
    return this.bytes.subarray(this.at - count, this.at);
  }

  isExhausted(): boolean {
    this.fill(1);
    return this.at === this.end;
  }

  #nextBlock(): Uint8Array {
    if (!this.#compression) return this.#read(Math.min(PLAIN_READ_BYTES, this.#limit - this.#next));
    const header = this.#read(HEADER_BYTES).readUIntLE(0, HEADER_BYTES);
    check(header > 1, "a block is empty");
    const stored = this.#read(header >> 1);
    return header & 1 ? stored : this.#compression.decompress(stored, this.#compression.blockBytes);
  }

  #read(length: number): Buffer {
    this.#next += length;
    check(this.#next <= this.#limit, "a block runs past the end of its stream");
    return this.#file.read(this.#next - length, length);
  }
}
