import { AsyncLocalStorage } from "node:async_hooks";
import type { Database, Session, Side } from "../../../lib/duckdb/database.ts";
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
  withOneThread<Result>(_side: Side, work: () => Promise<Result>): Promise<Result> {
    return work();
  }

  session<Result>(work: (session: Session) => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    return this.#inTurn(() => this.#real.session(work), signal);
  }

  sessionOn: Database["sessionOn"] = (side, work, signal) =>
    this.#inTurn(() => this.#real.sessionOn(side, work), signal);

  /** The signal is kept from DuckDB, where it would interrupt whichever query ran at that real moment. */
  async #inTurn<Result>(run: () => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    if (currentSession()) return run();
    await this.#scheduler.sleep(1);
    signal?.throwIfAborted();
    const session = new RealSession(this.#scheduler);
    this.openSessions++;
    try {
      return await sessions.run(session, run);
    } finally {
      session.pause();
      // While it is enabled, every promise in the process pays for it.
      if (--this.openSessions === 0) sessions.disable();
    }
  }
}
