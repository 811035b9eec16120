import { sumBy } from "../collections.ts";
import type { Expression } from "../expression/tree.ts";
import type { FileReference } from "../table/file.ts";
import type { Positions } from "../table/positions.ts";
import type { ColumnPath, Field } from "../table/schema.ts";

/** Bytes on their way between tasks: in the message while they are small, else in storage. */
export type Part =
  | { readonly kind: "inline"; readonly bytes: Uint8Array }
  /** In the staging folder. Whoever asked for it deletes it. */
  | { readonly kind: "staged"; readonly location: string }
  /** A caller's own file inside a table, which is only read. */
  | { readonly kind: "table"; readonly table: string; readonly path: string };

/** The most bytes that travel inside a task or its result. */
export const MAX_INLINE_BYTES = 8 * 2 ** 20;

/** Rows that a caller brought, as Parquet files of one schema. Expressions reach them as the source. */
export interface InputRows {
  readonly parts: readonly Part[];
  readonly fields: readonly Field[];
  readonly rowCount: number;
  /** One for each of the last fields, which are in no file: they number the rows, in their order. */
  readonly series?: readonly { readonly first: bigint; readonly step: bigint }[] | undefined;
}

/** Some rows of a table. */
export type RowsPart = Part & {
  /** One file may hold several sets of rows. This says which is meant. */
  readonly share?: number;
  /** The only columns in which a row differs from its earlier form, where that is known. */
  readonly changedIds?: readonly number[];
  /** Set if it holds just those columns. The others are read from the earlier forms, which are among these. */
  readonly formerRows?: readonly FileRows[];
};

/** Whole rows of a table, in a form that only rewriters read. */
export interface TableRows {
  readonly parts: readonly RowsPart[];
  readonly rowCount: number;
  /** The files in which the rows' earlier forms lay. Null stands for rows that had none. */
  readonly origins: readonly (string | null)[];
}

export const NO_ROWS: TableRows = { parts: [], rowCount: 0, origins: [] };

export function joinRows(all: readonly TableRows[]): TableRows {
  return {
    parts: all.flatMap(({ parts }) => parts),
    rowCount: sumBy(all, ({ rowCount }) => rowCount),
    origins: [...new Set(all.flatMap(({ origins }) => origins))],
  };
}

/** For tasks that each want the rows of some origins only, and need not be told of the others' files. */
export function narrowerOf(rows: TableRows): (origins: TableRows["origins"]) => TableRows {
  const byPath = rows.parts.map(
    ({ formerRows }) => new Map(formerRows?.map((each) => [each.file.path, each])),
  );
  return (origins) => ({
    rowCount: rows.rowCount,
    origins,
    parts: rows.parts.map((part, at) =>
      part.formerRows
        ? { ...part, formerRows: origins.flatMap((origin) => byPath[at]?.get(origin ?? "") ?? []) }
        : part,
    ),
  });
}

/** A net change to rows. */
export interface SignedRows {
  readonly removed: TableRows;
  readonly added: TableRows;
}

/** A table column and the source value, in that column's type, that it must equal. */
export interface Key {
  readonly column: ColumnPath;
  readonly value: Expression;
  /** NULL matches NULL in this key, even if it does not in the others. */
  readonly isNullSafe?: boolean;
}

/** How a merge's rows match the table's, in the caller's own words. */
export interface Matching {
  readonly on: readonly string[];
  readonly nullSafeKeys: boolean;
  readonly onCondition?: string | undefined;
}

/** The table rows that equal one of `rows` in every key. */
export interface KeySet {
  readonly rows: InputRows;
  readonly keys: readonly Key[];
  readonly nullsMatch: boolean;
  /** True for every row of the set, and for few others. Metadata is tested against it. */
  readonly cover: Expression;
  /** The cover lists the values, instead of giving their range. */
  readonly isListed: boolean;
  /** No two rows have the same keys. False where that is not known. */
  readonly isDistinct: boolean;
}

/** The rows that a transaction read, or would have read had they existed. */
export type Read =
  /** `text` is in the caller's own words, if it has any. */
  | { readonly kind: "predicate"; readonly label: string; readonly cover: Expression; readonly text?: string }
  | ({
      readonly kind: "keys";
      readonly label: string;
      /** What those rows match besides. The cover includes it. */
      readonly within?: { readonly text: string; readonly condition: Expression };
      /** What the keys and `within` were derived from, if from a condition. There may then be no key. */
      readonly matching?: Matching;
    } & KeySet);

/** A named condition that every new row must make true. */
export interface RowCheck {
  readonly description: string;
  readonly condition: Expression;
  /** An update that leaves these as they are is not checked: the row's writer may have computed otherwise. */
  readonly unlessKept?: readonly ColumnPath[] | undefined;
}

/** Rows of one file. With no positions, all of its live rows. */
export interface FileRows {
  readonly file: FileReference;
  readonly positions?: Positions | undefined;
}

/** Where one of a commit's changed rows is found, told without any of its values. */
export type RowPlace =
  /** In its file. */
  | { readonly position: number }
  /** Among the `of` distinct rows that the commit added, or removed, in the order of their text. */
  | { readonly isAdded: boolean; readonly rank: number; readonly of: number };

/** One path across one commit. */
export interface ImagePair {
  readonly before?: FileReference | undefined;
  readonly after?: FileReference | undefined;
}
