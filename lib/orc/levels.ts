import { check } from "../codecs/damage.js";
import type { Levels } from "../transcode/plain-file.ts";
import type { Integers } from "./integers.ts";
import type { Flags } from "./runs.ts";

// ORC says for each column which of its parent's values are NULL, and how long each list is. Parquet says the same in
// two levels for each entry of a primitive. These steps lead from the one to the other, down the path to a primitive.

/** The most entries in a batch, however long one list is. */
export const BATCH = 16_384;
const MAX_LIST_LENGTH = 2 ** 27;

export interface Batch extends Levels {
  /** The entries that are there down to this step. They have the level of its depth, and all others a lower one. */
  readonly live: number;
}

export function* rowsOf(rowCount: number): Iterable<Batch> {
  for (let left = rowCount; left > 0; left -= BATCH) {
    const count = Math.min(left, BATCH);
    yield { count, live: count, definitions: undefined, repetitions: undefined };
  }
}

/** Leaves at `depth` the entries that are NULL in a column, and raises the others. */
export function* withNulls(
  batches: Iterable<Batch>,
  depth: number,
  present: Flags | undefined,
): Iterable<Batch> {
  for (const batch of batches) {
    const flags = present?.read(batch.live);
    const hasNulls = flags?.includes(0);
    if (!hasNulls && !batch.definitions) {
      yield batch;
      continue;
    }
    const definitions = batch.definitions ?? new Uint8Array(batch.count).fill(depth);
    yield { ...batch, definitions, live: raise(definitions, batch.count, depth, flags) };
  }
}

function raise(definitions: Uint8Array, count: number, depth: number, flags: Uint8Array | undefined): number {
  let live = 0;
  for (let index = 0, next = 0; index < count; index++) {
    if (definitions[index] !== depth) continue;
    const flag = flags ? (flags[next++] as number) : 1;
    definitions[index] = depth + flag;
    live += flag;
  }
  return live;
}

/** For a column that is NULL throughout. */
export function* allNull(batches: Iterable<Batch>, depth: number): Iterable<Batch> {
  for (const batch of batches)
    yield { ...batch, live: 0, definitions: batch.definitions ?? new Uint8Array(batch.count).fill(depth) };
}

/** Gives each list, at `depth`, an entry for each of its elements. `repetition` is the level of all but the first. */
export function* withElements(
  batches: Iterable<Batch>,
  depth: number,
  repetition: number,
  lengths: Integers,
): Iterable<Batch> {
  const [definitions, repetitions] = [new Uint8Array(BATCH), new Uint8Array(BATCH)];
  for (const batch of batches) {
    const counts = lengths.readNarrow(batch.live, 0, MAX_LIST_LENGTH, "a list has an impossible length");
    let [index, list, left] = [0, 0, 0];
    const nextBatch = (): Batch => {
      let [count, live] = [0, 0];
      for (; count < BATCH && (left > 0 || index < batch.count); count++) {
        let level = depth;
        if (left > 0) repetitions[count] = repetition;
        else {
          repetitions[count] = batch.repetitions ? (batch.repetitions[index] as number) : 0;
          if (batch.definitions) level = batch.definitions[index] as number;
          if (level === depth) left = counts[list++] as number;
          index++;
        }
        definitions[count] = left > 0 ? depth + 1 : level;
        if (left === 0) continue;
        left--;
        live++;
      }
      return { count, live, definitions, repetitions };
    };
    while (left > 0 || index < batch.count) yield nextBatch();
  }
}

/** Comes after the NULLs of a map's key, at `depth`. */
export function* withKeys(batches: Iterable<Batch>, depth: number): Iterable<Batch> {
  for (const batch of batches) {
    check(!batch.definitions?.subarray(0, batch.count).includes(depth), "a map has a NULL key");
    yield batch;
  }
}

/** The first entries of a batch, which hold `live` values at the level `defined`, and the rest. */
export function split(batch: Batch, live: number, defined: number): [first: Batch, rest: Batch] {
  let count = live === batch.live ? batch.count : live;
  if (live < batch.live && batch.definitions) {
    count = 0;
    for (let found = 0; found < live; count++) if (batch.definitions[count] === defined) found++;
  }
  const rest = {
    count: batch.count - count,
    live: batch.live - live,
    definitions: batch.definitions?.subarray(count),
    repetitions: batch.repetitions?.subarray(count),
  };
  return [{ ...batch, count, live }, rest];
}
