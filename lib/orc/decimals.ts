import { check } from "../codecs/damage.js";
import { MAX_LONG_DIGITS } from "../transcode/plain-schema.ts";
import { type Integers, TWO_32 } from "./integers.ts";
import type { Stream } from "./stream.ts";

// A value's magnitude is four 32-bit words here, the lowest first. Bigints would take five times as long.

const WORDS = 4;
const MAX_SCALE = 38;
/** A word times any of these is exact in a number. */
const POWERS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6];
const MISFIT = "a decimal does not fit its type";

/** Gives the digits as Parquet stores them. Each value has a scale of its own, since Hive drops trailing zeros. */
export function readDecimals(
  digits: Stream,
  scales: Integers,
  count: number,
  { precision, scale }: { readonly precision: number; readonly scale: number },
): Uint8Array {
  const ownScales = scales.readNarrow(count, -MAX_SCALE, MAX_SCALE, MISFIT);
  const isLong = precision <= MAX_LONG_DIGITS;
  const plain = new Uint8Array(count * (isLong ? 8 : 16));
  const view = new DataView(plain.buffer);
  const [words, limit] = [new Int32Array(WORDS + 1), Int32Array.of(1, 0, 0, 0)];
  rescale(limit, precision);
  for (let index = 0; index < count; index++) {
    const isNegative = readMagnitude(digits, words);
    if (ownScales[index] !== scale) rescale(words, scale - (ownScales[index] as number));
    let top = WORDS - 1;
    while (top > 0 && words[top] === limit[top]) top--;
    check((words[top] as number) >>> 0 < (limit[top] as number) >>> 0, MISFIT);
    if (isNegative) {
      for (let at = 0; at < WORDS; at++) words[at] = ~(words[at] as number);
      increment(words);
    }
    if (isLong) {
      view.setInt32(8 * index, words[0] as number, true);
      view.setInt32(8 * index + 4, words[1] as number, true);
    } else for (let at = 0; at < WORDS; at++) view.setInt32(16 * index + 12 - 4 * at, words[at] as number);
  }
  return plain;
}

/** Reads a zigzag varint, and gives whether it is negative. `words` has one to spare, for bits that must be 0. */
function readMagnitude(digits: Stream, words: Int32Array): boolean {
  digits.beginRun();
  const { bytes } = digits;
  let at = digits.at;
  let byte = bytes[at++] as number;
  const isNegative = (byte & 1) === 1;
  let word = (byte & 127) >> 1;
  let filled = 0;
  for (let held = 6; byte >= 128; held += 7) {
    byte = bytes[at++] as number;
    word |= (byte & 127) << held;
    if (held < 25) continue;
    check(filled < WORDS, MISFIT);
    words[filled++] = word;
    word = (byte & 127) >> (32 - held);
    held -= 32;
  }
  digits.endRun(at);
  for (; filled <= WORDS; filled++, word = 0) words[filled] = word;
  check(words[WORDS] === 0 && (words[WORDS - 1] as number) >= 0, MISFIT);
  if (isNegative) increment(words);
  return isNegative;
}

function increment(words: Int32Array): void {
  for (let at = 0; at < WORDS; at++) {
    words[at] = (words[at] as number) + 1;
    if (words[at] !== 0) return;
  }
}

/** Multiplies by a power of ten, which must lose no digit. */
function rescale(words: Int32Array, exponent: number): void {
  for (let left = Math.abs(exponent); left > 0; left -= POWERS.length - 1) {
    const power = POWERS[Math.min(left, POWERS.length - 1)] as number;
    let rest = 0;
    for (let step = 0; step < WORDS; step++) {
      if (exponent > 0) {
        const product = ((words[step] as number) >>> 0) * power + rest;
        rest = Math.floor(product / TWO_32);
        words[step] = product - rest * TWO_32;
      } else {
        const dividend = rest * TWO_32 + ((words[WORDS - 1 - step] as number) >>> 0);
        rest = dividend % power;
        words[WORDS - 1 - step] = (dividend - rest) / power;
      }
    }
    check(rest === 0, MISFIT);
  }
}
