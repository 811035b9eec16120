import { type Deferred, deferred, watching } from "../../../lib/deferred.ts";
import type { Environment } from "../../../lib/environment.ts";
import { mayMatch } from "../../../lib/expression/prune.ts";
import type { FileChange } from "../../../lib/table/file.ts";
import type { Read } from "../../../lib/tasks/rows.ts";

/** What a reservation keeps others from changing. */
export interface Scope {
  readonly paths: Iterable<string>;
  readonly reads: readonly Read[];
}

export interface Reservation {
  /** False once it has lapsed or been released. */
  readonly isHeld: boolean;
  /** Adds to the scope, and starts the time again. It keeps its rank. */
  extend(scope: Scope, durationMs: number): void;
  release(): void;
}

interface Entry {
  readonly paths: Set<string>;
  reads: readonly Read[];
  durationMs: number;
  readonly granted: Deferred<void>;
  /** Set once granted. */
  stopTimer?: () => void;
  handle?: Reservation;
}

/**
 * Lets a transaction finish that others keep overtaking: commits that would disturb it wait, for a limited
 * time. An earlier reservation outranks a later one, so they cannot deadlock. Safety never rests on this.
 */
export class Reservations {
  readonly #environment: Environment;
  readonly #onRelease: () => void;
  readonly #held: Entry[] = [];
  #waiting: Entry[] = [];

  constructor(environment: Environment, onRelease: () => void) {
    this.#environment = environment;
    this.#onRelease = onRelease;
  }

  get count(): number {
    return this.#held.length;
  }

  /** Waits for its turn behind the reservations that have any of the same files. */
  async acquire({ paths, reads }: Scope, durationMs: number, signal: AbortSignal): Promise<Reservation> {
    const entry: Entry = { paths: new Set(paths), reads, durationMs, granted: deferred() };
    const held = this.#held;
    entry.handle = {
      get isHeld() {
        return held.includes(entry);
      },
      extend: (scope, moreMs) => {
        for (const path of scope.paths) entry.paths.add(path);
        entry.reads = scope.reads;
        entry.durationMs = moreMs;
        if (held.includes(entry)) this.#startTimer(entry);
      },
      release: () => this.#remove(entry),
    };
    this.#waiting.push(entry);
    this.#grant();
    await watching(signal, entry.granted.promise, () => {
      entry.granted.reject(signal.reason);
      if (!held.includes(entry)) this.#remove(entry);
    });
    return entry.handle;
  }

  covers(paths: Iterable<string>): boolean {
    return [...paths].some((path) => this.#held.some((entry) => entry.paths.has(path)));
  }

  /** Whether these changes must wait for a reservation that outranks `own`. */
  blocks(changes: () => readonly FileChange[], own: Reservation | undefined): boolean {
    for (const { handle, paths, reads } of this.#held) {
      if (handle === own) return false;
      const disturbs = ({ before, after }: FileChange): boolean =>
        (before !== undefined && paths.has(before.path)) ||
        reads.some(({ cover }) =>
          [before, after].some((file) => file && mayMatch(cover, file, "statistics")),
        );
      if (changes().some(disturbs)) return true;
    }
    return false;
  }

  /** A reserved file's successors are reserved in its place. */
  follow(changes: readonly FileChange[]): void {
    for (const { paths } of [...this.#held, ...this.#waiting]) {
      if (!changes.some(({ before, after }) => before && !after && paths.has(before.path))) continue;
      for (const { before, after } of changes) if (after && !before) paths.add(after.path);
    }
  }

  releaseAll(): void {
    for (const entry of [...this.#held]) this.#remove(entry);
  }

  #grant(): void {
    const taken = this.#held.map(({ paths }) => paths);
    this.#waiting = this.#waiting.filter((entry) => {
      const mustWait = taken.some((paths) => [...entry.paths].some((path) => paths.has(path)));
      taken.push(entry.paths);
      if (mustWait) return true;
      this.#held.push(entry);
      this.#startTimer(entry);
      entry.granted.resolve();
      return false;
    });
  }

  #startTimer(entry: Entry): void {
    entry.stopTimer?.();
    entry.stopTimer = this.#environment.after(entry.durationMs, () => this.#remove(entry));
  }

  #remove(entry: Entry): void {
    entry.stopTimer?.();
    if (this.#held.includes(entry)) this.#held.splice(this.#held.indexOf(entry), 1);
    this.#waiting = this.#waiting.filter((each) => each !== entry);
    this.#grant();
    this.#onRelease();
  }
}
