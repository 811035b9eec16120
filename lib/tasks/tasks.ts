import type { ErrorData } from "../errors.ts";
import type { Selected } from "../expression/selection.ts";
import type { Expression } from "../expression/tree.ts";
import type { FileReference, NewDeletes, NewFile } from "../table/file.ts";
import type { Positions } from "../table/positions.ts";
import type { ColumnPath, Field } from "../table/schema.ts";
import type { Layout } from "../table/snapshot.ts";
import type { LifecycleTasks } from "./lifecycle-tasks.ts";
import type {
  FileRows,
  ImagePair,
  InputRows,
  Key,
  KeySet,
  Part,
  Read,
  RowCheck,
  RowPlace,
  SignedRows,
  TableRows,
} from "./rows.ts";
import type { Assignment, RowCounts, RowStatement } from "./statement.ts";
import type { WriterTasks } from "./writer-tasks.ts";

/** What one transaction does to rows. */
export interface RowChange {
  readonly removed: readonly FileRows[];
  readonly added: readonly FileReference[];
  readonly rows: TableRows;
}

/** What is left of a change when equal rows cancel. */
export type NetChange = SignedRows & { readonly cancelledRows: number };

/** A transaction as the row check sees it. */
export interface Checked {
  readonly reads: readonly Read[];
  readonly ownRows: TableRows;
  /** The winners that it must survive, by their indexes, ascending. Each can take its own rows. */
  readonly winners: readonly { readonly index: number; readonly checksReads: boolean }[];
}

/** A changed row that refuses a transaction. */
export interface Finding {
  /** Indexes into the task's lists. `read` is absent for one of the transaction's own rows. */
  readonly winner: number;
  readonly read?: number | undefined;
  readonly change: "own-row-removed" | "removed" | "added";
  readonly path: string;
  /** In that file, unless the row was found in a known change. */
  readonly position?: number | undefined;
  /** As JSON. */
  readonly row: string;
  /** For `changedRow`. */
  readonly at?: RowPlace | undefined;
}

/**
 * All the work that opens a data file. Inputs and outputs are plain data. A task keeps nothing and gives
 * its files unique names, so it may run twice; one that fails removes what it wrote.
 */
export interface Tasks extends WriterTasks, LifecycleTasks {
  /** Reads the schema of a caller's rows, and checks that those columns keep their values in `assignedTo`. */
  describe: {
    input: {
      part: Part;
      more?: readonly Part[];
      encoding: "parquet" | "arrow";
      /** Their columns, if a scan wrote them. */
      fields?: readonly Field[];
      assignedTo: readonly Field[];
    };
    output: InputRows;
  };
  /** Sums up the keys of a caller's rows as a predicate. */
  cover: {
    input: { rows: InputRows; keys: readonly Key[]; nullsMatch: boolean };
    output: KeySet;
  };
  /** Checks a writer's file against the table, and finds its partition and statistics. */
  inspect: {
    input: {
      layout: Layout;
      checks: readonly RowCheck[];
      path: string;
      partitionValues: Readonly<Record<string, string>>;
    };
    output: NewFile;
  };
  /** Each file's physical row count and deleted positions. */
  liveness: {
    input: { layout: Layout; files: readonly FileReference[] };
    output: { rowCount: number; deleted: Positions }[];
  };
  /** Each transaction's own signed change. */
  net: { input: { layout: Layout; transactions: readonly RowChange[] }; output: NetChange[] };
  /** The signed pre/post-image check. For each transaction, the gravest finding of its earliest winner that has one. */
  check: {
    input: {
      layout: Layout;
      /** `known` is the winner's net change, which then stands for its files. It may have none yet. */
      winners: readonly { changes: readonly ImagePair[]; known?: SignedRows | undefined }[];
      transactions: readonly Checked[];
      /** The most bytes of data files that it may read: of the columns and row groups that it needs. */
      maxBytes: number;
    };
    output: (Finding | undefined)[] | "over_budget";
  };
  /** Finds one live copy in `files` for each of `rows`. Undefined if there are too few. */
  locate: {
    input: { layout: Layout; rows: TableRows; files: readonly FileReference[] };
    output: Map<string, Positions> | undefined;
  };
  /** Applies statements in order, and gives their net change. One that fails leaves no trace in it. */
  evaluate: {
    input: {
      layout: Layout;
      checks: readonly RowCheck[];
      files: readonly FileReference[];
      statements: readonly RowStatement[];
      /** Otherwise a rewrite of the files is to follow, which needs only the columns that were set. */
      needsWholeRows: boolean;
    };
    output: {
      results: (RowCounts | ErrorData)[];
      deleted: Map<string, Positions>;
      rows: TableRows;
      /** What `net` gives for `deleted` and `rows`, if it is small and whole rows were read. */
      change?: NetChange | undefined;
    };
  };
  /** Writes the live rows of `files`, less `without`, together with those of `rows` from `origins`. */
  rewrite: {
    input: {
      layout: Layout;
      files: readonly { file: FileReference; without?: Positions | undefined }[];
      rows: TableRows;
      origins: readonly (string | null)[];
      /** The files that those rows lay in, if any has partition text to keep. */
      sourceFiles?: readonly Pick<FileReference, "path" | "partition">[] | undefined;
      orderBy?: readonly ColumnPath[] | undefined;
    };
    output: NewFile[];
  };
  /** Writes deletes that also hide `positions`. A file that would have no row left gets none. */
  mask: {
    input: { layout: Layout; files: readonly { file: FileReference; positions: Positions }[] };
    output: { rowCount: number; deletes: NewDeletes | undefined }[];
  };
  /** Writes a change to rows as change files, at least one. */
  changeFeed: { input: RowChange & { layout: Layout }; output: NewFile[] };
  /** Writes a caller's rows as data files. */
  write: {
    input: { layout: Layout; checks: readonly RowCheck[]; rows: InputRows; set: readonly Assignment[] };
    output: NewFile[];
  };
  /** The matching rows, as at least one small Parquet file. */
  scan: {
    input: {
      layout: Layout;
      files: readonly FileReference[];
      where: Expression;
      columns: readonly Selected[];
      /** For another task: one file of any size, and where it may lie. */
      whole?: "staged" | "anywhere";
    };
    output: Part[];
  };
}

export type TaskKind = keyof Tasks;
export type TaskInput<Kind extends TaskKind> = Tasks[Kind]["input"];
export type TaskOutput<Kind extends TaskKind> = Tasks[Kind]["output"];

/** Tasks that a commit waits on and that write no data file. Whatever their size, they never queue behind long ones. */
export const QUICK_TASKS: ReadonlySet<TaskKind> = new Set(["describe", "cover", "liveness", "net", "check"]);

export interface TaskRunner {
  run<Kind extends TaskKind>(
    kind: Kind,
    input: TaskInput<Kind>,
    signal: AbortSignal,
  ): Promise<TaskOutput<Kind>>;
}
