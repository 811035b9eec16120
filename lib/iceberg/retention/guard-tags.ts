import { ancestry, findSnapshot, versionOf } from "../metadata/lookup.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { RECORD_KEY } from "../snapshot/summary.ts";
import type { TableUpdate } from "../update/request.ts";

// Iceberg's Java library has two ways to clean up after expiry. One deletes only unreachable files. The other, its
// default, deletes what the expired ancestors of `main` removed, and what the other expired snapshots added. That
// loses live files in two cases, so a tag makes the library take the first way for as long as the case lasts.
//
// - A restore brings back files that an ancestor removed. Before 1.10 any tag will do. Later releases look for a break
//   in the line, which a tag on an earlier snapshot leaves once any after it expires.
// - Before 1.10, another engine's snapshot passes for a rolled-back one once those after it have been archived.

const RESTORE_PREFIX = "lakegate-restore-";
const RESTORE_TAG = new RegExp(`^${RESTORE_PREFIX}(\\d+)$`);
const GAP_TAG = "lakegate-gap";

export function isGuardTag(name: string): boolean {
  return name === GAP_TAG || RESTORE_TAG.test(name);
}

/** The tag for a restore of `target` that becomes `version`. */
export function restoreTag(
  metadata: TableMetadata,
  target: SnapshotJson | undefined,
  version: bigint,
): TableUpdate[] {
  const tagged = findSnapshot(metadata, target?.["snapshot-id"]) ?? oldestOnMain(metadata);
  return tagged ? [tag(RESTORE_PREFIX + version, tagged)] : [];
}

/** The tag that a table needs if other engines' snapshots lie before the start of `main`'s line. */
export function gapTag(metadata: TableMetadata): TableUpdate[] {
  const oldest = Object.hasOwn(metadata.refs, GAP_TAG) ? undefined : oldestOnMain(metadata);
  return oldest && strandedBefore(metadata, oldest).length > 0 ? [tag(GAP_TAG, oldest)] : [];
}

/** `leaving` without the snapshots whose guard tags are still needed. The other tags go with their snapshots. */
export function sparingGuards(metadata: TableMetadata, leaving: readonly SnapshotJson[]): SnapshotJson[] {
  const isLeaving = new Set(leaving);
  const spared = new Set<SnapshotJson>();
  for (const [name, reference] of Object.entries(metadata.refs)) {
    const tagged = isGuardTag(name) ? findSnapshot(metadata, reference["snapshot-id"]) : undefined;
    if (!tagged || !isLeaving.has(tagged)) continue;
    if (hazardsOf(metadata, name, tagged).some((each) => !isLeaving.has(each))) spared.add(tagged);
  }
  return leaving.filter((snapshot) => !spared.has(snapshot));
}

/** The last version that must go for the snapshot to go: its own, or one that its guard tags are needed for. */
export function guardedThrough(metadata: TableMetadata, snapshot: SnapshotJson): bigint {
  let last = versionOf(snapshot);
  for (const [name, reference] of Object.entries(metadata.refs)) {
    if (reference["snapshot-id"] !== snapshot["snapshot-id"] || !isGuardTag(name)) continue;
    for (const version of hazardsOf(metadata, name, snapshot).map(versionOf))
      if (version > last) last = version;
  }
  return last;
}

/** The snapshots that make a tag necessary. Once a restore's parent is gone, no earlier one is an ancestor. */
function hazardsOf(metadata: TableMetadata, name: string, tagged: SnapshotJson): SnapshotJson[] {
  if (name === GAP_TAG) return strandedBefore(metadata, oldestOnMain(metadata) ?? tagged);
  const restore = metadata.snapshots.find((each) => RESTORE_PREFIX + versionOf(each) === name);
  const parent = findSnapshot(metadata, restore?.["parent-snapshot-id"]);
  return parent ? [parent] : [];
}

function strandedBefore({ refs, snapshots }: TableMetadata, oldest: SnapshotJson): SnapshotJson[] {
  const named = new Set(Object.values(refs).map((reference) => reference["snapshot-id"]));
  return snapshots.filter(
    (each) =>
      versionOf(each) < versionOf(oldest) && !each.summary?.[RECORD_KEY] && !named.has(each["snapshot-id"]),
  );
}

function oldestOnMain(metadata: TableMetadata): SnapshotJson | undefined {
  return ancestry(metadata, metadata["current-snapshot-id"]).at(-1);
}

/** The table's `history.expire.max-ref-age-ms` must not end it. */
function tag(name: string, { "snapshot-id": id }: SnapshotJson): TableUpdate {
  const reference = { type: "tag", "snapshot-id": id, "max-ref-age-ms": Number.MAX_SAFE_INTEGER } as const;
  return { action: "set-snapshot-ref", "ref-name": name, ...reference };
}
