import type { Database } from "../../duckdb/database.ts";
import type { Environment } from "../../environment.ts";
import type { Alteration } from "../../table/alteration.ts";
import type { CommitSummary, TableChange } from "../../table/change.ts";
import type { Erasure } from "../../table/erasure.ts";
import type { Advance, Past, PendingCommit, Relocation, Retention, TableLog } from "../../table/format.ts";
import type { Snapshot } from "../../table/snapshot.ts";
import { DeltaLog } from "../log/log.ts";
import { asDelta } from "../snapshot/snapshot.ts";
import type { ManagingCatalog } from "./catalog.ts";
import { CatalogCommitter } from "./committer.ts";
import type { ManagedFolder } from "./folder.ts";
import { assertMayFollow, leftToCatalog } from "./limits.ts";

/** The history of a `catalogManaged` table. No writer can overwrite a version that is ratified. */
export class ManagedLog implements TableLog {
  readonly past: Past;
  readonly retention: Retention;
  readonly erasure: Erasure;
  readonly relocation: Relocation;
  readonly #folder: ManagedFolder;
  readonly #catalog: ManagingCatalog;
  readonly #log: DeltaLog;

  constructor(folder: ManagedFolder, catalog: ManagingCatalog, database: Database, environment: Environment) {
    this.#folder = folder;
    this.#catalog = catalog;
    this.#log = new DeltaLog(
      folder,
      database,
      environment,
      new CatalogCommitter(folder, catalog, environment),
    );
    this.past = this.#log.past;
    const never = (what: string) => (): never => {
      throw leftToCatalog(catalog, what);
    };
    const [clean, move] = [never("vacuum, erasure and log cleanup"), never("their location")];
    this.retention = { durationMs: clean, isCollectable: () => false, neededPaths: clean, expire: clean };
    this.erasure = { visit: clean, forget: clean, finish: clean, isMetadata: clean };
    this.relocation = { assertRelocatable: move, copyStages: move };
  }

  async latest(): Promise<Snapshot> {
    await this.#folder.refresh();
    return this.#log.latest();
  }

  async snapshotAt(version: bigint): Promise<Snapshot> {
    if (version > this.#folder.latest) await this.#folder.refresh();
    return this.#log.snapshotAt(version);
  }

  async advance(from: Snapshot): Promise<Advance> {
    const latest = await this.#folder.refresh();
    if (latest === from.version) return { snapshot: from, steps: [] };
    const advance = await this.#log.advance(from);
    // A version that has been cleaned away must not pass for the end of the log.
    return advance.snapshot.version < latest
      ? { snapshot: await this.#log.latest(), steps: undefined }
      : advance;
  }

  history(from: Snapshot, latest?: bigint): AsyncIterable<CommitSummary> {
    return this.#log.history(from, latest);
  }

  altered(base: Snapshot, alterations: readonly Alteration[]): Snapshot {
    const next = this.#log.altered(base, alterations);
    assertMayFollow(this.#catalog, asDelta(base), asDelta(next));
    return next;
  }

  async prepare(base: Snapshot, change: TableChange): Promise<PendingCommit> {
    if (!change.dataChange && change.removed.length > 0) throw leftToCatalog(this.#catalog, "optimize");
    return this.#log.prepare(base, change);
  }

  whyShared(): string {
    return `it is catalogManaged, and ${this.#catalog.label} takes the commits of any writer`;
  }

  /** Only a published version may have a checkpoint. */
  async maintain(snapshot: Snapshot): Promise<void> {
    await this.#folder.publish(snapshot.version);
    const { unreported } = this.#folder;
    if (unreported !== undefined) {
      await this.#catalog.reportPublished(unreported);
      this.#folder.noteReported(unreported);
    }
    await this.#log.maintain(snapshot);
  }
}
