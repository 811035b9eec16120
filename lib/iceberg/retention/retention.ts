import pLimit from "p-limit";
import type { Environment } from "../../environment.ts";
import { LakegateError, unsupported } from "../../errors.ts";
import { joinLocation } from "../../storage/location.ts";
import type { Storage } from "../../storage/storage.ts";
import type { Retention } from "../../table/format.ts";
import type { Snapshot } from "../../table/snapshot.ts";
import type { Catalog, TableState } from "../catalog/catalog.ts";
import { METADATA_FOLDER } from "../catalog/metadata-files.ts";
import { onNewest } from "../catalog/on-newest.ts";
import { requirementsOf } from "../commit/next-version.ts";
import type { Manifest } from "../manifest/manifest.ts";
import { ManifestReader } from "../manifest/reader.ts";
import { findSnapshot } from "../metadata/lookup.ts";
import { isSwitchedOff, wholeNumber } from "../metadata/properties.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { asIceberg } from "../snapshot/snapshot.ts";
import { applyUpdates } from "../update/apply.ts";
import { listArchives, planExpiry, readArchive } from "./archive.ts";
import { DepartureRecords, departuresIn, ifSwept, removedBy } from "./departures.ts";
import { retainedSnapshots } from "./expiry.ts";
import { deleteManifests } from "./sweep.ts";

/** Iceberg's default for `history.expire.max-snapshot-age-ms`. */
const DEFAULT_DURATION_MS = 5 * 24 * 60 * 60 * 1000;
const MAX_EXPIRY_ATTEMPTS = 10;
const MAX_PARALLEL_READS = 16;
/** `write.metadata.path` may put these in any folder. */
const METADATA_FILE = /\.(avro|metadata\.json(\.gz)?)$/;

interface RetentionOptions {
  readonly storage: Storage;
  readonly environment: Environment;
  readonly catalog: Catalog;
  readonly root: string;
  state(): Promise<TableState>;
}

export class IcebergRetention implements Retention {
  readonly #options: RetentionOptions;
  #expiry: Promise<unknown> = Promise.resolve();

  constructor(options: RetentionOptions) {
    this.#options = options;
  }

  durationMs({ properties }: Snapshot): number {
    return wholeNumber(properties, "history.expire.max-snapshot-age-ms") ?? DEFAULT_DURATION_MS;
  }

  isCollectable(path: string): boolean {
    const isHidden = path.split("/").some((name) => /^[._]/.test(name) && !name.includes("="));
    return !isHidden && !path.startsWith(`${METADATA_FOLDER}/`) && !METADATA_FILE.test(path);
  }

  neededPaths(head: Snapshot, sinceMs: number): Promise<Set<string>> {
    return onNewest(
      () => this.#collectableState(),
      ({ metadata }) => this.#neededPaths(metadata, head, sinceMs),
    );
  }

  /** Reads the table, its archives and its records in the order in which a snapshot's traces move through them. */
  async #neededPaths(metadata: TableMetadata, head: Snapshot, sinceMs: number): Promise<Set<string>> {
    const { storage, root, environment } = this.#options;
    const reader = new ManifestReader(storage, root, metadata);
    const retained = retainedSnapshots(metadata, sinceMs, environment.now());
    const needed = await livePaths(reader, retained, asIceberg(head).contents.manifests);
    const need = (paths: readonly string[]) => {
      for (const path of paths) needed.add(path);
    };
    const statistics = [...metadata.statistics, ...metadata["partition-statistics"]];
    need(statistics.map((file) => reader.paths.pathOf(file["statistics-path"])));
    for (const snapshot of retained) {
      const hasParent = findSnapshot(metadata, snapshot["parent-snapshot-id"]);
      if (!hasParent && snapshot["timestamp-ms"] >= sinceMs) need(await removedBy(reader, snapshot));
    }
    for (const { name } of await listArchives(storage, root)) {
      const archive = await readArchive(storage, root, name);
      for (const { paths } of await departuresIn(reader, archive, sinceMs)) need(paths);
    }
    for await (const { paths } of new DepartureRecords(storage, root).since(sinceMs)) need(paths);
    return needed;
  }

  async expire(_head: Snapshot, sinceMs: number, { dryRun }: { readonly dryRun: boolean }): Promise<number> {
    const { storage, root } = this.#options;
    if (dryRun) return this.#unretained((await this.#collectableState()).metadata, sinceMs).length;
    const removal = this.#expiry.then(() => this.#removeSnapshots(sinceMs));
    this.#expiry = removal.catch(() => undefined);
    const { metadata, gone } = await removal;
    await new DepartureRecords(storage, root).removeBefore(sinceMs);
    if (gone.length === 0) return 0;
    const goneIds = new Set(gone.map((snapshot) => snapshot["snapshot-id"]));
    const archived: SnapshotJson[][] = [];
    for (const { name } of await listArchives(storage, root)) {
      archived.push((await readArchive(storage, root, name)).snapshots);
    }
    const waiting = archived
      .flat()
      .filter((snapshot) => !goneIds.has(snapshot["snapshot-id"]) && snapshot["timestamp-ms"] >= sinceMs);
    // If another vacuum has gone further meanwhile, it is unknown what these snapshots still share, and they stay.
    await deleteManifests(storage, new ManifestReader(storage, root, metadata), {
      metadata,
      waiting,
      gone,
    }).catch(ifSwept(undefined));
    return gone.length;
  }

  /** Commits wait for this before they publish, or a steady stream of them would win every race with expiry. */
  async afterExpiry(): Promise<void> {
    await this.#expiry;
  }

  async #removeSnapshots(sinceMs: number): Promise<{ metadata: TableMetadata; gone: SnapshotJson[] }> {
    const { storage, root, catalog, environment } = this.#options;
    for (let attempt = 0; attempt < MAX_EXPIRY_ATTEMPTS; attempt++) {
      const base = await this.#collectableState();
      const gone = this.#unretained(base.metadata, sinceMs);
      if (gone.length === 0) return { metadata: base.metadata, gone };
      const { updates, objects } = planExpiry(base.metadata, gone, sinceMs - 1);
      const metadata = applyUpdates(base.metadata, updates, environment.now());
      const pending = catalog.propose(base, {
        requirements: requirementsOf(base.metadata, updates),
        updates,
        metadata,
      });
      for (const { path, bytes } of objects) await storage.put(joinLocation(root, path), bytes);
      const outcome = await pending.publish();
      if (outcome.kind === "committed") return { metadata: outcome.state.metadata, gone };
      if (outcome.kind === "unknown") {
        throw new LakegateError("OUTCOME_UNKNOWN", "the snapshots may or may not have expired", {
          cause: outcome.cause,
        });
      }
    }
    throw new LakegateError("CONCURRENT_TRANSACTION", `expiry lost ${MAX_EXPIRY_ATTEMPTS} races in a row`);
  }

  #unretained(metadata: TableMetadata, sinceMs: number): SnapshotJson[] {
    const retained = retainedSnapshots(metadata, sinceMs, this.#options.environment.now());
    return metadata.snapshots.filter((snapshot) => !retained.has(snapshot));
  }

  async #collectableState(): Promise<TableState> {
    const state = await this.#options.state();
    if (!isSwitchedOff(state.metadata.properties, "gc.enabled")) return state;
    throw unsupported("gc.enabled=false", "forbids vacuum, since other tables may share the files");
  }
}

/** Each manifest is read once, and those that are `known` not at all. */
async function livePaths(
  reader: ManifestReader,
  snapshots: Iterable<SnapshotJson>,
  known: readonly Manifest[],
) {
  const paths = new Set<string>();
  const seen = new Set<string>();
  const collect = ({ record, entries }: Manifest): void => {
    seen.add(record.manifest_path);
    for (const { path } of entries.values()) paths.add(path);
  };
  known.forEach(collect);
  const limit = pLimit(MAX_PARALLEL_READS);
  for (const snapshot of snapshots) {
    const unseen = (await reader.list(snapshot)).filter((listed) => !seen.has(listed.manifest_path));
    await Promise.all(unseen.map((listed) => limit(async () => collect(await reader.manifest(listed)))));
  }
  return paths;
}
