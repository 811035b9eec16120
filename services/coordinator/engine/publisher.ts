import { sleep } from "../../../lib/environment.ts";
import { LakegateError, messageOf } from "../../../lib/errors.ts";
import type { Advance, PendingCommit, Step, TableLog } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Context } from "./context.ts";
import { Timeline } from "./timeline.ts";

/** The waits before an ambiguous write is sent again. After the last, callers hear that it is unknown. */
const RESEND_DELAYS_MS = [0, 50, 250];

/** A version of Lakegate's has a `step`. A commit in the format's own protocol has the format's answer instead. */
export interface Published {
  readonly version: bigint;
  readonly step?: Step;
  readonly state?: object;
}

/** Moves a table's timeline, by writing to its log or reading from it. One call at a time. */
export class Publisher {
  readonly timeline: Timeline;
  othersVersions = 0;
  readonly #context: Context;
  readonly #log: TableLog;
  readonly #onAdvance: (advance: Advance) => void;
  /** A write that may yet land. Nothing else is written until its version exists. */
  #unsettled: PendingCommit | undefined;
  #upkeep: Promise<void> | undefined;

  constructor(context: Context, log: TableLog, head: Snapshot, onAdvance: (advance: Advance) => void) {
    this.#context = context;
    this.#log = log;
    this.timeline = new Timeline(head);
    this.#onAdvance = onAdvance;
  }

  get isSettled(): boolean {
    return this.#unsettled === undefined;
  }

  /** Reads what others have committed. */
  async catchUp(): Promise<void> {
    this.#read(await this.#log.advance(this.timeline.head));
  }

  /** Undefined if someone else committed first. Throws `OUTCOME_UNKNOWN` if it cannot tell. */
  async publish(pending: PendingCommit): Promise<Published | undefined> {
    let outcome = await pending.publish();
    for (const delayMs of RESEND_DELAYS_MS) {
      if (outcome.kind !== "unknown" || outcome.isFinal) break;
      if (delayMs > 0) await sleep(this.#context.environment, delayMs);
      outcome = await pending.publish();
    }
    if (outcome.kind === "unknown") {
      this.#unsettled = pending;
      const { cause } = outcome;
      throw new LakegateError("OUTCOME_UNKNOWN", `the commit may or may not land: ${messageOf(cause)}`, {
        cause,
      });
    }
    if (outcome.kind === "lost") return undefined;
    if (outcome.kind === "applied") {
      // It has landed, and nothing may make its client think otherwise. The next round would catch up too.
      await this.catchUp().catch((error: unknown) =>
        this.#context.logger.warn({ err: error }, "a commit could not be read back"),
      );
      this.#startUpkeep();
      return { version: this.timeline.head.version, state: outcome.state };
    }
    this.#apply({ snapshot: outcome.step.snapshot, steps: [outcome.step] });
    if (outcome.isBaseOverwritten) this.#apply({ snapshot: outcome.step.snapshot, steps: undefined });
    else this.#startUpkeep();
    return { version: outcome.step.commit.version, step: outcome.step };
  }

  /** Forgets what it knew of the versions after `base`, or of all, and reads them from storage. */
  async readAgain(base: Snapshot | undefined): Promise<Advance> {
    await this.finishUpkeep();
    const advance = base
      ? await this.#log.advance(base)
      : { snapshot: await this.#log.latest(), steps: undefined };
    if (base && advance.steps) this.#apply({ snapshot: base, steps: undefined });
    this.#read(advance);
    return advance;
  }

  /** Finds out what became of an ambiguous write. Throws while that cannot be known. */
  async settle(): Promise<void> {
    if (!this.#unsettled) return;
    const outcome = await this.#unsettled.publish();
    if (outcome.kind === "unknown" && !outcome.isFinal) {
      const detail = `an earlier commit to this table is still in doubt: ${messageOf(outcome.cause)}`;
      throw new LakegateError("STORAGE_UNAVAILABLE", detail, { cause: outcome.cause });
    }
    await this.catchUp();
    this.#unsettled = undefined;
  }

  /** Does the format's own upkeep, as after a commit. */
  async maintain(): Promise<void> {
    this.#startUpkeep();
    await this.#upkeep;
  }

  async finishUpkeep(): Promise<void> {
    while (this.#upkeep) await this.#upkeep;
  }

  #read(advance: Advance): void {
    this.othersVersions += advance.steps?.filter(({ commit }) => commit.record).length ?? 0;
    this.#apply(advance);
  }

  #apply(advance: Advance): void {
    this.timeline.advance(advance);
    this.#onAdvance(advance);
  }

  #startUpkeep(): void {
    if (this.#upkeep) return;
    const { head } = this.timeline;
    this.#upkeep = this.#log
      .maintain(head)
      .catch((error: unknown) =>
        this.#context.logger.warn({ err: error, table: head.layout.location }, "upkeep failed"),
      )
      .then(() => {
        this.#upkeep = undefined;
        if (this.timeline.head !== head) this.#startUpkeep();
      });
  }
}
