import { groupBy } from "../collections.ts";
import { mixingKey, type Partition, partitionKey, withTextsOf } from "./partition.ts";
import { type ColumnPath, leafOf } from "./schema.ts";
import type { Scalar } from "./value.ts";

/** What is known of one column over a file's physical rows. Anything missing is unknown. */
export interface ColumnStatistics {
  /** No value is lower. It need not occur, and is never NaN. */
  readonly min?: Scalar | undefined;
  /** No value but NaN is higher. It need not occur, and is never NaN. */
  readonly max?: Scalar | undefined;
  /** Rows in which the column, or a struct above it, is NULL. */
  readonly nullCount?: number | undefined;
  readonly nanCount?: number | undefined;
}

/** Something that hides rows of a data file. Equal ids mean equal content. */
export type Deletes = DeletesContent & {
  /** Of the whole file at `path`, where the format states it. */
  readonly fileSizeBytes?: number;
};

type DeletesContent =
  /** `sizeBytes` counts the magic number and bitmap; a length comes before them, at `offset`, and a CRC after. */
  | {
      readonly kind: "vector";
      readonly id: string;
      readonly path: string;
      readonly offset: number;
      readonly sizeBytes: number;
      readonly rowCount: number;
    }
  /** `data` is the magic number and bitmap. */
  | { readonly kind: "inline"; readonly id: string; readonly data: Uint8Array; readonly rowCount: number }
  /** A file of (`file_path`, `pos`) rows, which may name other data files too. */
  | { readonly kind: "positions"; readonly id: string; readonly path: string; readonly encoding: Encoding }
  /** A file of keys: a row is hidden if it equals one of them in all of `fieldIds`. */
  | {
      readonly kind: "equality";
      readonly id: string;
      readonly path: string;
      readonly encoding: Encoding;
      readonly fieldIds: readonly number[];
    };

export type Encoding = "parquet" | "orc" | "avro";

/** All that reading a data file takes. Plain data, so a task can carry it. */
export interface FileReference {
  /** Relative to the table and not escaped. Absolute only if it lies outside, which no task opens. */
  readonly path: string;
  readonly sizeBytes: number;
  /** Physical rows, deleted ones included. */
  readonly rowCount: number | undefined;
  readonly partition: Partition;
  readonly deletes: readonly Deletes[];
  /** Default: Parquet. */
  readonly encoding?: Encoding | undefined;
  /** The path as position deletes must spell it, where the format has them. */
  readonly uri?: string | undefined;
  /** Row lineage: the id of the row at position 0, and the version that rows without their own have. */
  readonly firstRowId?: bigint | undefined;
  readonly rowVersion?: bigint | undefined;
}

/** A data file as one snapshot holds it. A format gives its own subclass, and gets it back in a change. */
export interface DataFile extends FileReference {
  statistics(column: ColumnPath): ColumnStatistics | undefined;
}

/** A file that is written but in no version yet. Plain data. */
export interface NewFile {
  readonly path: string;
  readonly sizeBytes: number;
  readonly rowCount: number;
  readonly partition: Partition;
  /** Default: Parquet, which is all that Lakegate itself writes. */
  readonly encoding?: Encoding | undefined;
  /** By field id. */
  readonly columns: ReadonlyMap<number, ColumnStatistics>;
  /** Set if its rows are in the table's `Ordering` of the name `by`, together with the other files of `run`. */
  readonly ordered?: { readonly by: string; readonly run: string } | undefined;
}

/** Written deletes that hold every deleted position of one data file, and replace its earlier ones. */
export interface NewDeletes {
  readonly path: string;
  readonly fileSizeBytes: number;
  readonly rowCount: number;
  /** Where the vector lies in the file, as in `Deletes`. Absent for a position-delete file. */
  readonly vector?: { readonly offset: number; readonly sizeBytes: number };
}

/** One path across one commit: added, removed, or (with both sides) given other deletes. */
export interface FileChange {
  readonly before?: DataFile | undefined;
  readonly after?: DataFile | undefined;
}

export function referenceTo(file: FileReference): FileReference {
  const { path, sizeBytes, rowCount, partition, deletes, encoding, uri, firstRowId, rowVersion } = file;
  return { path, sizeBytes, rowCount, partition, deletes, encoding, uri, firstRowId, rowVersion };
}

/** The file as it will look once committed. */
export function asDataFile({ columns, ...file }: NewFile): DataFile {
  return { ...file, deletes: [], statistics: (column) => columns.get(leafOf(column).id) };
}

export function haveSameDeletes(left: FileReference, right: FileReference): boolean {
  if (left.deletes.length !== right.deletes.length) return false;
  const ids = new Set(left.deletes.map((deletes) => deletes.id));
  return right.deletes.every((deletes) => ids.has(deletes.id));
}

/** How many rows the deletes hide, if metadata alone says. */
export function deletedRowCount({ deletes }: FileReference): number | undefined {
  const [only] = deletes;
  if (only === undefined) return 0;
  return deletes.length === 1 && "rowCount" in only ? only.rowCount : undefined;
}

/** How many rows a reader sees, if metadata alone says. */
export function liveRowCount(file: FileReference): number | undefined {
  const deleted = deletedRowCount(file);
  return file.rowCount === undefined || deleted === undefined ? undefined : file.rowCount - deleted;
}

/** A job's files spell their partitions as the files did that it took rows from. */
export function inPartitionsOf<File extends Pick<DataFile, "partition">>(
  added: File[],
  former: readonly DataFile[],
): File[] {
  if (!former.some(({ partition }) => partition.texts)) return added;
  const distinct = new Map(former.map(({ partition }) => [mixingKey(partition), partition]));
  const formerIn = groupBy(distinct.values(), partitionKey);
  return added.map((file) => ({
    ...file,
    partition: withTextsOf(file.partition, formerIn.get(partitionKey(file.partition)) ?? []),
  }));
}

export function isParquet({ encoding = "parquet" }: Pick<FileReference, "encoding">): boolean {
  return encoding === "parquet";
}
