import { z } from "zod";
import { hasReason } from "../../errors.ts";
import { confine, isAbsolute, joinLocation } from "../../storage/location.ts";
import type { Storage } from "../../storage/storage.ts";
import { METADATA_FOLDER } from "../catalog/metadata-files.ts";
import { ManifestReader } from "../manifest/reader.ts";
import { checkJson, formatJson, parseJson } from "../metadata/json.ts";
import { findSnapshot } from "../metadata/lookup.ts";
import { isSwitchedOff } from "../metadata/properties.ts";
import { type SnapshotJson, snapshotShape, type TableMetadata } from "../metadata/shapes.ts";
import type { NewObject } from "./snapshot-files.ts";

// A busy table expires a snapshot within seconds, but its request ids must be found for longer, and readers
// may still be opening its manifests. So each batch of expired snapshots is noted in a file for a while.

const ARCHIVE_FOLDER = `${METADATA_FOLDER}/lakegate-expired`;
export const ARCHIVE_RETENTION_MS = 2 * 60 * 60 * 1000;

const archiveShape = z.object({ formatVersion: z.literal(1), snapshots: z.array(snapshotShape) });

/**
 * The last of `snapshots` is the parent of `childId` on `main`, if any is on it. The file is named after that child,
 * since some catalogs erase the id of a parent that has expired.
 */
export function encodeArchive(snapshots: readonly SnapshotJson[], childId: bigint | undefined): NewObject {
  const bytes = Buffer.from(formatJson({ formatVersion: 1, snapshots }));
  const name = childId ?? `off-main-${snapshots.at(-1)?.["snapshot-id"]}`;
  return { path: `${ARCHIVE_FOLDER}/${name}.json`, bytes };
}

async function readArchive(storage: Storage, root: string, name: string): Promise<SnapshotJson[]> {
  const location = joinLocation(root, ARCHIVE_FOLDER, name);
  const bytes = await storage.read(location);
  if (!bytes) return [];
  const json = parseJson(new TextDecoder().decode(bytes), "TABLE_CORRUPT", location);
  return checkJson(archiveShape, json, "TABLE_CORRUPT", location).snapshots;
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
    archived = await readArchive(storage, root, `${id}.json`);
    snapshot = archived.at(-1);
  }
}

/**
 * Deletes the archives that are older than the retention, with the manifest lists and manifests that only
 * their snapshots used. Never a data or delete file. `current` loads the table's metadata afresh.
 */
export async function sweepArchives(
  storage: Storage,
  root: string,
  current: () => Promise<TableMetadata>,
  nowMs: number,
): Promise<void> {
  const folder = joinLocation(root, ARCHIVE_FOLDER);
  const archives = (await storage.list(folder)).sort((left, right) => left.modifiedMs - right.modifiedMs);
  const due = archives.filter((archive) => archive.modifiedMs < nowMs - ARCHIVE_RETENTION_MS);
  if (due.length === 0) return;
  const metadata = await current();
  if (isSwitchedOff(metadata.properties, "gc.enabled")) return;
  const reader = new ManifestReader(storage, root, metadata);
  const next = archives[due.length];
  const kept = [...metadata.snapshots, ...(next ? await readArchive(storage, root, next.name) : [])];
  const keptIds = new Set(kept.map((snapshot) => snapshot["snapshot-id"]));
  const inUse = await inheritedManifests(reader, kept, keptIds);
  const remove = async (uri: string | undefined): Promise<void> => {
    const path = uri === undefined ? "" : reader.paths.pathOf(uri);
    if (isAbsolute(path) || !path.endsWith(".avro") || inUse.has(path)) return;
    await storage.delete((await confine(storage, root, path)).location);
    inUse.add(path);
  };
  for (const { name } of due) {
    for (const snapshot of await readArchive(storage, root, name)) {
      if (keptIds.has(snapshot["snapshot-id"])) continue;
      for (const manifest of await reader.list(snapshot).catch(noneIfSwept)) {
        const adder = manifest.added_snapshot_id;
        if (adder !== undefined && !keptIds.has(adder)) await remove(manifest.manifest_path);
      }
      await remove(snapshot["manifest-list"]);
    }
    await storage.delete(joinLocation(folder, name));
  }
}

/** A snapshot's manifests are its own or its parent's, so only those without a kept parent need be read. */
async function inheritedManifests(reader: ManifestReader, kept: SnapshotJson[], keptIds: Set<bigint>) {
  const paths = new Set<string>();
  for (const snapshot of kept) {
    const { "parent-snapshot-id": parent, "manifest-list": list } = snapshot;
    if (list !== undefined) paths.add(reader.paths.pathOf(list));
    if (parent !== undefined && keptIds.has(parent)) continue;
    for (const manifest of await reader.list(snapshot))
      paths.add(reader.paths.pathOf(manifest.manifest_path));
  }
  return paths;
}

function noneIfSwept(error: unknown): never[] {
  if (hasReason(error, "TABLE_CORRUPT", "PATH_OUTSIDE_TABLE")) return [];
  throw error;
}
