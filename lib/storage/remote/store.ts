import type { LimitFunction } from "p-limit";
import type { ReadRange } from "../pieces.ts";
import type { ListOptions, ObjectInfo, Piece, Range } from "../storage.ts";

export type Variables = Readonly<Record<string, string | undefined>>;

export interface ObjectHead {
  /** It changes whenever the content does. */
  readonly tag: string;
  readonly sizeBytes: number;
  readonly modifiedMs: number;
}

/** An upload in parts that has not ended. It is no object yet, so it has no size, and its time is that of its start. */
export interface Upload extends ObjectInfo {
  /** In place of `delete`. Its writer, if there still is one, fails. */
  abort(): Promise<void>;
}

export function isUpload(unfinished: ObjectInfo): unfinished is Upload {
  return "abort" in unfinished;
}

/** Why a service refused. Its words may still hold a secret. */
export interface Refusal {
  readonly status: number | undefined;
  readonly words: string;
}

/**
 * The calls of one service, on which `RemoteStorage` builds the rest. Each repeats what fails for a moment, and
 * otherwise throws what its client does. A folder is no object, and a missing bucket is a failure, not an absence.
 */
export interface RemoteStore {
  /** It writes under a name that starts with `TEMPORARY_PREFIX`, and renames. */
  readonly hasTemporaryFiles?: boolean;
  head(location: string): Promise<ObjectHead | undefined>;
  /** Undefined if the object is missing, or has not that tag. A range is not empty, and is cut short at the end. */
  get(location: string, range?: Range, tag?: string): Promise<Uint8Array | undefined>;
  /** In any order. It may give more than the options ask for, but nothing below a subfolder unless recursive. */
  pages(folder: string, options: ListOptions): AsyncIterable<ObjectInfo[]>;
  /**
   * All that lies below a folder, where a recursive `pages` leaves some out: temporary files, and folders, whose names
   * end in a slash.
   */
  entries?(folder: string): AsyncIterable<ObjectInfo[]>;
  /** For a folder's entry, where `delete` will not do. A real folder that holds anything stays. */
  deleteEmptyFolder?(location: string): Promise<void>;
  /** None if the store will not list them, which `keepsDeleted` then tells. */
  uploads?(folder: string): Promise<Upload[]>;
  create(location: string, bytes: Uint8Array): Promise<"created" | "exists">;
  /** Gives the new tag. */
  put(location: string, bytes: Uint8Array): Promise<string | undefined>;
  /** The same for parts of one size, a whole number of MiB, but for the last. `inTurn` bounds the parts in flight. */
  putParts(
    location: string,
    parts: AsyncIterable<Uint8Array>,
    inTurn: LimitFunction,
  ): Promise<string | undefined>;
  /** Has the service copy the source's ranges itself. False where that saves little, or it will not. */
  compose?(
    source: string,
    pieces: readonly Piece[],
    location: string,
    read: ReadRange,
    inTurn: LimitFunction,
  ): Promise<boolean>;
  delete(location: string): Promise<void>;
  deleteFolder(folder: string): Promise<void>;
  /** A sentence on why it keeps what is deleted there, if it does. */
  keepsDeleted(location: string): Promise<string | undefined>;
  /** Fills in what a location leaves to the settings. */
  canonical?(location: string): string;
  /** Undefined for an error that is not its client's. */
  explain(error: unknown): Refusal | undefined;
  close?(): void;
}

/** What the names in a folder start with. */
export function prefixOf(key: string): string {
  return key === "" || key.endsWith("/") ? key : `${key}/`;
}

/** Some services list milliseconds, but a HEAD carries only seconds, and the two must agree. */
export function wholeSecondsMs(time: Date): number {
  return Math.floor(time.getTime() / 1000) * 1000;
}
