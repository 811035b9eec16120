import type { CommitOutcome } from "../catalog/committer.ts";
import type { ObjectInfo } from "../storage/storage.ts";
import type { Alteration } from "./alteration.ts";
import type { Commit, CommitSummary, TableChange } from "./change.ts";
import type { CommitRecord } from "./commit-record.ts";
import type { Erasure } from "./erasure.ts";
import type { Transform } from "./partition.ts";
import type { Field } from "./schema.ts";
import type { Layout, Snapshot } from "./snapshot.ts";

export type FormatName = "delta" | "iceberg";

export interface TableDefinition {
  readonly name: string;
  readonly location: string;
  readonly fields: readonly Field[];
  readonly partitionBy: readonly { readonly sourceId: number; readonly transform: Transform }[];
  readonly properties: Readonly<Record<string, string>>;
}

/** What the registry keeps in order to open a table again. */
export interface TableAddress {
  readonly location: string;
  /** Of the table that was there when it got its name. */
  readonly tableId?: string | undefined;
  /** When it got its first name. */
  readonly namedMs?: number | undefined;
  /** Lakegate made it, in a folder of its own choice. */
  readonly ownsFolder?: boolean | undefined;
  /** Whatever else the format needs. */
  readonly options?: Readonly<Record<string, string>> | undefined;
}

export interface TableFormat {
  readonly name: FormatName;
  /** Makes version 0. Throws `ALREADY_EXISTS` if the location holds a table. */
  create(definition: TableDefinition): Promise<TableAddress>;
  /** The table of this format that a user's location names, if there is one. Writes nothing. */
  discover(location: string): Promise<TableAddress | undefined>;
  open(address: TableAddress): TableLog;
  /** Whether the folder holds the metadata of another table of this format too, or of another line of this one. */
  sharesFolder(address: TableAddress): Promise<boolean>;
  /** Throws unless the folder holds this table alone, and the table's own properties let its files be deleted. */
  assertPurgeable(address: TableAddress): Promise<void>;
}

/** A commit and the snapshot that it made. */
export interface Step {
  readonly commit: Commit;
  readonly snapshot: Snapshot;
  /** The memory that it holds besides its file changes, counted in those. */
  readonly weight?: number;
}

export interface Advance {
  /** The newest snapshot. It may differ from the last step's in metadata that has no version of its own. */
  readonly snapshot: Snapshot;
  /** The commits in between, oldest first. Undefined if history does not lead there: cleaned or rolled back. */
  readonly steps: readonly Step[] | undefined;
}

/** With `isBaseOverwritten`, the version before it is no longer the one that it was made for. */
export interface NewVersion {
  readonly step: Step;
  readonly isBaseOverwritten?: boolean;
}

export type PublishOutcome =
  | CommitOutcome<NewVersion>
  /** A client's own updates have landed, as any number of versions. `state` is the format's answer to the client. */
  | { readonly kind: "applied"; readonly state: object };

/** A committer's `PendingWrite`, with its outcome in the terms of the table model. */
export interface PendingCommit {
  publish(): Promise<PublishOutcome>;
}

/**
 * The history of one table. A snapshot that needs an unsupported reader feature is never returned:
 * the call throws `UNSUPPORTED_FEATURE`. Metadata that cannot be understood is `TABLE_CORRUPT`.
 */
export interface TableLog {
  latest(): Promise<Snapshot>;
  /** Throws `VERSION_NOT_FOUND` if there never was one, `SNAPSHOT_TOO_OLD` if it can no longer be built. */
  snapshotAt(version: bigint): Promise<Snapshot>;
  /** Asks storage for what came after `from`. Cheap when nothing did; `snapshot` is then `from` itself. */
  advance(from: Snapshot): Promise<Advance>;
  /** `from` and the versions before it, newest first, as far as they are kept. None is later than `latest`. */
  history(from: Snapshot, latest?: bigint): AsyncIterable<CommitSummary>;
  /** The snapshot's files under the definition that these would give it. Throws if they cannot be made. */
  altered(base: Snapshot, alterations: readonly Alteration[]): Snapshot;
  /** Encodes the next version after `base`. If it throws, nothing can land. */
  prepare(base: Snapshot, change: TableChange): Promise<PendingCommit>;
  /** The same for a commit that a client of the format's own protocol has put together. */
  prepareUpdates?(base: Snapshot, request: object): Promise<PendingCommit>;
  /** Only on a format that has `prepareUpdates`. */
  readonly requests?: Requests;
  /** Why commits can bypass Lakegate, unless none can. */
  whyShared(snapshot: Snapshot): string | undefined;
  /** Upkeep that has come due, such as a checkpoint. Runs beside commits, one call at a time. */
  maintain(snapshot: Snapshot): Promise<void>;
  readonly past: Past;
  readonly retention: Retention;
  readonly erasure: Erasure;
  /** Only on a format that has redirects. */
  readonly relocation?: Relocation;
  /** Only on a format whose other writers can overwrite a version. */
  readonly overwrites?: Overwrites;
}

/** Commits in a format's own protocol, which change a property without making a version. */
export interface Requests {
  /** Null removes the property. The versions that `request` adds get `record`. */
  withProperty(key: string, value: string | null, request?: object, record?: CommitRecord): object;
  format(request: object): string;
  parse(text: string): object;
}

/** A version, with what tells it from any other of that number. */
export interface StampedVersion {
  readonly version: bigint;
  readonly stamp: string;
}

/** A version is `gone` if the log lacks it although no cleanup has passed it. */
export type Fate = "in place" | "cleaned" | "overwritten" | "gone";

/** What noticing and mending an overwritten version needs of a format. */
export interface Overwrites {
  /** It holds only letters and digits. */
  stampOf(snapshot: Snapshot): string;
  fatesOf(versions: readonly StampedVersion[]): Promise<Fate[]>;
  /** Deletes what was derived from this version or a later one, such as checkpoints. The log must lead past them. */
  forgetFrom(version: bigint): Promise<void>;
  /** What the table would hold had only these versions followed `base`. Good only as a change's `restore`. */
  replay(base: Snapshot, versions: readonly bigint[]): Promise<Snapshot>;
}

/** A table's writers give each column a field id. A file without them may be an export, or have nothing to do with it. */
export type AvroRows = "a table's" | "anyone's";

/**
 * What vacuum needs of a format. A version is retained if it was the newest at `sinceMs` or later, or a branch
 * or tag keeps it. Paths are as a `DataFile` holds them.
 */
export interface Retention {
  /** How long the table's own properties ask to keep files that no longer count. */
  durationMs(head: Snapshot): number;
  /** Whether vacuum may ever delete the path: no log or hidden file, whose life the format manages itself. */
  isCollectable(path: string): boolean;
  /** What an Avro file that no version names holds. Undefined if no rows: the format's own metadata is Avro too. */
  avroRows?(path: string): Promise<AvroRows | undefined>;
  /** Every collectable file that a retained version needs. Throws rather than give too few. */
  neededPaths(head: Snapshot, sinceMs: number): Promise<Set<string>>;
  /** Gives up the history that is not retained, as far as the table's properties allow. Gives how many versions. */
  expire(head: Snapshot, sinceMs: number, options: ExpiryOptions): Promise<number>;
}

export interface ExpiryOptions {
  readonly dryRun: boolean;
  /** For a format whose expiry is a commit: has `prepareUpdates` encode the request, and gives the `state` that lands. */
  commit(request: object): Promise<object | undefined>;
}

/** What moving a table to another folder needs of a format. */
export interface Relocation {
  /** Throws `UNSUPPORTED_FEATURE` if a copy would still point at the old place. */
  assertRelocatable(snapshot: Snapshot): void;
  /** The objects that a copy as of `version` needs, in stages that must follow one another. */
  copyStages(objects: readonly ObjectInfo[], version: bigint): ObjectInfo[][];
}

/**
 * A table's earlier versions, as far as they are kept. `head` is a snapshot that storage has confirmed as the newest.
 * What is no longer kept is `SNAPSHOT_TOO_OLD`; no answer ever passes over it.
 */
export interface Past {
  /** The version under the columns that it was committed with, where a format can change them without a version. */
  asCommitted(snapshot: Snapshot): Promise<Snapshot>;
  /** The version that the format knows by another name than its number. */
  versionNamed?(head: Snapshot, name: string): bigint | undefined;
  /** Whether its number leaves open what a reader saw: rows changed, or a column lost its name, without a version. */
  isAmbiguous?(snapshot: Snapshot): boolean;
  /** What a reader saw at that time. Undefined if history does not reach back that far. */
  asOf(head: Snapshot, timeMs: number): Promise<Snapshot | undefined>;
  /** The commits that `head` builds on since `from`, oldest first. There is no such way across a rollback. */
  winners(from: Snapshot, head: Snapshot): AsyncIterable<Step>;
  /** Throws `UNSUPPORTED_FEATURE` if the table's versions do not tell its commits apart. */
  assertFollowable?(head: Snapshot): void;
  /** What a follower holds who has seen every version below this one. It may have been rolled back since. */
  before(head: Snapshot, version: bigint): Promise<Snapshot>;
  /**
   * Each version that the table has had after `from`, up to `end`, with how it differs from the one given before.
   * So the version after a rollback takes back what that undid. Those from before `sinceMs` may be left out.
   */
  succession(from: Snapshot, end: Snapshot, head: Snapshot, sinceMs?: number): AsyncIterable<Step>;
  /** The columns that the files of `previous` had at the moment when `next` was committed. */
  layoutBefore(previous: Snapshot, next: Snapshot): Layout;
}
