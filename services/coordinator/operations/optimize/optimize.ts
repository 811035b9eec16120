import { sumBy } from "../../../../lib/collections.ts";
import { assertWithin } from "../../../../lib/config/limits.ts";
import { LakegateError, unsupported } from "../../../../lib/errors.ts";
import { parseColumnPath } from "../../../../lib/expression/parse.ts";
import { whereOf } from "../../../../lib/expression/selection.ts";
import type { OptimizeRequest, OptimizeResponse } from "../../../../lib/gen/lakegate/v1/maintenance_pb.ts";
import { type Bin, clusteredBins, isSmall, packedBins } from "../../../../lib/table/bins.ts";
import { type DataFile, deletedRowCount } from "../../../../lib/table/file.ts";
import { binsToOrder } from "../../../../lib/table/ordering.ts";
import { formatType, isPrimitive, leafOf, pathName } from "../../../../lib/table/schema.ts";
import type { Layout, Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import { assertAllowed } from "../../rules/definition.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { rowCountsOf } from "../../tables/task-results.ts";
import { type OptimizePlan, type RewrittenBin, rewriteBin } from "./rewrite-bin.ts";

export type OptimizeOptions = Pick<
  OptimizeRequest,
  "where" | "zorderBy" | "targetFileSizeBytes" | "purgeDeletes"
>;
export type Progress = Omit<OptimizeResponse, "$typeName">;

export const BINS_REWRITTEN = "bins rewritten";

const BINS_IN_FLIGHT = 4;
const MAX_ZORDER_COLUMNS = 8;
const MIN_TARGET_BYTES = 2n ** 10n;
const MAX_TARGET_BYTES = 2n ** 34n;
/** A file that is large enough is still rewritten once this share of its rows is deleted. */
const WORN_SHARE = 0.05;

/** Gives the totals once the bins are planned, and again after each bin. */
export async function* optimize(
  table: OpenTable,
  options: OptimizeOptions,
  call: Call,
): AsyncGenerator<Progress> {
  const plan = await planOptimize(table, options, call);
  const nothing = { filesRemoved: 0n, filesAdded: 0n, bytesRemoved: 0n, bytesAdded: 0n, binsDone: 0 };
  let progress: Progress = { ...nothing, version: plan.snapshot.version, binsPlanned: plan.bins.length };
  const report = (): void =>
    call.report?.({ done: progress.binsDone, total: progress.binsPlanned, unit: BINS_REWRITTEN });
  report();
  yield progress;

  const stop = new AbortController();
  const inner = { ...call, signal: AbortSignal.any([call.signal, stop.signal]) };
  const running = new Map<number, Promise<readonly [number, RewrittenBin | undefined]>>();
  try {
    for (let next = 0; next < plan.bins.length || running.size > 0; ) {
      for (const bin of plan.bins.slice(next, next + BINS_IN_FLIGHT - running.size)) {
        const index = next++;
        running.set(
          index,
          rewriteBin(table, plan, bin, inner).then((rewritten) => [index, rewritten]),
        );
      }
      const [index, rewritten] = await Promise.race(running.values());
      running.delete(index);
      progress = advanced(progress, rewritten);
      report();
      yield progress;
    }
  } finally {
    stop.abort();
    await Promise.allSettled(running.values());
  }
}

function advanced(progress: Progress, bin: RewrittenBin | undefined): Progress {
  const { version = 0n, removed = [], added = [] } = bin ?? {};
  return {
    ...progress,
    ...(version > progress.version && { version }),
    filesRemoved: progress.filesRemoved + BigInt(removed.length),
    filesAdded: progress.filesAdded + BigInt(added.length),
    bytesRemoved: progress.bytesRemoved + BigInt(sumBy(removed, (file) => file.sizeBytes)),
    bytesAdded: progress.bytesAdded + BigInt(sumBy(added, (file) => file.sizeBytes)),
    binsDone: progress.binsDone + 1,
  };
}

export async function planOptimize(
  table: OpenTable,
  options: OptimizeOptions,
  call: Call,
): Promise<OptimizePlan> {
  const snapshot = await table.sequencer.newest();
  const { layout } = snapshot;
  const { zorderBy } = options;
  assertAllowed(snapshot, false);
  if (snapshot.maintainedUnder)
    throw unsupported(snapshot.maintainedUnder, "tables leave optimize to their catalog");
  assertClusterable(layout, zorderBy);
  const targetBytes = targetOf(layout, options.targetFileSizeBytes);
  const where = whereOf(snapshot, options.where);
  const files = await snapshot.files.listInTurns(where, table.context.environment, call.signal);
  if (zorderBy.length > 0)
    return { snapshot, targetBytes, zorderBy, bins: clusteredBins(files, targetBytes) };

  const masked = files.filter((file) => !isSmall(file, targetBytes) && file.deletes.length > 0);
  const worn = options.purgeDeletes ? masked : await wornOf(table, layout, masked, call);
  return { snapshot, targetBytes, zorderBy, bins: binsOf(snapshot, files, targetBytes, worn) };
}

/** The bins of an optimize without a Z-order. `worn` are the large files that are to lose their deleted rows. */
export function binsOf(
  snapshot: Snapshot,
  files: readonly DataFile[],
  targetBytes: number,
  worn: readonly DataFile[],
): Bin[] {
  const small = files.filter((file) => isSmall(file, targetBytes));
  const purged = new Set([...worn, ...small.filter(({ deletes }) => deletes.length > 0)]);
  const ordering = snapshot.ordering();
  if (ordering) return binsToOrder(files, ordering, targetBytes, purged);
  return packedBins(
    files.filter((file) => isSmall(file, targetBytes) || purged.has(file)),
    targetBytes,
  );
}

/** Those of the files that have lost enough rows to be worth a rewrite. */
export async function wornOf(
  table: OpenTable,
  layout: Layout,
  files: readonly DataFile[],
  { signal }: Call,
): Promise<DataFile[]> {
  const shareOf = (file: DataFile): number =>
    (deletedRowCount(file) ?? Number.NaN) / (file.rowCount ?? Number.NaN);
  const worn = files.filter((file) => shareOf(file) >= WORN_SHARE);
  const uncounted = files.filter((file) => Number.isNaN(shareOf(file)));
  for await (const { file, physical, deleted } of rowCountsOf({ table, signal }, layout, uncounted))
    if (deleted / physical >= WORN_SHARE) worn.push(file);
  return worn;
}

function targetOf(layout: Layout, requested: bigint): number {
  if (requested === 0n) return layout.targetFileSizeBytes;
  if (requested >= MIN_TARGET_BYTES && requested <= MAX_TARGET_BYTES) return Number(requested);
  throw new LakegateError(
    "BAD_REQUEST",
    `the target file size is ${requested} bytes, but must be from 1 KiB to 16 GiB`,
  );
}

function assertClusterable({ fields, spec, statisticsFieldIds }: Layout, names: readonly string[]): void {
  assertWithin(names.length, MAX_ZORDER_COLUMNS, "Z-order columns");
  const seen = new Set<number>();
  for (const path of names.map((name) => parseColumnPath(name, fields))) {
    const { id, type } = leafOf(path);
    const isConstant = spec.fields.some(
      ({ sourceId, transform }) => sourceId === id && transform.kind === "identity",
    );
    const problem =
      (!isPrimitive(type) && `its type is ${formatType(type)}`) ||
      (isConstant && "it is a partition column") ||
      (!statisticsFieldIds.includes(id) &&
        "the table keeps no statistics for it, so no file could be skipped") ||
      (seen.has(id) && "it is named twice");
    if (problem) throw new LakegateError("BAD_REQUEST", `cannot Z-order by ${pathName(path)}: ${problem}`);
    seen.add(id);
  }
}
