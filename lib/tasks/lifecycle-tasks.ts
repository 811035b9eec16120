import type { Expression } from "../expression/tree.ts";
import type { FileReference, NewFile } from "../table/file.ts";
import type { RowOrder } from "../table/ordering.ts";
import type { Field } from "../table/schema.ts";
import type { Layout } from "../table/snapshot.ts";
import type { ImagePair, KeySet, Part, RowCheck, RowPlace, SignedRows } from "./rows.ts";

/** The columns that follow a table's own in its changes. */
export const CHANGE_COLUMNS = ["_change_type", "_commit_version", "_commit_timestamp"] as const;

/** Where the changed rows of a version, or a part of them, are found. */
export type ChangeSource =
  /** Equal rows cancel. */
  | { readonly kind: "images"; readonly pairs: readonly ImagePair[] }
  | { readonly kind: "change-files"; readonly files: readonly FileReference[] };

/** The tasks that keep a table healthy and read its changes. */
export interface LifecycleTasks {
  /** Writes the live rows of one partition's files in an order, cut into `pieces` equal stretches. */
  reorder: {
    input: {
      layout: Layout;
      files: readonly FileReference[];
      order: RowOrder;
      pieces: number;
    };
    output: NewFile[];
  };
  /** Up to `limit` rows, each value as text for people. A column that the layout lacks is NULL. */
  sample: {
    input: {
      layout: Layout;
      source: ChangeSource | { kind: "live"; files: readonly FileReference[]; where: Expression };
      fieldIds: readonly number[];
      limit: number;
    };
    output: { changeType: string; cells: (string | null)[] }[];
  };
  /** The row of a finding, as JSON. `pairs` are all of its winner's, or for a position that of its file. */
  changedRow: {
    input: { layout: Layout; pairs: readonly ImagePair[]; at: RowPlace };
    output: string | undefined;
  };
  /** One live row that matches, as JSON. */
  findRow: {
    input: { layout: Layout; files: readonly FileReference[]; where: Expression };
    output: string | undefined;
  };
  /**
   * How many live rows of each file match. Undefined for one that lacks a column of `where` and has a column that the
   * table has not, which may be an earlier form of it.
   */
  countMatches: {
    input: { layout: Layout; files: readonly FileReference[]; where: Expression };
    output: (number | undefined)[];
  };
  /**
   * What undoes the net change of `pairs`. The rows that it adds have passed the checks. `keys` holds the rows of both
   * sides in some of `keyColumns`, preferring the first, if there are any rows and a column fits.
   */
  reverse: {
    input: {
      layout: Layout;
      checks: readonly RowCheck[];
      pairs: readonly ImagePair[];
      keyColumns: readonly Field[];
    };
    output: SignedRows & { keys: KeySet | undefined };
  };
  /** Changed rows with the `CHANGE_COLUMNS`, as at least one small Parquet file. */
  changes: {
    input: { layout: Layout; source: ChangeSource; version: bigint; timestampMs: number };
    output: Part[];
  };
}
