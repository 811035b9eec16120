import pLimit from "p-limit";
import { allFinished } from "../../collections.ts";
import { confine, joinLocation } from "../../storage/location.ts";
import { callForEach } from "../../storage/parallel.ts";
import type {
  AvroRows,
  ExpiryOptions,
  PendingCommit,
  PublishOutcome,
  Retention,
} from "../../table/format.ts";
import type { Snapshot } from "../../table/snapshot.ts";
import type { TableState } from "../catalog/catalog.ts";
import { METADATA_FOLDER } from "../catalog/metadata-files.ts";
import { onNewest } from "../catalog/on-newest.ts";
import { requirementsOf } from "../commit/next-version.ts";
import type { Manifest } from "../manifest/manifest.ts";
import { ManifestReader } from "../manifest/reader.ts";
import { DATA } from "../manifest/records.ts";
import { snapshotsById } from "../metadata/lookup.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { asIceberg } from "../snapshot/snapshot.ts";
import { RECORD_KEY } from "../snapshot/summary.ts";
import { type ArchiveEntry, Archives, lastUses } from "./archive.ts";
import { avroRowsIn } from "./avro-data.ts";
import { DepartureRecords, ifSwept, removedBy } from "./departures.ts";
import { planExpiry, snapshotsThrough, unretainedSnapshots } from "./expiry.ts";
import { DEFAULT_RETENTION_MS, deletionRefusal, statedAgeMs } from "./policy.ts";
import { type Place, release } from "./sweep.ts";

const MAX_PARALLEL_READS = 16;
/** `write.metadata.path` may put these in any folder. */
const METADATA_FILE = /(^|[/-])m\d+\.avro$|(^|\/)snap-[^/]*\.avro$|\.metadata\.json(\.gz)?$/;

/** What expiry asks to have committed, and what it then hears. */
export interface Removal {
  readonly retainsSinceMs: number;
  /** For an erasure: the snapshots up to this version go, and no others. */
  readonly through?: bigint;
}

interface Removed {
  readonly metadata: TableMetadata;
  readonly count: number;
}

interface RetentionOptions extends Place {
  state(): Promise<TableState>;
}

export class IcebergRetention implements Retention {
  readonly #options: RetentionOptions;

  constructor(options: RetentionOptions) {
    this.#options = options;
  }

  durationMs({ properties }: Snapshot): number {
    const refusal = deletionRefusal(properties);
    if (refusal) throw refusal;
    return statedAgeMs(properties) ?? DEFAULT_RETENTION_MS;
  }

  isCollectable(path: string): boolean {
    const isHidden = path.split("/").some((name) => /^[._]/.test(name) && !name.includes("="));
    return !isHidden && !path.startsWith(`${METADATA_FOLDER}/`) && !METADATA_FILE.test(path);
  }

  async avroRows(path: string): Promise<AvroRows | undefined> {
    const { storage, root } = this.#options;
    return this.isCollectable(path) ? avroRowsIn(storage, root, path) : undefined;
  }

  neededPaths(head: Snapshot, sinceMs: number): Promise<Set<string>> {
    return onNewest(
      () => this.#collectableState(),
      (state) => this.#neededPaths(state, head, sinceMs),
    );
  }

  /** Reads the table, its archives and its records in the order in which a snapshot's traces move through them. */
  async #neededPaths(state: TableState, head: Snapshot, sinceMs: number): Promise<Set<string>> {
    const { storage, root, catalog } = this.#options;
    const { metadata } = state;
    const others = await catalog.otherHeads(state);
    const reader = new ManifestReader(storage, root, metadata);
    const needed = new LivePaths(asIceberg(head).contents.manifests);
    const unretained = new Set(this.#unretained(metadata, sinceMs));
    const inTable = snapshotsById(metadata);
    const retained = metadata.snapshots.filter((each) => !unretained.has(each));
    await callForEach(retained, undefined, async (snapshot) => {
      await needed.addSnapshot(reader, snapshot);
      if (!inTable.has(snapshot["parent-snapshot-id"]) && snapshot["timestamp-ms"] >= sinceMs)
        needed.add(await removedBy(reader, snapshot));
    });
    for (const each of [metadata, ...others]) {
      const statistics = [...each.statistics, ...each["partition-statistics"]];
      needed.add(statistics.map((file) => reader.paths.pathOf(file["statistics-path"])));
    }
    for (const other of others) {
      const its = new ManifestReader(storage, root, other);
      await callForEach(other.snapshots, undefined, (each) =>
        needed.addSnapshot(its, each).catch(ifSwept(false)),
      );
    }
    await this.#addArchived(needed, reader, metadata, sinceMs);
    for await (const { paths } of new DepartureRecords(storage, root).since(sinceMs)) needed.add(paths);
    return needed.paths;
  }

  async #addArchived(needed: LivePaths, reader: ManifestReader, metadata: TableMetadata, sinceMs: number) {
    const archives = new Archives(this.#options.storage, this.#options.root, metadata);
    for (const entry of (await archives.list()).filter(({ untilMs }) => untilMs >= sinceMs)) {
      const archive = await archives.read(entry);
      const lastUseMs = lastUses(archive);
      const used = archive.snapshots.filter(
        (each) => (lastUseMs.get(each["snapshot-id"]) ?? Infinity) >= sinceMs,
      );
      /** Whether a child that has all of a snapshot's files could be read. */
      const covered = new Map<bigint | undefined, Promise<boolean>>();
      const add = async (snapshot: SnapshotJson): Promise<boolean> =>
        (await covered.get(snapshot["snapshot-id"])) ||
        needed.addSnapshot(reader, snapshot).catch(ifSwept(false));
      await callForEach(used.toReversed(), undefined, (snapshot) => {
        const { "parent-snapshot-id": parentId, summary } = snapshot;
        const isAdded = add(snapshot);
        if (summary?.operation === "append" && summary[RECORD_KEY]) covered.set(parentId, isAdded);
        return isAdded;
      });
    }
  }

  async expire(_head: Snapshot, sinceMs: number, { dryRun, commit }: ExpiryOptions): Promise<number> {
    const { storage, root, catalog, environment } = this.#options;
    const before = await this.#collectableState();
    await catalog.otherHeads(before);
    const archivedCount = await this.#countArchived(before.metadata, sinceMs);
    if (dryRun) return archivedCount + this.#unretained(before.metadata, sinceMs).length;
    const isDue = this.#unretained(before.metadata, sinceMs).length > 0;
    const { metadata, count } = isDue
      ? ((await commit({ retainsSinceMs: sinceMs })) as Removed)
      : { ...before, count: 0 };
    await new DepartureRecords(storage, root).removeBefore(sinceMs);
    const due = await this.#dueArchives(metadata, sinceMs);
    const ownSinceMs = environment.now() - (statedAgeMs(metadata.properties) ?? DEFAULT_RETENTION_MS);
    const forgetsBeforeMs = Math.min(sinceMs, ownSinceMs);
    // If another vacuum has gone further meanwhile, it is unknown what these snapshots still share, and they stay.
    await release(this.#options, due, { notesDepartures: false, forgetsBeforeMs }).catch(ifSwept(undefined));
    await catalog.trimReplaced?.(await this.#collectableState(), forgetsBeforeMs);
    return archivedCount + count;
  }

  /** Encodes the removal of the snapshots of `base` that are not retained. */
  async prepareRemoval(base: TableState, { retainsSinceMs, through }: Removal): Promise<PendingCommit> {
    const { storage, root, catalog, environment } = this.#options;
    const refusal = deletionRefusal(base.metadata.properties);
    if (refusal) throw refusal;
    const gone =
      through === undefined
        ? this.#unretained(base.metadata, retainsSinceMs)
        : snapshotsThrough(base.metadata, through);
    const removed = ({ metadata }: TableState): PublishOutcome => ({
      kind: "applied",
      state: { metadata, count: gone.length } satisfies Removed,
    });
    if (gone.length === 0) return { publish: async () => removed(base) };
    const { updates, metadata, objects } = planExpiry(
      base.metadata,
      gone,
      environment.now(),
      retainsSinceMs - 1,
    );
    const pending = catalog.propose(base, {
      requirements: requirementsOf(base.metadata, updates),
      updates,
      metadata,
    });
    for (const { path, bytes } of objects) await storage.put(joinLocation(root, path), bytes);
    return {
      publish: () =>
        pending
          .publish()
          .then((outcome) => (outcome.kind === "committed" ? removed(outcome.state) : outcome)),
    };
  }

  async #dueArchives(metadata: TableMetadata, sinceMs: number): Promise<ArchiveEntry[]> {
    const { storage, root, environment } = this.#options;
    const keptSinceMs = environment.now() - Number(metadata.refs.main?.["max-snapshot-age-ms"] ?? -Infinity);
    const entries = await new Archives(storage, root, metadata).list();
    return entries.filter(({ untilMs }) => untilMs < Math.min(sinceMs, keptSinceMs));
  }

  /** The versions that can be read only from an archive that is due. */
  async #countArchived(metadata: TableMetadata, sinceMs: number): Promise<number> {
    const { storage, root } = this.#options;
    const archives = new Archives(storage, root, metadata);
    const { paths } = new ManifestReader(storage, root, metadata);
    const seen = new Set(snapshotsById(metadata).keys());
    let count = 0;
    for (const entry of await this.#dueArchives(metadata, sinceMs)) {
      const snapshots = (await archives.read(entry)).snapshots.filter(
        (each) => !seen.has(each["snapshot-id"]),
      );
      for (const snapshot of snapshots) seen.add(snapshot["snapshot-id"]);
      // An archive's lists are deleted together, and the last one last.
      const list = snapshots.at(-1)?.["manifest-list"];
      if (list && (await storage.stat((await confine(storage, root, paths.pathOf(list))).location)))
        count += snapshots.length;
    }
    return count;
  }

  #unretained(metadata: TableMetadata, sinceMs: number): SnapshotJson[] {
    return unretainedSnapshots(metadata, sinceMs, this.#options.environment.now());
  }

  async #collectableState(): Promise<TableState> {
    const state = await this.#options.state();
    const refusal = deletionRefusal(state.metadata.properties);
    if (refusal) throw refusal;
    return state;
  }
}

/** Gathers the data and delete files of snapshots. Each manifest is read once, and those that are `known` not at all. */
class LivePaths {
  readonly paths = new Set<string>();
  readonly #readings = new Map<string, Promise<void>>();
  readonly #limit = pLimit(MAX_PARALLEL_READS);

  constructor(known: readonly Manifest[]) {
    for (const manifest of known) {
      this.#addManifest(manifest);
      this.#readings.set(manifest.record.manifest_path, Promise.resolve());
    }
  }

  add(paths: readonly string[]): void {
    for (const path of paths) this.paths.add(path);
  }

  async addSnapshot(reader: ManifestReader, snapshot: SnapshotJson): Promise<true> {
    const readings = (await reader.list(snapshot)).map((listed) => {
      const reading =
        this.#readings.get(listed.manifest_path) ??
        this.#limit(async () => this.#addManifest(await reader.manifest(listed)));
      this.#readings.set(listed.manifest_path, reading);
      return reading;
    });
    await allFinished(readings);
    return true;
  }

  #addManifest({ record, entries }: Manifest): void {
    if (record.content === DATA) for (const path of entries.keys()) this.paths.add(path);
    else for (const { path } of entries.values()) this.paths.add(path);
  }
}
