import type { Operation, TableChange } from "../table/change.ts";
import { deletedRowCount } from "../table/file.ts";
import type { CommitInfo } from "./actions.ts";
import type { DeltaSnapshot } from "./snapshot.ts";

export const ENGINE = "Lakegate";

const OPERATIONS: Record<Operation, string> = {
  append: "WRITE",
  overwrite: "WRITE",
  delete: "DELETE",
  update: "UPDATE",
  merge: "MERGE",
  compact: "OPTIMIZE",
  empty: "WRITE",
};

/** The labels of the version after `base`. Other engines trust them, so the files have the last word. */
export function describeCommit(base: DeltaSnapshot, change: TableChange, nowMs: number): CommitInfo {
  const { rules, layout, position } = base;
  const { record, dataChange } = change;
  const removes = change.removed.length + change.masked.length > 0;
  const operation = trueOperation(change, removes);
  const hasClock = rules.isActive("inCommitTimestamp", "delta.enableInCommitTimestamps");
  const timestamp = hasClock ? Math.max(nowMs, (position.timestampMs ?? 0) + 1) : nowMs;
  return {
    inCommitTimestamp: hasClock ? timestamp : undefined,
    timestamp,
    txnId: record.commitId,
    operation: OPERATIONS[operation],
    operationParameters:
      OPERATIONS[operation] === "WRITE" ? { mode: operation === "overwrite" ? "Overwrite" : "Append" } : {},
    readVersion: Number(base.version),
    isolationLevel: dataChange ? "Serializable" : "SnapshotIsolation",
    isBlindAppend: record.blindAppend && dataChange && !removes,
    operationMetrics: metricsOf(change),
    tags: layout.lineage && { "delta.rowTracking.preserved": "true" },
    engineInfo: ENGINE,
    lakegate: record,
  };
}

function trueOperation({ operation, dataChange }: TableChange, removes: boolean): Operation {
  if (removes && !dataChange) return "compact";
  const deniesRemoving = operation === "append" || operation === "empty" || operation === "compact";
  return removes && deniesRemoving ? "merge" : operation;
}

function metricsOf({ added, removed, masked, record }: TableChange): Record<string, string> {
  const sum = <Item>(items: readonly Item[], count: (item: Item) => number | undefined): number =>
    items.reduce((total, item) => total + (count(item) ?? 0), 0);
  const reported = (key: "rowsInserted" | "rowsUpdated" | "rowsDeleted"): number | undefined =>
    record.members.length > 0 && record.members.every((member) => member[key] !== undefined)
      ? sum(record.members, (member) => member[key])
      : undefined;
  const metrics = {
    numAddedFiles: added.length,
    numAddedBytes: sum(added, (file) => file.sizeBytes),
    numOutputRows: sum(added, (file) => file.rowCount),
    numRemovedFiles: removed.length,
    numRemovedBytes: sum(removed, (file) => file.sizeBytes),
    numDeletionVectorsAdded: masked.length,
    numDeletionVectorsRemoved: [...removed, ...masked.map(({ file }) => file)].filter(deletedRowCount).length,
    numInsertedRows: reported("rowsInserted"),
    numUpdatedRows: reported("rowsUpdated"),
    numDeletedRows: reported("rowsDeleted"),
  };
  return Object.fromEntries(
    Object.entries(metrics).flatMap(([name, count]) => (count === undefined ? [] : [[name, String(count)]])),
  );
}
