import { LOST, type PendingWrite } from "../../catalog/committer.ts";
import type { Environment } from "../../environment.ts";
import { joinLocation } from "../../storage/location.ts";
import type { Storage } from "../../storage/storage.ts";
import type { Alteration } from "../../table/alteration.ts";
import type { CommitSummary, TableChange } from "../../table/change.ts";
import type { Advance, PendingCommit, PublishOutcome, TableLog } from "../../table/format.ts";
import type { Snapshot } from "../../table/snapshot.ts";
import type { Catalog, CatalogOutcome, NewState, TableState } from "../catalog/catalog.ts";
import { onNewest } from "../catalog/on-newest.ts";
import { StorageCatalog } from "../catalog/storage-catalog.ts";
import { alter, planNextVersion } from "../commit/next-version.ts";
import { rebaseAppend, staleAppendIn } from "../commit/rebase-append.ts";
import type { NewObject } from "../commit/snapshot-files.ts";
import { ManifestReader } from "../manifest/reader.ts";
import { currentSchema, currentSnapshot, findSnapshot, versionOf } from "../metadata/lookup.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import { Archives, ancestryWithArchives } from "../retention/archive.ts";
import { IcebergErasure } from "../retention/erasure.ts";
import { expiredSnapshots, planExpiry } from "../retention/expiry.ts";
import { IcebergRetention, type Removal } from "../retention/retention.ts";
import { sweepArchives } from "../retention/sweep.ts";
import { defineTable } from "../snapshot/definition.ts";
import { SnapshotLoader, stepOf } from "../snapshot/loader.ts";
import { asIceberg, IcebergSnapshot } from "../snapshot/snapshot.ts";
import { describeCommit } from "../snapshot/summary.ts";
import { applyUpdates } from "../update/apply.ts";
import {
  checkClientRequest,
  type Inspection,
  inspectClientCommit,
  renumberReplacement,
} from "../update/client-rules.ts";
import { addedSnapshots, type CommitRequest } from "../update/request.ts";
import { REQUESTS } from "../update/requests.ts";
import { checkRequirements } from "../update/requirements.ts";
import { IcebergPast } from "./past.ts";

const SWEEP_INTERVAL_MS = 5 * 60 * 1000;

/** A REST client's commit as it would land on one state of the table. */
export interface PlannedUpdates extends Inspection {
  readonly request: CommitRequest;
}

/** The history of an Iceberg table's `main` branch, and the commits of REST clients to any part of the table. */
export class IcebergLog implements TableLog {
  readonly retention: IcebergRetention;
  readonly erasure: IcebergErasure;
  readonly past: IcebergPast;
  readonly requests = REQUESTS;
  readonly #storage: Storage;
  readonly #environment: Environment;
  readonly #catalog: Catalog;
  readonly #root: string;
  readonly #loader: SnapshotLoader;
  // The last that were seen. They only save work: every answer asks the catalog.
  #state: TableState | undefined;
  #snapshot: IcebergSnapshot | undefined;
  #sweptAtMs = -Infinity;

  constructor(options: {
    storage: Storage;
    environment: Environment;
    catalog: Catalog;
    root: string;
    foundMs: number;
  }) {
    this.#storage = options.storage;
    this.#environment = options.environment;
    this.#catalog = options.catalog;
    this.#root = options.root;
    this.#loader = new SnapshotLoader(options.storage, options.root);
    this.retention = new IcebergRetention({ ...options, state: () => this.state() });
    this.erasure = new IcebergErasure(options);
    this.past = new IcebergPast({ ...options, loader: this.#loader, state: () => this.state() });
  }

  /** The current table metadata and its location, even if the table has features that Lakegate cannot read. */
  async state(): Promise<TableState> {
    this.#state = await this.#catalog.load(this.#state);
    return this.#state;
  }

  async latest(): Promise<IcebergSnapshot> {
    this.#snapshot = await this.#onNewest((state) => this.#loader.current(state, this.#snapshot));
    return this.#snapshot;
  }

  snapshotAt(version: bigint): Promise<IcebergSnapshot> {
    return this.#onNewest((state) =>
      version === versionOf(currentSnapshot(state.metadata))
        ? this.#loader.current(state, this.#snapshot)
        : this.past.snapshotAt(state, version, this.#snapshot),
    );
  }

  async advance(from: Snapshot): Promise<Advance> {
    const start = asIceberg(from);
    this.#state ??= start.state;
    return this.#onNewest(async (state) => {
      if (isSameState(state, start.state) && start.isCurrent) return { snapshot: from, steps: [] };
      const advance = await this.#loader.advance(start, state);
      this.#remember(advance.snapshot);
      return advance;
    });
  }

  #onNewest<Result>(work: (state: TableState) => Promise<Result>): Promise<Result> {
    return onNewest(() => this.state(), work);
  }

  /** Goes on through the archived snapshots, even those that a vacuum has made unreadable. */
  async *history(from: Snapshot, latest?: bigint): AsyncIterable<CommitSummary> {
    const { state, json } = asIceberg(from);
    const archives = new Archives(this.#storage, this.#root, state.metadata);
    // That spares a walk through every archive since. In format version 1, all snapshots are version 0.
    const isArchived =
      latest !== undefined &&
      latest > 0n &&
      latest < from.version &&
      !state.metadata.snapshots.some((each) => versionOf(each) === latest);
    for await (const snapshot of archives.ancestry(
      (isArchived && (await archives.archivedAt(latest))) || json,
    )) {
      if (latest === undefined || versionOf(snapshot) <= latest) yield describeCommit(snapshot);
    }
  }

  altered(base: Snapshot, alterations: readonly Alteration[]): Snapshot {
    return alter(asIceberg(base), { alterations }, this.#environment.now()).altered;
  }

  async prepare(snapshot: Snapshot, change: TableChange): Promise<PendingCommit> {
    const base = asIceberg(snapshot);
    if (!base.isCurrent) return { publish: async () => LOST };
    await this.#catalog.assertUndiverged(base.state);
    const next = planNextVersion(base, change, this.#environment);
    const pending = this.#catalog.propose(base.state, next.proposal);
    await this.#write(next.objects);
    const finish = (outcome: CatalogOutcome): PublishOutcome => {
      if (outcome.kind !== "committed") return outcome;
      const { state } = outcome;
      const definition = defineTable(
        this.#root,
        state.metadata,
        currentSchema(state.metadata),
        base.definition,
      );
      const result = new IcebergSnapshot(state, next.snapshot, definition, next.contents);
      this.#remember(result);
      return {
        kind: "committed",
        step: stepOf(result, describeCommit(next.snapshot, change.record), next.changes),
      };
    };
    return this.#pending(pending, finish);
  }

  #pending(
    proposal: PendingWrite<NewState>,
    finish: (outcome: CatalogOutcome) => PublishOutcome,
  ): PendingCommit {
    return {
      publish: () =>
        proposal
          .publish()
          .then(finish)
          .catch((cause: unknown) => ({ kind: "unknown", cause })),
    };
  }

  whyShared(): string | undefined {
    return this.#catalog instanceof StorageCatalog ? undefined : "it is in an outside catalog";
  }

  async maintain(snapshot: Snapshot): Promise<void> {
    const { state } = asIceberg(snapshot);
    await this.#catalog.trim(state);
    const nowMs = this.#environment.now();
    if (nowMs - this.#sweptAtMs < SWEEP_INTERVAL_MS) return;
    this.#sweptAtMs = nowMs;
    const place = {
      storage: this.#storage,
      environment: this.#environment,
      catalog: this.#catalog,
      root: this.#root,
    };
    await sweepArchives(place, state.metadata);
  }

  /**
   * Reads the table that a REST client's commit would make of `base`. Where the table opts in, a stale append is
   * rebased. Undefined if there is nothing to do. Throws `CONCURRENT_TRANSACTION` if it conflicts, and `BAD_REQUEST`
   * if it is invalid or Lakegate could not open the table afterwards.
   */
  async planUpdates(snapshot: Snapshot, sent: CommitRequest): Promise<PlannedUpdates | undefined> {
    const base = asIceberg(snapshot);
    const { metadata } = base.state;
    checkClientRequest(sent, this.#root);
    // A conflict would tell the client to delete the files of a commit that has landed.
    if (await this.#isResend(sent, metadata)) return undefined;
    await this.#catalog.assertUndiverged(base.state);
    const { request, objects } = await this.#rebased(base, sent);
    checkRequirements(metadata, request.requirements);
    const updated = applyUpdates(metadata, request.updates, this.#environment.now());
    if (updated === metadata) return undefined;
    await this.#write(objects);
    return { request, ...(await inspectClientCommit(this.#storage, this.#root, updated, base)) };
  }

  /** `request` is what `planUpdates` gave for the same snapshot, or expiry's. */
  async prepareUpdates(base: Snapshot, request: CommitRequest | Removal): Promise<PendingCommit> {
    const { state } = asIceberg(base);
    if ("retainsSinceMs" in request) return this.retention.prepareRemoval(state, request);
    const nowMs = this.#environment.now();
    const updated = applyUpdates(state.metadata, request.updates, nowMs);
    const expired = addedSnapshots(request).length > 0 ? expiredSnapshots(updated, nowMs) : [];
    const expiry = planExpiry(updated, expired, nowMs);
    const pending = this.#catalog.propose(state, {
      requirements: request.requirements,
      updates: [...request.updates, ...expiry.updates],
      metadata: expiry.metadata,
    });
    await this.#write(expiry.objects);
    return this.#pending(pending, (outcome) => {
      if (outcome.kind !== "committed") return outcome;
      this.#state = outcome.state;
      return { kind: "applied", state: outcome.state };
    });
  }

  /** A commit lands whole, so its last snapshot tells. A busy table may have expired it already. */
  async #isResend(request: CommitRequest, metadata: TableMetadata): Promise<boolean> {
    const sent = addedSnapshots(request).at(-1);
    if (!sent) return false;
    if (findSnapshot(metadata, sent["snapshot-id"])) return true;
    for await (const each of ancestryWithArchives(
      this.#storage,
      this.#root,
      metadata,
      currentSnapshot(metadata),
    )) {
      if (each["snapshot-id"] === sent["snapshot-id"]) return true;
      if (versionOf(each) < versionOf(sent)) break;
    }
    return false;
  }

  async #rebased(
    base: IcebergSnapshot,
    request: CommitRequest,
  ): Promise<{ request: CommitRequest; objects: NewObject[] }> {
    const { metadata } = base.state;
    const isAllowed = metadata.properties["lakegate.rest.rebaseAppends"] === "true";
    const append = isAllowed ? staleAppendIn(request, metadata) : undefined;
    if (!append) return { request: renumberReplacement(request, metadata), objects: [] };
    const reader = new ManifestReader(this.#storage, this.#root, metadata);
    return rebaseAppend(base, request, append, { reader, environment: this.#environment });
  }

  async #write(objects: readonly NewObject[]): Promise<void> {
    await Promise.all(
      objects.map(({ path, bytes }) => this.#storage.put(joinLocation(this.#root, path), bytes)),
    );
  }

  #remember(snapshot: IcebergSnapshot): void {
    this.#snapshot = snapshot;
    this.#state = snapshot.state;
  }
}

function isSameState(left: TableState, right: TableState): boolean {
  const isSameFile = left.metadataLocation !== undefined && left.metadataLocation === right.metadataLocation;
  // A folder that was put back from a backup uses the names of its files again.
  const keys = ["table-uuid", "last-updated-ms"] as const;
  return isSameFile && keys.every((key) => left.metadata[key] === right.metadata[key]);
}
