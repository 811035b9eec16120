import { isLong } from "../../table/value.ts";
import { findReference, findSnapshot, versionOf } from "../metadata/lookup.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { invalid, stale, type UpdateOf } from "./request.ts";

export function addSnapshot(metadata: TableMetadata, snapshot: SnapshotJson): TableMetadata {
  const id = snapshot["snapshot-id"];
  if (findSnapshot(metadata, id)) throw invalid(`snapshot ${id} already exists`);
  const numbers = [
    id,
    versionOf(snapshot),
    (snapshot["first-row-id"] ?? 0n) + (snapshot["added-rows"] ?? 0n),
  ];
  if (!numbers.every(isLong)) {
    throw invalid(`a number of snapshot ${id} does not fit 64 bits`);
  }
  const next = { ...metadata, snapshots: [...metadata.snapshots, snapshot] };
  if (metadata["format-version"] === 1) {
    if (versionOf(snapshot) !== 0n) throw invalid("snapshots of format version 1 have no sequence number");
    return next;
  }
  if (snapshot["manifest-list"] === undefined) throw invalid(`snapshot ${id} has no manifest list`);
  const last = metadata["last-sequence-number"];
  if (versionOf(snapshot) <= last) {
    throw stale(
      `the sequence number ${versionOf(snapshot)} of snapshot ${id} is not above the last, ${last}`,
    );
  }
  return {
    ...next,
    "last-sequence-number": versionOf(snapshot),
    "next-row-id": nextRowId(metadata, snapshot),
  };
}

function nextRowId({ "next-row-id": free }: TableMetadata, snapshot: SnapshotJson): bigint | undefined {
  if (free === undefined) return undefined;
  const { "snapshot-id": id, "first-row-id": first, "added-rows": rows } = snapshot;
  if (typeof first !== "bigint" || typeof rows !== "bigint" || rows < 0n) {
    throw invalid(`snapshot ${id} needs first-row-id and added-rows`);
  }
  if (first < free) throw stale(`the row ids of snapshot ${id} start at ${first}, below the next, ${free}`);
  return first + rows;
}

/** `timestampMs` is when `main` counts as having moved. */
export function setReference(
  metadata: TableMetadata,
  { action: _action, "ref-name": name, ...stated }: UpdateOf<"set-snapshot-ref">,
  timestampMs: number,
): TableMetadata {
  const id = stated["snapshot-id"];
  if (!findSnapshot(metadata, id)) throw invalid(`${name} cannot point to the unknown snapshot ${id}`);
  if (name === "main" && stated.type !== "branch") throw invalid("main must be a branch");
  if (stated.type === "tag" && (stated["min-snapshots-to-keep"] || stated["max-snapshot-age-ms"])) {
    throw invalid(`the tag ${name} cannot have a retention of snapshots`);
  }
  const reference = Object.fromEntries(
    Object.entries(stated).filter(([, value]) => value !== null),
  ) as typeof stated;
  const known = findReference(metadata, name);
  const keys = [...Object.keys(known ?? {}), ...Object.keys(reference)] as (keyof typeof stated)[];
  if (keys.every((key) => known?.[key] === reference[key])) return metadata;
  const next = { ...metadata, refs: { ...metadata.refs, [name]: reference } };
  if (name !== "main" || metadata["current-snapshot-id"] === id) return next;
  const log = metadata["snapshot-log"];
  // Readers refuse a log that runs backwards, which writers with different clocks could cause.
  const entry = {
    "snapshot-id": id,
    "timestamp-ms": Math.max(timestampMs, log.at(-1)?.["timestamp-ms"] ?? 0),
  };
  return { ...next, "current-snapshot-id": id, "snapshot-log": [...log, entry] };
}

export function removeReference(metadata: TableMetadata, name: string): TableMetadata {
  if (!findReference(metadata, name)) return metadata;
  const refs = Object.fromEntries(Object.entries(metadata.refs).filter(([key]) => key !== name));
  return { ...metadata, refs, "current-snapshot-id": refs.main?.["snapshot-id"] };
}

/** Whatever points to a removed snapshot goes with it. */
export function removeSnapshots(metadata: TableMetadata, ids: readonly bigint[]): TableMetadata {
  const removed = new Set(ids);
  const stays = (item: { "snapshot-id": bigint }) => !removed.has(item["snapshot-id"]);
  if (metadata.snapshots.every(stays)) return metadata;
  const refs = Object.fromEntries(Object.entries(metadata.refs).filter(([, reference]) => stays(reference)));
  const log = metadata["snapshot-log"];
  return {
    ...metadata,
    refs,
    "current-snapshot-id": refs.main?.["snapshot-id"],
    snapshots: metadata.snapshots.filter(stays),
    statistics: metadata.statistics.filter(stays),
    "partition-statistics": metadata["partition-statistics"].filter(stays),
    // A gap would send a reader who travels in time to a snapshot that was not current then.
    "snapshot-log": log.slice(log.findLastIndex((entry) => !stays(entry)) + 1),
  };
}

/** A snapshot that was current only in the middle of a commit was never seen, so the log leaves it out. */
export function dropIntermediateEntries(base: TableMetadata, next: TableMetadata): TableMetadata {
  const log = next["snapshot-log"];
  const firstNew = log.lastIndexOf(base["snapshot-log"].at(-1) as (typeof log)[number]) + 1;
  if (log.length - firstNew <= 1) return next;
  return { ...next, "snapshot-log": [...log.slice(0, firstNew), ...log.slice(-1)] };
}
