import { unsupported } from "../errors.ts";
import type { DataFile } from "../table/file.ts";
import type { FileSource } from "../table/file-index.ts";
import type { Step } from "../table/format.ts";
import type { Constraint, Isolation, Layout, Snapshot, WriteMode } from "../table/snapshot.ts";
import { corrupt } from "./actions.ts";
import { type CommitFile, summarize } from "./commit-file.ts";
import { DeltaFiles } from "./file.ts";
import { isTrue, type Properties } from "./properties.ts";
import { Rules } from "./rules.ts";
import { replay, type State } from "./state.ts";
import { CLUSTERING_DOMAIN } from "./statistics-columns.ts";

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
  readonly files: FileSource<DataFile>;
  readonly features: readonly string[];
  readonly protocolKey: string;
  readonly metadataKey: string;
  readonly appendOnlyBy: string | undefined;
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
    this.files = new DeltaFiles(state.entries, rules);
    this.features = isSame ? previous.features : [...rules.features].sort();
    this.protocolKey = rules.protocolKey;
    this.metadataKey = rules.metadataKey;
    this.appendOnlyBy = isTrue(rules.properties["delta.appendOnly"]) ? "delta.appendOnly" : undefined;
  }

  policy(): { mode: WriteMode; isolation: Isolation } {
    const hasVectors = this.rules.isActive("deletionVectors", "delta.enableDeletionVectors");
    const isRelaxed = this.properties["delta.isolationLevel"]?.toLowerCase() === "writeserializable";
    return {
      mode: hasVectors ? "merge-on-read" : "copy-on-write",
      isolation: isRelaxed ? "write-serializable" : "serializable",
    };
  }

  assertWritable({ removesRows }: { readonly removesRows: boolean }): void {
    if (this.rules.refusal) throw this.rules.refusal();
    if (removesRows && isTrue(this.properties["delta.enableChangeDataFeed"])) {
      throw unsupported("changeDataFeed", "is supported only for appends: rows cannot be changed or removed");
    }
  }

  /** The step that the next version's file makes from here. */
  after(file: CommitFile): Step & { readonly snapshot: DeltaSnapshot } {
    const { location } = this.layout;
    const { state, paths } = replay(location, this.state, file.actions);
    const { version, head, timestampMs } = file;
    const snapshot = new DeltaSnapshot(location, state, { version, head, timestampMs }, this);
    const changes = Array.from(paths, (path) => ({
      before: this.files.get(path),
      after: snapshot.files.get(path),
    }));
    const summary = summarize(file);
    const blindAppend = summary.blindAppend && changes.every((change) => !change.before);
    return { snapshot, commit: { ...summary, blindAppend, changes } };
  }
}
