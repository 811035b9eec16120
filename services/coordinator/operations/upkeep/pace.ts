import { rest } from "../../../../lib/deferred.ts";
import type { Environment } from "../../../../lib/environment.ts";
import { type Backlog, LANES } from "../../../../lib/tasks/lanes.ts";
import { Turns } from "../../../../lib/tasks/turns.ts";

/** Across all tables. The second place keeps one table's large bins from holding up every other's small ones. */
const BINS_IN_FLIGHT = 2;
const POLL_MS = 50;
/** Callers who never let up suffer most from a table without upkeep, so each step gives way only this long. */
const MAX_GIVING_WAY_MS = 5_000;

/** Keeps upkeep behind callers' work. */
export class Pace {
  readonly #environment: Environment;
  readonly #backlogs: readonly Backlog[];
  readonly #turns = new Turns(BINS_IN_FLIGHT);

  constructor(environment: Environment, backlogs: readonly Backlog[]) {
    this.#environment = environment;
    this.#backlogs = backlogs;
  }

  /** Waits while any task waits for a rewriter. */
  async giveWay(signal: AbortSignal): Promise<void> {
    for (let waitedMs = 0; waitedMs < MAX_GIVING_WAY_MS && (await this.#hasBacklog()); waitedMs += POLL_MS) {
      signal.throwIfAborted();
      await rest(this.#environment, POLL_MS, signal);
    }
    signal.throwIfAborted();
  }

  /** Runs row work in its turn, and gives how long the work itself took. */
  rowWork(signal: AbortSignal, work: () => Promise<unknown>): Promise<number> {
    return this.#turns.run(signal, async () => {
      await this.giveWay(signal);
      const startedMs = this.#environment.now();
      await work();
      return this.#environment.now() - startedMs;
    });
  }

  async #hasBacklog(): Promise<boolean> {
    const counts = await Promise.allSettled(
      this.#backlogs.flatMap((backlog) => LANES.map((lane) => backlog.waiting(lane))),
    );
    return counts.some((count) => count.status === "fulfilled" && count.value > 0);
  }
}
