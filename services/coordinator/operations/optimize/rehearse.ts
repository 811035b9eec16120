import { sumBy } from "../../../../lib/collections.ts";
import { type Bin, liveBytes, piecesOf } from "../../../../lib/table/bins.ts";
import type { Call } from "../../engine/context.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { type OptimizeOptions, type Progress, planOptimize } from "./optimize.ts";

export type Estimate = Pick<Progress, "filesRemoved" | "filesAdded" | "bytesRemoved" | "bytesAdded">;

/** What optimize would do now. */
export async function rehearseOptimize(
  table: OpenTable,
  options: OptimizeOptions,
  call: Call,
): Promise<Progress> {
  const { snapshot, bins, targetBytes } = await planOptimize(table, options, call);
  return {
    ...estimateOf(bins, targetBytes),
    version: snapshot.version,
    binsDone: 0,
    binsPlanned: bins.length,
  };
}

/** The files that would be written are estimated from the live share of those that go. */
export function estimateOf(bins: readonly Bin[], targetBytes: number): Estimate {
  const files = bins.flat();
  return {
    filesRemoved: BigInt(files.length),
    filesAdded: BigInt(sumBy(bins, (bin) => piecesOf(bin, targetBytes))),
    bytesRemoved: BigInt(sumBy(files, ({ sizeBytes }) => sizeBytes)),
    bytesAdded: BigInt(Math.round(sumBy(files, liveBytes))),
  };
}
