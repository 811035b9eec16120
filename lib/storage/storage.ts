export interface ObjectInfo {
  /** Relative to the folder that was listed. */
  readonly name: string;
  readonly sizeBytes: number;
  /** The same from `stat` and `list`. On S3 and Azure it is in whole seconds. */
  readonly modifiedMs: number;
}

export interface ListOptions {
  /**
   * Only the names that sort after this. In a folder of over a thousand, HDFS may leave out a name that first differs
   * from it in a later character that is beyond ASCII.
   */
  readonly after?: string;
  /** Only the names that start with this. It holds no slash. */
  readonly prefix?: string;
  readonly recursive?: boolean;
}

export interface AdoptOptions {
  /** It has a new name and is of no use after a crash, so the write need be neither atomic nor durable. */
  readonly isTransient?: boolean;
}

/** An object as a file on this machine, until it is released. */
export interface LocalCopy {
  readonly path: string;
  release(): void;
}

export interface Range {
  readonly offset: number;
  readonly length: number;
}

/** Some of a new file: bytes, a range of a file on this machine, or a range of the object that it is made from. */
export type Piece = Uint8Array | (Range & { readonly localPath?: string });

/**
 * Objects by location: an absolute path or a URI, never escaped. Writes are atomic, and durable when they
 * return. A failure throws `STORAGE_UNAVAILABLE`; a write that throws may still have landed, or land later.
 */
export interface Storage {
  /** Undefined if there is no such object. A range past the end is cut short. */
  read(location: string, range?: Range): Promise<Uint8Array | undefined>;
  stat(location: string): Promise<Omit<ObjectInfo, "name"> | undefined>;
  /** The objects in a folder, sorted by name. A missing folder is empty. */
  list(folder: string, options?: ListOptions): Promise<ObjectInfo[]>;
  /** Put-if-absent. `exists` may be the echo of the caller's own resent write: read it to know. */
  create(location: string, bytes: Uint8Array): Promise<"created" | "exists">;
  /** Writes or replaces an object. */
  put(location: string, content: Uint8Array | AsyncIterable<Uint8Array>): Promise<void>;
  /** Deleting a missing object succeeds. */
  delete(location: string): Promise<void>;
  deleteFolder(folder: string): Promise<void>;
  /** For tools that read only files. Undefined if there is no such object. */
  borrow(location: string): Promise<LocalCopy | undefined>;
  /** Whether `borrow` would have to fetch the object. A store that says so has `borrowPieces`. */
  isDistant?(location: string): Promise<boolean>;
  /** As `borrow`, of a file that is made from pieces of the object. */
  borrowPieces?(source: string, pieces: readonly Piece[]): Promise<LocalCopy | undefined>;
  /** As `put`, where the store has a better way than to read the pieces and write them. */
  compose?(source: string, pieces: readonly Piece[], location: string): Promise<void>;
  /** Moves a file from this machine into storage. */
  adopt(localPath: string, location: string, options?: AdoptOptions): Promise<void>;
  /**
   * A sentence on why the store may still hold objects that were deleted or replaced below a location, or on why that
   * is unknown. Undefined if it keeps none. A store that cannot be asked gives a sentence, and does not throw.
   */
  mayKeepDeleted?(location: string): Promise<string | undefined>;
  /**
   * The files below a folder that writes have begun and not finished. `list` hides them. `stat` and `delete` work on them,
   * but for an `Upload`, which is aborted instead.
   */
  listUnfinished?(folder: string): Promise<ObjectInfo[]>;
  /** Where folders outlast their objects: removes the empty ones below this one, each by its relative path. */
  removeEmptyFolders?(folder: string, isWanted: (path: string) => boolean): Promise<void>;
  /** The location with every link followed. It need not exist. */
  canonical(location: string): Promise<string>;
}
