import { type Deferred, deferred, OneAtATime, watching } from "../../../../lib/deferred.ts";
import { LakegateError, present, unsupported } from "../../../../lib/errors.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Extension, LockKeeper } from "../../engine/extension.ts";
import { run } from "../../engine/run.ts";
import { type Job, newJob, type Table } from "../../engine/table.ts";
import { assertAllowed } from "../../rules/definition.ts";
import { LOCK, type Lock, lockEnded, lockOf } from "../../rules/lock.ts";
import { type Transaction, transactionOn, type Update } from "../../rules/transaction.ts";
import type { Decisions } from "./decisions.ts";
import { LockQueue, type Place } from "./lock-queue.ts";
import { loadPart } from "./stored-part.ts";

/** How soon the log is read again for the end of another coordinator's lock. Each wait is twice the last. */
const POLL_MS = { least: 5, most: 100 };

/** Only a table whose every commit passes Lakegate can promise a version before it is written. */
export function assertLockable({ log }: Table, snapshot: Snapshot): void {
  assertAllowed(snapshot, false);
  const reason = log.whyShared(snapshot);
  if (reason)
    throw unsupported(
      "a transaction across tables",
      `cannot include a table that others can write: ${reason}`,
    );
}

export function locksOf({ sequencer }: Table): Locks {
  return present(
    sequencer.extensions.find((each) => each instanceof Locks),
    "a keeper of locks",
  );
}

/** Takes and ends the locks of one table. */
export class Locks implements Extension, LockKeeper {
  readonly lockKeeper = this;
  readonly #table: Table;
  readonly #decisions: Decisions;
  /** By id, those of this coordinator's transactions that have yet to write a decision. */
  readonly #undecided = new Map<string, Deferred<void>>();
  readonly #places = new Map<string, Place>();
  readonly #queue: LockQueue;
  readonly #ending = new OneAtATime<string>();
  readonly #closing = new AbortController();

  constructor(table: Table, decisions: Decisions) {
    this.#table = table;
    this.#decisions = decisions;
    this.#queue = new LockQueue(table);
  }

  /** Waits for its place among the table's commits, and gives the locked snapshot. Nobody here aborts it until `letGo`. */
  async take(job: Job, lock: Lock): Promise<Snapshot> {
    const table = this.#table;
    this.#places.set(lock.id, await this.#queue.enter(job.signal));
    this.#undecided.set(lock.id, deferred());
    const plan = (_job: Job, head: Snapshot): Transaction => {
      assertLockable(table, head);
      return transactionOn(head, this.#setting(JSON.stringify(lock), "lock"));
    };
    await run(job, { plan, isBlind: true });
    if (!this.#isLocked(lock.id)) await table.sequencer.newest();
    if (!this.#isLocked(lock.id)) throw lockEnded();
    return table.head;
  }

  letGo(id: string): void {
    this.#undecided.get(id)?.resolve();
    this.#undecided.delete(id);
    const place = this.#places.get(id);
    if (place) void this.#queue.lookForMark(place);
  }

  /** Its transaction is done with the table, whatever became of the lock. */
  leave(id: string): void {
    this.letGo(id);
    const place = this.#places.get(id);
    this.#places.delete(id);
    if (place) this.#queue.leave(place);
  }

  /** For a transaction that will never commit. */
  release(id: string): Promise<void> {
    return this.#end(id, async () => undefined);
  }

  async finish(): Promise<boolean> {
    const { head, name, context } = this.#table;
    const id = lockOf(head)?.id;
    if (id === undefined || this.#undecided.has(id)) return false;
    const decision = await this.#decisions.read(id);
    const part = decision?.parts.find(({ tableId }) => tableId === head.tableId);
    if (!decision) return true;
    await this.#end(id, async (locked) => {
      const transaction = part && (await loadPart(this.#table, locked, part));
      if (part && !transaction)
        context.logger.error(
          { table: name, id },
          "another writer broke a lock, so a transaction's part is lost",
        );
      return transaction;
    });
    return true;
  }

  async outwait(): Promise<void> {
    const { head, sequencer, context } = this.#table;
    const lock = lockOf(head);
    if (!lock) return;
    await (this.#places.has(lock.id) ? this.#undecided.get(lock.id)?.promise : this.#queue.askForGap());
    const lapsesMs = context.environment.now() + lock.leaseMs;
    for (let delayMs = POLL_MS.least; ; delayMs = Math.min(2 * delayMs, POLL_MS.most)) {
      await sequencer.currentRound();
      if (this.#isLocked(lock.id)) await sequencer.newest();
      if (!this.#isLocked(lock.id)) return;
      if (context.environment.now() >= lapsesMs) await this.#abort(lock);
      const { signal } = this.#closing;
      const { promise, resolve, reject } = deferred();
      await watching(signal, promise, () => reject(signal.reason)).finally(
        context.environment.after(delayMs, resolve),
      );
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#queue.close();
  }

  #isLocked(id: string): boolean {
    return lockOf(this.#table.head)?.id === id;
  }

  async #abort({ id, warehouse }: Lock): Promise<void> {
    if (warehouse === this.#decisions.warehouse) return this.#decisions.abort(id);
    const detail = `the table is locked by the transaction ${id}, which only a coordinator of the warehouse ${warehouse} can end; if this is a copy, the runbook says how to abort it`;
    throw new LakegateError("TABLE_DIVERGED", detail);
  }

  /** Publishes the part that `load` gives, or else just removes the lock. */
  #end(id: string, load: (locked: Snapshot) => Promise<Transaction | undefined>): Promise<void> {
    const table = this.#table;
    return this.#ending.run(id, async () => {
      const base = table.head;
      if (!this.#isLocked(id)) return;
      const plan = async (): Promise<Transaction> => {
        const decided = { added: [], removed: [], masked: [] };
        const transaction =
          (await load(base)) ?? transactionOn(base, { ...this.#setting(null, "unlock"), decided });
        return { ...transaction, unlocks: id };
      };
      await run(newJob(table, this.#closing.signal), { base, plan, maxPlans: 1 }).catch((error: unknown) => {
        if (this.#isLocked(id)) throw error;
      });
    });
  }

  /** Where the format allows it, this makes no version, so that a REST client's requirements still hold. */
  #setting(value: string | null, operation: string): Partial<Transaction> {
    const request = this.#table.log.requests?.withProperty(LOCK, value);
    const update: Update = request
      ? { kind: "catalog", request, changes: [], files: [] }
      : { kind: "alter", alterations: [{ kind: "property", key: LOCK, value }] };
    return { label: "alter", updates: [update], members: [{ operation }] };
  }
}
