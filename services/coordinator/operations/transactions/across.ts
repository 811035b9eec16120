import { assertWithin, LIMITS } from "../../../../lib/config/limits.ts";
import { LakegateError, present, toLakegateError } from "../../../../lib/errors.ts";
import { MAX_REWRITES } from "../../engine/attempt.ts";
import type { Outcome } from "../../engine/operation.ts";
import { run } from "../../engine/run.ts";
import type { Table } from "../../engine/table.ts";
import { LEASE_MS } from "../../rules/lock.ts";
import type { Decisions } from "./decisions.ts";
import { inTable } from "./errors.ts";
import { assertLockable } from "./locks.ts";
import { type Planning, Round, type Seat, type Terms } from "./round.ts";

/** A lease lasts this many times as long as the transaction has taken so far. */
const TIME_FACTOR = 3;

export interface Participant extends Omit<Seat, "reservation"> {
  /** Its caller read one version, so a conflict there ends the transaction. */
  readonly isPinned: boolean;
}

export function assertTableCount(count: number): void {
  if (count === 0) throw new LakegateError("BAD_REQUEST", "the transaction names no table");
  assertWithin(count, LIMITS.transactionTables, "tables in the transaction");
}

/** Sorts tables into the order in which they are locked. */
export function inLockOrder<Each extends Table>(tables: readonly Each[]): Each[] {
  const sorted = tables.toSorted((left, right) => (left.head.tableId < right.head.tableId ? -1 : 1));
  const twin = sorted.findIndex(({ head }, index) => head.tableId === sorted[index + 1]?.head.tableId);
  if (twin < 0) return sorted;
  const detail = `${sorted[twin]?.name} and ${sorted[twin + 1]?.name} have one table id, so no transaction can hold both`;
  throw new LakegateError("BAD_REQUEST", detail);
}

/** Commits one transaction to each table, all or none. `participants` are in lock order, and so are the outcomes. */
export async function commitAcross(
  decisions: Decisions,
  participants: readonly Participant[],
  plan: Planning,
  locksFirst = false,
): Promise<Outcome[]> {
  const { job } = present(participants[0], "a table");
  const { environment } = job.table.context;
  for (const {
    job: { table },
  } of participants) {
    // The head in memory may be older than the property that admits the table.
    const isKnownSole = !table.head.redirect && table.log.whyShared(table.head) === undefined;
    const snapshot = isKnownSole ? table.head : await table.sequencer.newest();
    try {
      assertLockable(table, snapshot);
    } catch (error) {
      throw inTable(error, table.name);
    }
  }
  const seats = participants.map((each) => ({
    ...each,
    reservation: each.job.table.sequencer.reservations.create(),
  }));
  const startedMs = environment.now();
  let terms: Terms = { locksFirst, leaseMs: LEASE_MS.least };
  let round: Round | undefined;
  let rewrites = 0;
  await run(job, {
    // With a base, only `recovers` asks for another round.
    base: job.table.head,
    async plan() {
      round = new Round(decisions, seats, terms);
      await round.decide(plan);
      return undefined;
    },
    async recovers(thrown) {
      const { status, metadata } = toLakegateError(thrown);
      if (round?.hasLostFile) return ++rewrites <= MAX_REWRITES;
      if (status !== "ABORTED") return false;
      if (round?.wait) return round.wait().then(() => true);
      const isPinned = participants.find((each) => each.job.table.name === metadata.table)?.isPinned;
      if (metadata.stage !== "lock" && (terms.locksFirst || isPinned)) return false;
      const leaseMs = Math.max(TIME_FACTOR * (environment.now() - startedMs), terms.leaseMs);
      terms = { locksFirst: true, leaseMs: Math.min(Math.ceil(leaseMs), LEASE_MS.most) };
      return true;
    },
  });
  return present(round, "a round").finish();
}
