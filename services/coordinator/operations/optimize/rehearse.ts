import { sumBy } from "../../../../lib/collections.ts";
import { liveBytes, piecesOf } from "../../../../lib/table/bins.ts";
import type { Call } from "../../engine/context.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { type OptimizeOptions, type Progress, planOptimize } from "./optimize.ts";

/** What optimize would do now. The files that it would write are estimated from the live share of those it takes. */
export async function rehearseOptimize(
  table: OpenTable,
  options: OptimizeOptions,
  call: Call,
): Promise<Progress> {
  const { snapshot, bins, targetBytes } = await planOptimize(table, options, call);
  const files = bins.flat();
  return {
    version: snapshot.version,
    filesRemoved: BigInt(files.length),
    filesAdded: BigInt(sumBy(bins, (bin) => piecesOf(bin, targetBytes))),
    bytesRemoved: BigInt(sumBy(files, ({ sizeBytes }) => sizeBytes)),
    bytesAdded: BigInt(Math.round(sumBy(files, liveBytes))),
    binsDone: 0,
    binsPlanned: bins.length,
  };
}
