import { type Value, valueKey } from "../../table/value.ts";
import type { ResolvedSpec } from "../metadata/partition-spec.ts";
import { DATA, type FileRecord } from "./records.ts";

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

/** A vector counts for its own part of its file. */
export function sizeBytesOf({ file }: Entry): bigint {
  return file.content_size_in_bytes ?? file.file_size_in_bytes;
}
