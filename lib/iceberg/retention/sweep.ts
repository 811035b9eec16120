import type { Environment } from "../../environment.ts";
import { confine, isAbsolute, joinLocation } from "../../storage/location.ts";
import type { Storage } from "../../storage/storage.ts";
import { ManifestReader } from "../manifest/reader.ts";
import { findSnapshot } from "../metadata/lookup.ts";
import { isSwitchedOff } from "../metadata/properties.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { ARCHIVE_FOLDER, ARCHIVE_RETENTION_MS, type Archive, listArchives, readArchive } from "./archive.ts";
import { type Departure, DepartureRecords, departuresIn, ifSwept } from "./departures.ts";

/** Bounds the memory of one sweep. The next takes the rest. */
const MAX_SWEPT_ARCHIVES = 2000;

/**
 * Deletes the archives that are older than the retention, with the manifest lists and manifests that only
 * their snapshots used. Never a data or delete file. `current` loads the table's metadata afresh.
 */
export async function sweepArchives(
  storage: Storage,
  root: string,
  current: () => Promise<TableMetadata>,
  environment: Environment,
): Promise<void> {
  const listed = await listArchives(storage, root);
  const dueMs = environment.now() - ARCHIVE_RETENTION_MS;
  const due = listed.filter((archive) => archive.modifiedMs < dueMs).slice(0, MAX_SWEPT_ARCHIVES);
  if (due.length === 0) return;
  const metadata = await current();
  if (isSwitchedOff(metadata.properties, "gc.enabled")) return;
  const reader = new ManifestReader(storage, root, metadata);
  const archives: Archive[] = [];
  const departures: Departure[][] = [];
  for (const { name } of due) {
    const archive = await readArchive(storage, root, name);
    archives.push(archive);
    departures.push(await departuresIn(reader, archive));
  }
  await new DepartureRecords(storage, root).add(departures.flat(), environment.uuid());
  // The manifests that later archives share with these are in the next one too, unless vacuum has emptied it.
  let waiting: SnapshotJson[] = [];
  for (const { name } of listed.slice(due.length)) {
    waiting = (await readArchive(storage, root, name)).snapshots;
    const last = waiting.at(-1);
    if (last && (await reader.list(last).catch(ifSwept(undefined)))) break;
  }
  const gone = archives.flatMap((archive) => archive.snapshots);
  await deleteManifests(storage, reader, { metadata, waiting, gone });
  for (const { name } of due) await storage.delete(joinLocation(root, ARCHIVE_FOLDER, name));
}

/** Deletes the lists and manifests of `gone` that neither the table nor the archived snapshots `waiting` use. */
export async function deleteManifests(
  storage: Storage,
  reader: ManifestReader,
  {
    metadata,
    waiting,
    gone,
  }: { metadata: TableMetadata; waiting: readonly SnapshotJson[]; gone: readonly SnapshotJson[] },
): Promise<void> {
  const { paths } = reader;
  const kept = [...metadata.snapshots, ...waiting];
  const keptIds = new Set(kept.map((snapshot) => snapshot["snapshot-id"]));
  const inUse = await inheritedManifests(reader, metadata, kept, keptIds);
  const remove = async (uri: string | undefined): Promise<void> => {
    const path = uri === undefined ? "" : paths.pathOf(uri);
    if (isAbsolute(path) || !path.endsWith(".avro") || inUse.has(path)) return;
    await storage.delete((await confine(storage, paths.root, path)).location);
    inUse.add(path);
  };
  for (const snapshot of gone) {
    if (keptIds.has(snapshot["snapshot-id"])) continue;
    for (const manifest of await reader.list(snapshot).catch(ifSwept([]))) {
      const adder = manifest.added_snapshot_id;
      if (adder !== undefined && !keptIds.has(adder)) await remove(manifest.manifest_path);
    }
    await remove(snapshot["manifest-list"]);
  }
}

/** A snapshot's manifests are its own or its parent's, so only the oldest of each line need be read. */
async function inheritedManifests(
  reader: ManifestReader,
  metadata: TableMetadata,
  kept: readonly SnapshotJson[],
  keptIds: ReadonlySet<bigint>,
): Promise<Set<string>> {
  const paths = new Set<string>();
  for (const snapshot of kept) {
    const { "snapshot-id": id, "parent-snapshot-id": parent, "manifest-list": list } = snapshot;
    if (list !== undefined) paths.add(reader.paths.pathOf(list));
    // An archived parent may have lost its list already, so it vouches for no snapshot of the table.
    const isInTable = findSnapshot(metadata, id) !== undefined;
    if (isInTable ? findSnapshot(metadata, parent) : parent !== undefined && keptIds.has(parent)) continue;
    const manifests = await (isInTable ? reader.list(snapshot) : reader.list(snapshot).catch(ifSwept([])));
    for (const manifest of manifests) paths.add(reader.paths.pathOf(manifest.manifest_path));
  }
  return paths;
}
