import type { Hazard } from "../parquet/fit.ts";
import type { ColumnSizes } from "../parquet/sizes.ts";
import type { ColumnStatistics, Encoding } from "../table/file.ts";
import type { PrimitiveType } from "../table/schema.ts";
import type { PlainFile } from "./plain-file.ts";
import type { SourceColumn } from "./source-column.ts";

/** Rows that follow each other. */
export interface RowRange {
  readonly start: number;
  readonly rowCount: number;
}

/** Which rows to copy. It is asked about each part of the file that can be skipped, once and in order. */
export interface Selection {
  /** Set if it is known to take every row, so that no index needs reading. */
  readonly takesAll: boolean;
  /** The columns whose statistics help it. */
  readonly tested: readonly SourceColumn[];
  takes(range: RowRange, statistics: readonly (ColumnStatistics | undefined)[]): boolean;
}

/** An open ORC or Avro file. */
export interface Source {
  readonly encoding: Exclude<Encoding, "parquet">;
  /** Undefined if only reading all of it can tell. */
  readonly rowCount: number | undefined;
  /** Set if its writer may have meant other days, before October 1582, than Iceberg's readers see. */
  readonly calendarHazard: Hazard | undefined;
  readonly columns: readonly SourceColumn[];
  /** `named` are its own columns, under any names. Absent where columns are not stored apart. */
  sizes?(named: readonly SourceColumn[]): ColumnSizes;
  /** Writes the selected rows, in the target's columns, which `bind` made from its own. Gives how many rows it has. */
  copy(selection: Selection, target: PlainFile): Promise<number>;
}

/** A local file. Reads are short, and come between long spells of decoding, so they block. */
export interface LocalFile {
  readonly sizeBytes: number;
  /** Exactly so many bytes. */
  read(offset: number, length: number): Buffer;
}

/** The most bytes in one string, one dictionary or one block of rows. */
export const MAX_PIECE_BYTES = 256 * 2 ** 20;

export const MICROSECONDS_PER_DAY = 86_400_000_000;

export function isNanoseconds({ kind }: PrimitiveType): boolean {
  return kind === "timestamp_ns" || kind === "timestamp_ntz_ns";
}
