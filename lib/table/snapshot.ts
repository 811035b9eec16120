import type { Redirect } from "./alteration.ts";
import type { DataFile } from "./file.ts";
import type { FileIndex } from "./file-index.ts";
import type { IdentityMarks } from "./identity.ts";
import type { Ordering } from "./ordering.ts";
import type { PartitionSpec } from "./partition.ts";
import type { Field } from "./schema.ts";

export type Isolation = "serializable" | "write-serializable" | "snapshot";
export type WriteMode = "copy-on-write" | "merge-on-read";
export type RowOperation = "delete" | "update" | "merge";

/** How a table's data files are read and written. Plain data, so a task can carry it. */
export interface Layout {
  readonly location: string;
  readonly fields: readonly Field[];
  /** Dropped columns that equality deletes still name. */
  readonly retiredFields?: readonly Field[];
  /** The spec that new files follow. */
  readonly spec: PartitionSpec;
  /** With `id`, a file that has no field ids at all is still read by mapped names. */
  readonly columnLookup: "name" | "id";
  /** Which fields get their id written: none, columns and struct members, or elements, keys and values too. */
  readonly writtenFieldIds: "none" | "named" | "all";
  /** How other engines read a data file: as Spark reads Parquet, or by Iceberg's stricter mapping of types. */
  readonly fileRules: "spark" | "iceberg";
  /** Whether, by Spark's rules, a writer's file may hold shredded variants. Lakegate's own never do. */
  readonly allowsShredding?: boolean;
  /** Whether data files repeat their identity partition columns. */
  readonly storesPartitionColumns: boolean;
  /** Whether an empty partition value stands for NULL. */
  readonly emptyPartitionIsNull: boolean;
  /** Relative to the table; empty for its root. */
  readonly dataFolder: string;
  readonly deleteEncoding: "vector-file" | "puffin" | "position-file";
  readonly compression: "snappy" | "zstd" | "gzip" | "uncompressed";
  readonly targetFileSizeBytes: number;
  /** The ids of the primitive fields that get statistics. */
  readonly statisticsFieldIds: readonly number[];
  /** Set when a commit that removes rows must write change files: their folder, relative to the table. */
  readonly changeFolder?: string | undefined;
  /** The hidden columns in which a rewrite keeps each row's id and last version. */
  readonly lineage?: { readonly rowId: Field; readonly rowVersion: Field };
}

/** A condition, in Spark's SQL, that must be true (not NULL) for every row. */
export interface Constraint {
  readonly name: string;
  readonly sql: string;
}

/** One version of a table. Immutable. */
export interface Snapshot {
  readonly tableId: string;
  readonly version: bigint;
  readonly layout: Layout;
  readonly properties: Readonly<Record<string, string>>;
  readonly constraints: readonly Constraint[];
  readonly files: FileIndex<DataFile>;
  /** The format features in force, for people. */
  readonly features: readonly string[];
  readonly metadataLocation?: string | undefined;
  /** A transaction cannot cross a change of this: `PROTOCOL_CHANGED`. */
  readonly protocolKey: string;
  /** A transaction cannot cross a change of this: `METADATA_CHANGED`. */
  readonly metadataKey: string;
  /** The last id given to a field, on a format where that can rise while `metadataKey` stays. */
  readonly lastFieldId?: number | undefined;
  /** They move while `metadataKey` stays. */
  readonly identityMarks?: IdentityMarks | undefined;
  /** Set when rows may not be removed; names the property that says so. */
  readonly appendOnlyBy?: string | undefined;
  readonly redirect?: Redirect | undefined;
  /** Whether rows may be hidden by key, with `equalityDeletes`. */
  readonly hasEqualityDeletes?: boolean | undefined;

  /** The table feature by which its catalog alone may compact and vacuum it. */
  readonly maintainedUnder?: string | undefined;

  /** The order in which the table wants its rows, if any. */
  ordering(): Ordering | undefined;
  /** Whether a version that changes nothing would leave the table with fewer metadata files to read. */
  isMetadataScattered?(): boolean;
  /** An application's last version, on a format that can store one without changing the table's metadata. */
  appVersion?(appId: string): bigint | undefined;
  /** What the table's own properties ask of an operation. */
  policy(operation: RowOperation): { readonly mode: WriteMode; readonly isolation: Isolation };
  /** Throws `UNSUPPORTED_FEATURE`, by name, if Lakegate may not make such a change to this table. */
  assertWritable(intent: { readonly removesRows: boolean }): void;
}
