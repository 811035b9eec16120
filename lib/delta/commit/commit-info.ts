import type { Alteration } from "../../table/alteration.ts";
import type { Label, TableChange } from "../../table/change.ts";
import { deletedRowCount } from "../../table/file.ts";
import type { Action, CommitInfo } from "../log/actions.ts";
import type { Rules } from "../snapshot/rules.ts";
import type { DeltaSnapshot } from "../snapshot/snapshot.ts";

export const ENGINE = "Lakegate";

const OPERATIONS: Record<Label, string> = {
  append: "WRITE",
  overwrite: "WRITE",
  delete: "DELETE",
  update: "UPDATE",
  merge: "MERGE",
  compact: "OPTIMIZE",
  empty: "WRITE",
  alter: "ALTER TABLE",
  restore: "RESTORE",
  vacuum: "VACUUM START",
};

/** The labels of the version after `base`. Other engines trust them, so the files have the last word. */
export function describeCommit(
  base: DeltaSnapshot,
  next: Rules,
  change: TableChange,
  files: readonly Action[],
): CommitInfo {
  const { record, restore, alterations = [] } = change;
  const removes = files.some((action) => action.remove);
  const changesRows = files.some(({ add, remove }) => (add ?? remove)?.dataChange);
  const operation = trueOperation(change, removes);
  const isUpkeep = ["alter", "restore", "vacuum"].includes(operation);
  return {
    txnId: record.commitId,
    operation: operation === "alter" ? alterationLabel(alterations) : OPERATIONS[operation],
    operationParameters: parametersOf(operation, change),
    readVersion: Number(base.version),
    isolationLevel: changesRows || (change.dataChange && !isUpkeep) ? "Serializable" : "SnapshotIsolation",
    isBlindAppend: record.blindAppend && change.dataChange && !removes && !isUpkeep,
    operationMetrics: restore ? restoreMetrics(files) : metricsOf(change),
    tags: tagsOf(base, next, change),
    engineInfo: ENGINE,
    lakegate: record,
  };
}

function tagsOf(
  { rules }: DeltaSnapshot,
  next: Rules,
  { alterations = [], restore }: TableChange,
): CommitInfo["tags"] {
  const onlyMovesMarks =
    next !== rules && !restore && alterations.every(({ kind }) => kind === "take-identity");
  const tags = {
    ...(next.layout.lineage && { "delta.rowTracking.preserved": "true" }),
    // Spark's open transactions survive such a change of metadata, unless they generate values too.
    ...(onlyMovesMarks && { "delta.identity.schemaUpdate": "true" }),
  };
  return Object.keys(tags).length > 0 ? tags : undefined;
}

function trueOperation({ operation, dataChange, added, restore }: TableChange, removes: boolean): Label {
  if (restore) return "restore";
  if (removes && !dataChange) return "compact";
  if (removes) return ["overwrite", "delete", "update"].includes(operation) ? operation : "merge";
  return added.length > 0 && ["alter", "restore", "vacuum"].includes(operation) ? "append" : operation;
}

/** Spark's word for the alterations, if one fits them all. */
function alterationLabel(alterations: readonly Alteration[]): string {
  const [label, ...others] = new Set(alterations.map(labelOf));
  return label && others.length === 0 ? label : OPERATIONS.alter;
}

function labelOf(alteration: Alteration): string {
  switch (alteration.kind) {
    case "add-column":
      return "ADD COLUMNS";
    case "rename-column":
      return "RENAME COLUMN";
    case "drop-column":
      return "DROP COLUMNS";
    case "widen-column":
    case "take-identity":
      return "CHANGE COLUMN";
    case "comment":
      return alteration.path.length > 0 ? "CHANGE COLUMN" : "SET TBLPROPERTIES";
    case "property":
      return alteration.value === null ? "UNSET TBLPROPERTIES" : "SET TBLPROPERTIES";
    case "constraint":
      return alteration.sql === null ? "DROP CONSTRAINT" : "ADD CONSTRAINT";
    case "redirect":
      return alteration.redirect ? "SET TBLPROPERTIES" : "UNSET TBLPROPERTIES";
  }
}

function parametersOf(operation: Label, { restore }: TableChange): Record<string, string> {
  if (restore) return { version: String(restore.version) };
  if (OPERATIONS[operation] !== "WRITE") return {};
  return { mode: operation === "overwrite" ? "Overwrite" : "Append" };
}

function restoreMetrics(files: readonly Action[]): Record<string, string> {
  return {
    numRestoredFiles: String(files.filter(({ add }) => add?.dataChange).length),
    numRemovedFiles: String(files.filter(({ remove }) => remove).length),
  };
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
