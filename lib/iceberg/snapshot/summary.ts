import type { CommitSummary } from "../../table/change.ts";
import { type CommitRecord, parseCommitRecord } from "../../table/commit-record.ts";
import type { FileChange } from "../../table/file.ts";
import { partitionIdOf } from "../manifest/entry.ts";
import type { EntryEdits } from "../manifest/plan.ts";
import { corrupt, versionOf } from "../metadata/lookup.ts";
import type { SnapshotJson } from "../metadata/shapes.ts";
import { addTotals, NO_TOTALS, type Totals } from "./totals.ts";

export const RECORD_KEY = "lakegate.commit";

const TOTALLED = [
  "data-files",
  "records",
  "files-size",
  "delete-files",
  "position-deletes",
  "equality-deletes",
] as const;

/** The label that other engines validate from, so it follows from the files alone. */
export function operationOf({ added, deleted }: EntryEdits, dataChange: boolean): string {
  const addsData = added.some((entry) => !entry.file.content);
  const removesRows = deleted.length > 0 || added.some((entry) => entry.file.content);
  if (!dataChange && (addsData || removesRows)) return "replace";
  if (!removesRows) return "append";
  return addsData ? "overwrite" : "delete";
}

/** Dropping deletes brings rows back, which is no `delete`. A file that comes back with deletes is no `append`. */
export function restoreOperationOf(edits: EntryEdits, changes: readonly FileChange[]): string {
  const dropsDeletes = edits.deleted.some((entry) => entry.file.content);
  const revivesInPart = changes.some(({ before, after }) => !before && after?.deletes.length);
  return dropsDeletes || revivesInPart ? "overwrite" : operationOf(edits, true);
}

/** The metrics of a snapshot's summary. */
export function summaryMetrics({ added, deleted }: EntryEdits, totals: Totals): Record<string, string> {
  const metrics: Record<string, string> = {};
  for (const [name, amount] of Object.entries(addTotals(NO_TOTALS, added))) {
    if (amount > 0n) metrics[`added-${name}`] = String(amount);
  }
  for (const [name, amount] of Object.entries(addTotals(NO_TOTALS, deleted))) {
    const verb = name === "data-files" || name === "records" ? "deleted" : "removed";
    if (amount > 0n) metrics[`${verb}-${name}`] = String(amount);
  }
  metrics["changed-partition-count"] = String(new Set([...added, ...deleted].map(partitionIdOf)).size);
  for (const name of TOTALLED) metrics[`total-${name}`] = String(totals[name]);
  return metrics;
}

/** Avro has no end marker, so a list that lost its last blocks looks whole. Lakegate's own totals tell. */
export function checkTotals({ summary, "manifest-list": list }: SnapshotJson, totals: Totals): void {
  if (summary?.[RECORD_KEY] === undefined) return;
  for (const name of ["data-files", "delete-files"] as const) {
    const stated = summary[`total-${name}`];
    if (stated !== String(totals[name]))
      throw corrupt(`${list} leads to ${totals[name]} ${name}, not ${stated}`);
  }
}

function recordOf(text: string | undefined): CommitRecord | undefined {
  try {
    return text === undefined ? undefined : parseCommitRecord(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export function describeCommit(snapshot: SnapshotJson, record = recordOf(snapshot.summary?.[RECORD_KEY])) {
  const { summary = {} } = snapshot;
  const engine = [summary["engine-name"], summary["engine-version"]].filter(Boolean).join(" ");
  return {
    version: versionOf(snapshot),
    timestampMs: snapshot["timestamp-ms"],
    operation: summary.operation ?? "unknown",
    engine: engine || undefined,
    blindAppend: record?.blindAppend ?? false,
    filesAdded: Number(summary["added-data-files"]) || 0,
    filesRemoved: Number(summary["deleted-data-files"]) || 0,
    ...(!record && startsAnew(snapshot) && { restored: { version: 0n } }),
    record,
  } satisfies CommitSummary;
}

/** Whether it replaced the table. Some catalogs erase the id of an expired parent, but then the files tell. */
function startsAnew(snapshot: SnapshotJson): boolean {
  const { "total-data-files": total, "added-data-files": added = "0" } = snapshot.summary ?? {};
  return (
    snapshot["parent-snapshot-id"] === undefined && versionOf(snapshot) > 1n && (total ?? added) === added
  );
}
