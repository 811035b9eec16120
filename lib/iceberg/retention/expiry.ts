import { ancestry } from "../metadata/lookup.ts";
import { isSwitchedOff, wholeNumber } from "../metadata/properties.ts";
import type { ReferenceJson, SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { RECORD_KEY } from "../snapshot/summary.ts";

/** Every commit rewrites the list of snapshots, so without a policy `main` keeps this many. */
const KEPT_SNAPSHOTS = 200;
/** It keeps fewer once their commit records, which grow with the size of a group, pass this. */
const MAX_RECORD_BYTES = 1 << 20;
const MIN_KEPT_SNAPSHOTS = 32;
/** Snapshots expire in batches: once the expired are this share of the kept, or this many. */
const BATCH_SHARE = 0.25;
const BATCH_SNAPSHOTS = 50;
/** A long history is looked through only at every so many commits. */
const CHECK_INTERVAL = 10n;

/** The snapshots that the next commit removes, in the table's order. Branches and tags never expire. */
export function expiredSnapshots(metadata: TableMetadata, nowMs: number): SnapshotJson[] {
  const { properties, refs, snapshots } = metadata;
  if (isSwitchedOff(properties, "gc.enabled")) return [];
  if (snapshots.length > MIN_KEPT_SNAPSHOTS && metadata["last-sequence-number"] % CHECK_INTERVAL !== 0n)
    return [];
  const tableAgeMs = wholeNumber(properties, "history.expire.max-snapshot-age-ms");
  const ageOf = (reference: ReferenceJson | undefined) => {
    const ageMs = reference?.["max-snapshot-age-ms"] ?? tableAgeMs;
    return ageMs === undefined ? undefined : Number(ageMs);
  };
  const retained = new Set<SnapshotJson>();
  const inBranches = new Set<SnapshotJson>();
  for (const reference of Object.values(refs)) {
    const line = ancestry(metadata, reference["snapshot-id"]);
    const ageMs = ageOf(reference);
    const count = Math.max(statedCount(metadata, reference), ageMs === undefined ? defaultCount(line) : 1);
    for (const [index, snapshot] of (reference.type === "tag" ? line.slice(0, 1) : line).entries()) {
      if (reference.type === "branch") inBranches.add(snapshot);
      if (index < count || snapshot["timestamp-ms"] >= nowMs - (ageMs ?? -Infinity)) retained.add(snapshot);
    }
  }
  const newest = new Set(snapshots.slice(-KEPT_SNAPSHOTS));
  const expired = snapshots.filter((snapshot) => {
    if (retained.has(snapshot)) return false;
    const ageMs = inBranches.has(snapshot) ? ageOf(refs.main) : tableAgeMs;
    if (ageMs !== undefined) return snapshot["timestamp-ms"] < nowMs - ageMs;
    // Another engine may keep its own progress in its snapshots, so only a stated age expires those.
    return (
      snapshot.summary?.[RECORD_KEY] !== undefined && (inBranches.has(snapshot) || !newest.has(snapshot))
    );
  });
  const batch = Math.min(BATCH_SNAPSHOTS, (snapshots.length - expired.length) * BATCH_SHARE);
  return expired.length >= batch ? expired : [];
}

function defaultCount(line: readonly SnapshotJson[]): number {
  let bytes = 0;
  const overBudget = line.slice(0, KEPT_SNAPSHOTS).findIndex((snapshot) => {
    bytes += snapshot.summary?.[RECORD_KEY]?.length ?? 0;
    return bytes > MAX_RECORD_BYTES;
  });
  return overBudget < 0 ? KEPT_SNAPSHOTS : Math.max(MIN_KEPT_SNAPSHOTS, overBudget);
}

/** The snapshots that were the newest of a branch at `sinceMs` or later, or that a branch or tag keeps. */
export function retainedSnapshots(
  metadata: TableMetadata,
  sinceMs: number,
  nowMs: number,
): Set<SnapshotJson> {
  const { snapshots, "snapshot-log": log } = metadata;
  const recent = snapshots.filter((snapshot) => snapshot["timestamp-ms"] >= sinceMs);
  const ids = new Set([
    ...recent.flatMap((snapshot) => [snapshot["snapshot-id"], snapshot["parent-snapshot-id"]]),
    // Only the log knows when a rollback or a replacement left a snapshot behind.
    ...log
      .filter((_, at) => (log[at + 1]?.["timestamp-ms"] ?? -Infinity) >= sinceMs)
      .map((entry) => entry["snapshot-id"]),
  ]);
  for (const reference of Object.values(metadata.refs)) {
    const count = reference.type === "tag" ? 1 : statedCount(metadata, reference);
    const oldestMs = nowMs - Number(reference["max-snapshot-age-ms"] ?? -Infinity);
    for (const [index, snapshot] of ancestry(metadata, reference["snapshot-id"]).entries()) {
      if (index < count || snapshot["timestamp-ms"] >= oldestMs) ids.add(snapshot["snapshot-id"]);
    }
  }
  return new Set(snapshots.filter((snapshot) => ids.has(snapshot["snapshot-id"])));
}

function statedCount({ properties }: TableMetadata, reference: ReferenceJson): number {
  return (
    reference["min-snapshots-to-keep"] ??
    (wholeNumber(properties, "history.expire.min-snapshots-to-keep") || 1)
  );
}
