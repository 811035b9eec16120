import { Indexes, type Segment } from "./segment.ts";

/** Runs are joined only up to this length, since the indexes of a new run are built anew. */
const MAX_RUN_LENGTH = 65_536;
/** Files that have left are cleared out once they are this many more than those that stay. */
const MAX_SURPLUS = 64;

/** One coming of a file. A file that leaves and comes back has two. */
export interface Arrival<File> {
  readonly file: File;
}

interface Run<File> {
  readonly arrivals: readonly Arrival<File>[];
  readonly indexes: Indexes;
}

/**
 * The files that commits have added, in order. Immutable. Each run is over twice as long as the next, so there are
 * few, and a file is indexed a logarithmic number of times.
 */
export class Arrivals<File> {
  readonly #runs: readonly Run<File>[];
  readonly #length: number;

  constructor(runs: readonly Run<File>[] = []) {
    this.#runs = runs;
    this.#length = runs.reduce((sum, run) => sum + run.arrivals.length, 0);
  }

  /** `liveCount` and `isLive` are about the version that has the new ones. */
  with(
    added: readonly Arrival<File>[],
    liveCount: number,
    isLive: (arrival: Arrival<File>) => boolean,
  ): Arrivals<File> {
    const isWorn = this.#length + added.length > 2 * liveCount + MAX_SURPLUS;
    if (added.length === 0 && !isWorn) return this;
    const runs = isWorn ? [] : [...this.#runs];
    let arrivals = isWorn ? [...this.#runs.flatMap((run) => run.arrivals), ...added].filter(isLive) : added;
    for (let last = runs.at(-1); last; last = runs.at(-1)) {
      const { length } = last.arrivals;
      if (length > 2 * arrivals.length || length + arrivals.length > MAX_RUN_LENGTH) break;
      arrivals = last.arrivals.concat(arrivals);
      runs.pop();
    }
    return new Arrivals([...runs, { arrivals, indexes: new Indexes() }]);
  }

  segments(isLive: (arrival: Arrival<File>) => boolean): Segment<File>[] {
    return this.#runs.map(({ arrivals, indexes }) => {
      const at = (slot: number): Arrival<File> => arrivals[slot] as Arrival<File>;
      return {
        length: arrivals.length,
        indexes,
        reading: "",
        stored: (slot) => at(slot).file,
        live: (slot) => (isLive(at(slot)) ? at(slot).file : undefined),
      };
    });
  }
}
