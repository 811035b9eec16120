import { invariant, unsupported } from "../../errors.ts";
import type { TableChange } from "../../table/change.ts";
import type { DataFile } from "../../table/file.ts";
import { describeVector, vectorId } from "../deletes/vector-descriptor.ts";
import type { Action, Add, Remove } from "../log/actions.ts";
import { isTrue, ROW_TRACKING } from "../protocol/properties.ts";
import { formatPartition } from "../schema/partition-values.ts";
import { clusteringLabels } from "../snapshot/clustering.ts";
import { uriFromPath } from "../snapshot/paths.ts";
import type { Rules } from "../snapshot/rules.ts";
import { asDelta, type DeltaSnapshot } from "../snapshot/snapshot.ts";
import { formatStatistics, widenStatistics } from "../statistics/writer.ts";
import { restoredFiles } from "./restore.ts";
import { RowIds } from "./row-ids.ts";

/** Turning on row tracking states every file again in one version, which is held in memory. */
const MAX_BACKFILLED_FILES = 100_000;

/** What the version after `base` does to files. New files are written for `next`, the rules of that version. */
export function fileActions(base: DeltaSnapshot, next: Rules, change: TableChange, nowMs: number): Action[] {
  const dataChange = change.dataChange || change.restore !== undefined;
  const { gone, back } = change.restore
    ? restoredFiles(base, asDelta(change.restore))
    : editedFiles(base, next, change, nowMs);
  const rowIds = new RowIds(base, next);
  const adds = [
    ...back.map((add) => ({ ...add, dataChange })),
    ...withoutRowIds(base, next, gone).map((add) => ({ ...add, dataChange: false })),
  ].map((add): Action => ({ add: rowIds.assign(add) }));
  const removes = gone.map((add): Action => ({ remove: removeOf(add, dataChange, nowMs) }));
  const changeFiles = (change.changeFiles ?? []).map(({ path, partition, sizeBytes }): Action => {
    const partitionValues = formatPartition(next.layout.spec, partition);
    return { cdc: { path: uriFromPath(path), partitionValues, size: sizeBytes, dataChange: false } };
  });
  return [...rowIds.actions(), ...removes, ...adds, ...changeFiles];
}

function editedFiles(
  base: DeltaSnapshot,
  next: Rules,
  change: TableChange,
  nowMs: number,
): { gone: Add[]; back: Add[] } {
  const masks = change.masked.map(({ file, rowCount, deletes }): Add => {
    const add = liveAdd(base, file);
    return { ...add, stats: widenStatistics(add.stats, rowCount), deletionVector: describeVector(deletes) };
  });
  const adds = change.added.map((file): Add => {
    invariant(!base.state.entries.get(file.path), `the new file ${file.path} is not live already`);
    return {
      path: uriFromPath(file.path),
      partitionValues: formatPartition(next.layout.spec, file.partition),
      size: file.sizeBytes,
      modificationTime: nowMs,
      dataChange: change.dataChange,
      stats: formatStatistics(file, next),
      ...clusteringLabels(file),
    };
  });
  const gone = [...change.removed, ...change.masked.map(({ file }) => file)].map((file) =>
    liveAdd(base, file),
  );
  return { gone, back: [...masks, ...adds] };
}

/** The files that stay, and need ids because this version turns row tracking on. */
function withoutRowIds(base: DeltaSnapshot, next: Rules, gone: readonly Add[]): Add[] {
  if (base.rules.isActive("rowTracking", ROW_TRACKING) || !next.isActive("rowTracking", ROW_TRACKING))
    return [];
  if (isTrue(next.properties["delta.rowTrackingSuspended"])) {
    throw unsupported("rowTracking", "cannot be turned on while delta.rowTrackingSuspended is true");
  }
  const leaving = new Set(gone.map((add) => add.path));
  const adds: Add[] = [];
  for (const { add } of base.state.entries.values()) {
    const hasIds = add.baseRowId !== undefined && add.defaultRowCommitVersion !== undefined;
    if (!hasIds && !leaving.has(add.path) && adds.push(add) > MAX_BACKFILLED_FILES) {
      throw unsupported("rowTracking", `cannot be turned on for more than ${MAX_BACKFILLED_FILES} files`);
    }
  }
  return adds;
}

function liveAdd(base: DeltaSnapshot, file: DataFile): Add {
  const add = base.state.entries.get(file.path)?.add;
  const isLive = add && vectorId(add.deletionVector) === (file.deletes[0]?.id ?? "");
  invariant(isLive, `${file.path} is live, with the deletes given, in version ${base.version}`);
  return add;
}

function removeOf(add: Add, dataChange: boolean, nowMs: number): Remove {
  const { path, partitionValues, size, stats, tags, deletionVector, baseRowId, defaultRowCommitVersion } =
    add;
  return {
    path,
    deletionTimestamp: nowMs,
    dataChange,
    extendedFileMetadata: true,
    partitionValues,
    size,
    stats,
    tags,
    deletionVector,
    baseRowId,
    defaultRowCommitVersion,
  };
}
