import type { FileReference, NewFile } from "../table/file.ts";
import type { FormatName } from "../table/format.ts";
import type { Field } from "../table/schema.ts";
import type { Layout } from "../table/snapshot.ts";
import type { Scalar } from "../table/value.ts";
import type { FileRows, InputRows, Key, Part, RowCheck } from "./rows.ts";
import type { Assignment, RowCounts } from "./statement.ts";

/** The columns that changes have beside the table's, in the files that Lakegate writes of them. */
export const CHANGE_COLUMNS = {
  operation: "_lakegate_operation",
  unchanged: "_lakegate_unchanged",
  /** A list of keys. The first that is stored gives the unchanged values. Without it, the row's own key does. */
  donors: "_lakegate_donors",
  /** True of the one pending row that takes the place of the stored rows with its key. */
  replaces: "_lakegate_replaces",
  /** True where the column at this place of `PendingRows.unchanged` is to get its stored value. */
  keeps: (index: number): string => `_lakegate_keeps_${index}`,
} as const;

/** Rows that become data files only when their epoch commits: Parquet, with the table's names for its columns. */
export interface PendingRows {
  readonly path: string;
  readonly rowCount: number;
  /** The columns whose stored values some of them keep. */
  readonly unchanged: string[];
  /** The identity columns whose values hold only for rows that replace no stored one. */
  readonly inherited?: string[] | undefined;
}

/** The powers of ten that make a second. */
export const TIME_UNITS = { ms: 3, us: 6, ns: 9 } as const;
export const DECIMAL_MODES = ["precise", "string", "double"] as const;
export const BINARY_MODES = ["bytes", "base64", "base64-url-safe", "hex"] as const;

/** What is known of the connector that wrote change events. */
export interface EventSettings {
  readonly decimalMode: (typeof DECIMAL_MODES)[number] | undefined;
  readonly binaryMode: (typeof BINARY_MODES)[number] | undefined;
  /** By column, in lower case, or `*`. */
  readonly timeUnits: ReadonlyMap<string, keyof typeof TIME_UNITS>;
  readonly placeholder: string;
  readonly sourceTables: ReadonlySet<string>;
}

/** The names that find the table of an event's `source`, the fullest first. None if it names no table. */
export function sourceTableNames({ db, schema, table }: Readonly<Record<string, unknown>>): string[] {
  const parts =
    typeof table === "string"
      ? [db, schema, table].filter((part) => typeof part === "string" && part !== "")
      : [];
  return parts.map((_, at) => parts.slice(at).join("."));
}

/** An insert that lacks a value, which only a stored row with its own key could give. */
export interface Orphan {
  readonly event: number;
  readonly column: string;
  readonly key: readonly Scalar[];
}

export const ORPHANED =
  "the insert has a placeholder for this value, as after a change of key, but the delete of the old key is not before it " +
  "in this epoch; send the two in one epoch, or give the source table REPLICA IDENTITY FULL";

/** The tasks of two-phase writers. */
export interface WriterTasks {
  /** Reads Debezium's events into one change for each key, with the `CHANGE_COLUMNS`. */
  decodeEvents: {
    input: {
      events: readonly string[];
      settings: EventSettings;
      fields: readonly Field[];
      keys: readonly Field[];
      /** Set if the table may gain columns. The properties say whether one may be widened. */
      evolution: { format: FormatName; properties: Readonly<Record<string, string>> } | undefined;
    };
    /** `part` is Parquet, and absent if no change is left. With `truncates`, no stored row stays. */
    output: { part: Part | undefined; truncates: boolean; counts: RowCounts; orphans: Orphan[] };
  };
  /** Writes pending rows as data files. In `set`, the target is the row of `files` that gives the unchanged values. */
  completeChanges: {
    input: {
      layout: Layout;
      checks: readonly RowCheck[];
      rows: InputRows;
      set: readonly Assignment[];
      keys: readonly Key[];
      /** The target's columns that come from the row which a change `replaces`, and never from a donor. */
      inherited: readonly Field[];
      files: readonly FileReference[];
    };
    output: NewFile[];
  };
  /** Folds keyed changes, in their order, into the keys to delete from the table and the rows to add after that. */
  foldChanges: {
    input: {
      layout: Layout;
      checks: readonly RowCheck[];
      rows: InputRows;
      set: readonly Assignment[];
      /** How files of keys are written. Its fields are the key columns, if there are any. */
      keyLayout: Layout;
      /** The source column that holds `c`, `u`, `r` or `d`. Without it, every row is an insert. */
      operation: Field | undefined;
      dedupInserts: boolean;
      /** The source column that lists each row's unchanged columns. */
      unchanged?: Field | undefined;
      donors?: Field | undefined;
      /** Rows that lack stored values wait in `folder`. With `takesAll`, every row does. `inherits` adds `replaces`. */
      pending?: { folder: string; takesAll: boolean; inherits: boolean; columns: readonly Field[] };
    };
    /** `counts` are of the changes as they were sent. */
    output: {
      added: NewFile[];
      keys: NewFile[];
      pending?: PendingRows | undefined;
      counts: RowCounts;
      /** The inserts that delete no key. */
      deletesSkipped: number;
    };
  };
  /** A key, as JSON, that a change adds, and that is then in more than one row together with those of `files`. */
  findDoubledKey: {
    input: {
      layout: Layout;
      keys: readonly Field[];
      removed: readonly FileRows[];
      added: readonly FileReference[];
      files: readonly FileReference[];
    };
    output: string | undefined;
  };
}
