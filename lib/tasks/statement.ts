import type { Expression } from "../expression/tree.ts";
import type { ColumnPath } from "../table/schema.ts";
import type { KeySet, Read } from "./rows.ts";

export interface Assignment {
  readonly column: ColumnPath;
  /** In the column's type. */
  readonly value: Expression;
}

export interface Clause {
  readonly when: "matched" | "source-only" | "target-only";
  readonly condition: Expression;
  readonly action: "insert" | "update" | "delete";
  /** An update keeps the columns that it does not set; an insert gives them their defaults. */
  readonly set: readonly Assignment[];
  /** In a merge: it reads a column that it sets, as `n = n + 1` does, so twice may differ from once. */
  readonly accumulates?: boolean;
}

/** What a table row and a source row must meet to match, besides having equal keys. */
export interface Join {
  readonly condition: Expression;
  /** Its parts that equate the two sides and are no keys. They spare a join the test of every pair. */
  readonly equalities: readonly Expression[];
}

/**
 * A change to rows, in the shape of a merge: for each row, the first clause that applies decides.
 * A delete or an update is one `target-only` clause and no source.
 */
export interface RowStatement {
  readonly source?: KeySet | undefined;
  readonly join?: Join | undefined;
  readonly clauses: readonly Clause[];
  /**
   * For a statement that must see the files as they are. If one before it in the task has changed a row that matches
   * one of these, in its old or its new form, it fails with `CONCURRENT_TRANSACTION`.
   */
  readonly unlessChanged?: readonly Read[] | undefined;
}

export interface RowCounts {
  readonly rowsInserted: number;
  readonly rowsUpdated: number;
  readonly rowsDeleted: number;
}

export const NO_COUNTS: RowCounts = { rowsInserted: 0, rowsUpdated: 0, rowsDeleted: 0 };

export function totalOf(counts: RowCounts): number {
  return counts.rowsInserted + counts.rowsUpdated + counts.rowsDeleted;
}
