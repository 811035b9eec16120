import { check } from "../codecs/damage.js";
import { encodeVarint } from "../parquet/thrift.ts";
import { Bytes, bytesOf } from "../transcode/bytes.ts";
import { ENCODING, type Values } from "../transcode/plain-file.ts";
import { MAX_PIECE_BYTES } from "../transcode/source.ts";
import type { Integers } from "./integers.ts";
import { BATCH } from "./levels.ts";
import type { Stream } from "./stream.ts";
import { type ColumnStreams, STREAM } from "./stripe.ts";

/** A page ends with the value that takes it past this. */
const PAGE_BYTES = 2 ** 20;
/** The values in a block of Parquet's delta encoding, all in one miniblock. */
const DELTA_BLOCK = 1024;
const SPACE = 32;
const BAD_LENGTH = "a value has an impossible length, or one over 256 MiB";

/** Some of the values that were asked for. */
export interface Page extends Values {
  readonly count: number;
}

export interface StringForm {
  /** Set if all values must have it. */
  readonly length: number | undefined;
  /** A `char` is stored with spaces after it, and read without. */
  readonly isPadded: boolean;
}

/** A stripe's dictionary, as Parquet stores one. */
export function readDictionary(streams: ColumnStreams, size: number, form: StringForm): Uint8Array {
  const [data, lengths] = [streams.bytes(STREAM.dictionary), streams.integers(STREAM.lengths, false)];
  const entries = new Bytes();
  for (let left = size; left > 0; left -= BATCH) {
    const counts = readLengths(lengths, Math.min(left, BATCH), form);
    const total = counts.reduce((sum, length) => sum + length, 0);
    check(
      entries.length + total <= MAX_PIECE_BYTES,
      "a dictionary has an impossible size, or one over 256 MiB",
    );
    interleave(counts, data.take(total), form, entries);
  }
  streams.assertExhausted();
  return entries.view();
}

export function readKeys(keys: Integers, count: number, size: number): Values {
  const numbers = keys.readNarrow(count, 0, size - 1, "a value is not in its dictionary");
  // In whole bytes, and in eights, bit-packed numbers are an array of them.
  const eights = Math.ceil(count / 8);
  const packed = new (size <= 2 ** 8 ? Uint8Array : size <= 2 ** 16 ? Uint16Array : Int32Array)(8 * eights);
  packed.set(numbers.subarray(0, count));
  const head = Uint8Array.of(8 * packed.BYTES_PER_ELEMENT, ...encodeVarint(2 * eights + 1));
  return { encoding: ENCODING.dictionary, pieces: [head, bytesOf(packed)] };
}

/** Each page is valid until the next is taken. */
export function* readStrings(
  data: Stream,
  lengths: Integers,
  count: number,
  form: StringForm,
): Iterable<Page> {
  let counts = readLengths(lengths, count, form);
  while (counts.length > 0) {
    let [taken, total] = [0, 0];
    while (taken < counts.length && total < PAGE_BYTES) total += counts[taken++] as number;
    const [own, bytes] = [counts.subarray(0, taken), data.take(total)];
    yield form.isPadded
      ? { count: taken, encoding: ENCODING.plain, pieces: [interleave(own, bytes, form, new Bytes()).view()] }
      : { count: taken, encoding: ENCODING.lengthsFirst, pieces: [...encodeDeltas(own), bytes] };
    counts = counts.subarray(taken);
  }
}

export function readLengths(lengths: Integers, count: number, { length }: StringForm): Int32Array {
  return lengths.readNarrow(count, length ?? 0, length ?? MAX_PIECE_BYTES, BAD_LENGTH).subarray(0, count);
}

function interleave(lengths: Int32Array, bytes: Uint8Array, { isPadded }: StringForm, plain: Bytes): Bytes {
  for (let index = 0, start = 0; index < lengths.length; index++) {
    const next = start + (lengths[index] as number);
    let end = next;
    if (isPadded) while (end > start && bytes[end - 1] === SPACE) end--;
    plain.pushInt32(end - start);
    plain.append(bytes, start, end);
    start = next;
  }
  return plain;
}

/** With the lengths apart, the bytes need no copy for each value. Every delta takes 32 bits, and wraps around. */
function encodeDeltas(lengths: Int32Array): Uint8Array[] {
  const head = [DELTA_BLOCK, 1, lengths.length, 2 * (lengths[0] as number)].flatMap(encodeVarint);
  const deltas = new Int32Array(Math.ceil((lengths.length - 1) / DELTA_BLOCK) * DELTA_BLOCK);
  for (let index = 1; index < lengths.length; index++)
    deltas[index - 1] = (lengths[index] as number) - (lengths[index - 1] as number);
  const pieces: Uint8Array[] = [Uint8Array.from(head)];
  for (let start = 0; start < deltas.length; start += DELTA_BLOCK)
    pieces.push(Uint8Array.of(0, 32), bytesOf(deltas.subarray(start), DELTA_BLOCK));
  return pieces;
}
