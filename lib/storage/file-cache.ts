import { mkdir, mkdtemp, realpath, rm } from "node:fs/promises";
import { join } from "node:path";
import type { LocalCopy } from "./storage.ts";

/** What a file counts for at least, so that the bound in bytes also bounds the number of files. */
const MIN_FILE_BYTES = 4096;

/** One content of an object. Its tag changes whenever the content does. */
export interface ObjectVersion {
  readonly tag: string;
  readonly sizeBytes: number;
}

interface Entry {
  readonly location: string;
  readonly tag: string;
  readonly weight: number;
  readonly path: string;
  readonly filled: Promise<void>;
  pins: number;
}

/**
 * Local copies of remote objects. The least recently used go when the bound is passed. A copy in use stays,
 * even past the bound: making a task wait for room that only it can free would stall it for ever.
 */
export class FileCache {
  readonly folder: string;
  readonly #limitBytes: number;
  readonly #current = new Map<string, Entry>();
  /** Current entries that nobody uses, least recently used first. */
  readonly #idle = new Set<Entry>();
  readonly #removals = new Set<Promise<unknown>>();
  #bytes = 0;
  #files = 0;

  private constructor(folder: string, limitBytes: number) {
    this.folder = folder;
    this.#limitBytes = limitBytes;
  }

  /** Makes a folder of its own in `parent`. */
  static async open(parent: string, limitBytes: number): Promise<FileCache> {
    await mkdir(parent, { recursive: true });
    return new FileCache(await realpath(await mkdtemp(join(parent, "lakegate-cache-"))), limitBytes);
  }

  /** A copy of that version. If there is none, `fill` makes it, once for all who ask meanwhile. */
  async borrow(
    location: string,
    version: ObjectVersion,
    fill: (path: string) => Promise<void>,
  ): Promise<LocalCopy> {
    const known = this.#current.get(location);
    const entry = known?.tag === version.tag ? known : this.#add(location, version, fill);
    entry.pins++;
    this.#idle.delete(entry);
    let isReleased = false;
    const release = (): void => {
      if (!isReleased) this.#unpin(entry);
      isReleased = true;
    };
    try {
      await entry.filled;
      return { path: entry.path, release };
    } catch (error) {
      if (this.#current.get(location) === entry) this.forget(location);
      release();
      throw error;
    }
  }

  /** Drops the copy of an object, once nobody uses it. */
  forget(location: string): void {
    const entry = this.#current.get(location);
    this.#current.delete(location);
    if (entry && this.#idle.delete(entry)) this.#remove(entry);
  }

  async close(): Promise<void> {
    await Promise.all(this.#removals);
    await rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }

  #add(location: string, version: ObjectVersion, fill: (path: string) => Promise<void>): Entry {
    this.forget(location);
    const weight = Math.max(version.sizeBytes, MIN_FILE_BYTES);
    this.#bytes += weight;
    this.#trim();
    const path = join(this.folder, String(this.#files++));
    // The room is really free before it is used again.
    const filled = Promise.all(this.#removals).then(() => fill(path));
    const entry = { location, tag: version.tag, weight, path, filled, pins: 0 };
    this.#current.set(location, entry);
    return entry;
  }

  #unpin(entry: Entry): void {
    if (--entry.pins > 0) return;
    if (this.#current.get(entry.location) === entry && entry.weight <= this.#limitBytes) {
      this.#idle.add(entry);
    } else {
      if (this.#current.get(entry.location) === entry) this.#current.delete(entry.location);
      this.#remove(entry);
    }
    this.#trim();
  }

  #trim(): void {
    for (const entry of this.#idle) {
      if (this.#bytes <= this.#limitBytes) return;
      this.forget(entry.location);
    }
  }

  #remove(entry: Entry): void {
    this.#bytes -= entry.weight;
    // A file that cannot be removed now goes with the folder.
    const removal = rm(entry.path, { force: true })
      .catch(() => {})
      .finally(() => this.#removals.delete(removal));
    this.#removals.add(removal);
  }
}
