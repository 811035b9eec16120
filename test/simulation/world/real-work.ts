import { AsyncLocalStorage } from "node:async_hooks";
import type { Database, Session } from "../../../lib/duckdb/database.ts";
import type { Scheduler } from "./scheduler.ts";

const sessions = new AsyncLocalStorage<RealSession>();

/** Holds simulated time for as long as it runs, except while it waits for something simulated. */
class RealSession {
  readonly #scheduler: Scheduler;
  #waits = 0;

  constructor(scheduler: Scheduler) {
    this.#scheduler = scheduler;
    scheduler.hold();
  }

  pause(): void {
    if (this.#waits++ === 0) this.#scheduler.release();
  }

  resume(): void {
    if (--this.#waits === 0) this.#scheduler.hold();
  }
}

export function currentSession(): RealSession | undefined {
  return sessions.getStore();
}

/** A real DuckDB whose sessions take turns, so that the speed of the machine cannot change a run. */
export class TurnTakingDatabase {
  openSessions = 0;
  readonly #scheduler: Scheduler;
  readonly #real: Database;

  constructor(scheduler: Scheduler, real: Database) {
    this.#scheduler = scheduler;
    this.#real = real;
  }

  /** The real one has one thread anyway. */
  withOneThread<Result>(work: () => Promise<Result>): Promise<Result> {
    return work();
  }

  /** The signal is kept from DuckDB, where it would interrupt whichever query ran at that real moment. */
  async session<Result>(work: (session: Session) => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    if (currentSession()) return this.#real.session(work);
    await this.#scheduler.sleep(1);
    signal?.throwIfAborted();
    const session = new RealSession(this.#scheduler);
    this.openSessions++;
    try {
      return await sessions.run(session, () => this.#real.session(work));
    } finally {
      session.pause();
      // While it is enabled, every promise in the process pays for it.
      if (--this.openSessions === 0) sessions.disable();
    }
  }
}
