import type { CommitRecord } from "./commit-record.ts";
import type { DataFile } from "./file.ts";
import type { Snapshot } from "./snapshot.ts";

/** Stands for the version of metadata that belongs to none, or that erasing history does not reach. */
export const NO_VERSION = -1n;

/** One place where a table's metadata names a file. */
export interface Naming {
  readonly path: string;
  /** `rows` has the table's columns, and `keys` some of them. A `foreign` entry does not fit today's definition. */
  readonly kind: "rows" | "keys" | "positions" | "foreign";
  /** Absent unless the entry tells something of the rows. */
  readonly file?: DataFile | undefined;
  /** Of positions: the data file that they are in. */
  readonly refersTo?: string | undefined;
  readonly version: bigint;
  /** What keeps this metadata whatever history is given up: "the tag audit". */
  readonly keptBy?: string | undefined;
}

/** The files in partition folders that a version's record names as left out. */
export function unusedFilesIn(record: CommitRecord | undefined, version: bigint): Naming[] {
  const paths = record?.members.flatMap(({ unusedFiles = [] }) => unusedFiles) ?? [];
  return paths.filter((path) => path.includes("=")).map((path) => ({ path, kind: "rows", version }));
}

export interface Forgetting {
  /** The last version to give up, or `NO_VERSION`. It is older than the head. */
  readonly through: bigint;
  /** The files that are to be deleted, and for `finish` those that are gone. */
  readonly paths: ReadonlySet<string>;
  readonly signal: AbortSignal;
  /** As for an expiry. */
  commit(request: object): Promise<object | undefined>;
}

/** What erasing rows from a table's past needs of a format. Each step may be repeated. */
export interface Erasure {
  /**
   * Tells of every file that the table's metadata names. With `after`, it may leave out the versions up to that one,
   * and what belongs to none. Gives the versions that it came across.
   */
  visit(
    head: Snapshot,
    after: bigint | undefined,
    visitor: (naming: Naming) => void,
    signal: AbortSignal,
  ): Promise<bigint[]>;
  /** Gives up the versions, whatever the table's retention, so that `neededPaths` no longer has their files. */
  forget(head: Snapshot, forgetting: Forgetting): Promise<void>;
  /** Once the files are deleted and one more version is committed: deletes the metadata that still tells of them. */
  finish(head: Snapshot, forgetting: Forgetting): Promise<void>;
  /** Whether a file of the table's folder is one that these calls account for. */
  isMetadata(head: Snapshot, path: string): boolean;
  /** The folders in which the table lay before it was copied. */
  formerLocations?(head: Snapshot): readonly string[];
}
