import { type Value, valueKey } from "../../table/value.ts";
import { corrupt } from "../metadata/lookup.ts";
import type { ResolvedSpec } from "../metadata/partition-spec.ts";
import { ADDED, DATA, DELETED, EXISTING, type FileRecord, type ManifestRecord } from "./records.ts";

/** A data or delete file as a manifest lists it, with all that it inherits spelled out. */
export interface Entry {
  /** Relative to the table, or absolute if it lies outside. */
  readonly path: string;
  readonly file: FileRecord;
  readonly spec: ResolvedSpec;
  /** One for each of the spec's columns. */
  readonly partition: readonly Value[];
  /** The snapshot that added the file. */
  readonly snapshotId: bigint;
  readonly sequenceNumber: bigint;
  readonly fileSequenceNumber: bigint | undefined;
  readonly firstRowId: bigint | undefined;
}

export interface Manifest {
  readonly record: ManifestRecord;
  /** The live entries, by `entryKey`, in the file's order. */
  readonly entries: ReadonlyMap<string, Entry>;
}

export function contentOf(entry: Entry): number {
  return entry.file.content ?? DATA;
}

export function isVector({ file }: Entry): boolean {
  return file.file_format.toLowerCase() === "puffin";
}

/** Unique among the data files, or the deletes, of a snapshot. Many vectors share one path. */
export function entryKey(entry: Entry): string {
  return isVector(entry) ? `${entry.path}@${entry.file.content_offset}` : entry.path;
}

export function partitionIdOf(entry: Entry): string {
  return `${entry.spec.model.id}:${entry.partition.map(valueKey).join()}`;
}

export function rowsIn(entries: Iterable<Entry>): bigint {
  let rows = 0n;
  for (const entry of entries) rows += entry.file.record_count;
  return rows;
}

/** What a manifest list says of a manifest's entries. `sequenceNumber` is the manifest's own. */
export function countEntries(withStatus: (status: number) => readonly Entry[], sequenceNumber: bigint) {
  const [added, existing, deleted] = [withStatus(ADDED), withStatus(EXISTING), withStatus(DELETED)];
  return {
    min_sequence_number: [...added, ...existing].reduce(
      (lowest, entry) => (entry.sequenceNumber < lowest ? entry.sequenceNumber : lowest),
      sequenceNumber,
    ),
    added_files_count: added.length,
    existing_files_count: existing.length,
    deleted_files_count: deleted.length,
    added_rows_count: rowsIn(added),
    existing_rows_count: rowsIn(existing),
    deleted_rows_count: rowsIn(deleted),
  };
}

/** Data files without a first row id take theirs, in order, from the manifest's. */
export function manifestOf(record: ManifestRecord, live: Iterable<Entry>): Manifest {
  const entries = new Map<string, Entry>();
  let nextRowId = record.content === DATA ? (record.first_row_id ?? undefined) : undefined;
  for (let entry of live) {
    if (nextRowId !== undefined && entry.firstRowId === undefined) {
      entry = { ...entry, firstRowId: nextRowId };
      nextRowId += entry.file.record_count;
    }
    const key = entryKey(entry);
    if (entries.has(key)) throw corrupt(`${record.manifest_path} lists ${entry.path} twice`);
    entries.set(key, entry);
  }
  return { record, entries };
}
