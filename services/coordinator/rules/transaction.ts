import type { Alteration } from "../../../lib/table/alteration.ts";
import type { FileEdits, Label } from "../../../lib/table/change.ts";
import type { CommitMember, CommitRecord } from "../../../lib/table/commit-record.ts";
import { type DataFile, type FileChange, haveSameDeletes, type NewFile } from "../../../lib/table/file.ts";
import type { SizedFile } from "../../../lib/table/file-presence.ts";
import type { Positions } from "../../../lib/table/positions.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Isolation, Snapshot, WriteMode } from "../../../lib/table/snapshot.ts";
import { NO_ROWS, type Read, type TableRows } from "../../../lib/tasks/rows.ts";
import type { RowCounts } from "../../../lib/tasks/statement.ts";
import type { NetChange } from "../../../lib/tasks/tasks.ts";
import type { Position, WriterIdentity } from "./writer-property.ts";

/** What a transaction does to the rows of one snapshot. No path occurs twice. */
export interface Fragments {
  readonly added: readonly NewFile[];
  /** Files that lose all their live rows. */
  readonly removed: readonly DataFile[];
  /** Files that lose some live rows, by a rewrite or by deletes as the write mode says. */
  readonly thinned: readonly { readonly file: DataFile; readonly positions: Positions }[];
  /** New rows that are in no file yet. */
  readonly rows: TableRows;
}

export const NO_FRAGMENTS: Fragments = { added: [], removed: [], thinned: [], rows: NO_ROWS };

/** What a version holds besides fragments. A transaction that has any gets a version to itself. */
export type Update =
  | { readonly kind: "alter"; readonly alterations: readonly Alteration[] }
  /** With no position, the writer is removed. */
  | { readonly kind: "writer"; readonly writer: WriterIdentity; readonly position: Position | undefined }
  /** It never goes back. */
  | { readonly kind: "app-version"; readonly appId: string; readonly version: bigint }
  | { readonly kind: "restore"; readonly target: Snapshot }
  /** Files of keys, which hide the stored rows that have them. */
  | { readonly kind: "equality-deletes"; readonly keys: readonly Field[]; readonly files: readonly NewFile[] }
  | { readonly kind: "reserve"; readonly reserves: CommitRecord["reserves"] }
  /** The version's metadata tells nothing of the files that have left the table. */
  | { readonly kind: "scrub" }
  /** A commit in the format's own protocol, with what it does to the snapshot that it requires as the head. */
  | {
      readonly kind: "catalog";
      readonly request: object;
      readonly changes: readonly FileChange[];
      readonly files: readonly SizedFile[];
    };

/** What must hold of the version that a transaction follows. If it does not, the transaction is planned again. */
export type Requirement =
  | { readonly kind: "head"; readonly snapshot: Snapshot }
  | { readonly kind: "property"; readonly key: string; readonly value: string | undefined }
  /** The timeline has counted no further barrier. */
  | { readonly kind: "barriers"; readonly count: number }
  /** The table lacks the epoch, and knows the writer's name in `generation`. */
  | {
      readonly kind: "epoch";
      readonly writer: WriterIdentity;
      readonly epoch: number;
      readonly generation: number | undefined;
    };

export interface Transaction {
  /** The snapshot that it read. */
  readonly base: Snapshot;
  /** The snapshot whose layout its rows and files have: `base`, unless the table gains columns. */
  readonly definition: Snapshot;
  readonly reads: readonly Read[];
  readonly isolation: Isolation;
  readonly fragments: Fragments;
  /** The fragments' net change to rows, if it is at hand. */
  readonly change?: NetChange | undefined;
  readonly mode: WriteMode;
  /** With `compact`, the added files hold exactly the removed files' live rows. */
  readonly label: Label;
  readonly updates: readonly Update[];
  readonly requirements: readonly Requirement[];
  readonly members: readonly CommitMember[];
  /** It may follow changes of definition that are compatible with `base`. Others follow none. */
  readonly followsCompatible?: boolean;
  /** For one that is committed again: Lakegate's commits up to this version were ordered with it before. */
  readonly orderedThrough?: bigint;
  /** The id of the lock that its updates end. No other transaction follows a locked version. */
  readonly unlocks?: string;
  /** In place of fragments: edits that were checked under that lock, and that nothing may refuse any more. */
  readonly decided?: FileEdits;
}

/** A transaction on `base` that reads and does nothing but what is given. */
export function transactionOn(base: Snapshot, given: Partial<Transaction>): Transaction {
  return {
    base,
    definition: base,
    reads: [],
    isolation: "serializable",
    fragments: NO_FRAGMENTS,
    mode: "copy-on-write",
    label: "empty",
    updates: [],
    requirements: [],
    members: [],
    ...given,
  };
}

/** The files that it takes rows from. */
export function ownFiles({ removed, thinned }: Fragments): DataFile[] {
  return [...removed, ...thinned.map(({ file }) => file)];
}

export function hasFragments({ added, removed, thinned, rows }: Fragments): boolean {
  return added.length + removed.length + thinned.length + rows.rowCount > 0;
}

/** Such a transaction is validated all the same, but makes no version. One labelled `empty` wants just the version. */
export function changesNothing({ fragments, updates, label }: Transaction): boolean {
  return !hasFragments(fragments) && updates.length === 0 && label !== "empty" && label !== "vacuum";
}

/** It mends an overwritten version. */
export function isRedo({ members }: Transaction): boolean {
  return members.some(({ redoOf }) => redoOf !== undefined);
}

/** Other commits wait for it, so it waits for none of them. */
export function isUrgent(transaction: Transaction): boolean {
  return transaction.decided !== undefined || isRedo(transaction);
}

/** Whether the snapshot holds the file with just these deletes. */
export function holds(snapshot: Snapshot, file: DataFile): boolean {
  const current = snapshot.files.get(file.path);
  return current !== undefined && haveSameDeletes(current, file);
}

/** The rows that its first member changes, as far as that says. */
export function countsOf({ members: [first] }: Pick<Transaction, "members">): RowCounts {
  const { rowsInserted = 0, rowsUpdated = 0, rowsDeleted = 0 } = first ?? {};
  return { rowsInserted, rowsUpdated, rowsDeleted };
}

/** Its members name the files that a rebase left out, so that a resend can. */
export function withUnused(transaction: Transaction, unusedFiles: string[]): Transaction {
  if (unusedFiles.length === 0) return transaction;
  return { ...transaction, members: transaction.members.map((member) => ({ ...member, unusedFiles })) };
}
