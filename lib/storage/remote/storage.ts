import { createHash, randomUUID } from "node:crypto";
import { type FileHandle, open, rename, rm, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import pLimit from "p-limit";
import { sumBy } from "../../collections.ts";
import { LakegateError } from "../../errors.ts";
import { compareScalars } from "../../table/value.ts";
import { attempt } from "../failure.ts";
import type { FileCache, ObjectVersion } from "../file-cache.ts";
import { TEMPORARY_PREFIX } from "../location.ts";
import { callForEach } from "../parallel.ts";
import { bytesOf, localRangesOf, type ReadRange, rangesOf } from "../pieces.ts";
import type { ListOptions, LocalCopy, ObjectInfo, Piece, Range, Storage } from "../storage.ts";
import { StoreFailure } from "./explain.ts";
import { emptyFoldersAmong } from "./folders.ts";
import { repeating } from "./requests.ts";
import type { RemoteStore } from "./store.ts";
import { ObjectChanged, PART_BYTES, Transfers } from "./transfers.ts";

/** Apart from the parts of transfers, so that a large rewrite does not hold up a commit. */
const REQUESTS_IN_FLIGHT = 256;
const FILE_CHUNK_BYTES = 2 ** 20;

/** All that the remote stores share: bounds on requests, local copies, and errors that name the service. */
export class RemoteStorage implements Storage {
  readonly #service: string;
  readonly #store: RemoteStore;
  readonly #cache: FileCache;
  readonly #secrets: readonly string[];
  readonly #transfers: Transfers;
  readonly #inTurn = pLimit(REQUESTS_IN_FLIGHT);

  /** No error repeats one of the `secrets`. */
  constructor(service: string, store: RemoteStore, cache: FileCache, secrets: readonly string[]) {
    this.#service = service;
    this.#store = store;
    this.#cache = cache;
    this.#secrets = secrets;
    this.#transfers = new Transfers(store);
  }

  async read(location: string, range?: Range): Promise<Uint8Array | undefined> {
    // HTTP cannot ask for no bytes.
    if (range && range.length <= 0) return (await this.stat(location)) && Buffer.alloc(0);
    return this.#request("read", location, () => this.#store.get(location, range));
  }

  async stat(location: string): Promise<Omit<ObjectInfo, "name"> | undefined> {
    const head = await this.#request("stat", location, () => this.#store.head(location));
    return head && { sizeBytes: head.sizeBytes, modifiedMs: head.modifiedMs };
  }

  list(folder: string, options: ListOptions = {}): Promise<ObjectInfo[]> {
    const { after = "", prefix = "" } = options;
    // Consoles and Hadoop mark a folder with an empty object whose name ends in a slash.
    const isWanted = ({ name }: ObjectInfo): boolean =>
      !name.endsWith("/") && name.startsWith(prefix) && compareScalars(name, after) > 0;
    return this.#request("list", folder, async () => {
      const pages: ObjectInfo[][] = [];
      for await (const page of this.#store.pages(folder, options)) pages.push(page.filter(isWanted));
      return pages.flat().sort((left, right) => compareScalars(left.name, right.name));
    });
  }

  create(location: string, bytes: Uint8Array): Promise<"created" | "exists"> {
    return this.#request("write", location, () => this.#store.create(location, bytes));
  }

  async put(location: string, content: Uint8Array | AsyncIterable<Uint8Array>): Promise<void> {
    if (content instanceof Uint8Array && content.length < PART_BYTES) {
      await this.#request("write", location, () => this.#store.put(location, content));
    } else {
      const chunks = content instanceof Uint8Array ? [content] : content;
      await this.#attempt("write", location, () => this.#transfers.upload(location, chunks));
    }
    this.#cache.forget(location);
  }

  delete(location: string): Promise<void> {
    this.#cache.forget(location);
    return this.#request("delete", location, () => this.#store.delete(location));
  }

  deleteFolder(folder: string): Promise<void> {
    return this.#request("delete", folder, () => this.#store.deleteFolder(folder));
  }

  borrow(location: string): Promise<LocalCopy | undefined> {
    return this.#onVersion(location, (version) =>
      this.#cache.borrow(location, version, (path) => this.#transfers.download(location, version, path)),
    );
  }

  async isDistant(location: string): Promise<boolean> {
    return !this.#cache.has(location);
  }

  borrowPieces(source: string, pieces: readonly Piece[]): Promise<LocalCopy | undefined> {
    const digest = createHash("sha256");
    for (const piece of pieces) digest.update(piece instanceof Uint8Array ? piece : JSON.stringify(piece));
    const [variant, sizeBytes] = [digest.digest("hex"), sumBy(pieces, ({ length }) => length)];
    return this.#onVersion(source, ({ tag }) => {
      const read: ReadRange = (offset, length) =>
        this.#inTurn(() => this.#transfers.partOf(source, tag, { offset, length }));
      return this.#cache.borrow(source, { tag, sizeBytes, variant }, (path) =>
        writeFile(path, bytesOf(pieces, read)),
      );
    });
  }

  async compose(source: string, pieces: readonly Piece[], location: string): Promise<void> {
    const copy = this.#cache.has(source) ? await this.borrow(source) : undefined;
    const read = copy ? localRangesOf(copy.path) : rangesOf(this, source);
    const path = join(this.#cache.folder, randomUUID());
    try {
      await this.#attempt("write", location, async () => {
        if (await this.#store.compose?.(source, pieces, location, read, this.#transfers.inTurn)) return;
        await writeFile(path, bytesOf(pieces, read));
        await this.adopt(path, location);
      });
    } finally {
      copy?.release();
      await rm(path, { force: true });
    }
  }

  adopt(localPath: string, location: string): Promise<void> {
    return this.#attempt("write", location, async () => {
      const file = await open(localPath);
      try {
        const { size: sizeBytes } = await file.stat();
        const tag = await this.#transfers.upload(location, chunksOf(file), sizeBytes);
        // What was just written is the likeliest to be read next. If it cannot be kept, it is fetched.
        if (tag) {
          await this.#cache
            .borrow(location, { tag, sizeBytes }, (path) => rename(localPath, path))
            .then(
              (copy) => copy.release(),
              () => {},
            );
        }
      } finally {
        await file.close();
      }
      await rm(localPath, { force: true });
    });
  }

  async mayKeepDeleted(location: string): Promise<string | undefined> {
    try {
      return await this.#inTurn(() => this.#store.keepsDeleted(location));
    } catch (error) {
      return `it is unknown whether deleted objects are kept at ${location}: ${this.#failure(error).message}`;
    }
  }

  /** Temporary files, or else each `Upload`. */
  async listUnfinished(folder: string): Promise<ObjectInfo[]> {
    if (this.#store.hasTemporaryFiles) {
      return (await this.#entries(folder)).filter(
        ({ name }) => !name.endsWith("/") && posix.basename(name).startsWith(TEMPORARY_PREFIX),
      );
    }
    const uploads = await this.#request("list", folder, async () => this.#store.uploads?.(folder) ?? []);
    return uploads.map((upload) => ({
      ...upload,
      abort: () => this.#request("abort the upload of", `${folder}/${upload.name}`, upload.abort),
    }));
  }

  /** A real folder that has got a file meanwhile stays, and a mere mark takes no object with it. */
  async removeEmptyFolders(folder: string, isWanted: (path: string) => boolean): Promise<void> {
    const store = this.#store;
    for (const level of emptyFoldersAmong(await this.#entries(folder), isWanted)) {
      await callForEach(level, undefined, (name) => {
        const location = `${folder}/${name}`;
        return this.#request("delete", location, () =>
          store.deleteEmptyFolder ? store.deleteEmptyFolder(location) : store.delete(location),
        );
      });
    }
  }

  async canonical(location: string): Promise<string> {
    return this.#store.canonical?.(location) ?? location;
  }

  close(): void {
    this.#store.close?.();
  }

  #entries(folder: string): Promise<ObjectInfo[]> {
    return this.#request("list", folder, async () => {
      const pages: ObjectInfo[][] = [];
      const listing = this.#store.entries?.(folder) ?? this.#store.pages(folder, { recursive: true });
      for await (const page of listing) pages.push(page);
      return pages.flat();
    });
  }

  /** Works on the object as it is now, and again if it changes meanwhile. */
  #onVersion<Result>(
    location: string,
    work: (version: ObjectVersion) => Promise<Result>,
  ): Promise<Result | undefined> {
    const hasChanged = (error: unknown): boolean => error instanceof ObjectChanged;
    return this.#attempt("read", location, () =>
      repeating(hasChanged, async () => {
        // Asked every time, because anyone may have replaced or deleted the object.
        const version = await this.#inTurn(() => this.#store.head(location));
        if (!version) this.#cache.forget(location);
        return version && work(version);
      }),
    );
  }

  #request<Result>(verb: string, location: string, action: () => Promise<Result>): Promise<Result> {
    return this.#attempt(verb, location, () => this.#inTurn(action));
  }

  #attempt<Result>(verb: string, location: string, action: () => Promise<Result>): Promise<Result> {
    return attempt(verb, location, () =>
      action().catch((error: unknown) => {
        throw error instanceof LakegateError ? error : this.#failure(error);
      }),
    );
  }

  #failure(error: unknown): StoreFailure {
    return new StoreFailure(this.#service, this.#store.explain(error), error, this.#secrets);
  }
}

function chunksOf(file: FileHandle): AsyncIterable<Uint8Array> {
  return file.createReadStream({ highWaterMark: FILE_CHUNK_BYTES, autoClose: false });
}
