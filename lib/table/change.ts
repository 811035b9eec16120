import type { Alteration } from "./alteration.ts";
import type { CommitRecord } from "./commit-record.ts";
import type { DataFile, FileChange, FileReference, NewDeletes, NewFile } from "./file.ts";
import type { Snapshot } from "./snapshot.ts";

export const LABELS = [
  "append",
  "overwrite",
  "delete",
  "update",
  "merge",
  "compact",
  "empty",
  "alter",
  "restore",
  "vacuum",
] as const;

/** The nearest word for what a version does. */
export type Label = (typeof LABELS)[number];

/** A live file that keeps its path and loses rows. */
export interface MaskedFile {
  readonly file: DataFile;
  /** Its physical rows, which the table's metadata may lack. */
  readonly rowCount: number;
  readonly deletes: NewDeletes;
}

/** What to do to a snapshot's files. No path occurs twice; removed and masked files are live as given. */
export interface FileEdits {
  readonly added: readonly NewFile[];
  readonly removed: readonly DataFile[];
  readonly masked: readonly MaskedFile[];
  /** Only where the layout has a change feed. If there are any, they hold every row that the edits change. */
  readonly changeFiles?: readonly NewFile[] | undefined;
}

/** A written Parquet file of keys. It hides every row of earlier versions that equals one in all of `fieldIds`. */
export interface NewEqualityDeletes {
  readonly path: string;
  readonly sizeBytes: number;
  readonly rowCount: number;
  readonly fieldIds: readonly number[];
  /** Of the keys, by field id. Bounds spare the data files that cannot hold any of them. */
  readonly columns?: NewFile["columns"] | undefined;
}

/** What a version may hold besides file edits. */
export interface Amendment {
  /** Only for a format that has equality deletes. They never hide rows that this change adds. */
  readonly equalityDeletes?: readonly NewEqualityDeletes[] | undefined;
  /** Applied in order, with the protocol upgrades that they need. One that cannot be is refused by name. */
  readonly alterations?: readonly Alteration[] | undefined;
  /** Only for a format whose snapshots have `appVersion`. */
  readonly appVersions?: readonly { readonly appId: string; readonly version: bigint }[] | undefined;
  /**
   * An earlier snapshot whose files, deletes and definition come back, in place of file edits. The `lakegate.`
   * properties and the protocol stay as they are.
   */
  readonly restore?: Snapshot | undefined;
  /** The version's metadata names no file that has left the table, and no deletes that apply to no file. */
  readonly scrubs?: boolean | undefined;
}

/** The net change of one new version. */
export interface TableChange extends FileEdits, Amendment {
  /** A format derives the labels that engines trust from the files. */
  readonly operation: Label;
  /** False if rows only move between files. */
  readonly dataChange: boolean;
  readonly record: CommitRecord;
}

/** A version as history lists it. */
export interface CommitSummary {
  readonly version: bigint;
  readonly timestampMs: number;
  /** In the format's own words. */
  readonly operation: string;
  /** The engine that wrote it, if it says. */
  readonly engine: string | undefined;
  /** It added rows without having read any, by Lakegate's record or a label that proves it. */
  readonly blindAppend: boolean;
  readonly filesAdded: number;
  readonly filesRemoved: number;
  /** Present if another engine brought back an earlier version: which one, if it says. A replacement starts from 0. */
  readonly restored?: { readonly version: bigint | undefined } | undefined;
  /** Present if Lakegate wrote it. */
  readonly record: CommitRecord | undefined;
}

/** A version with what it did to each file. `before` is the file as the previous version held it. */
export interface Commit extends CommitSummary {
  readonly changes: readonly FileChange[];
  /** If there are any, they hold every row that it changed, each with its `_change_type`. */
  readonly changeFiles?: readonly FileReference[] | undefined;
}
