import type { ColumnStatistics, DataFile } from "../../../lib/table/file.ts";
import { partitionKey } from "../../../lib/table/partition.ts";
import { type ColumnPath, columnPaths, isFloating, isPrimitive, leafOf } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { compareScalars } from "../../../lib/table/value.ts";

export type Depth = "partition" | "statistics";

/** With more own files than this, comparing bounds costs more than it saves. */
const MAX_FILES_COMPARED = 64;

/** Tells from metadata whether a file may hold a row equal to one in any of the given files. */
export class Overlap {
  readonly #files: readonly DataFile[];
  readonly #layout: Layout;
  readonly #partitions: Set<string>;
  readonly #specs: Set<number>;
  #columns: ColumnPath[] | undefined;

  constructor(layout: Layout, files: readonly DataFile[]) {
    this.#layout = layout;
    this.#files = files;
    this.#partitions = new Set(files.map(({ partition }) => partitionKey(partition)));
    this.#specs = new Set(files.map(({ partition }) => partition.spec.id));
  }

  mayShareRows(file: DataFile, depth: Depth): boolean {
    if (this.#files.length === 0) return false;
    const isSameSpec = this.#specs.size === 1 && this.#specs.has(file.partition.spec.id);
    if (isSameSpec && !this.#partitions.has(partitionKey(file.partition))) return false;
    if (depth === "partition" || this.#files.length > MAX_FILES_COMPARED) return true;
    this.#columns ??= columnPaths(this.#layout.fields).filter((path) => isPrimitive(leafOf(path).type));
    const columns = this.#columns;
    return this.#files.some(
      (own) => !columns.some((path) => areApart(path, own.statistics(path), file.statistics(path))),
    );
  }
}

function areApart(
  path: ColumnPath,
  left: ColumnStatistics | undefined,
  right: ColumnStatistics | undefined,
): boolean {
  if (!left || !right) return false;
  // NULL and NaN lie outside the bounds, so one side must be known to have none.
  if (left.nullCount !== 0 && right.nullCount !== 0) return false;
  if (isFloating(leafOf(path).type) && left.nanCount !== 0 && right.nanCount !== 0) return false;
  return isBelow(left, right) || isBelow(right, left);
}

function isBelow({ max }: ColumnStatistics, { min }: ColumnStatistics): boolean {
  return max !== undefined && min !== undefined && compareScalars(max, min) < 0;
}
