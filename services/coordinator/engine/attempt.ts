import { hasReason, toLakegateError } from "../../../lib/errors.ts";
import { newFilesOf } from "../../../lib/table/file-presence.ts";
import { touchedFiles } from "../rules/proposal.ts";
import { liveFiles, WHOLE_TABLE } from "../rules/tiers.ts";
import { countsOf, holds, ownFiles, withUnused } from "../rules/transaction.ts";
import { compact, type Materialized, materialize } from "./materialize.ts";
import type { Joint, Need, Outcome } from "./operation.ts";
import { rebase } from "./rebase.ts";
import { Repair } from "./repairs.ts";
import type { Reservation } from "./reservations.ts";
import type { Verdict } from "./sequencer.ts";
import { Validation } from "./validation.ts";

/** How often files that were lost before their commit are written again. */
export const MAX_REWRITES = 20;

/** One planned transaction on its way to a version. */
export class Attempt extends Validation {
  /** The prepared work whose rows it is known to leave alone. */
  readonly cleared = new Set<unknown>();
  /** The sequencer has turned it back. */
  wasOvertaken = false;
  #written: (Materialized & { readonly rebased: boolean }) | undefined;
  #rewrites = 0;

  /** Whether a winner has replaced one of its files, or changed that file's deletes. */
  get isStale(): boolean {
    return !ownFiles(this.transaction.fragments).every((file) => holds(this.snapshot, file));
  }

  /** Whether it has yet to rewrite or mask files, which only one at a time can do to any purpose. */
  get hasRowWork(): boolean {
    return !this.#isWritten && (this.transaction.fragments.thinned.length > 0 || this.isStale);
  }

  /** Whether it has yet to face the row tier for the first time. */
  get isUnjudged(): boolean {
    return this.suspects.length > 0 && !this.wasJudged;
  }

  get need(): Need {
    const { paths, reads } = this.footprint;
    const needsHead = this.transaction.requirements.some(({ kind }) => kind === "head");
    return {
      paths,
      reads: needsHead ? [WHOLE_TABLE] : reads,
      work: this.hasRowWork ? Repair.of(this) : undefined,
    };
  }

  /** Rebases it if need be, writes its files, and hands it to the sequencer. */
  async submit(
    reservation: Reservation,
    joint?: Joint,
  ): Promise<Outcome | Exclude<Verdict, { kind: "committed" }>> {
    const { table, signal, temporaryFiles } = this.job;
    const written = (this.#isWritten && this.#written) || (await this.#write());
    this.#written = written;
    const { edits, rewritten, rebased } = written;
    const used = new Set(edits.added.map(({ path }) => path));
    const unused = this.transaction.fragments.added.map(({ path }) => path).filter((path) => !used.has(path));
    const whole = joint ? await joint.ready(this.snapshot) : this.transaction;
    if (!whole) return { kind: "overtaken" };
    const transaction = withUnused(whole, unused);
    const gate = joint && (() => joint.decide(transaction, edits).then(() => temporaryFiles.keep(edits)));
    const { snapshot: validAt, footprint, cleared } = this;
    const submission = { transaction, validAt, footprint, edits, reservation, cleared, gate };
    const verdict = await table.sequencer
      .submit(submission, signal)
      .catch((error: unknown) => this.#recover(error, written));
    if (verdict.kind !== "committed") return verdict;

    const { version, step, state, isAlone, effect } = verdict;
    temporaryFiles.keep(edits);
    if (step && isAlone && this.change && effect.changes.length === 0) {
      table.knownChanges.note(step.commit, transaction.definition.layout, this.change);
    }
    this.noteClearedBefore(version);
    table.countRewrite(rewritten);
    const newFiles = [...used, ...effect.paths];
    return {
      version,
      step,
      state,
      rebased,
      rewritten,
      newFiles,
      unusedFiles: unused,
      tier: this.tier,
      ...countsOf(transaction),
    };
  }

  get #isWritten(): boolean {
    return (
      this.#written !== undefined &&
      touchedFiles(this.#written.edits).every((file) => holds(this.snapshot, file))
    );
  }

  async #write(): Promise<Materialized & { rebased: boolean }> {
    const { job, isStale } = this;
    const { fragments, mode, label, definition, decided } = this.transaction;
    if (decided) return { edits: decided, rewritten: { files: 0, rows: 0, bytes: 0 }, rebased: false };
    const written =
      isStale && label === "compact"
        ? await compact(job, definition.layout, liveFiles(this.footprint, this.snapshot))
        : await materialize(job, definition.layout, isStale ? await rebase(this) : fragments, mode, label);
    return { ...written, rebased: isStale };
  }

  /** A vacuum with a short retention may take what was just written for garbage. That is written again. */
  async #recover(error: unknown, { edits }: Materialized): Promise<Verdict> {
    const { table, temporaryFiles } = this.job;
    if (toLakegateError(error).reason === "OUTCOME_UNKNOWN") temporaryFiles.keep(edits);
    const file = hasReason(error, "FILE_VACUUMED", "BAD_FILE") ? error.metadata.file : undefined;
    if (file === undefined) throw error;
    const isAtFault = ({ path }: { path: string }): boolean => path === file;
    const isWrittenHere =
      newFilesOf(edits).some(isAtFault) && !this.transaction.fragments.added.some(isAtFault);
    if (isWrittenHere && ++this.#rewrites <= MAX_REWRITES) {
      this.#written = undefined;
      return { kind: "overtaken" };
    }
    if (hasReason(error, "BAD_FILE")) await table.sequencer.vacuumLists.assertUnlisted([file]);
    throw error;
  }
}
