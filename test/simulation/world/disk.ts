export interface StoredObject {
  readonly bytes: Buffer;
  readonly modifiedMs: number;
}

export interface DiskWatcher {
  written(location: string): void;
  deleted(location: string): void;
}

/** The objects that storage really holds. Nothing here fails or takes time. */
export class Disk {
  readonly watchers: DiskWatcher[] = [];
  readonly #objects = new Map<string, StoredObject>();
  readonly #now: () => number;

  constructor(now: () => number) {
    this.#now = now;
  }

  get(location: string): StoredObject | undefined {
    return this.#objects.get(location);
  }

  /** The objects below a folder, by their names in it, sorted. */
  below(folder: string): [string, StoredObject][] {
    const prefix = `${folder}/`;
    const found: [string, StoredObject][] = [];
    for (const [location, object] of this.#objects) {
      if (location.startsWith(prefix)) found.push([location.slice(prefix.length), object]);
    }
    return found.sort(([left], [right]) => (left < right ? -1 : 1));
  }

  put(location: string, bytes: Uint8Array): void {
    this.#objects.set(location, { bytes: Buffer.from(bytes), modifiedMs: this.#now() });
    for (const watcher of this.watchers) watcher.written(location);
  }

  /** Put-if-absent. */
  create(location: string, bytes: Uint8Array): boolean {
    if (this.#objects.has(location)) return false;
    this.put(location, bytes);
    return true;
  }

  delete(location: string): void {
    if (this.#objects.delete(location)) for (const watcher of this.watchers) watcher.deleted(location);
  }
}
