import { groupBy, sumBy } from "../collections.ts";
import { type Bin, byPartition, clusteredBinBytes, clusteredBins, liveBytes, SMALL_SHARE } from "./bins.ts";
import type { DataFile } from "./file.ts";
import type { Transform } from "./partition.ts";
import type { ColumnPath } from "./schema.ts";

export interface SortKey {
  readonly column: ColumnPath;
  readonly transform: Transform;
  readonly isDescending: boolean;
  readonly hasNullsFirst: boolean;
}

/** How rows follow one another in files. Plain data, so a task can carry it. */
export type RowOrder =
  | { readonly kind: "curve"; readonly columns: readonly ColumnPath[] }
  | { readonly kind: "sort"; readonly keys: readonly SortKey[] };

/** The order that a table asks for. A run is a set of files that were put in it together. */
export interface Ordering {
  readonly order: RowOrder;
  /** The format's name for it, which ordered files carry. */
  readonly name: string;
  /** Undefined for a file that is not known to be in this order. */
  runOf(file: DataFile): string | undefined;
  /** Another implementation has ordered the file, and alone may do so again. */
  isForeign?(file: DataFile): boolean;
}

/** This many runs of a like size become one, so that a row is rewritten a logarithmic number of times. */
const RUNS_PER_MERGE = 4;
/** A run is cut anew if its files average less than this share of the target. */
const SCATTERED_SHARE = 1 / 4;

/** The files that need to be ordered. Those that are `worn` need a rewrite in any case. */
export function binsToOrder(
  files: readonly DataFile[],
  ordering: Ordering,
  targetBytes: number,
  worn: ReadonlySet<DataFile>,
): Bin[] {
  const runOf = (file: DataFile): string | undefined => (worn.has(file) ? undefined : ordering.runOf(file));
  const chosen = byPartition(files.filter((file) => !ordering.isForeign?.(file))).flatMap((partition) => {
    const runs = groupBy(partition, runOf);
    const loose = runs.get(undefined) ?? [];
    runs.delete(undefined);
    return [...loose, ...dueRuns([...runs.values()], targetBytes).flat()];
  });
  // An ordered file that shares its bin with no other would come out as it went in.
  return clusteredBins(chosen, targetBytes).filter(
    (bin) => bin.length > 1 || bin.some((file) => runOf(file) === undefined),
  );
}

function dueRuns(runs: readonly DataFile[][], targetBytes: number): DataFile[][] {
  const tierOf = (run: readonly DataFile[]): number | "small" | "full" => {
    const bytes = sumBy(run, liveBytes);
    if (bytes < targetBytes * Math.max(SMALL_SHARE, run.length * SCATTERED_SHARE)) return "small";
    if (bytes * RUNS_PER_MERGE > clusteredBinBytes(targetBytes)) return "full";
    return Math.floor(Math.log(bytes / (SMALL_SHARE * targetBytes)) / Math.log(RUNS_PER_MERGE));
  };
  return [...groupBy(runs, tierOf)].flatMap(([tier, alike]) =>
    tier === "small" || (tier !== "full" && alike.length >= RUNS_PER_MERGE) ? alike : [],
  );
}
