import { hasReason } from "../../errors.ts";
import type { Storage } from "../../storage/storage.ts";
import type { FileChange } from "../../table/file.ts";
import type { Advance, Step } from "../../table/format.ts";
import type { TableState } from "../catalog/catalog.ts";
import { ManifestReader } from "../manifest/reader.ts";
import { currentSchema, currentSnapshot, findSchema, snapshotsAfter, versionOf } from "../metadata/lookup.ts";
import { fieldTypes } from "../metadata/schema.ts";
import type { SchemaJson, SnapshotJson } from "../metadata/shapes.ts";
import { type Contents, changeContents, NO_CONTENTS } from "./contents.ts";
import { defineTable } from "./definition.ts";
import { IcebergSnapshot } from "./snapshot.ts";
import { checkTotals, describeCommit } from "./summary.ts";

/** Each state of a table lists all its snapshots anew. So many of them weigh as much as one file change. */
const SNAPSHOTS_PER_CHANGE = 8;

export function stepOf(
  snapshot: IcebergSnapshot,
  summary: ReturnType<typeof describeCommit>,
  changes: readonly FileChange[],
): Step {
  const filesAdded = changes.filter((change) => !change.before).length;
  const filesRemoved = changes.filter((change) => !change.after).length;
  const weight = Math.floor(snapshot.state.metadata.snapshots.length / SNAPSHOTS_PER_CHANGE);
  return { commit: { ...summary, filesAdded, filesRemoved, changes }, snapshot, weight };
}

/** Builds the snapshots of one table, each from a neighbour whose manifests need not be read again. */
export class SnapshotLoader {
  readonly #storage: Storage;
  readonly #root: string;

  constructor(storage: Storage, root: string) {
    this.#storage = storage;
    this.#root = root;
  }

  async current(state: TableState, near?: IcebergSnapshot): Promise<IcebergSnapshot> {
    if (near?.state === state && near.isCurrent) return near;
    return (await this.change(state, near)).snapshot;
  }

  /** The current snapshot of `state`, and how its files differ from those of `near`. */
  change(state: TableState, near?: IcebergSnapshot) {
    return this.#load(state, currentSnapshot(state.metadata), currentSchema(state.metadata), near);
  }

  /** Under the schema that it was committed with. No snapshot is the table as it was created. */
  async past(state: TableState, json: SnapshotJson | undefined, near?: IcebergSnapshot, schema?: SchemaJson) {
    const { metadata } = state;
    const schemaId = json
      ? json["schema-id"]
      : Math.min(...metadata.schemas.map((each) => each["schema-id"]));
    return this.#load(state, json, schema ?? findSchema(metadata, schemaId) ?? currentSchema(metadata), near);
  }

  async advance(from: IcebergSnapshot, state: TableState): Promise<Advance & { snapshot: IcebergSnapshot }> {
    const steps = await this.#steps(from, state).catch((error: unknown) => {
      // A snapshot on the way may be unreadable although the newest is not.
      if (hasReason(error, "TABLE_CORRUPT", "UNSUPPORTED_FEATURE")) return undefined;
      throw error;
    });
    const last = steps?.at(-1)?.snapshot as IcebergSnapshot | undefined;
    return { snapshot: await this.current(state, last ?? from), steps };
  }

  async #steps(from: IcebergSnapshot, state: TableState): Promise<Step[] | undefined> {
    const isSameTable = state.metadata["table-uuid"] === from.state.metadata["table-uuid"];
    const line = isSameTable ? snapshotsAfter(state.metadata, from.json?.["snapshot-id"]) : undefined;
    if (!line) return undefined;
    const steps: Step[] = [];
    let previous = from;
    for (const json of line) {
      // Format version 1 has no sequence numbers, so its commits have no versions to be told apart by.
      if (versionOf(json) <= previous.version) return undefined;
      const { snapshot, changes } = await this.past(state, json, previous);
      steps.push(stepOf(snapshot, describeCommit(json), changes()));
      previous = snapshot;
    }
    return steps;
  }

  async #load(state: TableState, json: SnapshotJson | undefined, schema: SchemaJson, near?: IcebergSnapshot) {
    const { metadata } = state;
    const neighbour = near?.state.metadata["table-uuid"] === metadata["table-uuid"] ? near : undefined;
    const definition = defineTable(this.#root, metadata, schema, neighbour?.definition);
    const before: Contents = neighbour?.contents ?? NO_CONTENTS;
    const reader = new ManifestReader(this.#storage, this.#root, metadata);
    const isSame = json?.["snapshot-id"] === neighbour?.json?.["snapshot-id"];
    const manifests = isSame ? before.manifests : json ? await reader.manifests(json, before.manifests) : [];
    const types = fieldTypes(metadata, schema);
    const { contents, changes } = changeContents(before, manifests, { paths: definition.paths, types });
    if (json) checkTotals(json, contents.totals);
    return { snapshot: new IcebergSnapshot(state, json, definition, contents), changes };
  }
}
