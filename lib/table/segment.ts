import { present } from "../errors.ts";
import type { Range } from "../expression/range.ts";
import { RangeIndex } from "./range-index.ts";
import type { Steps } from "./steps.ts";

/** For each segment. One takes six bytes a file, and at most 5 MB of the heap. */
const MAX_INDEXES = 8;

/** Fewer files than this are just tested. */
export const MIN_INDEXED_FILES = 128;

/** Files that keep their numbers in every version that has any of them, so those versions share its indexes. */
export interface Segment<File> {
  readonly length: number;
  readonly indexes: Indexes;
  /** Differs between versions that may read other ranges from the same slots. */
  readonly reading: string;
  /** The file in a slot, even if it has left the table. */
  stored(slot: number): File;
  live(slot: number): File | undefined;
}

/** Something that each file has a range of, such as a column. */
export interface Dimension<File> {
  /** Equal keys mean equal ranges. */
  readonly key: string;
  rangeOf(file: File): Range;
}

const UNKNOWN: Range = { hasNull: true, hasNaN: true, hasValues: true };

/** The indexes of one segment. Each is built when a search first needs it, and the longest unused is dropped. */
export class Indexes {
  /** An unfinished one goes on with whichever searches want it, so one that is cancelled wastes nothing. */
  readonly #byKey = new Map<string, { state: RangeIndex | Steps<RangeIndex> }>();

  find<File>(segment: Segment<File>, dimension: Dimension<File>): RangeIndex | undefined {
    const state = this.#touch(segment.reading + dimension.key)?.state;
    return state instanceof RangeIndex ? state : undefined;
  }

  *build<File>(segment: Segment<File>, dimension: Dimension<File>): Steps<RangeIndex> {
    const key = segment.reading + dimension.key;
    const entry = this.#touch(key) ?? {
      state: RangeIndex.build(segment.length, (slot) => rangeAt(segment, dimension, slot)),
    };
    this.#byKey.set(key, entry);
    for (const oldest of this.#byKey.keys()) if (this.#byKey.size > MAX_INDEXES) this.#byKey.delete(oldest);
    while (!(entry.state instanceof RangeIndex)) {
      const step = entry.state.next();
      if (step.done) entry.state = present(step.value, "an index whose building did not fail");
      else yield step.value;
    }
    return entry.state;
  }

  #touch(key: string): { state: RangeIndex | Steps<RangeIndex> } | undefined {
    const entry = this.#byKey.get(key);
    if (entry && this.#byKey.delete(key)) this.#byKey.set(key, entry);
    return entry;
  }
}

/** A file that has left the table may be unreadable under today's schema. A live one fails when it is tested. */
function rangeAt<File>(segment: Segment<File>, dimension: Dimension<File>, slot: number): Range {
  try {
    return dimension.rangeOf(segment.stored(slot));
  } catch {
    return UNKNOWN;
  }
}

/** A segment in which every file is live. */
export function segmentOf<File>(length: number, stored: (slot: number) => File): Segment<File> {
  return { length, indexes: new Indexes(), reading: "", stored, live: stored };
}
