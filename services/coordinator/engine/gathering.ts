import { deferred } from "../../../lib/deferred.ts";
import type { Environment } from "../../../lib/environment.ts";
import { shareFiles } from "../rules/scope.ts";

/** The wait ends when nobody has come for this share of the time that the last batch took. */
const GAP_SHARE = 0.2;
const MAX_WAIT_MS = 500;

/**
 * Callers who have just been answered tend to come straight back. If the next batch left without them, the callers
 * would split into two groups that take turns, and every file would be rewritten twice as often. So it waits a
 * little for as many callers as it has answered. A lone caller, or one with other files, never waits.
 */
export class Gathering {
  readonly #environment: Environment;
  #paths: ReadonlySet<string> = new Set();
  #missing = 0;
  #planning = 0;
  #tookMs = 0;
  #answeredAtMs = 0;
  #lastAtMs = 0;
  #wake: (() => void) | undefined;

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  noteAnswered(count: number, tookMs: number, paths: ReadonlySet<string>): void {
    this.#paths = paths;
    this.#missing = count;
    this.#tookMs = Math.min(tookMs, MAX_WAIT_MS);
    this.#answeredAtMs = this.#environment.now();
    this.#lastAtMs = this.#answeredAtMs;
  }

  /** A statement that is being planned is on its way, however long that takes. */
  async whilePlanning<Result>(planning: Promise<Result> | undefined): Promise<Result | undefined> {
    if (!planning) return undefined;
    this.#planning++;
    try {
      return await planning;
    } finally {
      this.#planning--;
      this.#lastAtMs = this.#environment.now();
    }
  }

  noteArrival(paths: ReadonlySet<string>): void {
    if (!shareFiles({ paths }, { paths: this.#paths })) return;
    this.#lastAtMs = this.#environment.now();
    this.#missing--;
    this.#wake?.();
  }

  /** Never ends later after the last batch than that batch took. */
  async wait(paths: ReadonlySet<string>): Promise<void> {
    if (!shareFiles({ paths }, { paths: this.#paths })) return;
    while (this.#missing > 0) {
      const gapMs = this.#tookMs * (this.#planning > 0 ? 1 : GAP_SHARE);
      const untilMs = Math.min(this.#lastAtMs + gapMs, this.#answeredAtMs + this.#tookMs);
      const delayMs = Math.min(untilMs - this.#environment.now(), this.#tookMs);
      if (delayMs < 1) break;
      const { promise, resolve } = deferred<boolean>();
      this.#wake = () => resolve(true);
      const stopTimer = this.#environment.after(delayMs, () => resolve(false));
      const hasArrival = await promise.finally(stopTimer);
      if (!hasArrival && (gapMs === this.#tookMs || this.#planning === 0)) break;
    }
    this.#missing = 0;
  }
}
