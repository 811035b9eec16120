import type { Environment } from "../../environment.ts";
import { confine, isAbsolute } from "../../storage/location.ts";
import { callForEach } from "../../storage/parallel.ts";
import type { Storage } from "../../storage/storage.ts";
import type { Catalog } from "../catalog/catalog.ts";
import { ManifestReader } from "../manifest/reader.ts";
import { snapshotsById, versionOf } from "../metadata/lookup.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { ARCHIVE_RETENTION_MS, type ArchiveEntry, Archives, extremes } from "./archive.ts";
import { type Departure, DepartureRecords, departuresIn, ifSwept } from "./departures.ts";
import { DEFAULT_RETENTION_MS, deletionRefusal, statedAgeMs } from "./policy.ts";

/** Bounds the memory of one pass. */
const MAX_SWEPT_ARCHIVES = 500;

export interface Place {
  readonly storage: Storage;
  readonly environment: Environment;
  readonly catalog: Catalog;
  readonly root: string;
}

/** The table, freshly loaded, and the other metadata of it that `Catalog.otherHeads` gives. */
interface Heads {
  readonly metadata: TableMetadata;
  readonly others: readonly TableMetadata[];
}

interface ReleaseOptions {
  readonly notesDepartures: boolean;
  /** The request ids are in their journal, so even a young archive goes if its snapshots are older than this. */
  readonly forgetsBeforeMs?: number;
}

/** Gives up the archived snapshots that have left the table's own retention. */
export async function sweepArchives(place: Place, known: TableMetadata): Promise<void> {
  const { storage, root, catalog, environment } = place;
  const dueUnder = (
    { properties, refs }: TableMetadata,
    entries: readonly ArchiveEntry[],
  ): ArchiveEntry[] => {
    if (deletionRefusal(properties)) return [];
    const retentionMs = Math.max(
      statedAgeMs(properties) ?? DEFAULT_RETENTION_MS,
      statedAgeMs(properties, refs.main) ?? 0,
    );
    return entries.filter(
      (entry) => entry.untilMs < environment.now() - retentionMs && mayRemove(entry, environment),
    );
  };
  const due = dueUnder(known, await new Archives(storage, root, known).list());
  if (due.length > 0)
    await release(place, dueUnder((await catalog.load()).metadata, due), { notesDepartures: true });
}

function mayRemove({ modifiedMs }: ArchiveEntry, environment: Environment): boolean {
  return modifiedMs < environment.now() - ARCHIVE_RETENTION_MS;
}

/**
 * Deletes the manifest lists and manifests that only these archives' snapshots use, and then each archive that is
 * old enough. Never a data or delete file.
 */
export async function release(
  { storage, root, catalog, environment }: Place,
  due: readonly ArchiveEntry[],
  { notesDepartures, forgetsBeforeMs = -Infinity }: ReleaseOptions,
): Promise<void> {
  if (due.length === 0) return;
  // Loaded after `due` was listed, so every snapshot that builds on one of those is in it, or in an archive.
  const state = await catalog.load();
  if (deletionRefusal(state.metadata.properties)) return;
  const heads = { metadata: state.metadata, others: await catalog.otherHeads(state) };
  const archives = new Archives(storage, root, heads.metadata);
  const reader = new ManifestReader(storage, root, heads.metadata);
  const names = new Set(due.map(({ name }) => name));
  const staying = (await archives.list()).filter(({ name }) => !names.has(name));
  for (let start = 0; start < due.length; start += MAX_SWEPT_ARCHIVES) {
    const entries = due.slice(start, start + MAX_SWEPT_ARCHIVES);
    const gone: SnapshotJson[][] = [];
    const departures: Departure[][] = [];
    for (const entry of entries) {
      const archive = await archives.read(entry);
      gone.push(archive.snapshots);
      if (notesDepartures) departures.push(await departuresIn(reader, archive));
    }
    await new DepartureRecords(storage, root).add(departures.flat(), environment.uuid());
    const waiting = await mayShareManifests(archives, reader, staying, entries);
    await deleteManifests(storage, reader, heads, waiting, gone);
    const inTable = snapshotsById(heads.metadata);
    for (const [index, entry] of entries.entries()) {
      // While one of its snapshots is in the table, the commit that wrote the archive may be on its way.
      const isForgotten = gone[index]?.every(
        (snapshot) => snapshot["timestamp-ms"] < forgetsBeforeMs && !inTable.has(snapshot["snapshot-id"]),
      );
      const isEmpty = gone[index]?.length === 0;
      if (mayRemove(entry, environment) || (isForgotten && !isEmpty)) await archives.remove(entry);
    }
  }
}

/**
 * The archived snapshots that were in the table when the last of `gone` was written: any later one has its older
 * manifests from these. One more readable archive stands in for any that is lost.
 */
async function mayShareManifests(
  archives: Archives,
  reader: ManifestReader,
  staying: readonly ArchiveEntry[],
  gone: readonly ArchiveEntry[],
): Promise<SnapshotJson[]> {
  const [, horizon] = extremes(gone.map(({ writtenAt }) => writtenAt));
  const waiting: SnapshotJson[][] = [];
  for (const entry of staying.filter(({ lowest }) => lowest <= horizon))
    waiting.push((await archives.read(entry)).snapshots);
  for (const entry of staying.filter(({ lowest }) => lowest > horizon)) {
    const { snapshots } = await archives.read(entry);
    waiting.push(snapshots);
    const last = snapshots.at(-1);
    if (last && (await reader.list(last).catch(ifSwept(undefined)))) break;
  }
  return waiting.flat();
}

/** Deletes the lists and manifests of `gone` that neither the table nor the archived snapshots `waiting` use. */
export async function deleteManifests(
  storage: Storage,
  reader: ManifestReader,
  heads: Heads,
  waiting: readonly SnapshotJson[],
  gone: readonly (readonly SnapshotJson[])[],
): Promise<void> {
  const { paths } = reader;
  const { keptIds, inUse } = await manifestsInUse(reader, heads, waiting);
  const remove = async (uri: string | undefined): Promise<void> => {
    const path = uri === undefined ? "" : paths.pathOf(uri);
    if (isAbsolute(path) || !path.endsWith(".avro") || inUse.has(path)) return;
    inUse.add(path);
    const found = await confine(storage, paths.root, path);
    // Behind a link lies a file that may have other names and other owners.
    if (found.path === path) await storage.delete(found.location);
  };
  for (const archived of gone) {
    const snapshots = archived.filter((snapshot) => !keptIds.has(snapshot["snapshot-id"]));
    const manifests = new Set<string>();
    await callForEach(snapshots, undefined, async (snapshot) => {
      for (const { added_snapshot_id: adder, manifest_path: uri } of await reader
        .list(snapshot)
        .catch(ifSwept([])))
        if (adder !== undefined && !keptIds.has(adder)) manifests.add(uri);
    });
    // Only the lists name the manifests, and the last list shows that its archive has yet to be swept.
    const lists = snapshots.map((snapshot) => snapshot["manifest-list"]);
    for (const uris of [manifests, lists.slice(0, -1), lists.slice(-1)])
      await callForEach(uris, undefined, remove);
  }
}

/**
 * The snapshots that stay, and what they use besides the manifests that they added. A snapshot's manifests are its
 * own or its parent's, so only the oldest of each line need be read.
 */
async function manifestsInUse(
  reader: ManifestReader,
  { metadata, others }: Heads,
  waiting: readonly SnapshotJson[],
): Promise<{ keptIds: Set<bigint | undefined>; inUse: Set<string> }> {
  const inUse = new Set<string>();
  const inTable = snapshotsById(metadata);
  const keptIds = new Set(inTable.keys());
  const keep = async (snapshot: SnapshotJson, isCovered: boolean): Promise<void> => {
    for (const manifest of isCovered ? [] : await reader.list(snapshot))
      inUse.add(reader.paths.pathOf(manifest.manifest_path));
    const list = snapshot["manifest-list"];
    if (list !== undefined) inUse.add(reader.paths.pathOf(list));
    keptIds.add(snapshot["snapshot-id"]);
  };
  // An archived parent may have lost its list already, so it vouches for no snapshot of the table.
  for (const snapshot of metadata.snapshots)
    await keep(snapshot, inTable.has(snapshot["parent-snapshot-id"]));
  const outside = [...waiting, ...others.flatMap(({ snapshots }) => snapshots)];
  for (const snapshot of outside.sort((left, right) => Number(versionOf(left) - versionOf(right)))) {
    if (keptIds.has(snapshot["snapshot-id"])) continue;
    await keep(snapshot, keptIds.has(snapshot["parent-snapshot-id"])).catch(ifSwept(undefined));
  }
  return { keptIds, inUse };
}
