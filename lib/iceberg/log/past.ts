import { hasReason, LakegateError, unsupported } from "../../errors.ts";
import type { Storage } from "../../storage/storage.ts";
import type { Past, Step } from "../../table/format.ts";
import type { Layout, Snapshot } from "../../table/snapshot.ts";
import type { TableState } from "../catalog/catalog.ts";
import { onNewest } from "../catalog/on-newest.ts";
import { ManifestReader } from "../manifest/reader.ts";
import { currentSnapshot, findSnapshot, versionOf } from "../metadata/lookup.ts";
import { losesName } from "../metadata/schema.ts";
import type { SchemaJson } from "../metadata/shapes.ts";
import { type Version, Versions } from "../retention/versions.ts";
import { type SnapshotLoader, stepOf } from "../snapshot/loader.ts";
import { asIceberg, IcebergSnapshot } from "../snapshot/snapshot.ts";
import { describeCommit } from "../snapshot/summary.ts";

interface PastOptions {
  readonly storage: Storage;
  readonly root: string;
  readonly loader: SnapshotLoader;
  /** Nobody has read the table through Lakegate as it was before this time. */
  readonly foundMs: number;
  state(): Promise<TableState>;
}

/** The versions that `main` has had: its head's ancestors, and those that a rollback or a replacement left behind. */
export class IcebergPast implements Past {
  readonly #options: PastOptions;

  constructor(options: PastOptions) {
    this.#options = options;
  }

  /** Under the columns that it was committed with. `near` lends its manifests. */
  async snapshotAt(state: TableState, version: bigint, near?: IcebergSnapshot): Promise<IcebergSnapshot> {
    const versions = this.#versionsOf(state);
    const isInRange = version >= 0n && version <= state.metadata["last-sequence-number"];
    const found = isInRange ? await versions.find(version) : undefined;
    if (!isInRange || found?.wasOnMain === false)
      throw new LakegateError("VERSION_NOT_FOUND", `the main branch has no version ${version}`);
    if (!found && !(version === 0n && (await versions.firstOnMain()))) throw expired(`version ${version}`);
    return (await this.#load(state, found, near)).snapshot;
  }

  async asCommitted(snapshot: Snapshot): Promise<Snapshot> {
    const near = asIceberg(snapshot);
    const { state, json, definition } = near;
    if (json && (json["schema-id"] ?? definition.schema["schema-id"]) === definition.schema["schema-id"])
      return snapshot;
    return (await this.#options.loader.past(state, json, near)).snapshot;
  }

  versionNamed(head: Snapshot, name: string): bigint | undefined {
    const { state, json } = asIceberg(head);
    const { refs, snapshots } = state.metadata;
    const id = Object.hasOwn(refs, name) ? String(refs[name]?.["snapshot-id"]) : name;
    const found = snapshots.find((each) => String(each["snapshot-id"]) === id);
    if (found && found["snapshot-id"] !== json?.["snapshot-id"] && versionOf(found) === 0n)
      throw unsupported("format version 1", "gives its snapshots no numbers; read it as of a time");
    return found && versionOf(found);
  }

  isAmbiguous(snapshot: Snapshot): boolean {
    const { state, json, definition } = asIceberg(snapshot);
    const { foundMs } = this.#options;
    if (state.metadata["last-updated-ms"] <= foundMs) return false;
    if (json && snapshot.version === 0n && state.metadata["format-version"] > 1) {
      // Format version 1 gave every snapshot this number, so a reader may have seen one before it.
      const logged = state.metadata["snapshot-log"].findLast(
        (each) => each["snapshot-id"] === json["snapshot-id"],
      );
      if ((logged?.["timestamp-ms"] ?? Infinity) > foundMs) return true;
    }
    const { schema } = definition;
    const [committed, current] = [json ? (json["schema-id"] ?? schema["schema-id"]) : 0, schema["schema-id"]];
    const wasInForce = ({ "schema-id": id }: SchemaJson): boolean =>
      id === committed || (id > committed && id < current);
    return (
      committed !== current &&
      state.metadata.schemas.some((each) => wasInForce(each) && losesName(each.fields, schema.fields))
    );
  }

  async asOf(head: Snapshot, timeMs: number): Promise<Snapshot | undefined> {
    const near = asIceberg(head);
    const { state } = near;
    if (near.json && timeMs >= state.metadata["last-updated-ms"]) return head;
    const found = await this.#versionsOf(state).at(timeMs);
    if (found === "expired") throw expired("the version of that time");
    return found && (await this.#load(state, found, near)).snapshot;
  }

  async *winners(from: Snapshot, head: Snapshot): AsyncIterable<Step> {
    const [start, { state, json }] = [asIceberg(from), asIceberg(head)];
    const versions = this.#versionsOf(state);
    const line = new Set<bigint>();
    let oldest: bigint | undefined;
    let isJoined = false;
    for await (const each of versions.archives.ancestry(json)) {
      const startId = start.json?.["snapshot-id"];
      if (each["snapshot-id"] === startId) isJoined = true;
      if (versionOf(each) <= from.version) break;
      oldest = each["snapshot-id"];
      line.add(oldest);
      if (startId !== undefined && each["parent-snapshot-id"] === startId) isJoined = true;
      if (isJoined) break;
    }
    if (!start.json) isJoined = !json || oldest === (await versions.firstOnMain())?.["snapshot-id"];
    if (!isJoined || from.tableId !== head.tableId) throw broken(from, head);
    let previous = start;
    for await (const version of versions.from(from.version + 1n)) {
      if (!line.delete(version.json["snapshot-id"])) continue;
      const step = await this.#step(state, version, previous);
      yield step;
      previous = asIceberg(step.snapshot);
      if (line.size === 0) break;
    }
    if (line.size > 0) throw broken(from, head);
  }

  assertFollowable(head: Snapshot): void {
    if (asIceberg(head).state.metadata["format-version"] < 2)
      throw unsupported(
        "Iceberg format version 1",
        "does not number its snapshots, so changes cannot be followed",
      );
  }

  async before(head: Snapshot, version: bigint): Promise<Snapshot> {
    const near = asIceberg(head);
    const { state } = near;
    if (version - 1n > state.metadata["last-sequence-number"])
      throw new LakegateError("VERSION_NOT_FOUND", `the main branch has no version ${version}`);
    const versions = this.#versionsOf(state);
    // Other branches take numbers too.
    for (let number = version - 1n; number > 0n; number--) {
      const found = await versions.find(number);
      if (found?.wasOnMain === false) continue;
      if (!found?.wasOnMain) throw expired(`the record of what came before version ${version}`);
      return (await this.#load(state, found, near)).snapshot;
    }
    return this.snapshotAt(state, 0n, near);
  }

  async *succession(from: Snapshot, end: Snapshot, head: Snapshot, sinceMs = -Infinity): AsyncIterable<Step> {
    const { state } = asIceberg(head);
    const versions = this.#versionsOf(state);
    let previous = asIceberg(from);
    if (previous.json?.["snapshot-id"] === asIceberg(end).json?.["snapshot-id"]) return;
    /** No version below it is unaccounted for since `previous`. */
    let accounted = from.version + 1n;
    for await (const version of versions.from(accounted)) {
      const { json, wasOnMain } = version;
      const number = versionOf(json);
      if (number > end.version) break;
      const isNext = number === accounted || json["parent-snapshot-id"] === previous.json?.["snapshot-id"];
      if (number === accounted) accounted++;
      if (number < end.version && (!wasOnMain || json["timestamp-ms"] < sinceMs)) continue;
      if (!isNext && !(await versions.hasKnownParent(json))) break;
      const step = await this.#step(state, version, previous);
      yield step;
      if (number === end.version) return;
      [previous, accounted] = [asIceberg(step.snapshot), number + 1n];
    }
    throw broken(previous, end);
  }

  /** Other engines change columns without a snapshot. Only a restore or a replacement changes both at once. */
  layoutBefore(previous: Snapshot, next: Snapshot): Layout {
    const [before, { state, json, definition }] = [asIceberg(previous), asIceberg(next)];
    if (before.definition.schema === definition.schema || !json) return previous.layout;
    const isRestore = describeCommit(json).record?.members.some(({ operation }) => operation === "restore");
    if (isRestore || !isChild(asIceberg(next), before)) return previous.layout;
    return new IcebergSnapshot(state, before.json, definition, before.contents).layout;
  }

  #versionsOf({ metadata }: TableState): Versions {
    return new Versions(this.#options.storage, this.#options.root, metadata);
  }

  async #step(state: TableState, version: Version, previous: IcebergSnapshot): Promise<Step> {
    const { snapshot, changes } = await this.#load(state, version, previous);
    const summary = describeCommit(version.json);
    if (!summary.record || isChild(snapshot, previous)) return stepOf(snapshot, summary, changes());
    // What the record proves holds only against the parent.
    return stepOf(snapshot, { ...summary, record: { ...summary.record, rowsUnchanged: false } }, changes());
  }

  /** What an earlier version lacks has expired. Only what the newest needs too is damage to the table. */
  async #load(state: TableState, version: Version | undefined, near: IcebergSnapshot | undefined) {
    const { json, schema } = version ?? {};
    if (json && !schema && typeof json["schema-id"] === "number")
      throw expired(`the schema of version ${versionOf(json)}`);
    try {
      return await this.#options.loader.past(state, json, near, schema);
    } catch (error) {
      if (!hasReason(error, "TABLE_CORRUPT")) throw error;
      const { missing } = error.metadata;
      const isArchived = json !== undefined && !findSnapshot(state.metadata, json["snapshot-id"]);
      if (missing === undefined ? !isArchived : await this.#newestNeeds(missing)) throw error;
      throw new LakegateError("SNAPSHOT_TOO_OLD", `version ${versionOf(json)} has expired: ${error.detail}`);
    }
  }

  #newestNeeds(uri: string): Promise<boolean> {
    const { storage, root, state } = this.#options;
    return onNewest(state, async ({ metadata }) => {
      const newest = currentSnapshot(metadata);
      const manifests = newest ? await new ManifestReader(storage, root, metadata).list(newest) : [];
      return manifests.some(({ manifest_path: path }) => path === uri);
    });
  }
}

function isChild({ json }: IcebergSnapshot, parent: IcebergSnapshot): boolean {
  return json?.["parent-snapshot-id"] === parent.json?.["snapshot-id"];
}

function expired(what: string): LakegateError {
  return new LakegateError("SNAPSHOT_TOO_OLD", `${what} has expired`);
}

function broken(from: Snapshot, to: Snapshot): LakegateError {
  const detail = `the table's history no longer leads from version ${from.version} to ${to.version}`;
  return new LakegateError("SNAPSHOT_TOO_OLD", detail);
}
