import { LakegateError } from "../../errors.ts";
import type { ReferenceJson, SchemaJson, SnapshotJson, SpecJson, TableMetadata } from "./shapes.ts";

export function corrupt(detail: string): LakegateError {
  return new LakegateError("TABLE_CORRUPT", detail);
}

export function findSchema(metadata: TableMetadata, id: number | null | undefined): SchemaJson | undefined {
  return metadata.schemas.find((schema) => schema["schema-id"] === id);
}

export function currentSchema(metadata: TableMetadata): SchemaJson {
  const schema = findSchema(metadata, metadata["current-schema-id"]);
  if (!schema) throw corrupt(`the table has no schema ${metadata["current-schema-id"]}`);
  return schema;
}

export function specById(metadata: TableMetadata, id: number): SpecJson {
  const spec = metadata["partition-specs"].find((each) => each["spec-id"] === id);
  if (!spec) throw corrupt(`the table has no partition spec ${id}`);
  return spec;
}

export function findReference(metadata: TableMetadata, name: string): ReferenceJson | undefined {
  return Object.hasOwn(metadata.refs, name) ? metadata.refs[name] : undefined;
}

/** Searches from the newest. To look up many, use `snapshotsById`. */
export function findSnapshot(metadata: TableMetadata, id: bigint | undefined): SnapshotJson | undefined {
  return id === undefined ? undefined : metadata.snapshots.findLast((each) => each["snapshot-id"] === id);
}

export function snapshotsById({ snapshots }: TableMetadata): Map<bigint | undefined, SnapshotJson> {
  return new Map(snapshots.map((each) => [each["snapshot-id"], each]));
}

export function currentSnapshot(metadata: TableMetadata): SnapshotJson | undefined {
  return findSnapshot(metadata, metadata["current-snapshot-id"]);
}

/** Its sequence number. A table without snapshots, and every snapshot of format version 1, is version 0. */
export function versionOf(snapshot: SnapshotJson | undefined): bigint {
  return snapshot?.["sequence-number"] ?? 0n;
}

/** The snapshot with this id and its ancestors, newest first, until one is missing. A loop ends after one round. */
export function* ancestors(metadata: TableMetadata, id: bigint | undefined): Generator<SnapshotJson> {
  const unseen = snapshotsById(metadata);
  for (let snapshot = unseen.get(id); snapshot; snapshot = unseen.get(snapshot["parent-snapshot-id"])) {
    unseen.delete(snapshot["snapshot-id"]);
    yield snapshot;
  }
}

/** All the `ancestors`. A loop is `TABLE_CORRUPT`. */
export function ancestry(metadata: TableMetadata, id: bigint | undefined): SnapshotJson[] {
  const line = [...ancestors(metadata, id)];
  const next = line.at(-1)?.["parent-snapshot-id"];
  if (line.some((each) => each["snapshot-id"] === next))
    throw corrupt(`the ancestors of snapshot ${id} form a loop`);
  return line;
}

/**
 * Whether `main` was empty until this snapshot. Having no parent is not proof: replacing a table starts a
 * new line, and some writers erase the parent id when the parent expires.
 */
function isFirstOnMain(metadata: TableMetadata, snapshot: SnapshotJson): boolean {
  const earlier = metadata.snapshots.filter((each) => versionOf(each) < versionOf(snapshot));
  const firstLogged = metadata["snapshot-log"][0]?.["snapshot-id"];
  return (
    snapshot["parent-snapshot-id"] === undefined &&
    BigInt(earlier.length) >= versionOf(snapshot) - 1n &&
    !earlier.some((each) => each["snapshot-id"] === firstLogged)
  );
}

/**
 * The snapshots on `main` after the one with this id (or after the empty table), oldest first.
 * Undefined if it is no ancestor, or if a snapshot in between has expired.
 */
export function snapshotsAfter(metadata: TableMetadata, id: bigint | undefined): SnapshotJson[] | undefined {
  if (metadata["current-snapshot-id"] === id) return [];
  const line = ancestry(metadata, metadata["current-snapshot-id"]).reverse();
  if (id === undefined) return line[0] && isFirstOnMain(metadata, line[0]) ? line : undefined;
  const child = line.findIndex((snapshot) => snapshot["parent-snapshot-id"] === id);
  return child < 0 ? undefined : line.slice(child);
}
