import type { NewObject } from "../commit/snapshot-files.ts";
import { ancestry, versionOf } from "../metadata/lookup.ts";
import type { ReferenceJson, SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { RECORD_KEY } from "../snapshot/summary.ts";
import { applyUpdates } from "../update/apply.ts";
import type { TableUpdate } from "../update/request.ts";
import { type Archive, encodeArchive } from "./archive.ts";
import { gapTag, isGuardTag, sparingGuards } from "./guard-tags.ts";
import { endsOf, type Period, periodsOf } from "./periods.ts";
import { DEFAULT_RETENTION_MS, deletionRefusal, statedAgeMs, statedCount } from "./policy.ts";

// Every commit rewrites the list of snapshots, so its cost is their number times the rate of commits. A branch that
// states no age therefore earns room for snapshots as time passes, and keeps as much of the retention as fits.

/** A branch has room for this many whatever their age. */
const BASE_ROOM = 200;
/** It has more for as long as that keeps the whole retention, so that one burst of commits does not cut it. */
const BURST_ROOM = 1_000;
/** It earns room for one more in this time, which leaves a margin over a commit a minute. */
const MS_PER_SNAPSHOT = 40_000;
/** A snapshot takes the room of one for each so many bytes of its commit record, which grows with a group's size. */
const BYTES_PER_SNAPSHOT = 5 << 10;
const MIN_KEPT_SNAPSHOTS = 32;
/** Snapshots expire in batches: once the expired are this share of the kept, or this many. */
const BATCH_SHARE = 0.25;
const BATCH_SNAPSHOTS = 50;
/** One commit takes no more than this many along. */
const MAX_BATCH_SNAPSHOTS = 1_000;
/** A long history is looked through only at every so many commits. */
const CHECK_INTERVAL = 10n;

/** The snapshots that the next commit removes, in the table's order. Users' branches and tags never expire. */
export function expiredSnapshots(metadata: TableMetadata, nowMs: number): SnapshotJson[] {
  const { properties, refs, snapshots } = metadata;
  if (snapshots.length > MIN_KEPT_SNAPSHOTS && metadata["last-sequence-number"] % CHECK_INTERVAL !== 0n)
    return [];
  if (deletionRefusal(properties)) return [];
  const ends = endsOf(periodsOf(metadata));
  const isRecent = (snapshot: SnapshotJson): boolean =>
    (ends.get(snapshot["snapshot-id"]) ?? snapshot["timestamp-ms"]) >= nowMs - DEFAULT_RETENTION_MS;
  const retained = new Set<SnapshotJson>();
  const inBranches = new Set<SnapshotJson>();
  /** Where `main` ran out of room, if it did. */
  let cutBelow = 0n;
  for (const [name, reference] of usersReferences(metadata)) {
    const line = lineOf(metadata, reference);
    const ageMs = statedAgeMs(properties, reference);
    const fitting = ageMs === undefined ? countThatFits(line, isRecent, nowMs) : 1;
    const count = Math.max(statedCount(properties, reference), fitting);
    for (const [index, snapshot] of line.entries()) {
      if (reference.type === "branch") inBranches.add(snapshot);
      if (index < count || snapshot["timestamp-ms"] >= nowMs - (ageMs ?? -Infinity)) retained.add(snapshot);
    }
    if (name === "main" && count < line.length) cutBelow = versionOf(line[count - 1]);
  }
  const newest = new Set(snapshots.slice(-BASE_ROOM));
  const due = snapshots.filter((snapshot) => {
    if (retained.has(snapshot)) return false;
    const ageMs = statedAgeMs(properties, inBranches.has(snapshot) ? refs.main : undefined);
    if (ageMs !== undefined) return snapshot["timestamp-ms"] < nowMs - ageMs;
    // Another engine may keep its own progress in its snapshots, so only a stated age expires those.
    if (snapshot.summary?.[RECORD_KEY] === undefined) return false;
    if (inBranches.has(snapshot)) return true;
    return !newest.has(snapshot) && (versionOf(snapshot) < cutBelow || !isRecent(snapshot));
  });
  const expired = sparingGuards(metadata, due.slice(0, MAX_BATCH_SNAPSHOTS));
  const batch = Math.min(BATCH_SNAPSHOTS, (snapshots.length - expired.length) * BATCH_SHARE);
  return expired.length >= batch ? expired : [];
}

/** How many of a line's snapshots, newest first, stay in the table. Other engines need them without a gap. */
function countThatFits(
  line: readonly SnapshotJson[],
  isRecent: (snapshot: SnapshotJson) => boolean,
  nowMs: number,
): number {
  const oldest = line.at(-1);
  const isWhole = oldest && (oldest["parent-snapshot-id"] === undefined || !isRecent(oldest));
  // One more stays, which shows later that nothing recent has left.
  const lastRecent = line.findLastIndex(isRecent);
  let count = MIN_KEPT_SNAPSHOTS;
  let taken = 0;
  for (const [index, snapshot] of line.entries()) {
    taken += Math.max(1, (snapshot.summary?.[RECORD_KEY]?.length ?? 0) / BYTES_PER_SNAPSHOT);
    const ageMs = Math.min(Math.max(0, nowMs - snapshot["timestamp-ms"]), DEFAULT_RETENTION_MS);
    const room = (isWhole && index >= lastRecent ? BURST_ROOM : BASE_ROOM) + ageMs / MS_PER_SNAPSHOT;
    if (taken <= (index <= lastRecent + 1 ? room : BASE_ROOM)) count = Math.max(count, index + 1);
  }
  return count;
}

/** The snapshots that were not the newest of a branch at `sinceMs` or later, and that no branch or tag keeps. */
export function unretainedSnapshots(metadata: TableMetadata, sinceMs: number, nowMs: number): SnapshotJson[] {
  const { properties, snapshots, "snapshot-log": log } = metadata;
  const recent = snapshots.filter((snapshot) => snapshot["timestamp-ms"] >= sinceMs);
  const ids = new Set([
    ...recent.flatMap((snapshot) => [snapshot["snapshot-id"], snapshot["parent-snapshot-id"]]),
    // Only the log knows when a rollback or a replacement left a snapshot behind.
    ...log
      .filter((_, at) => (log[at + 1]?.["timestamp-ms"] ?? -Infinity) >= sinceMs)
      .map((entry) => entry["snapshot-id"]),
  ]);
  for (const [, reference] of usersReferences(metadata)) {
    const count = statedCount(properties, reference);
    const oldestMs = nowMs - Number(reference["max-snapshot-age-ms"] ?? -Infinity);
    for (const [index, snapshot] of lineOf(metadata, reference).entries()) {
      if (index < count || snapshot["timestamp-ms"] >= oldestMs) ids.add(snapshot["snapshot-id"]);
    }
  }
  return sparingGuards(
    metadata,
    snapshots.filter((snapshot) => !ids.has(snapshot["snapshot-id"])),
  );
}

/** The snapshots up to a version, but for those that are staged, or that a branch or tag points to. */
export function snapshotsThrough(metadata: TableMetadata, version: bigint): SnapshotJson[] {
  const named = new Set([
    ...usersReferences(metadata).map(([, reference]) => reference["snapshot-id"]),
    ...stagedIds(metadata),
  ]);
  return sparingGuards(
    metadata,
    metadata.snapshots.filter(
      (snapshot) => versionOf(snapshot) <= version && !named.has(snapshot["snapshot-id"]),
    ),
  );
}

/** The snapshots of write-audit-publish that wait to be published. Their rows are no part of any history yet. */
export function stagedIds(metadata: TableMetadata): bigint[] {
  const { snapshots, refs, "snapshot-log": log } = metadata;
  const published = new Set(snapshots.map(({ summary }) => summary?.["published-wap-id"]));
  const audited = snapshots.filter(({ summary }) => summary?.["wap.id"] && !published.has(summary["wap.id"]));
  if (audited.length === 0) return [];
  const lines = Object.values(refs).flatMap((reference) => ancestry(metadata, reference["snapshot-id"]));
  const inHistory = new Set([...lines, ...log].map((each) => each["snapshot-id"]));
  return audited.map((snapshot) => snapshot["snapshot-id"]).filter((id) => !inHistory.has(id));
}

export function usersReferences({ refs }: TableMetadata): [string, ReferenceJson][] {
  return Object.entries(refs).filter(([name, { type }]) => type === "branch" || !isGuardTag(name));
}

/** Newest first. A tag has only its own snapshot. */
function lineOf(metadata: TableMetadata, { type, "snapshot-id": id }: ReferenceJson): SnapshotJson[] {
  return type === "tag"
    ? metadata.snapshots.filter((snapshot) => snapshot["snapshot-id"] === id)
    : ancestry(metadata, id);
}

export interface Expiry {
  readonly updates: readonly TableUpdate[];
  /** What the updates make of the table. */
  readonly metadata: TableMetadata;
  readonly objects: readonly NewObject[];
}

/**
 * Takes snapshots out of the table, into an archive. `releasedAtMs` is for a vacuum, which gives them up as versions:
 * the last moment at which one may have counted.
 */
export function planExpiry(
  before: TableMetadata,
  expired: readonly SnapshotJson[],
  nowMs: number,
  releasedAtMs?: number,
): Expiry {
  if (expired.length === 0) return { updates: [], metadata: before, objects: [] };
  const ids = new Set(expired.map((snapshot) => snapshot["snapshot-id"]));
  const trimmed = applyUpdates(before, [{ action: "remove-snapshots", "snapshot-ids": [...ids] }], nowMs);
  const tagging = releasedAtMs === undefined ? gapTag(trimmed) : [];
  const metadata = applyUpdates(trimmed, tagging, nowMs);
  const onMain = new Set(ancestry(before, before["current-snapshot-id"]));
  const schemaIds = new Set(expired.map((snapshot) => snapshot["schema-id"]));
  const keyOf = ({ id, fromMs, untilMs }: Period): string => `${id} ${fromMs} ${untilMs}`;
  const stillTold = new Set(periodsOf(metadata).map(keyOf));
  const archive: Archive = {
    formatVersion: 1,
    snapshots: [...expired],
    offMain: {
      ids: expired.filter((snapshot) => !onMain.has(snapshot)).map((snapshot) => snapshot["snapshot-id"]),
      atMs: releasedAtMs ?? nowMs,
    },
    periods: periodsOf(before).filter((period) => period.untilMs < Infinity && !stillTold.has(keyOf(period))),
    children: metadata.snapshots.flatMap(({ "snapshot-id": id, "parent-snapshot-id": parentId }) =>
      parentId !== undefined && ids.has(parentId) ? [{ id, parentId }] : [],
    ),
    schemas: before.schemas.filter((schema) => schemaIds.has(schema["schema-id"])),
  };
  const updates: TableUpdate[] = [
    ...Object.keys(before.refs)
      .filter((name) => !Object.hasOwn(trimmed.refs, name))
      .map((name) => ({ action: "remove-snapshot-ref", "ref-name": name }) as const),
    // Catalogs that are built on Iceberg's Java library before 1.9 take only one id in an update.
    ...[...ids].map((id): TableUpdate => ({ action: "remove-snapshots", "snapshot-ids": [id] })),
    ...tagging,
  ];
  return { updates, metadata, objects: [encodeArchive(before, archive, releasedAtMs !== undefined)] };
}
