import { create } from "@bufbuild/protobuf";
import { sumBy } from "../../../../lib/collections.ts";
import { toLakegateError } from "../../../../lib/errors.ts";
import { TRUE } from "../../../../lib/expression/build.ts";
import {
  type GetTableHealthResponse,
  GetTableHealthResponseSchema,
} from "../../../../lib/gen/lakegate/v1/insight_pb.ts";
import {
  OptimizeRequestSchema,
  VacuumRequestSchema,
} from "../../../../lib/gen/lakegate/v1/maintenance_pb.ts";
import type { ObjectInfo } from "../../../../lib/storage/storage.ts";
import { isSmall } from "../../../../lib/table/bins.ts";
import { type DataFile, deletedRowCount } from "../../../../lib/table/file.ts";
import { nestedTables } from "../../../../lib/table/nested-tables.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import { pathsOf } from "../../rules/updates.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { rowCountsOf } from "../../tables/task-results.ts";
import type { Catalog } from "../catalog.ts";
import { binsOf } from "../optimize/optimize.ts";
import { estimateOf, rehearseOptimize } from "../optimize/rehearse.ts";
import { upkeepOf } from "../upkeep/table-upkeep.ts";
import { vacuum } from "../vacuum/vacuum.ts";
import { adviceOn } from "./health-advice.ts";

/** Up to this many files and versions together, a table is examined in full even when the caller is in a hurry. */
const SMALL_TABLE = 2_000;
/** Statuses that say that a step cannot be taken on this table, and not that the call went wrong. */
const REFUSALS = new Set(["FAILED_PRECONDITION", "INVALID_ARGUMENT", "PERMISSION_DENIED", "DATA_LOSS"]);

type Figures = Partial<GetTableHealthResponse>;

/** Its figures of what a step would do are those of that step's own dry run. */
export async function tableHealth(
  catalog: Catalog,
  table: OpenTable,
  isQuick: boolean,
  call: Call,
): Promise<GetTableHealthResponse> {
  const snapshot = await table.sequencer.newest();
  const { version, layout } = snapshot;
  const files = await snapshot.files.listInTurns(TRUE, table.context.environment, call.signal);
  const small = files.filter((file) => isSmall(file, layout.targetFileSizeBytes));
  const isFull = !isQuick || files.length + Number(version) <= SMALL_TABLE;
  const notes = isFull
    ? []
    : ["A quick look at a large table leaves out its metadata and what a vacuum would free."];
  let isDamaged = false;
  // The refusal's own words may name a neighbouring table, which the caller need not be allowed to see.
  const unlessRefused = <Result>(what: string, work: Promise<Result>): Promise<Result | undefined> =>
    work.catch((thrown: unknown) => {
      const { status, reason, detail, metadata } = toLakegateError(thrown);
      if (!REFUSALS.has(status)) throw thrown;
      isDamaged ||= status === "DATA_LOSS";
      const cause = status === "DATA_LOSS" ? detail : metadata.feature;
      notes.push(`${what} is refused with ${reason}${cause ? ` (${cause})` : ""}.`);
      return undefined;
    });

  const target = layout.targetFileSizeBytes;
  // Optimize reads the deletes whose rows metadata does not count.
  const packing =
    isFull || files.every(isStated)
      ? await unlessRefused("Optimize", rehearseOptimize(table, create(OptimizeRequestSchema), call))
      : estimateOf(
          binsOf(snapshot, snapshot.redirect || snapshot.maintainedUnder ? [] : files, target, []),
          target,
        );
  const rehearsal = create(VacuumRequestSchema, { dryRun: true });
  let listing: ObjectInfo[] | undefined;
  const keep = (objects: ObjectInfo[]): void => {
    listing = objects;
  };
  const freed = isFull
    ? await unlessRefused("Vacuum", vacuum(catalog, table, rehearsal, call, keep))
    : undefined;
  const health = create(GetTableHealthResponseSchema, {
    version,
    files: BigInt(files.length),
    bytes: sizeOf(files),
    smallFiles: BigInt(small.length),
    targetFileSizeBytes: BigInt(target),
    deleteFiles: BigInt(
      new Set(files.flatMap(({ deletes }) => deletes.flatMap((each) => ("path" in each ? each.path : []))))
        .size,
    ),
    reclaimableFiles: freed?.filesDeleted,
    reclaimableBytes: freed?.bytesDeleted,
    expirableVersions: freed?.versionsExpired,
    hasUpkeep: upkeepOf(table)?.duties.isVisited,
  });
  Object.assign(
    health,
    await unlessRefused("Counting rows", rowsOf(table, snapshot, files, isFull, call)),
    isFull &&
      (await unlessRefused("Listing the folder", folderOf(table, listing, files, freed?.bytesDeleted))),
  );
  const advice = adviceOn(health, packing);
  return Object.assign(health, { advice, step: advice[0]?.step ?? "none", notes, isDamaged });
}

function sizeOf(objects: readonly { sizeBytes: number }[]): bigint {
  return BigInt(sumBy(objects, ({ sizeBytes }) => sizeBytes));
}

function isStated(file: DataFile): boolean {
  return file.rowCount !== undefined && deletedRowCount(file) !== undefined;
}

/** Where metadata does not tell a file's rows or deletes, they are read, if that is allowed. */
async function rowsOf(
  table: OpenTable,
  { layout }: Snapshot,
  files: readonly DataFile[],
  mayRead: boolean,
  { signal }: Call,
): Promise<Figures> {
  const [stated, uncounted] = [files.filter(isStated), files.filter((file) => !isStated(file))];
  if (uncounted.length > 0 && !mayRead) return {};
  let physical = sumBy(stated, ({ rowCount = 0 }) => rowCount);
  let deleted = sumBy(stated, (file) => deletedRowCount(file) ?? 0);
  for await (const counts of rowCountsOf({ table, signal }, layout, uncounted)) {
    physical += counts.physical;
    deleted += counts.deleted;
  }
  return { rows: BigInt(physical - deleted), deletedRows: BigInt(deleted) };
}

async function folderOf(
  { context, location, entry, log }: OpenTable,
  listing: readonly ObjectInfo[] | undefined,
  files: readonly DataFile[],
  reclaimableBytes: bigint | undefined,
): Promise<Figures> {
  const objects = listing ?? (await context.storage.list(location, { recursive: true }));
  const nested = nestedTables(objects, entry.format, "a listing");
  const live = new Set(files.flatMap(pathsOf));
  const others = objects.filter(
    ({ name }) => !live.has(name) && !nested.some((folder) => name.startsWith(folder)),
  );
  const isUnused = ({ name }: ObjectInfo): boolean => log.retention.isCollectable(name);
  const metadata = others.filter((each) => !isUnused(each));
  const retained = sizeOf(others.filter(isUnused)) - (reclaimableBytes ?? 0n);
  return {
    metadataFiles: BigInt(metadata.length),
    metadataBytes: sizeOf(metadata),
    retainedBytes: retained > 0n ? retained : 0n,
  };
}
