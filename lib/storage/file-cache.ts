import { rm } from "node:fs/promises";
import { join } from "node:path";
import { makeScratchFolder } from "../scratch.ts";
import type { LocalCopy } from "./storage.ts";

/** What a file counts for at least, so that the bound in bytes also bounds the number of files. */
const MIN_FILE_BYTES = 4096;
const WHOLE = "";

/** One content of an object. Its tag changes whenever the content does. */
export interface ObjectVersion {
  readonly tag: string;
  readonly sizeBytes: number;
  /** Tells apart the files that are made from parts of it. `sizeBytes` is then that file's. */
  readonly variant?: string;
}

interface Entry {
  readonly location: string;
  readonly variant: string;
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
  /** By location and variant. */
  readonly #current = new Map<string, Map<string, Entry>>();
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
    return new FileCache(await makeScratchFolder(parent, "cache"), limitBytes);
  }

  /** A copy of that version. If there is none, `fill` makes it, once for all who ask meanwhile. */
  async borrow(
    location: string,
    version: ObjectVersion,
    fill: (path: string) => Promise<void>,
  ): Promise<LocalCopy> {
    const known = this.#current.get(location)?.get(version.variant ?? WHOLE);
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
      this.#drop(entry);
      release();
      throw error;
    }
  }

  /** Whether it has a whole copy, of some version. */
  has(location: string): boolean {
    return this.#current.get(location)?.has(WHOLE) ?? false;
  }

  /** Drops all that it has of an object, once nobody uses it. */
  forget(location: string): void {
    for (const entry of this.#current.get(location)?.values() ?? []) this.#drop(entry);
  }

  /** Drops every copy. One that is in use goes when it is released. */
  async clear(): Promise<void> {
    for (const location of [...this.#current.keys()]) this.forget(location);
    await Promise.all(this.#removals);
  }

  async close(): Promise<void> {
    await Promise.all(this.#removals);
    await rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }

  #add(location: string, version: ObjectVersion, fill: (path: string) => Promise<void>): Entry {
    const { tag, variant = WHOLE } = version;
    // A whole copy serves for all parts.
    for (const old of this.#current.get(location)?.values() ?? [])
      if (old.tag !== tag || variant === WHOLE) this.#drop(old);
    const weight = Math.max(version.sizeBytes, MIN_FILE_BYTES);
    this.#bytes += weight;
    this.#trim();
    const path = join(this.folder, String(this.#files++));
    // The room is really free before it is used again.
    const filled = Promise.all(this.#removals).then(() => fill(path));
    const entry = { location, variant, tag, weight, path, filled, pins: 0 };
    this.#current.set(location, (this.#current.get(location) ?? new Map()).set(variant, entry));
    return entry;
  }

  #isCurrent(entry: Entry): boolean {
    return this.#current.get(entry.location)?.get(entry.variant) === entry;
  }

  #drop(entry: Entry): void {
    if (!this.#isCurrent(entry)) return;
    const variants = this.#current.get(entry.location);
    variants?.delete(entry.variant);
    if (variants?.size === 0) this.#current.delete(entry.location);
    if (this.#idle.delete(entry)) this.#remove(entry);
  }

  #unpin(entry: Entry): void {
    if (--entry.pins > 0) return;
    if (this.#isCurrent(entry) && entry.weight <= this.#limitBytes) {
      this.#idle.add(entry);
    } else {
      this.#drop(entry);
      this.#remove(entry);
    }
    this.#trim();
  }

  #trim(): void {
    for (const entry of this.#idle) {
      if (this.#bytes <= this.#limitBytes) return;
      this.#drop(entry);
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
