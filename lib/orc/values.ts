import { check } from "../codecs/damage.js";
import type { PrimitiveType } from "../table/schema.ts";
import { bytesOf, packFlags } from "../transcode/bytes.ts";
import { ENCODING } from "../transcode/plain-file.ts";
import { isNanoseconds, MICROSECONDS_PER_DAY } from "../transcode/source.ts";
import type { Leaf } from "../transcode/source-column.ts";
import { readDecimals } from "./decimals.ts";
import { numberAt } from "./integers.ts";
import { type Page, readKeys, readLengths, readStrings, type StringForm } from "./strings.ts";
import { type ColumnStreams, STREAM, type Stripe } from "./stripe.ts";
import { type Clock, fromProleptic } from "./times.ts";
import type { Kind } from "./types.ts";

/** Gives the next values of a primitive that are not NULL, in Parquet's encodings. */
export type ReadValues = (count: number) => Iterable<Page>;

export interface Opening {
  readonly stripe: Stripe;
  readonly leaf: Leaf;
  readonly streams: ColumnStreams;
  clockOf(zone: string): Clock;
}

const UUID_BYTES = 16;
const OUT_OF_RANGE = "an integer does not fit its type";
const STRING_KINDS: readonly (Kind | undefined)[] = ["string", "binary", "varchar", "char"];

export function formOf(kind: Kind | undefined, type: PrimitiveType): StringForm {
  const length = type.kind === "uuid" ? UUID_BYTES : type.kind === "fixed" ? type.length : undefined;
  return { length, isPadded: kind === "char" };
}

/** Undefined if the stripe has the values themselves. */
export function dictionarySizeOf(stripe: Stripe, { column, type }: Leaf): number | undefined {
  if (type.kind === "void") return undefined;
  const { dictionarySize } = stripe.encodingOf(column.index);
  const mayHaveOne = STRING_KINDS.includes(stripe.tail.kinds[column.index]) && type.kind !== "uuid";
  check(dictionarySize === undefined || mayHaveOne, "a column has an encoding that its type cannot have");
  return dictionarySize;
}

export function openValues(opening: Opening): ReadValues {
  const { stripe, leaf, streams } = opening;
  const kind = stripe.tail.kinds[leaf.column.index];
  const size = dictionarySizeOf(stripe, leaf);
  if (size !== undefined) {
    const keys = streams.integers(STREAM.data, false);
    return (count) => [{ count, ...readKeys(keys, count, size) }];
  }
  if (STRING_KINDS.includes(kind) && leaf.type.kind !== "uuid") {
    const [data, lengths] = [streams.bytes(STREAM.data), streams.integers(STREAM.lengths, false)];
    return (count) => readStrings(data, lengths, count, formOf(kind, leaf.type));
  }
  const read = openPlain(kind, opening);
  return (count) => [{ count, encoding: ENCODING.plain, pieces: [read(count)] }];
}

function openPlain(kind: Kind | undefined, opening: Opening): (count: number) => Uint8Array {
  const { stripe, leaf, streams } = opening;
  const { type } = leaf;
  const { isProleptic } = stripe.tail;
  if (type.kind === "decimal") {
    const [digits, scales] = [streams.bytes(STREAM.data), streams.integers(STREAM.secondary, true)];
    return (count) => readDecimals(digits, scales, count, type);
  }
  if (type.kind === "uuid") {
    const [data, lengths] = [streams.bytes(STREAM.data), streams.integers(STREAM.lengths, false)];
    return (count) => data.take(UUID_BYTES * readLengths(lengths, count, formOf(kind, type)).length);
  }
  if (kind === "boolean") {
    const flags = streams.flags(STREAM.data);
    return (count) => packFlags(flags.read(count));
  }
  if (kind === "byte") {
    const runs = streams.byteRuns(STREAM.data);
    return (count) => bytesOf(new Int32Array(new Int8Array(runs.read(count).buffer, 0, count)));
  }
  if (kind === "float" || kind === "double") {
    const data = streams.bytes(STREAM.data);
    return (count) => data.take(count * (kind === "float" ? 4 : 8));
  }
  const integers = streams.integers(STREAM.data, true);
  if (kind === "timestamp" || kind === "instant") {
    const fractions = streams.integers(STREAM.secondary, false);
    const clock = opening.clockOf(kind === "instant" ? "UTC" : stripe.zone);
    return (count) => {
      const ticks = integers.read(count);
      clock.toTicks(ticks, fractions.read(count), count, isNanoseconds(type) ? 1e9 : 1e6, isProleptic);
      return bytesOf(ticks, 2 * count);
    };
  }
  if (kind === "long") {
    return (count) => {
      const pairs = integers.read(count);
      for (let index = 0; type.kind === "time" && index < count; index++)
        check(numberAt(pairs, index) >= 0 && numberAt(pairs, index) <= MICROSECONDS_PER_DAY, OUT_OF_RANGE);
      return bytesOf(pairs, 2 * count);
    };
  }
  const limit = kind === "short" ? 2 ** 15 : 2 ** 31;
  return (count) => {
    const numbers = integers.readNarrow(count, -limit, limit - 1, OUT_OF_RANGE).subarray(0, count);
    return bytesOf(kind === "date" && isProleptic ? numbers.map(fromProleptic) : numbers);
  };
}
