import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { hasReason, present, unsupported } from "../../errors.ts";
import { joinLocation } from "../../storage/location.ts";
import type { ObjectInfo, Storage } from "../../storage/storage.ts";
import { METADATA_FOLDER } from "../catalog/metadata-files.ts";
import type { NewObject } from "../commit/snapshot-files.ts";
import { checkJson, formatJson, parseJson } from "../metadata/json.ts";
import { snapshotsById, versionOf } from "../metadata/lookup.ts";
import {
  long,
  type SnapshotJson,
  schemaShape,
  snapshotShape,
  type TableMetadata,
} from "../metadata/shapes.ts";
import { endsOf, periodShape } from "./periods.ts";

// Every commit rewrites the table's list of snapshots, so a busy table cannot keep them all in it. Each batch that
// leaves is written to an archive first, and stays readable from there, with its manifests, for the retention.
// The commit may then lose its race, so an archive proves that its snapshots existed, and not that they have left.

export const ARCHIVE_FOLDER = `${METADATA_FOLDER}/lakegate-expired`;
/** Unless vacuum takes it, an archive stays this long: for its request ids, and for readers of its manifests. */
export const ARCHIVE_RETENTION_MS = 2 * 60 * 60 * 1000;

/** `<written at version>-<lowest version>-<highest>-<fromMs>-<untilMs>-<table>-<content>.json` */
const NAME = /^(\d{20})-(\d+)-(\d+)-(\d+)-(\d+)-(\w+)-\w+\.json$/;
/** The first release named an archive after the child of its last snapshot, or said that none was on `main`. */
const PLAIN_NAME = /^(?:(-?\d+)|off-main--?\d+)\.json$/;
const MAX_VERSION = 2n ** 63n - 1n;
const MAX_CACHED_ARCHIVES = 16;
/** A listing starts this many versions before the one that is asked for, and each further one ten times as many. */
const LISTING_REACH = 10_000n;

const archiveShape = z.object({
  formatVersion: z.literal(1),
  snapshots: z.array(snapshotShape),
  /** Those that were no ancestors of `main`, and when they expired. */
  offMain: z.object({ ids: z.array(long), atMs: z.int() }).optional(),
  /** What the table's metadata no longer tells of `main`, also about snapshots that stay. */
  periods: z.array(periodShape).optional(),
  /** The snapshots that stay while their parent leaves, since some catalogs then erase its id. */
  children: z.array(z.object({ id: long, parentId: long })).optional(),
  /** Those of the snapshots. Another engine may remove them from the table as unused. */
  schemas: z.array(schemaShape).optional(),
});

export type Archive = z.output<typeof archiveShape>;

/** What the name of an archive tells, so that few need be opened. */
export interface ArchiveEntry extends ObjectInfo {
  /** The table's last sequence number when it was written. */
  readonly writtenAt: bigint;
  lowest: bigint;
  highest: bigint;
  readonly fromMs: number;
  /** None of its snapshots counts as a retained version from then on. */
  readonly untilMs: number;
}

/** The file of an archive that is made of `metadata`. With `isReleased`, it keeps no version readable. */
export function encodeArchive(metadata: TableMetadata, archive: Archive, isReleased: boolean): NewObject {
  const { snapshots, periods = [] } = archive;
  const versions = [...snapshots.map(versionOf), ...periods.map(({ version }) => version)];
  const times = [
    ...periods.flatMap(({ fromMs, untilMs }) => [fromMs, untilMs]),
    ...lastUses(archive).values(),
  ];
  const bytes = Buffer.from(formatJson(archive));
  const parts = [
    padded(metadata["last-sequence-number"]),
    ...extremes(versions),
    ...extremes(isReleased ? [0] : times.map((ms) => Math.max(0, Math.ceil(ms)))),
    tableTag(metadata),
    digest(bytes),
  ];
  return { path: `${ARCHIVE_FOLDER}/${parts.join("-")}.json`, bytes };
}

/** When each snapshot last was the head of `main`, or, if the archive does not tell, left the table. */
export function lastUses({ snapshots, periods = [], offMain }: Archive): Map<bigint, number> {
  const ends = endsOf(periods);
  return new Map(
    snapshots.map(({ "snapshot-id": id, "timestamp-ms": madeMs }) => [
      id,
      ends.get(id) ?? offMain?.atMs ?? madeMs,
    ]),
  );
}

/** One table's archives, as one piece of work sees them. Make it after `metadata` was loaded. */
export class Archives {
  readonly #storage: Storage;
  readonly #folder: string;
  readonly #metadata: TableMetadata;
  readonly #cache = new LRUCache<string, Archive>({ max: MAX_CACHED_ARCHIVES });
  #listing: { since: bigint; entries: ArchiveEntry[] } | undefined;
  #reach = LISTING_REACH;

  constructor(storage: Storage, root: string, metadata: TableMetadata) {
    this.#storage = storage;
    this.#folder = joinLocation(root, ARCHIVE_FOLDER);
    this.#metadata = metadata;
  }

  /** Those that were written at this version or later, in that order. No other can hold it. */
  async list(version = 0n): Promise<ArchiveEntry[]> {
    if (!this.#listing || version < this.#listing.since) {
      const since = version > this.#reach ? version - this.#reach : 0n;
      const objects = await this.#storage.list(this.#folder, since > 0n ? { after: padded(since) } : {});
      const table = tableTag(this.#metadata);
      this.#listing = { since, entries: objects.flatMap((object) => entryOf(object, table) ?? []) };
      this.#reach *= 10n;
    }
    return this.#listing.entries.filter(({ writtenAt }) => writtenAt >= version);
  }

  /** One that is gone or damaged reads as empty: only the versions in it are lost. */
  async read(entry: ArchiveEntry): Promise<Archive> {
    const archive = this.#cache.get(entry.name) ?? (await this.#load(entry));
    this.#cache.set(entry.name, archive);
    return archive;
  }

  /** Its name stays, so it must hold the same snapshots. */
  async replace({ name }: ArchiveEntry, archive: Archive): Promise<void> {
    await this.#storage.put(joinLocation(this.#folder, name), Buffer.from(formatJson(archive)));
    this.#cache.delete(name);
  }

  remove({ name }: ArchiveEntry): Promise<void> {
    return this.#storage.delete(joinLocation(this.#folder, name));
  }

  /** A snapshot and its ancestors, newest first, until one is neither in the table nor in an archive. */
  async *ancestry(start: SnapshotJson | undefined): AsyncGenerator<SnapshotJson> {
    const known = snapshotsById(this.#metadata);
    let archived = new Map<bigint | undefined, SnapshotJson>();
    const seen = new Set<bigint>();
    for (let snapshot = start; snapshot && !seen.has(snapshot["snapshot-id"]); ) {
      yield snapshot;
      seen.add(snapshot["snapshot-id"]);
      const parentId: bigint | undefined = snapshot["parent-snapshot-id"];
      const parent: SnapshotJson | undefined = known.get(parentId) ?? archived.get(parentId);
      const found: { parent: SnapshotJson; archive: Archive } | undefined = parent
        ? undefined
        : await this.archivedParent(snapshot);
      if (found) archived = new Map(found.archive.snapshots.map((each) => [each["snapshot-id"], each]));
      snapshot = parent ?? found?.parent;
    }
  }

  /** The snapshot of a version that was on `main` when it was archived. */
  async archivedAt(version: bigint): Promise<SnapshotJson | undefined> {
    for (const entry of await this.list(version)) {
      if (entry.lowest > version || entry.highest < version) continue;
      const { snapshots, offMain } = await this.read(entry);
      const found = snapshots.find((each) => versionOf(each) === version);
      if (found && !offMain?.ids.includes(found["snapshot-id"])) return found;
    }
    return undefined;
  }

  async archivedParent(child: SnapshotJson): Promise<{ parent: SnapshotJson; archive: Archive } | undefined> {
    const { "snapshot-id": id, "parent-snapshot-id": stated } = child;
    const version = versionOf(child);
    const candidates = (await this.list(version)).filter(({ lowest }) => lowest < version || lowest === 0n);
    const isLikely = ({ name, highest }: ArchiveEntry) => highest + 1n === version || name === `${id}.json`;
    for (const entry of [...candidates.filter(isLikely), ...candidates.filter((each) => !isLikely(each))]) {
      const archive = await this.read(entry);
      const parentId = stated ?? archive.children?.find((each) => each.id === id)?.parentId;
      const parent = archive.snapshots.find((each) => each["snapshot-id"] === parentId);
      if (parent) return { parent, archive };
    }
    return undefined;
  }

  async #load(entry: ArchiveEntry): Promise<Archive> {
    const location = joinLocation(this.#folder, entry.name);
    const bytes = await this.#storage.read(location);
    const archive = (bytes && decodeArchive(bytes, location)) ?? { formatVersion: 1, snapshots: [] };
    const [isPlain, childId] = PLAIN_NAME.exec(entry.name) ?? [];
    const last = archive.snapshots.at(-1);
    if (!isPlain || !last) return archive;
    [entry.lowest, entry.highest] = extremes(archive.snapshots.map(versionOf));
    return { ...archive, children: childId ? [{ id: BigInt(childId), parentId: last["snapshot-id"] }] : [] };
  }
}

/** A snapshot and its ancestors, newest first, through those that have been archived. */
export function ancestryWithArchives(
  storage: Storage,
  root: string,
  metadata: TableMetadata,
  start: SnapshotJson | undefined,
): AsyncGenerator<SnapshotJson> {
  return new Archives(storage, root, metadata).ancestry(start);
}

function decodeArchive(bytes: Uint8Array, location: string): Archive | undefined {
  try {
    const json = parseJson(new TextDecoder().decode(bytes), "TABLE_CORRUPT", location);
    if (Number((json as Partial<Archive> | null)?.formatVersion) > 1)
      throw unsupported("the format version", `of ${location} is not one that this release reads`);
    return checkJson(archiveShape, json, "TABLE_CORRUPT", location);
  } catch (error) {
    if (hasReason(error, "TABLE_CORRUPT")) return undefined;
    throw error;
  }
}

/** Undefined for a file that is no archive of this table. */
function entryOf(object: ObjectInfo, table: string): ArchiveEntry | undefined {
  if (PLAIN_NAME.test(object.name)) {
    const untilMs = object.modifiedMs;
    return { ...object, writtenAt: MAX_VERSION, lowest: 0n, highest: MAX_VERSION, fromMs: untilMs, untilMs };
  }
  const [, writtenAt = "", lowest = "", highest = "", fromMs, untilMs, owner] = NAME.exec(object.name) ?? [];
  if (owner !== table) return undefined;
  const versions = { writtenAt: BigInt(writtenAt), lowest: BigInt(lowest), highest: BigInt(highest) };
  return { ...object, ...versions, fromMs: Number(fromMs), untilMs: Number(untilMs) };
}

/** Tables may share a folder. */
function tableTag(metadata: TableMetadata): string {
  return digest(metadata["table-uuid"] ?? "");
}

function digest(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex").slice(0, 16);
}

function padded(version: bigint): string {
  return String(version).padStart(20, "0");
}

/** The lowest and the highest of one value or more. */
export function extremes<Value extends bigint | number>(values: readonly Value[]): [Value, Value] {
  const sorted = values.toSorted((left, right) => Number(left - right));
  return [present(sorted[0], "a value"), present(sorted.at(-1), "a value")];
}
