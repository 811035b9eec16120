import { hasReason, LakegateError, toLakegateError } from "../../../lib/errors.ts";
import type { FileChange } from "../../../lib/table/file.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { assertAllowed, definitionConflict } from "../rules/definition.ts";
import { changesNothing, countsOf, hasFragments, isUrgent, ownFiles } from "../rules/transaction.ts";
import { areMet } from "../rules/updates.ts";
import { Attempt, MAX_REWRITES } from "./attempt.ts";
import { type Joint, type Operation, type Outcome, type Preparation, unchanged } from "./operation.ts";
import { changesOf, passes, threatTo } from "./prepared.ts";
import type { Reservation } from "./reservations.ts";
import { type Job, newJob } from "./table.ts";
import { Turn } from "./turn.ts";

/** The only way to a table's log. `reservation` is for an operation that is, or is to be, prepared. */
export async function run(job: Job, operation: Operation, reservation?: Reservation): Promise<Outcome> {
  const turn = new Turn(job, untilDone, reservation);
  const outcome = await untilDone(job, operation, turn, () => turn.pass());
  const { label, context } = job.table;
  if (outcome.tier) context.metrics.conflictsAvoided.inc({ table: label, tier: outcome.tier });
  if (outcome.tier && !outcome.isIdle) job.table.activity.count("avoided");
  if (outcome.rebased) context.metrics.rebases.inc({ table: label });
  return outcome;
}

/** The only loop that tries a commit again: wait for a turn, plan, validate, rebase, write, sequence. */
async function untilDone(
  caller: Job,
  operation: Operation,
  turn: Turn,
  onEnd = (): void => {},
): Promise<Outcome> {
  const { table, signal } = caller;
  const { base: fixed, isBlind, maxPlans = Infinity } = operation;
  // What one plan wrote lasts no longer than that plan.
  const job = newJob(table, signal, [caller]);
  let attempt: Attempt | undefined;
  let [plans, rewrites] = [0, 0];
  try {
    for (;;) {
      signal.throwIfAborted();
      let base = attempt?.transaction.base ?? fixed ?? table.head;
      try {
        if (!attempt) {
          const shared = await turn.take(
            job,
            await table.gathering.whilePlanning(operation.scope?.(table.head)),
          );
          if (shared === "again") continue;
          if (shared) return shared;
          base = fixed ?? (isBlind ? table.head : await table.sequencer.newest());
          plans++;
          const transaction = await operation.plan(job, base);
          if (!transaction) return unchanged(base.version);
          attempt = new Attempt(job, transaction);
          if (!fixed) turn.narrow(attempt.footprint);
        }
        const outcome = await advance(attempt, operation, turn);
        if (outcome) return outcome;
      } catch (error) {
        const mayRetry = job.temporaryFiles.forgetLost(error)
          ? ++rewrites <= MAX_REWRITES
          : await isOutdated(error, job, operation, base, attempt);
        if (!(mayRetry || (await operation.recovers?.(error))) || plans >= maxPlans) throw error;
        if (attempt && !attempt.wasOvertaken && !isUrgent(attempt.transaction))
          turn.noteSetback(attempt.need);
        attempt = undefined;
        await job.temporaryFiles.sweep();
      }
    }
  } finally {
    onEnd();
    await job.temporaryFiles.sweep();
  }
}

/** Takes a planned transaction as far as it gets. Undefined if it is to go round again. */
async function advance(attempt: Attempt, operation: Operation, turn: Turn): Promise<Outcome | undefined> {
  const { transaction, job } = attempt;
  const { base, fragments, label, requirements } = transaction;
  const { sequencer } = job.table;
  const { preparation, joint } = operation;
  if (changesNothing(transaction) && !preparation) return confirm(attempt, operation);
  if (hasFragments(fragments)) assertAllowed(base, label !== "compact" && ownFiles(fragments).length > 0);

  const mayRebase = operation.base !== undefined;
  await attempt.screenNew();
  const takesTurns = !isUrgent(transaction) && !joint;
  const shared = !takesTurns ? undefined : await takeTurn(attempt, turn, mayRebase && !preparation);
  if (shared) return shared === "again" ? undefined : shared;
  if (!areMet(requirements, sequencer.timeline)) throw overtaken("the table has changed");
  if (attempt.isStale && !mayRebase) throw overtaken("another commit has changed its files");
  await attempt.judgeSuspects();

  // Asking now spares a rewrite that would have to be done again.
  const isDelayed = !isUrgent(transaction) && (preparation ? preparation.durationMs > 0 : attempt.hasRowWork);
  const blocker =
    isDelayed &&
    sequencer.reservations.blockerOf(turn.reservation, () => changesOf(transaction), attempt.cleared);
  if (blocker && !(preparation && blocker.kind === "prepared"))
    return yieldTo(blocker, attempt, turn, [], joint);
  if (preparation) return prepare(attempt, preparation, turn);

  const verdict = await attempt.submit(turn.reservation, joint);
  if (!("kind" in verdict)) return verdict;
  if (verdict.kind === "reserved") return yieldTo(verdict.by, attempt, turn, verdict.effect.changes, joint);
  attempt.wasOvertaken = true;
  if (takesTurns) turn.noteSetback(attempt.need);
  return undefined;
}

/** Waits for its files, if it must rewrite them or has been overtaken. With `mayShare`, it may be repaired with others. */
async function takeTurn(attempt: Attempt, turn: Turn, mayShare: boolean): ReturnType<Turn["take"]> {
  const { job } = attempt;
  // A first row check may be long, so it is made during a turn only where that lets several share it.
  const checksFirst = (): boolean => mayShare && attempt.isUnjudged && !turn.hasSetbacks;
  const isInDemand = (): boolean =>
    job.table.sequencer.reservations.isInDemand(turn.reservation, attempt.footprint);
  if (turn.hasSetbacks || (mayShare && attempt.hasRowWork && (!checksFirst() || isInDemand()))) {
    const shared = await turn.take(job, mayShare ? attempt.need : { ...attempt.need, work: undefined });
    if (shared) return shared;
    await attempt.screenNew();
  }
  if (!checksFirst()) return undefined;
  turn.pass();
  await attempt.judgeSuspects();
  return "again";
}

async function yieldTo(
  blocker: Reservation,
  attempt: Attempt,
  turn: Turn,
  updated: readonly FileChange[],
  joint: Joint | undefined,
): Promise<undefined> {
  const { work } = blocker;
  const wait = (): Promise<void> => turn.waitFor(blocker, attempt.job.signal);
  if (await passes(attempt, blocker, updated)) attempt.cleared.add(work);
  else if (joint) joint.yieldTo(wait);
  // The Prepare may in turn be waiting for what this plan holds.
  else if (attempt.job.temporaryFiles.holdsMore && blocker.kind === "prepared")
    throw overtaken("an epoch is being prepared");
  else await wait();
  return undefined;
}

/** A transaction that changes nothing is answered only from a snapshot that storage has confirmed as the newest. */
async function confirm(attempt: Attempt, { base, isBlind }: Operation): Promise<Outcome> {
  const { transaction, job } = attempt;
  const isConfirmed = !base && !isBlind;
  if (!isConfirmed) await job.table.sequencer.newest();
  // A statement that finds nothing to change may be looking at what its own first try did.
  const settled = job.table.ledger.obstacleTo(transaction.members);
  if (settled) throw settled;
  if (!isConfirmed) await attempt.catchUp();
  return { ...unchanged(attempt.snapshot.version), ...countsOf(transaction) };
}

/** Once it is reserved and valid, only a commit that bypasses this coordinator can refuse the transaction. */
async function prepare(attempt: Attempt, preparation: Preparation, turn: Turn): Promise<Outcome | undefined> {
  const { job, footprint, transaction } = attempt;
  const { sequencer } = job.table;
  try {
    if (preparation.durationMs > 0) {
      const threat = await threatTo(attempt, () => {
        turn.reservation.work = Object.assign(preparation.prepared(), { known: transaction });
        sequencer.reservations.keep(turn.reservation, "prepared", footprint, preparation.durationMs);
      });
      if (threat) return await turn.waitFor(threat, job.signal).then(() => undefined);
    }
    // A version that was on its way out before the reservation is among these.
    await sequencer.newest();
    await attempt.catchUp();
    await preparation.record(job);
    return unchanged(attempt.snapshot.version);
  } catch (error) {
    preparation.abandon();
    throw error;
  }
}

/** Whether a refusal only means that the table has moved on since the plan, and the operation may follow it. */
async function isOutdated(
  error: unknown,
  { table }: Job,
  operation: Operation,
  base: Snapshot,
  attempt: Attempt | undefined,
): Promise<boolean> {
  const { status, metadata } = toLakegateError(error);
  if (status === "ABORTED" && attempt) {
    const { requirements, members } = attempt.transaction;
    if (table.ledger.obstacleTo(members)) return false;
    if (metadata.stage === "plan" || !areMet(requirements, table.sequencer.timeline)) return true;
    if (!operation.base && table.head !== base) return true;
  }
  if (operation.base || !["ABORTED", "INVALID_ARGUMENT", "FAILED_PRECONDITION"].includes(status))
    return false;
  const newest = await table.sequencer.newest();
  return hasReason(error, "SNAPSHOT_TOO_OLD") && metadata.missing
    ? newest !== base
    : definitionConflict(base, newest)?.status === "ABORTED";
}

function overtaken(detail: string): LakegateError {
  return new LakegateError("CONCURRENT_TRANSACTION", `the commit was overtaken too often: ${detail}`, {
    metadata: { stage: "plan" },
  });
}
