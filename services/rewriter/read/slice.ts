import type { FileReference } from "../../../lib/table/file.ts";
import type { Positions } from "../../../lib/table/positions.ts";

/** The positions from `from` up to `to`. */
export interface Span {
  readonly from: number;
  readonly to: number;
}

/** Physical rows of a file: those at `positions`, or all but those. The file's own deletes play no part. */
export interface Slice {
  readonly file: FileReference;
  readonly keep: "only" | "except";
  readonly positions: Positions;
  /** No row outside it belongs to the slice. */
  readonly span?: Span | undefined;
}
