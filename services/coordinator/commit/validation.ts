import { watching } from "../../../lib/deferred.ts";
import { hasReason, present } from "../../../lib/errors.ts";
import type { Commit } from "../../../lib/table/change.ts";
import { overwrittenBy } from "../../../lib/table/commit-record.ts";
import { referenceTo } from "../../../lib/table/file.ts";
import type { Step } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { NO_ROWS, type SignedRows } from "../../../lib/tasks/rows.ts";
import type { Finding } from "../../../lib/tasks/tasks.ts";
import { Claim, type Screening } from "../conflict/claim.ts";
import {
  clashError,
  definitionConflict,
  type Fallback,
  historyMissing,
  TIERS,
  type Tier,
} from "../conflict/conflict.ts";
import { SETTINGS, settingOf } from "../tables/settings.ts";
import { netChange, type OwnChange } from "./own-change.ts";
import { type Job, ownFiles, type Transaction } from "./transaction.ts";

type Suspect = Extract<Screening, { kind: "suspect" }> & { readonly winner: Commit };

/** How many winners one row check reads. */
const WINNERS_PER_CHECK = 64;

/** Judges the winners of one transaction, each once, as they come. */
export class Validation {
  readonly claim: Claim;
  readonly #job: Job;
  readonly #transaction: Transaction;
  #snapshot: Snapshot;
  #ownChange: OwnChange | undefined;
  #deepestTier: Tier | undefined;

  constructor(job: Job, transaction: Transaction) {
    const { base, reads, isolation, intent, operation } = transaction;
    this.#job = job;
    this.#transaction = transaction;
    this.#snapshot = base;
    this.claim = new Claim({
      layout: base.layout,
      reads,
      isolation,
      ownFiles: ownFiles(intent),
      removesRows: operation !== "compact",
      deepestTier: settingOf(base, SETTINGS.tier),
    });
  }

  /** The newest snapshot at which the transaction is known to be valid. */
  get snapshot(): Snapshot {
    return this.#snapshot;
  }

  /** The deepest tier that it took to clear a winner. Undefined if there was none. */
  get deepestTier(): Tier | undefined {
    return this.#deepestTier;
  }

  async ownChange(signal = this.#job.signal): Promise<OwnChange> {
    this.#ownChange ??= await netChange({ ...this.#job, signal }, this.#transaction);
    return this.#ownChange;
  }

  /** Whether it would stay valid if these changes were committed next. */
  async survives(changes: readonly SignedRows[]): Promise<boolean> {
    const { reads } = this.claim;
    const winners = changes.map((_, index) => ({ index, checksReads: reads.length > 0 }));
    const input = {
      layout: this.#snapshot.layout,
      winners: changes.map((known) => ({ changes: [], known })),
      transactions: [{ winners, reads, ownRows: (await this.ownChange()).removed }],
      maxBytes: 1,
    };
    this.#noteTier("row");
    return (await this.#job.table.context.tasks.run("check", input, this.#job.signal))[0] === undefined;
  }

  /** Leaves its change, if that is known, to those who must judge the version that it made alone. */
  bequeath(version: bigint, change: SignedRows | undefined = this.#ownChange): void {
    const { sequencer, knownChanges } = this.#job.table;
    if (!change || this.#transaction.amend) return;
    const steps = sequencer.timeline.stepsAfter(this.#snapshot.version);
    const commit = steps?.find((step) => step.commit.version === version)?.commit;
    if (commit) knownChanges.note(commit, change);
  }

  /** Judges the commits that this coordinator knows of by now. Throws the first conflict. */
  async catchUp(): Promise<void> {
    const { table } = this.#job;
    if (this.claim.isEmpty) return this.#advance(table.head, []);
    for await (const { snapshot, steps } of table.runsAfter(this.#snapshot))
      await this.#advance(snapshot, steps);
  }

  async #advance(snapshot: Snapshot, steps: readonly Step[]): Promise<void> {
    const { base } = this.#transaction;
    if (snapshot.redirect) snapshot.assertWritable({ removesRows: false });
    // The rules of the table come first: no row can be compared across a change of them.
    for (const step of [...steps, { snapshot, commit: undefined }]) {
      const conflict = definitionConflict(base, step.snapshot, step.commit);
      if (conflict) throw conflict;
    }
    // What it read, or was checked against, may have been a version that another engine has since overwritten.
    for (const { commit } of steps) {
      const isInDoubt = this.#snapshot.version >= (overwrittenBy(commit.record) ?? Infinity);
      if (isInDoubt && !this.#transaction.wasOrderedWith) throw historyMissing(base.version);
    }
    const suspects = this.#screen(steps);
    for (let start = 0; start < suspects.length; start += WINNERS_PER_CHECK) {
      await this.#judge(suspects.slice(start, start + WINNERS_PER_CHECK));
    }
    this.#snapshot = snapshot;
  }

  /** Counts winners that the sequencer has cleared. */
  noteClearedBefore(version: bigint): void {
    if (this.claim.isEmpty) return;
    const steps = this.#job.table.sequencer.timeline.stepsAfter(this.#snapshot.version) ?? [];
    this.#screen(steps.filter(({ commit }) => commit.version < version));
  }

  #screen(steps: readonly Step[]): Suspect[] {
    return steps.flatMap(({ commit }) => {
      const screening = this.claim.screen(commit);
      this.claim.follow(commit);
      this.#noteTier(screening.kind === "harmless" ? screening.tier : "row");
      return screening.kind === "suspect" && !this.#transaction.wasOrderedWith?.(commit)
        ? [{ ...screening, winner: commit }]
        : [];
    });
  }

  #noteTier(tier: Tier): void {
    if (TIERS.indexOf(tier) >= TIERS.indexOf(this.#deepestTier ?? tier)) this.#deepestTier = tier;
  }

  async #judge(suspects: readonly Suspect[]): Promise<void> {
    const answer = await this.#askRowTier(suspects);
    if (typeof answer === "object") {
      const read = answer.read === undefined ? undefined : this.claim.reads[answer.read];
      throw clashError(present(suspects[answer.winner], "a winner").winner, { ...answer, read, tier: "row" });
    }
    if (answer === undefined) return;
    const { context, label } = this.#job.table;
    context.metrics.rowTierFallbacks.inc({ table: label, cause: answer });
    const doubted = suspects.find(({ verdict }) => verdict);
    if (doubted?.verdict) throw clashError(doubted.winner, { ...doubted.verdict, fallback: answer });
  }

  async #askRowTier(suspects: readonly Suspect[]): Promise<Finding | Fallback | undefined> {
    const { base } = this.#transaction;
    const { table, signal } = this.#job;
    if (settingOf(base, SETTINGS.tier) !== "row") return "disabled";
    const limit = new AbortController();
    const stopTimer = table.context.environment.after(settingOf(base, SETTINGS.rowTierTimeoutMs), () =>
      limit.abort(),
    );
    try {
      return await watching(signal, this.#check(suspects, limit.signal), () => limit.abort());
    } catch (error) {
      signal.throwIfAborted();
      // A conflict would tell the caller to redo what cannot succeed.
      if (hasReason(error, "TABLE_CORRUPT") && error.metadata.missing) throw error;
      if (limit.signal.aborted) return "timeout";
      table.context.logger.warn({ err: error, table: table.name }, "the row check failed");
      return "error";
    } finally {
      stopTimer();
    }
  }

  async #check(suspects: readonly Suspect[], signal: AbortSignal): Promise<Finding | Fallback | undefined> {
    const mayLoseOwnRows =
      this.claim.homes.size > 0 && suspects.some(({ changes }) => changes.some(({ before }) => before));
    const winners = suspects.map(({ changes, winner }) => ({
      changes: changes.map(({ before, after }) => ({
        before: before && referenceTo(before),
        after: after && referenceTo(after),
      })),
      known: this.#job.table.knownChanges.of(winner),
    }));
    const ownRows = mayLoseOwnRows ? (await this.ownChange(signal)).removed : NO_ROWS;
    const { base } = this.#transaction;
    const judged = suspects.map(({ checksReads }, index) => ({ index, checksReads }));
    const transactions = [{ reads: this.claim.reads, ownRows, winners: judged }];
    const input = {
      layout: base.layout,
      winners,
      transactions,
      maxBytes: settingOf(base, SETTINGS.rowTierMaxBytes),
    };
    const found = await this.#job.table.context.tasks.run("check", input, signal);
    return found === "over_budget" ? found : found[0];
  }
}
