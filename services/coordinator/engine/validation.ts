import { LakegateError, present, toLakegateError } from "../../../lib/errors.ts";
import type { Commit } from "../../../lib/table/change.ts";
import { overwrittenBy } from "../../../lib/table/commit-record.ts";
import type { FileChange } from "../../../lib/table/file.ts";
import type { Step } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { NO_ROWS } from "../../../lib/tasks/rows.ts";
import type { NetChange } from "../../../lib/tasks/tasks.ts";
import { conflictError, historyMissing, TIERS, type Tier } from "../rules/conflicts.ts";
import { definitionObstacle } from "../rules/definition.ts";
import { type Footprint, follow, footprintOf, isBlind, type Suspicion, screen } from "../rules/tiers.ts";
import type { Transaction } from "../rules/transaction.ts";
import { askRowTier, imagePairs, netChanges } from "./row-tier.ts";
import type { Job } from "./table.ts";

/** How many winners wait for one row check. */
const MAX_SUSPECTS = 1_000;

/** Where one transaction stands with its winners, each of which is judged once. */
export class Validation {
  readonly job: Job;
  readonly transaction: Transaction;
  footprint: Footprint;
  /** The transaction is valid up to here, if the row tier clears the suspects. */
  snapshot: Snapshot;
  suspects: (Suspicion & { readonly winner: Commit })[] = [];
  /** Its net change to rows, once that has been needed. */
  change: NetChange | undefined;
  /** The deepest tier that it took to clear a winner. */
  tier: Tier | undefined;
  wasJudged = false;

  constructor(job: Job, transaction: Transaction) {
    this.job = job;
    this.transaction = transaction;
    this.footprint = footprintOf(transaction);
    this.snapshot = transaction.base;
    this.change = transaction.change;
  }

  /** Judges the commits that this coordinator knows of by now. Throws the first conflict. */
  async catchUp(): Promise<void> {
    await this.screenNew();
    await this.judgeSuspects();
  }

  /** Takes the commits that this coordinator knows of by now down the metadata tiers. */
  async screenNew(): Promise<void> {
    const { table } = this.job;
    if (isBlind(this.footprint)) return this.#advance(table.head, []);
    for await (const { snapshot, steps } of table.runsAfter(this.snapshot)) {
      this.#advance(snapshot, steps);
      if (this.suspects.length >= MAX_SUSPECTS) await this.judgeSuspects();
    }
  }

  /** Counts the winners that the sequencer has cleared. */
  noteClearedBefore(version: bigint): void {
    const steps = isBlind(this.footprint)
      ? []
      : this.job.table.sequencer.timeline.stepsAfter(this.snapshot.version);
    for (const { commit } of steps ?? []) if (commit.version < version) this.#screen(commit);
  }

  #advance(snapshot: Snapshot, steps: readonly Step[]): void {
    const { base, label, orderedThrough } = this.transaction;
    if (snapshot.redirect && label !== "alter") snapshot.assertWritable({ removesRows: false });
    // The rules of the table come first: no row can be compared across a change of them.
    for (const step of [...steps, { snapshot, commit: undefined }]) {
      const conflict = definitionObstacle(this.transaction, step.snapshot, step.commit);
      if (conflict) throw conflict;
    }
    // What it read, or was checked against, may have been a version that another engine has since overwritten.
    const isInDoubt = steps.some(
      ({ commit }) => this.snapshot.version >= (overwrittenBy(commit.record) ?? Infinity),
    );
    if (isInDoubt && orderedThrough === undefined) throw historyMissing(base.version);
    for (const { commit } of steps) this.#screen(commit);
    this.snapshot = snapshot;
  }

  #screen(winner: Commit): void {
    const screening = screen(this.footprint, winner);
    this.footprint = follow(this.footprint, winner);
    const tier = screening.kind === "harmless" ? screening.tier : "row";
    if (TIERS.indexOf(tier) >= TIERS.indexOf(this.tier ?? tier)) this.tier = tier;
    if (screening.kind === "suspect" && !wasOrderedWith(this.transaction, winner))
      this.suspects.push({ ...screening, winner });
  }

  /** Throws the first conflict. */
  async judgeSuspects(): Promise<void> {
    const [conflict] = await judge(this.job, [this]);
    if (conflict) throw conflict;
  }
}

function wasOrderedWith({ orderedThrough }: Transaction, { version, record }: Commit): boolean {
  if (orderedThrough === undefined || !record) return false;
  return version <= orderedThrough || record.members.some(({ redoOf }) => redoOf !== undefined);
}

/** Finds the net changes that these transactions, all of one definition, still lack. */
export async function findChanges(job: Job, validations: readonly Validation[]): Promise<NetChange[]> {
  const lacking = validations.filter(({ change }) => !change);
  const layout = lacking[0]?.transaction.definition.layout;
  const found = layout
    ? await netChanges(
        job,
        layout,
        lacking.map(({ transaction }) => transaction.fragments),
      )
    : [];
  for (const [index, each] of lacking.entries()) {
    each.change = present(found[index], "a net change");
    each.job.temporaryFiles.addParts([...each.change.removed.parts, ...each.change.added.parts]);
  }
  return validations.map(({ change }) => change as NetChange);
}

/** Takes each transaction to the head, and gives that with what refuses each so far. */
export async function screenAll(
  job: Job,
  validations: readonly Validation[],
): Promise<{ head: Snapshot; errors: Map<Validation, LakegateError> }> {
  const errors = new Map<Validation, LakegateError>();
  for (;;) {
    const { head } = job.table;
    const behind = validations.filter((each) => each.snapshot !== head && !errors.has(each));
    if (behind.length === 0) return { head, errors };
    await Promise.all(
      behind.map((each) =>
        each.screenNew().catch((error: unknown) => errors.set(each, toLakegateError(error))),
      ),
    );
  }
}

/**
 * Takes the suspects of all these transactions to the row tier in one check, and gives each one's conflict. With
 * `inOrder`, each must also survive the ones before it, or is `dependent`.
 */
export async function judge(
  job: Job,
  validations: readonly Validation[],
  inOrder = false,
): Promise<(LakegateError | "dependent" | undefined)[]> {
  const suspected = new Map<bigint, { winner: Commit; changes: Map<string, FileChange> }>();
  for (const { winner, changes } of validations.flatMap(({ suspects }) => suspects)) {
    const all = suspected.get(winner.version) ?? { winner, changes: new Map() };
    for (const change of changes) all.changes.set((change.before ?? change.after)?.path, change);
    suspected.set(winner.version, all);
  }
  const ahead = inOrder ? validations.slice(0, -1) : [];
  if (suspected.size + ahead.length === 0) return validations.map(() => undefined);
  const committed = [...suspected.values()].sort((left, right) =>
    Number(left.winner.version - right.winner.version),
  );
  const indexOf = new Map(committed.map(({ winner }, index) => [winner.version, index]));
  const { definition } = present(validations[0], "a transaction").transaction;

  const mayLoseOwnRows = ({ footprint, suspects }: Validation): boolean =>
    inOrder ||
    (footprint.paths.size > 0 && suspects.some(({ changes }) => changes.some(({ before }) => before)));
  const answer = await askRowTier(job, definition, async (limited) => {
    await findChanges(limited, validations.filter(mayLoseOwnRows));
    const winners = committed.map(({ winner, changes }) => ({
      changes: imagePairs(changes.values()),
      known: job.table.knownChanges.of(winner, definition.layout),
    }));
    const transactions = validations.map(({ footprint: { reads }, suspects, change }, place) => ({
      reads,
      ownRows: change?.removed ?? NO_ROWS,
      winners: [
        ...suspects.map(({ winner, checksReads }) => ({
          index: indexOf.get(winner.version) as number,
          checksReads,
        })),
        ...ahead
          .slice(0, place)
          .map((_, index) => ({ index: committed.length + index, checksReads: reads.length > 0 })),
      ],
    }));
    return {
      winners: [...winners, ...ahead.map(({ change }) => ({ changes: [], known: change }))],
      transactions,
    };
  });
  // Each has a budget of its own, alone.
  if (typeof answer === "string" && validations.length > 1)
    throw new LakegateError("LIMIT_EXCEEDED", `a shared row check ended with ${answer}`);

  return validations.map((validation, index) => {
    if (typeof answer === "string") {
      const doubted = validation.suspects.find(({ verdict }) => verdict);
      if (doubted?.verdict) return conflictError(doubted.winner, { ...doubted.verdict, fallback: answer });
    }
    const finding = typeof answer === "string" ? undefined : answer[index];
    const winner = finding && committed[finding.winner]?.winner;
    if (finding && winner) {
      const read = finding.read === undefined ? undefined : validation.footprint.reads[finding.read];
      return conflictError(winner, { ...finding, read, tier: "row" });
    }
    validation.suspects = [];
    validation.wasJudged = true;
    return finding && "dependent";
  });
}
