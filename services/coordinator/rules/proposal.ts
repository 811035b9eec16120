import { LakegateError } from "../../../lib/errors.ts";
import type { Commit, FileEdits } from "../../../lib/table/change.ts";
import { overwrittenBy } from "../../../lib/table/commit-record.ts";
import { asDataFile, type DataFile } from "../../../lib/table/file.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { definitionObstacle } from "./definition.ts";
import { type Footprint, isBlind, screen, type Winner } from "./tiers.ts";
import { holds, type Transaction } from "./transaction.ts";

/** A transaction whose files are written, as the sequencer takes it. */
export interface Proposal {
  readonly transaction: Transaction;
  /** The newest snapshot at which it is known to be valid. */
  readonly validAt: Snapshot;
  readonly footprint: Footprint;
  readonly edits: FileEdits;
}

/** Other engines trust a version's labels, so only transactions of one kind share it. */
export function kindOf({
  edits,
  footprint,
  transaction: { label },
}: Proposal): "compact" | "feeding" | "removing" | "adding" | "blind" {
  if (label === "compact") return "compact";
  // Readers of a version that has change files use nothing else.
  if (edits.changeFiles?.length) return "feeding";
  if (edits.removed.length + edits.masked.length > 0) return "removing";
  return isBlind(footprint) && label === "append" ? "blind" : "adding";
}

export function touchedFiles({ removed, masked }: FileEdits): DataFile[] {
  return [...removed, ...masked.map(({ file }) => file)];
}

/** The proposal as others would see it once committed. */
export function asWinner(proposal: Proposal): Winner {
  const { added, removed, masked } = proposal.edits;
  const kind = kindOf(proposal);
  const changes = [
    ...added.map((file) => ({ after: asDataFile(file) })),
    ...removed.map((before) => ({ before })),
    ...masked.map(({ file }) => ({ before: file, after: file })),
  ];
  return { changes, blindAppend: kind === "blind", record: { rowsUnchanged: kind === "compact" } };
}

/** Whether it must be validated again. `winners` gives the commits since `validAt`, if they are known. */
export function isOvertaken(
  { transaction, footprint, edits }: Proposal,
  head: Snapshot,
  winners: () => readonly Commit[] | undefined,
): boolean {
  if (definitionObstacle(transaction, head)) return true;
  if (isBlind(footprint)) return false;
  const isHarmless = winners()?.every(
    (commit) => overwrittenBy(commit.record) === undefined && screen(footprint, commit).kind === "harmless",
  );
  return !isHarmless || !touchedFiles(edits).every((file) => holds(head, file));
}

export function doubledFile({ added }: FileEdits, head: Snapshot): LakegateError | undefined {
  const live = added.find(({ path }) => head.files.get(path));
  return live && new LakegateError("ALREADY_EXISTS", `${live.path} is already in the table`);
}
