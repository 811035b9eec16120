import { check, Damage } from "../codecs/damage.js";
import { Runs } from "./runs.ts";
import type { Seek, Stream } from "./stream.ts";

// A 64-bit integer is a pair of 32-bit ones here, the low half first: that is how Parquet stores it, and a bigint for
// each value would cost more than all the rest.

/** The bits that each 5-bit code stands for. */
const WIDTHS = [...Array.from({ length: 24 }, (_, code) => code + 1), 26, 28, 30, 32, 40, 48, 56, 64];
const [SHORT_REPEAT, DIRECT, PATCHED_BASE] = [0, 1, 2];
const MAX_PATCHES = 31;
const MAX_VARINT_BYTES = 10;
const BAD_RUN = "a run of integers makes no sense";
export const TWO_32 = 2 ** 32;

/** Exact within ±2^53. */
export function numberAt(pairs: Int32Array, index: number): number {
  return (pairs[2 * index + 1] as number) * TWO_32 + ((pairs[2 * index] as number) >>> 0);
}

/** `value` is an integer that a number holds exactly. */
export function setNumber(pairs: Int32Array, index: number, value: number): void {
  const high = Math.floor(value / TWO_32);
  pairs[2 * index] = value - high * TWO_32;
  pairs[2 * index + 1] = high;
}

/** Both versions of ORC's run-length encoding. */
export class Integers extends Runs<Int32Array> {
  readonly #isSigned: boolean;
  readonly #isVersion2: boolean;
  readonly #spare = new Int32Array(2 * MAX_PATCHES);

  constructor(stream: Stream, seek: Seek, kind: { isSigned: boolean; isVersion2: boolean }) {
    super(stream, seek, 2, (count) => new Int32Array(count));
    this.#isSigned = kind.isSigned;
    this.#isVersion2 = kind.isVersion2;
  }

  /** As single 32-bit integers, each from `lowest` to `highest`. */
  readNarrow(count: number, lowest: number, highest: number, problem: string): Int32Array {
    const pairs = this.read(count);
    for (let index = 0; index < count; index++) {
      const low = pairs[2 * index] as number;
      if (pairs[2 * index + 1] !== low >> 31 || low < lowest || low > highest) throw new Damage(problem);
      pairs[index] = low;
    }
    return pairs;
  }

  protected run(pairs: Int32Array, start: number): number {
    const { stream } = this;
    const header = this.#byte();
    let count: number;
    if (!this.#isVersion2) count = this.#firstVersion(header, pairs, start);
    else if (header >> 6 === SHORT_REPEAT) {
      count = (header & 7) + 3;
      unpack(stream, 8 * (((header >> 3) & 7) + 1), 1, pairs, start);
      if (this.#isSigned) unzigzag(pairs, start, 1);
      step(pairs, start, count, 0, 0);
    } else {
      const code = (header >> 1) & 31;
      const width = WIDTHS[code] as number;
      count = (((header & 1) << 8) | this.#byte()) + 1;
      if (header >> 6 === DIRECT) {
        unpack(stream, width, count, pairs, start);
        if (this.#isSigned) unzigzag(pairs, start, count);
      } else if (header >> 6 === PATCHED_BASE) this.#patched(width, count, pairs, start);
      else this.#deltas(code === 0 ? 0 : width, count, pairs, start);
    }
    stream.endRun(stream.at);
    return count;
  }

  #firstVersion(header: number, pairs: Int32Array, start: number): number {
    if (header >= 128) {
      for (let index = 0; index < 256 - header; index++)
        this.#varint(pairs, start + 2 * index, this.#isSigned);
      return 256 - header;
    }
    const delta = (this.#byte() << 24) >> 24;
    this.#varint(pairs, start, this.#isSigned);
    step(pairs, start, header + 3, delta, delta >> 31);
    return header + 3;
  }

  #deltas(width: number, count: number, pairs: Int32Array, start: number): void {
    this.#varint(pairs, start, this.#isSigned);
    this.#varint(this.#spare, 0, true);
    const [deltaLow, deltaHigh] = [this.#spare[0] as number, this.#spare[1] as number];
    step(pairs, start, width === 0 ? count : 2, deltaLow, deltaHigh);
    if (width === 0) return;
    check(count >= 2, BAD_RUN);
    unpack(this.stream, width, count - 2, pairs, start + 4);
    for (let at = start + 4; at < start + 2 * count; at += 2) {
      if (deltaHigh < 0) negate(pairs, at);
      add(pairs, at, pairs[at - 2] as number, pairs[at - 1] as number);
    }
  }

  #patched(width: number, count: number, pairs: Int32Array, start: number): void {
    const [third, fourth, spare] = [this.#byte(), this.#byte(), this.#spare];
    const baseBits = 8 * ((third >> 5) + 1);
    const patchWidth = WIDTHS[third & 31] as number;
    const entryWidth = WIDTHS.find((each) => each >= patchWidth + (fourth >> 5) + 1);
    check(entryWidth !== undefined && width < 64, BAD_RUN);
    // The base's highest bit is its sign.
    unpack(this.stream, baseBits, 1, spare, 0);
    const [half, sign] = [(baseBits - 1) >> 5, 1 << (baseBits - 1)];
    if ((spare[half] as number) & sign) {
      spare[half] = (spare[half] as number) ^ sign;
      negate(spare, 0);
    }
    const [baseLow, baseHigh] = [spare[0] as number, spare[1] as number];
    unpack(this.stream, width, count, pairs, start);
    unpack(this.stream, entryWidth, fourth & 31, spare, 0);
    for (let patch = 0, index = 0; patch < (fourth & 31); patch++) {
      const [low, high] = [spare[2 * patch] as number, spare[2 * patch + 1] as number];
      // Each entry is a gap, then the bits that go above the value's own.
      const isWide = patchWidth >= 32;
      index += isWide ? high >>> (patchWidth - 32) : (low >>> patchWidth) | (high << (32 - patchWidth));
      check(index >= 0 && index < count, BAD_RUN);
      const bitsLow = isWide ? low : low & ((1 << patchWidth) - 1);
      const bitsHigh = isWide ? high & ((1 << (patchWidth - 32)) - 1) : 0;
      if (width >= 32) add(pairs, start + 2 * index, 0, bitsLow << (width - 32));
      else add(pairs, start + 2 * index, bitsLow << width, (bitsHigh << width) | (bitsLow >>> (32 - width)));
    }
    for (let at = start; at < start + 2 * count; at += 2) add(pairs, at, baseLow, baseHigh);
  }

  #byte(): number {
    return this.stream.bytes[this.stream.at++] as number;
  }

  #varint(pairs: Int32Array, at: number, isSigned: boolean): void {
    let [low, high] = [0, 0];
    for (let shift = 0, byte = 128; byte >= 128; shift += 7) {
      check(shift < 7 * MAX_VARINT_BYTES, BAD_RUN);
      byte = this.#byte();
      if (shift < 32) low |= (byte & 127) << shift;
      if (shift >= 28) high |= shift === 28 ? (byte & 127) >> 4 : (byte & 127) << (shift - 32);
    }
    pairs[at] = low;
    pairs[at + 1] = high;
    if (isSigned) unzigzag(pairs, at, 1);
  }
}

/** Reads numbers of `width` bits, the highest bit first, up to the end of a byte. */
function unpack(stream: Stream, width: number, count: number, pairs: Int32Array, start: number): void {
  const { view, at: first } = stream;
  const end = start + 2 * count;
  if (width > 32) {
    for (let at = start, from = first; at < end; at += 2, from += width >> 3) {
      pairs[at] = view.getInt32(from + (width >> 3) - 4);
      pairs[at + 1] = view.getInt32(from) >>> (64 - width);
    }
  } else if (width === 8) {
    for (let at = start, from = first; at < end; at += 2) {
      pairs[at] = view.getUint8(from++);
      pairs[at + 1] = 0;
    }
  } else {
    for (let at = start, bit = 0; at < end; at += 2, bit += width) {
      const from = first + (bit >> 3);
      const skipped = bit & 7;
      const word = (view.getInt32(from) << skipped) | (view.getUint8(from + 4) >> (8 - skipped));
      pairs[at] = word >>> (32 - width);
      pairs[at + 1] = 0;
    }
  }
  stream.at += (width * count + 7) >> 3;
}

function unzigzag(pairs: Int32Array, start: number, count: number): void {
  for (let at = start; at < start + 2 * count; at += 2) {
    const low = pairs[at] as number;
    const high = pairs[at + 1] as number;
    pairs[at] = ((low >>> 1) | (high << 31)) ^ -(low & 1);
    pairs[at + 1] = (high >>> 1) ^ -(low & 1);
  }
}

/** Makes each value after the first its predecessor plus a delta. */
function step(pairs: Int32Array, start: number, count: number, low: number, high: number): void {
  for (let at = start + 2; at < start + 2 * count; at += 2) {
    pairs[at] = pairs[at - 2] as number;
    pairs[at + 1] = pairs[at - 1] as number;
    add(pairs, at, low, high);
  }
}

export function add(pairs: Int32Array, at: number, low: number, high: number): void {
  const before = pairs[at] as number;
  const sum = (before + low) | 0;
  pairs[at] = sum;
  pairs[at + 1] =
    ((pairs[at + 1] as number) + high + (((before & low) | ((before | low) & ~sum)) >>> 31)) | 0;
}

function negate(pairs: Int32Array, at: number): void {
  pairs[at] = ~(pairs[at] as number);
  pairs[at + 1] = ~(pairs[at + 1] as number);
  add(pairs, at, 1, 0);
}
