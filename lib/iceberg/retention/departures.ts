import { z } from "zod";
import { hasReason } from "../../errors.ts";
import { joinLocation } from "../../storage/location.ts";
import { callForEach } from "../../storage/parallel.ts";
import { decodeRecord, encodeRecord } from "../../storage/record-chain.ts";
import type { Storage } from "../../storage/storage.ts";
import { METADATA_FOLDER } from "../catalog/metadata-files.ts";
import type { ManifestReader } from "../manifest/reader.ts";
import { DELETED } from "../manifest/records.ts";
import type { SnapshotJson } from "../metadata/shapes.ts";
import type { Archive } from "./archive.ts";

// Vacuum keeps a file for days after it left the table, but the manifests that say when it did are deleted
// within hours. So before they go, their departures are copied to records, which vacuum removes in the end.

export const DEPARTURES_FOLDER = `${METADATA_FOLDER}/lakegate-departed`;

const departureShape = z.object({ atMs: z.number(), paths: z.array(z.string()) });
const recordShape = z.object({ formatVersion: z.literal(1), departures: z.array(departureShape) });

/** Files that a version may have needed until `atMs`. */
export type Departure = z.output<typeof departureShape>;

/** The data and delete files that a snapshot removed. */
export async function removedBy(reader: ManifestReader, snapshot: SnapshotJson): Promise<string[]> {
  if (snapshot.summary?.operation === "append") return [];
  const id = snapshot["snapshot-id"];
  const paths: string[] = [];
  for (const listed of await reader.list(snapshot)) {
    if ((listed.added_snapshot_id ?? id) !== id || listed.deleted_files_count === 0) continue;
    const { rows } = await reader.manifest(listed).catch(ifSwept({ rows: [] }));
    for (const { record, entry } of rows) if (record.status === DELETED) paths.push(entry.path);
  }
  return paths;
}

/** What left the table with an archive's snapshots, from `sinceMs` on. What has been swept is left out. */
export async function departuresIn(
  reader: ManifestReader,
  { snapshots, offMain }: Archive,
  sinceMs = -Infinity,
): Promise<Departure[]> {
  const recent = snapshots.filter((snapshot) => snapshot["timestamp-ms"] >= sinceMs);
  const departures: Departure[] = await callForEach(recent, undefined, async (snapshot) => ({
    atMs: snapshot["timestamp-ms"],
    paths: await removedBy(reader, snapshot).catch(ifSwept([])),
  }));
  const seen = new Set<string>();
  for (const snapshot of snapshots) {
    // A rollback leaves files behind without any snapshot that removes them.
    if (!offMain?.ids.includes(snapshot["snapshot-id"]) || offMain.atMs < sinceMs) continue;
    for (const listed of await reader.list(snapshot).catch(ifSwept([]))) {
      if (seen.has(listed.manifest_path)) continue;
      seen.add(listed.manifest_path);
      const { rows } = await reader.manifest(listed).catch(ifSwept({ rows: [] }));
      departures.push({ atMs: offMain.atMs, paths: rows.map(({ entry }) => entry.path) });
    }
  }
  return departures.filter(({ paths }) => paths.length > 0);
}

/** A handler that stands in for a manifest or list that is gone, and lets every other failure through. */
export function ifSwept<const Result>(result: Result): (error: unknown) => Result {
  return (error) => {
    if (hasReason(error, "TABLE_CORRUPT") && error.metadata.missing) return result;
    throw error;
  };
}

/** The records of one table. Each is named after its last departure, so old ones need not be opened. */
export class DepartureRecords {
  readonly #storage: Storage;
  readonly #folder: string;

  constructor(storage: Storage, root: string) {
    this.#storage = storage;
    this.#folder = joinLocation(root, DEPARTURES_FOLDER);
  }

  async add(departures: readonly Departure[], uuid: string): Promise<void> {
    if (departures.length === 0) return;
    const lastMs = departures.reduce((last, { atMs }) => Math.max(last, atMs), 0);
    const record = { formatVersion: 1, departures };
    await this.#storage.put(joinLocation(this.#folder, `${lastMs}-${uuid}.json`), encodeRecord(record));
  }

  async *since(sinceMs: number): AsyncGenerator<Departure> {
    for (const location of await this.#locations((lastMs) => lastMs >= sinceMs)) {
      const bytes = await this.#storage.read(location);
      if (bytes)
        yield* decodeRecord(bytes, recordShape, location).departures.filter(({ atMs }) => atMs >= sinceMs);
    }
  }

  async removeBefore(sinceMs: number): Promise<void> {
    for (const location of await this.#locations((lastMs) => lastMs < sinceMs))
      await this.#storage.delete(location);
  }

  async #locations(matches: (lastMs: number) => boolean): Promise<string[]> {
    return (await this.#storage.list(this.#folder))
      .filter(({ name }) => name.endsWith(".json") && matches(Number.parseInt(name, 10)))
      .map(({ name }) => joinLocation(this.#folder, name));
  }
}
