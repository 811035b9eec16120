import { type Deferred, deferred, whileAnyWaits } from "../../../lib/deferred.ts";
import { hasReason } from "../../../lib/errors.ts";
import type { DataFile } from "../../../lib/table/file.ts";
import { joinRows, type SignedRows } from "../../../lib/tasks/rows.ts";
import { SETTINGS, settingOf } from "../tables/settings.ts";
import { commonOperation } from "./group.ts";
import { Litter } from "./litter.ts";
import type { OwnChange } from "./own-change.ts";
import type { Patience } from "./patience.ts";
import { liveHomes, locateRows } from "./rebase.ts";
import type { Committed, Job, Transaction } from "./transaction.ts";
import type { Validation } from "./validation.ts";

const MAX_TRANSACTIONS = 32;
/** A transaction that changes more rows than this is repaired alone. */
const MAX_ROWS = 10_000;

/** A transaction on its way through the commit path. */
export interface Attempt {
  readonly job: Job;
  readonly transaction: Transaction;
  readonly validation: Validation;
}

/** Commits a transaction that needs no repair, and whose net change is known. */
export type CommitJoint = (job: Job, transaction: Transaction, change: SignedRows) => Promise<Committed>;

interface Waiting extends Attempt {
  readonly change: OwnChange;
  /** Set once a repair has taken it along. Undefined sends it on alone. */
  outcome?: Deferred<Committed | undefined>;
}

/**
 * Under copy-on-write, transactions that wait to repair the same files would each rewrite them in turn. Here the one
 * whose turn it is takes the others along, if the row tier proves each independent of those ahead of it. Whatever
 * goes wrong with that, short of an unknown outcome, only sends each on alone.
 */
export class JointRepairs {
  readonly #waiting = new Set<Waiting>();

  get queueLength(): number {
    return this.#waiting.size;
  }

  /** Waits for the attempt's turn with its files. Undefined if it has that turn now, and has yet to commit. */
  async awaitTurn(attempt: Attempt, patience: Patience, commit: CommitJoint): Promise<Committed | undefined> {
    const { job, validation } = attempt;
    const change = mayJoin(attempt.transaction) ? await validation.ownChange() : undefined;
    const turn = (): Promise<void> => patience.beforeRepair(validation.claim.homes, job.signal);
    if (!change || change.removed.rowCount + change.added.rowCount > MAX_ROWS)
      return turn().then(() => undefined);

    const own: Waiting = { ...attempt, change };
    this.#waiting.add(own);
    // A caller that leaves is still held here while its rows are in use.
    await turn().catch(() => {});
    this.#waiting.delete(own);
    if (own.outcome) patience.release();
    else if (!job.signal.aborted) await this.#lead(own, commit);
    const committed = await own.outcome?.promise;
    if (!committed) job.signal.throwIfAborted();
    return committed;
  }

  async #lead(leader: Waiting, commit: CommitJoint): Promise<void> {
    const { homes } = leader.validation.claim;
    const room = Math.min(settingOf(leader.job.table.head, SETTINGS.maxGroupSize), MAX_TRANSACTIONS);
    const others = [...this.#waiting].filter(
      ({ job, validation }) =>
        !job.signal.aborted && [...validation.claim.homes].some((path) => homes.has(path)),
    );
    const party = [leader, ...others].slice(0, room);
    if (party.length < 2) return;
    for (const each of party) {
      this.#waiting.delete(each);
      each.outcome = deferred();
      // It may be a while before its owner looks.
      each.outcome.promise.catch(() => {});
    }
    let joined: Waiting[] = [];
    try {
      joined = await independent(await valid(party));
      if (joined.length < 2) return;
      const committed = await commitJointly(joined, commit);
      for (const each of joined) {
        each.outcome?.resolve({ ...committed, rebased: true, unusedFiles: unusedFilesOf(each) });
      }
    } catch (error) {
      if (hasReason(error, "OUTCOME_UNKNOWN")) for (const each of joined) each.outcome?.reject(error);
    } finally {
      for (const each of party) each.outcome?.resolve(undefined);
    }
  }
}

function mayJoin({ base, operation, amend, members }: Transaction): boolean {
  return (
    ["delete", "update", "merge"].includes(operation) &&
    !amend &&
    members.length === 1 &&
    base.layout.changeFolder === undefined &&
    settingOf(base, SETTINGS.tier) === "row"
  );
}

/** Those that are valid at the head. One that is refused hears so. */
async function valid(party: readonly Waiting[]): Promise<Waiting[]> {
  const head = party[0]?.job.table.head;
  await Promise.all(party.map(({ validation, outcome }) => validation.catchUp().catch(outcome?.reject)));
  return party.filter(({ validation }) => validation.snapshot === head);
}

/** Those that would still be valid if all ahead of them had committed. */
async function independent(party: readonly Waiting[]): Promise<Waiting[]> {
  const paths = party.map(({ transaction }) => transaction.intent.added.map(({ path }) => path));
  const verdicts = await Promise.all(
    party.map(async ({ validation }, index) => {
      const taken = new Set(paths.slice(0, index).flat());
      if (paths[index]?.some((path) => taken.has(path))) return false;
      return index === 0 || validation.survives(party.slice(0, index).map(({ change }) => change));
    }),
  );
  return party.filter((_, index) => verdicts[index]);
}

/** A transaction's own files can stay only if they carry over no row. */
function keepsFiles({ change }: Waiting): boolean {
  return change.cancelledRows === 0;
}

function unusedFilesOf(each: Waiting): string[] {
  return keepsFiles(each) ? [] : each.transaction.intent.added.map(({ path }) => path);
}

function commitJointly(party: readonly Waiting[], commit: CommitJoint): Promise<Committed> {
  const { job: first, validation, transaction } = party[0] as Waiting;
  const { table } = first;
  const base = validation.snapshot;
  const change = {
    removed: joinRows(party.map((each) => each.change.removed)),
    added: joinRows(party.map((each) => each.change.added)),
  };
  const homes = new Map<string, DataFile>(
    party.flatMap((each) => liveHomes(each.validation).map((file) => [file.path, file] as const)),
  );
  const run = async (job: Job): Promise<Committed> => {
    const intent = {
      added: party.filter(keepsFiles).flatMap((each) => each.transaction.intent.added),
      removed: [],
      thinned: await locateRows(job, base, change.removed, [...homes.values()]),
      rows: joinRows(
        party.map((each) => (keepsFiles(each) ? each.transaction.intent.rows : each.change.added)),
      ),
    };
    const members = party.flatMap((each) => {
      const unusedFiles = unusedFilesOf(each);
      return each.transaction.members.map((member) =>
        unusedFiles.length > 0 ? { ...member, unusedFiles } : member,
      );
    });
    const reads = party.flatMap((each) => each.validation.claim.reads);
    const operation = commonOperation(party.map((each) => each.transaction.operation));
    return commit(
      job,
      { base, reads, isolation: "serializable", intent, mode: transaction.mode, operation, members },
      change,
    );
  };
  const litter = new Litter(
    table.context,
    table.location,
    party.map(({ job }) => job.litter),
  );
  return whileAnyWaits(
    party.map(({ job }) => job.signal),
    (signal) => litter.after(() => run({ table, signal, litter })),
  );
}
