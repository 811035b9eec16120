import { z } from "zod";
import { joinLocation } from "../../storage/location.ts";
import type { ObjectInfo, Storage } from "../../storage/storage.ts";
import { METADATA_FOLDER } from "../catalog/metadata-files.ts";
import type { NewObject } from "../commit/snapshot-files.ts";
import { checkJson, formatJson, parseJson } from "../metadata/json.ts";
import { ancestry, findSnapshot } from "../metadata/lookup.ts";
import { long, type SnapshotJson, snapshotShape, type TableMetadata } from "../metadata/shapes.ts";
import type { TableUpdate } from "../update/request.ts";

// A busy table expires a snapshot within seconds, but its request ids must be found for longer, and readers
// may still be opening its manifests. So each batch of expired snapshots is noted in a file for a while.

export const ARCHIVE_FOLDER = `${METADATA_FOLDER}/lakegate-expired`;
export const ARCHIVE_RETENTION_MS = 2 * 60 * 60 * 1000;

const archiveShape = z.object({
  formatVersion: z.literal(1),
  snapshots: z.array(snapshotShape),
  /** Those that were no ancestors of `main`, and when they expired. */
  offMain: z.object({ ids: z.array(long), atMs: z.int() }).optional(),
});

export type Archive = z.output<typeof archiveShape>;

/**
 * The update that removes snapshots, and their archive. Its last snapshot is the newest on `main`, if any is on it.
 * The file is named after that one's child, since some catalogs erase the id of a parent that has expired.
 */
export function planExpiry(
  metadata: TableMetadata,
  expired: readonly SnapshotJson[],
  nowMs: number,
): { updates: TableUpdate[]; objects: NewObject[] } {
  if (expired.length === 0) return { updates: [], objects: [] };
  const idOf = (snapshot: SnapshotJson) => snapshot["snapshot-id"];
  const line = ancestry(metadata, metadata["current-snapshot-id"]);
  const [members, onMain] = [new Set(expired), new Set(line)];
  const newest = line.findIndex((snapshot) => members.has(snapshot));
  const [child, parent] = [line[newest - 1], line[newest]];
  const archive: Archive = {
    formatVersion: 1,
    snapshots: [...expired.filter((snapshot) => snapshot !== parent), ...(parent ? [parent] : [])],
    offMain: { ids: expired.filter((snapshot) => !onMain.has(snapshot)).map(idOf), atMs: nowMs },
  };
  const name = child ? idOf(child) : `off-main-${expired.map(idOf).at(-1)}`;
  return {
    updates: [{ action: "remove-snapshots", "snapshot-ids": expired.map(idOf) }],
    objects: [{ path: `${ARCHIVE_FOLDER}/${name}.json`, bytes: Buffer.from(formatJson(archive)) }],
  };
}

/** Oldest first. */
export async function listArchives(storage: Storage, root: string): Promise<ObjectInfo[]> {
  const archives = await storage.list(joinLocation(root, ARCHIVE_FOLDER));
  return archives.sort((left, right) => left.modifiedMs - right.modifiedMs);
}

/** An archive that is gone reads as empty. */
export async function readArchive(storage: Storage, root: string, name: string): Promise<Archive> {
  const location = joinLocation(root, ARCHIVE_FOLDER, name);
  const bytes = await storage.read(location);
  if (!bytes) return { formatVersion: 1, snapshots: [] };
  const json = parseJson(new TextDecoder().decode(bytes), "TABLE_CORRUPT", location);
  return checkJson(archiveShape, json, "TABLE_CORRUPT", location);
}

/** A snapshot and its ancestors, newest first, through those that have expired lately. */
export async function* ancestryWithArchives(
  storage: Storage,
  root: string,
  metadata: TableMetadata,
  start: SnapshotJson | undefined,
): AsyncGenerator<SnapshotJson> {
  let archived: SnapshotJson[] = [];
  const seen = new Set<bigint>();
  for (let snapshot = start; snapshot && !seen.has(snapshot["snapshot-id"]); ) {
    yield snapshot;
    seen.add(snapshot["snapshot-id"]);
    const { "snapshot-id": id, "parent-snapshot-id": parentId }: SnapshotJson = snapshot;
    snapshot = findSnapshot(metadata, parentId) ?? archived.find((each) => each["snapshot-id"] === parentId);
    if (snapshot) continue;
    archived = (await readArchive(storage, root, `${id}.json`)).snapshots;
    snapshot = archived.at(-1);
  }
}
