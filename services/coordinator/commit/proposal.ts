import type { Amendment, FileEdits, Operation } from "../../../lib/table/change.ts";
import type { CommitMember } from "../../../lib/table/commit-record.ts";
import { asDataFile, type DataFile, type FileChange, haveSameDeletes } from "../../../lib/table/file.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Claim, Winner } from "../conflict/claim.ts";
import type { Reservation } from "./reservations.ts";

export const NO_EDITS: FileEdits = { added: [], removed: [], masked: [] };

/**
 * Gives what else a transaction's version holds, or throws to refuse it. It is called in the sequencer with the
 * snapshot that the version will follow, anew after each lost race. Such a transaction has a version to itself.
 */
export type Amend = (head: Snapshot) => Amendment;

/** A transaction that is valid at `base` and whose files are written. */
export interface Proposal {
  readonly base: Snapshot;
  readonly edits: FileEdits;
  readonly claim: Claim;
  readonly operation: Operation;
  readonly members: readonly CommitMember[];
  readonly reservation?: Reservation | undefined;
  readonly amend?: Amend | undefined;
}

export type Verdict =
  | { readonly kind: "committed"; readonly version: bigint; readonly isAlone: boolean }
  /** Commits came between that metadata cannot clear, or that changed its files. */
  | { readonly kind: "overtaken" };

/** Other engines trust a version's labels, so only transactions of one kind share it. */
export function kindOf({
  edits,
  claim,
  operation,
}: Proposal): "compact" | "feeding" | "removing" | "adding" | "blind" {
  if (operation === "compact") return "compact";
  // Readers of a version that has change files use nothing else.
  if (edits.changeFiles?.length) return "feeding";
  if (edits.removed.length + edits.masked.length > 0) return "removing";
  return claim.isEmpty && operation === "append" ? "blind" : "adding";
}

export function touchedFiles({ removed, masked }: FileEdits): DataFile[] {
  return [...removed, ...masked.map(({ file }) => file)];
}

/** Whether the snapshot holds the file with just these deletes. */
export function holds(snapshot: Snapshot, file: DataFile): boolean {
  const current = snapshot.files.get(file.path);
  return current !== undefined && haveSameDeletes(current, file);
}

const asWinners = new WeakMap<Proposal, Winner>();

/** The proposal as those behind it in a group would see it once committed. */
export function asWinner(proposal: Proposal): Winner {
  let winner = asWinners.get(proposal);
  if (!winner) {
    const { added, removed, masked } = proposal.edits;
    const changes: FileChange[] = [
      ...added.map((file) => ({ after: asDataFile(file) })),
      ...removed.map((before) => ({ before })),
      ...masked.map(({ file }) => ({ before: file, after: file })),
    ];
    const kind = kindOf(proposal);
    winner = { changes, blindAppend: kind === "blind", record: { rowsUnchanged: kind === "compact" } };
    asWinners.set(proposal, winner);
  }
  return winner;
}
