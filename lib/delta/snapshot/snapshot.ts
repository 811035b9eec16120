import { invariant, unsupported } from "../../errors.ts";
import type { Redirect } from "../../table/alteration.ts";
import type { DataFile, FileReference } from "../../table/file.ts";
import { FileIndex } from "../../table/file-index.ts";
import type { Step } from "../../table/format.ts";
import type { IdentityMarks } from "../../table/identity.ts";
import type { Ordering } from "../../table/ordering.ts";
import type { Constraint, Isolation, Layout, Snapshot, WriteMode } from "../../table/snapshot.ts";
import { type ChangeFile, corrupt } from "../log/actions.ts";
import { type CommitFile, summarize } from "../log/commit-file.ts";
import { refusedProperty } from "../protocol/obligations.ts";
import { isTrue, type Properties } from "../protocol/properties.ts";
import { CATALOG_MANAGED, unknownToWriter, withoutCatalog } from "../protocol/protocol.ts";
import { redirectRefusal } from "../protocol/redirect.ts";
import { parsePartition } from "../schema/partition-values.ts";
import { CLUSTERING_DOMAIN } from "../statistics/columns.ts";
import { clusteringOf } from "./clustering.ts";
import { DeltaFiles } from "./file.ts";
import { pathFromUri } from "./paths.ts";
import { Rules } from "./rules.ts";
import { replay, type State } from "./state.ts";

/** Where a state stands in the log. */
export interface Position {
  readonly version: bigint;
  /** From the version's own JSON file, which may have been cleaned away. */
  readonly head: string | undefined;
  readonly timestampMs: number | undefined;
}

export class DeltaSnapshot implements Snapshot {
  readonly tableId: string;
  readonly version: bigint;
  readonly layout: Layout;
  readonly properties: Properties;
  readonly constraints: readonly Constraint[];
  readonly files: FileIndex<DataFile>;
  readonly features: readonly string[];
  readonly protocolKey: string;
  readonly metadataKey: string;
  readonly appendOnlyBy: string | undefined;
  readonly redirect: Redirect | undefined;
  readonly maintainedUnder: string | undefined;
  readonly state: State;
  readonly rules: Rules;
  readonly position: Position;

  /** `previous` lends its rules if they still hold. */
  constructor(location: string, state: State, position: Position, previous?: DeltaSnapshot) {
    const { protocol, metadata } = state;
    if (!protocol || !metadata) {
      throw corrupt(
        `version ${position.version} of ${location} has no ${protocol ? "metadata" : "protocol"}`,
      );
    }
    const clustering = state.domains.get(CLUSTERING_DOMAIN);
    const isSame =
      previous?.state.protocol === protocol &&
      previous.state.metadata === metadata &&
      previous.state.domains.get(CLUSTERING_DOMAIN) === clustering;
    const rules = isSame ? previous.rules : new Rules(location, protocol, metadata, clustering);
    this.state = state;
    this.rules = rules;
    this.position = position;
    this.tableId = metadata.id;
    this.version = position.version;
    this.layout = rules.layout;
    this.properties = rules.properties;
    this.constraints = rules.constraints;
    this.files = FileIndex.of(new DeltaFiles(state.entries, rules));
    this.features = isSame ? previous.features : [...rules.features].sort();
    this.protocolKey = rules.protocolKey;
    this.metadataKey = rules.metadataKey;
    this.redirect = rules.redirect;
    this.maintainedUnder = rules.features.has(CATALOG_MANAGED) ? CATALOG_MANAGED : undefined;
    this.appendOnlyBy = isTrue(rules.properties["delta.appendOnly"]) ? "delta.appendOnly" : undefined;
  }

  get identityMarks(): IdentityMarks {
    return this.rules.schema.identityMarks;
  }

  policy(): { mode: WriteMode; isolation: Isolation } {
    const hasVectors = this.rules.isActive("deletionVectors", "delta.enableDeletionVectors");
    const isRelaxed = this.properties["delta.isolationLevel"]?.toLowerCase() === "writeserializable";
    return {
      mode: hasVectors ? "merge-on-read" : "copy-on-write",
      isolation: isRelaxed ? "write-serializable" : "serializable",
    };
  }

  ordering(): Ordering | undefined {
    return this.rules.features.has("clustering") ? clusteringOf(this.state, this.layout) : undefined;
  }

  appVersion(appId: string): bigint | undefined {
    const txn = this.state.transactions.get(appId);
    return txn && BigInt(txn.version);
  }

  assertWritable(): void {
    if (this.redirect) throw redirectRefusal(this.redirect);
    if (this.rules.refusal) throw this.rules.refusal();
  }

  /** Enough for a version that touches neither rows nor schema. */
  assertUnderstood(): void {
    const { protocol } = this.state;
    const feature = (protocol && unknownToWriter(protocol)) ?? refusedProperty(this.properties);
    if (feature) throw unsupported(feature, "is not supported for writing");
  }

  /** The step that the next version's file makes from here. */
  after(file: CommitFile): Step & { readonly snapshot: DeltaSnapshot } {
    const { location } = this.layout;
    const { state, paths } = replay(location, this.state, file.actions);
    const { version, head, timestampMs } = file;
    const snapshot = new DeltaSnapshot(location, state, { version, head, timestampMs }, this);
    if (snapshot.rules.features.has(CATALOG_MANAGED) && !this.rules.features.has(CATALOG_MANAGED))
      throw withoutCatalog();
    const changes = Array.from(paths, (path) => ({
      before: this.files.get(path),
      after: snapshot.files.get(path),
    }));
    const summary = summarize(file);
    const blindAppend = summary.blindAppend && changes.every((change) => !change.before);
    const changeFiles = file.actions.flatMap(({ cdc }) => (cdc ? [referenceOf(cdc, snapshot.layout)] : []));
    const feed = changeFiles.length > 0 ? { changeFiles } : {};
    return { snapshot, commit: { ...summary, blindAppend, changes, ...feed } };
  }
}

export function asDelta(snapshot: Snapshot): DeltaSnapshot {
  invariant(snapshot instanceof DeltaSnapshot, "the snapshot is of a Delta table");
  return snapshot;
}

function referenceOf({ path, size, partitionValues }: ChangeFile, { location, spec }: Layout): FileReference {
  const partition = parsePartition(spec, partitionValues);
  return { path: pathFromUri(location, path), sizeBytes: size, rowCount: undefined, partition, deletes: [] };
}
