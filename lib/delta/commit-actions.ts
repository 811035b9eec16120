import { invariant, LakegateError, unsupported } from "../errors.ts";
import type { TableChange } from "../table/change.ts";
import type { DataFile } from "../table/file.ts";
import type { Action, Add, Remove } from "./actions.ts";
import { describeCommit } from "./commit-info.ts";
import { formatPartition } from "./partition-values.ts";
import { uriFromPath } from "./paths.ts";
import { RowIds } from "./row-ids.ts";
import type { DeltaSnapshot } from "./snapshot.ts";
import { formatStatistics, widenStatistics } from "./statistics-writer.ts";
import { describeVector, vectorId } from "./vector-descriptor.ts";

/** The actions of the version after `base`, with `commitInfo` first. */
export function commitActions(base: DeltaSnapshot, change: TableChange, nowMs: number): Action[] {
  assertAllowed(base, change);
  invariant(!change.equalityDeletes?.length, "a change to a Delta table has no equality deletes");
  const { dataChange } = change;
  const rowIds = new RowIds(base);
  const removes = [...change.removed, ...change.masked.map(({ file }) => file)].map(
    (file): Action => ({ remove: removeOf(liveAdd(base, file), dataChange, nowMs) }),
  );
  const masks = change.masked.map(({ file, rowCount, deletes }): Action => {
    const add = liveAdd(base, file);
    const stats = widenStatistics(add.stats, rowCount);
    return {
      add: rowIds.assign({ ...add, dataChange, stats, deletionVector: describeVector(deletes) }, rowCount),
    };
  });
  const adds = change.added.map((file): Action => {
    invariant(!base.state.entries.get(file.path), `the new file ${file.path} is not live already`);
    const add = {
      path: uriFromPath(file.path),
      partitionValues: formatPartition(base.layout.spec, file.partition),
      size: file.sizeBytes,
      modificationTime: nowMs,
      dataChange,
      stats: formatStatistics(file, base.rules),
    };
    return { add: rowIds.assign(add, file.rowCount) };
  });
  return [
    { commitInfo: describeCommit(base, change, nowMs) },
    ...rowIds.actions(),
    ...removes,
    ...masks,
    ...adds,
  ];
}

/** Callers check all of this earlier, when refusing is cheap. This is the last line of defence. */
function assertAllowed(base: DeltaSnapshot, { added, removed, masked, dataChange }: TableChange): void {
  const removesRows = dataChange && removed.length + masked.length > 0;
  base.assertWritable({ removesRows });
  if (removesRows && base.appendOnlyBy) {
    throw new LakegateError("CONSTRAINT_VIOLATED", `${base.appendOnlyBy} forbids removing or changing rows`);
  }
  if (masked.length > 0 && base.policy().mode !== "merge-on-read") {
    throw unsupported("deletionVectors", "cannot be written unless delta.enableDeletionVectors is true");
  }
  const paths = [...added, ...removed, ...masked.map(({ file }) => file)].map((file) => file.path);
  invariant(new Set(paths).size === paths.length, "no path occurs twice in a change");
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
