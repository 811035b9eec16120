import { MAX_LONG_DIGITS } from "../transcode/plain-schema.ts";
import { check } from "../transcode/source.ts";
import { type Integers, TWO_32 } from "./integers.ts";
import type { Stream } from "./stream.ts";

/** So many bytes of a varint fit a number. */
const MAX_SHORT_BYTES = 7;
const MAX_BYTES = 19;
const MAX_SCALE = 38;
const POWERS = Array.from({ length: MAX_SCALE + 1 }, (_, exponent) => Number(`1e${exponent}`));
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
  const shortLimit = Math.min(POWERS[precision] as number, 2 ** 53);
  const limit = 10n ** BigInt(precision);
  for (let index = 0; index < count; index++) {
    digits.beginRun();
    const { bytes, at: start } = digits;
    let [at, half] = [start + 1, ((bytes[start] as number) & 127) >> 1];
    for (let weight = 64; (bytes[at - 1] as number) >= 128; weight *= 128) {
      check(at - start < MAX_BYTES, MISFIT);
      half += ((bytes[at++] as number) & 127) * weight;
    }
    digits.endRun(at);
    const shift = scale - (ownScales[index] as number);
    const value = ((bytes[start] as number) & 1 ? -half - 1 : half) * (POWERS[shift] ?? Number.NaN);
    if (at - start <= MAX_SHORT_BYTES && Math.abs(value) < shortLimit) {
      const high = Math.floor(value / TWO_32);
      const low = value - high * TWO_32;
      if (isLong) {
        view.setUint32(8 * index, low, true);
        view.setInt32(8 * index + 4, high, true);
      } else {
        if (high < 0) plain.fill(255, 16 * index, 16 * index + 8);
        view.setInt32(16 * index + 8, high);
        view.setUint32(16 * index + 12, low);
      }
      continue;
    }
    const exact = rescaled(bigVarint(bytes, start, at), shift);
    check(exact < limit && exact > -limit, MISFIT);
    if (isLong) view.setBigInt64(8 * index, exact, true);
    else {
      view.setBigInt64(16 * index, exact >> 64n);
      view.setBigInt64(16 * index + 8, exact);
    }
  }
  return plain;
}

function bigVarint(bytes: Uint8Array, start: number, end: number): bigint {
  let zigzag = 0n;
  for (let to = end; to > start; to -= MAX_SHORT_BYTES) {
    const from = Math.max(start, to - MAX_SHORT_BYTES);
    let part = 0;
    for (let at = to - 1; at >= from; at--) part = part * 128 + ((bytes[at] as number) & 127);
    zigzag = (zigzag << BigInt(7 * (to - from))) | BigInt(part);
  }
  return (zigzag >> 1n) ^ -(zigzag & 1n);
}

function rescaled(digits: bigint, shift: number): bigint {
  if (shift === 0) return digits;
  const factor = 10n ** BigInt(Math.abs(shift));
  check(shift > 0 || digits % factor === 0n, MISFIT);
  return shift > 0 ? digits * factor : digits / factor;
}
