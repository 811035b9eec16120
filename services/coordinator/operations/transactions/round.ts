import { allFinished } from "../../../../lib/collections.ts";
import { hasReason, LakegateError, messageOf, present } from "../../../../lib/errors.ts";
import type { Alteration } from "../../../../lib/table/alteration.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { type Joint, type Outcome, unchanged } from "../../engine/operation.ts";
import type { Reservation } from "../../engine/reservations.ts";
import { run } from "../../engine/run.ts";
import { type Job, newJob } from "../../engine/table.ts";
import { LEASE_MS, LOCK, type Lock, lockEnded, lockOf } from "../../rules/lock.ts";
import type { Scope } from "../../rules/scope.ts";
import { countsOf, hasFragments, type Transaction } from "../../rules/transaction.ts";
import { writersOf } from "../writers/table-writers.ts";
import type { Decisions } from "./decisions.ts";
import { inTable } from "./errors.ts";
import { locksOf } from "./locks.ts";
import { Meeting } from "./meeting.ts";
import { type StoredPart, storePart } from "./stored-part.ts";

/** One table of a transaction, across all its rounds. */
export interface Seat {
  readonly job: Job;
  readonly reservation: Reservation;
  /** The files that its plan will open. */
  scope(head: Snapshot): Promise<Scope | undefined>;
}

export interface Terms {
  /** Planning under the locks cannot be overtaken, but the tables wait for it. */
  readonly locksFirst: boolean;
  readonly leaseMs: number;
}

/** Gives a transaction for each job. */
export type Planning = (jobs: readonly Job[]) => Promise<Transaction[]>;

interface Part {
  readonly seat: Seat;
  readonly job: Job;
  planned?: Transaction;
  locked?: Snapshot;
  /** Undefined if the engine did not publish it. */
  outcome?: Promise<Outcome | undefined>;
}

/**
 * One try of a transaction across tables. Each part takes the engine's usual path, and meets the others three times:
 * to lock the tables once all files are written, to go on once all are valid under the locks, and to decide.
 */
export class Round {
  /** Set if it failed because a reservation is in its way. */
  wait: (() => Promise<void>) | undefined;
  /** Set if it failed because vacuum took a file that it had written. */
  hasLostFile = false;
  readonly #decisions: Decisions;
  readonly #lock: Lock;
  readonly #locksFirst: boolean;
  readonly #parts: Part[];
  readonly #written: Meeting;
  readonly #valid: Meeting;
  readonly #encoded: Meeting<StoredPart>;
  #mayCommit = false;

  /** `seats` are in the order of their tables' ids, which keeps turns and locks free of deadlock. */
  constructor(decisions: Decisions, seats: readonly Seat[], { locksFirst, leaseMs }: Terms) {
    const id = present(seats[0], "a table").job.table.context.environment.uuid();
    this.#decisions = decisions;
    this.#lock = { formatVersion: 1, id, leaseMs, warehouse: decisions.warehouse };
    this.#locksFirst = locksFirst;
    this.#parts = seats.map((seat) => ({ seat, job: newJob(seat.job.table, seat.job.signal, [seat.job]) }));
    this.#written = new Meeting(seats.length, () => this.#takeLocks());
    this.#valid = new Meeting(seats.length);
    this.#encoded = new Meeting(seats.length, (stored) => this.#writeDecision(stored));
  }

  /** Returns once the commit is decided. If it throws anything but `OUTCOME_UNKNOWN`, nothing will land. */
  async decide(plan: Planning): Promise<void> {
    try {
      await this.#takeTurns();
      if (this.#locksFirst) await this.#takeLocks();
      const jobs = this.#parts.map(({ job, locked }): Job => (locked ? { ...job, deferred: [] } : job));
      const planned = await plan(jobs);
      for (const [index, part] of this.#parts.entries()) {
        const transaction = alsoAltering(
          present(planned[index], "a transaction for each table"),
          jobs[index]?.deferred,
        );
        // A part that changes no row must end its lock all the same.
        part.planned = hasFragments(transaction.fragments) ? transaction : { ...transaction, label: "empty" };
      }
      for (const part of this.#parts) part.outcome = this.#commit(part);
      await this.#encoded.ended;
    } catch (error) {
      await Promise.all(this.#parts.map(({ outcome }) => outcome));
      this.hasLostFile ||= this.#parts.some(({ job }) => job.temporaryFiles.forgetLost(error));
      // A lock that cannot be released lapses.
      if (!this.#mayCommit)
        await Promise.allSettled(this.#parts.map(({ job }) => locksOf(job.table).release(this.#lock.id)));
      await this.#leave();
      throw error;
    }
  }

  /** After `decide`: sees every part published. */
  async finish(): Promise<Outcome[]> {
    const published = await Promise.all(this.#parts.map(({ outcome }) => outcome));
    await this.#leave();
    const outcomes = await allFinished(
      this.#parts.map(async (part, index) => published[index] ?? this.#finishPart(part)),
    );
    // What is left is found by the patrol.
    await this.#decisions.remove(this.#lock.id).catch(() => {});
    return outcomes;
  }

  async #takeTurns(): Promise<void> {
    for (const { seat, job } of this.#parts) {
      const { sequencer, head } = job.table;
      // The head in memory may be old, so only the plan can refuse.
      const scope = await seat.scope(head).catch(() => undefined);
      if (scope)
        await sequencer.reservations.take(
          seat.reservation,
          "turn",
          { ...scope, reads: [] },
          LEASE_MS.most,
          job.signal,
        );
    }
  }

  async #takeLocks(): Promise<void> {
    const unlocked = this.#parts.filter(({ locked }) => !locked);
    for (const part of unlocked) {
      part.locked = await locksOf(part.job.table)
        .take(part.job, this.#lock)
        .catch((error: unknown) => {
          // Whatever became of the lock, the transaction has not committed.
          if (!hasReason(error, "OUTCOME_UNKNOWN")) throw inTable(error, part.job.table.name);
          const detail = `${part.job.table.name} could not be locked: ${messageOf(error.cause)}`;
          throw new LakegateError("STORAGE_UNAVAILABLE", detail, { cause: error });
        });
    }
    // Another coordinator may own a table, and have prepared epochs there.
    await allFinished(unlocked.map(({ job }) => writersOf(job.table).resumeReservations()));
  }

  async #commit(part: Part): Promise<Outcome | undefined> {
    const { job, seat } = part;
    const { table } = job;
    const planned = present(part.planned, "a transaction for each table");
    const joint: Joint = {
      ready: async (validAt) => {
        await this.#written.join(part, undefined);
        // Only the stored part may be published now.
        if (this.#mayCommit || lockOf(table.head)?.id !== this.#lock.id) throw lockEnded();
        if (validAt !== table.head) return undefined;
        await this.#valid.join(part, undefined);
        return this.#unlocking(part, planned);
      },
      decide: (transaction, edits) => this.#encoded.join(part, storePart(table, transaction, edits)),
      yieldTo: (wait) => {
        this.wait ??= wait;
        throw new LakegateError("CONCURRENT_TRANSACTION", "other work has reserved its rows");
      },
    };
    // The engine asks unless it would plan again by itself, which with a base it does only for a lost file.
    let isFinal = false;
    const recovers = (): boolean => {
      isFinal = true;
      return false;
    };
    const operation = { base: planned.base, plan: () => planned, maxPlans: 1, joint, recovers };
    return run(job, operation, seat.reservation).catch((thrown: unknown) => {
      this.hasLostFile ||= !isFinal && hasReason(thrown, "FILE_VACUUMED", "SNAPSHOT_TOO_OLD");
      const error = inTable(thrown, table.name);
      for (const meeting of [this.#written, this.#valid, this.#encoded]) meeting.callOff(error);
      return undefined;
    });
  }

  /** The transaction as the version that ends the lock, and that tells where the other parts are. */
  #unlocking({ job: { table } }: Part, planned: Transaction): Transaction {
    const { id } = this.#lock;
    const after = Object.fromEntries(
      this.#parts.filter(makesVersion).map(({ locked }) => [locked?.tableId, String(locked?.version)]),
    );
    const members = planned.members.map((member): CommitMember => ({ ...member, partOf: { id, after } }));
    const own = planned.updates.find((update) => update.kind === "catalog");
    const record = { formatVersion: 1 as const, commitId: id, blindAppend: false, members };
    const request = own && table.log.requests?.withProperty(LOCK, null, own.request, record);
    return {
      ...planned,
      members,
      unlocks: id,
      updates:
        own && request
          ? [{ ...own, request }]
          : [
              ...planned.updates,
              { kind: "alter", alterations: [{ kind: "property", key: LOCK, value: null }] },
            ],
    };
  }

  async #writeDecision(stored: StoredPart[]): Promise<void> {
    const { id } = this.#lock;
    for (const { job } of this.#parts) locksOf(job.table).letGo(id);
    this.#mayCommit = true;
    this.#mayCommit = await this.#decisions.commit(id, stored);
    if (!this.#mayCommit) throw lockEnded();
  }

  /** For a part that another coordinator has published, or that met a fault. */
  async #finishPart(part: Part): Promise<Outcome> {
    const { table } = part.job;
    const counts = countsOf(present(part.planned, "a transaction"));
    try {
      const head = await table.sequencer.newest();
      if (lockOf(head)?.id === this.#lock.id) throw new Error("its decision is gone");
      if (!makesVersion(part)) return unchanged(head.version);
      for await (const { steps } of table.runsAfter(present(part.locked, "a locked snapshot"))) {
        const own = steps.find(({ commit }) =>
          commit.record?.members.some(({ partOf }) => partOf?.id === this.#lock.id),
        );
        if (own) return { ...unchanged(own.commit.version), ...counts, isIdle: false };
      }
    } catch (cause) {
      const detail = `the transaction has committed, but ${table.name} may not show it yet: ${messageOf(cause)}`;
      throw new LakegateError("OUTCOME_UNKNOWN", detail, { cause });
    }
    const detail = `another writer changed ${table.name} in spite of its lock, so only the other tables hold the transaction`;
    throw new LakegateError("TABLE_DIVERGED", detail, { metadata: { table: table.name } });
  }

  async #leave(): Promise<void> {
    for (const { seat, job } of this.#parts) {
      locksOf(job.table).leave(this.#lock.id);
      job.table.sequencer.reservations.release(seat.reservation);
    }
    await Promise.all(this.#parts.map(({ job }) => job.temporaryFiles.sweep()));
  }
}

function alsoAltering(transaction: Transaction, alterations: readonly Alteration[] = []): Transaction {
  if (alterations.length === 0) return transaction;
  return { ...transaction, updates: [...transaction.updates, { kind: "alter", alterations }] };
}

/** A commit in the format's own protocol may change only metadata. */
function makesVersion({ planned }: Part): boolean {
  const isOwnProtocol = planned?.updates.some(({ kind }) => kind === "catalog");
  return !isOwnProtocol || planned?.definition.version !== planned?.base.version;
}
