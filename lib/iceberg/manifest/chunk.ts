import { hashOf } from "../../table/slot-table.ts";
import { type Entry, entryKey } from "./entry.ts";

/** Live entries that lie together in a manifest. Immutable, so manifests can share one. */
export interface Chunk {
  readonly size: number;
  /** Whether some entry has no first row id. */
  readonly lacksRowIds: boolean;
  keyAt(index: number): string;
  /** Of the key. */
  hashAt(index: number): number;
  at(index: number): Entry;
  without(indexes: ReadonlySet<number>): Chunk;
}

/** Entries as objects in the heap. */
export class PlainChunk implements Chunk {
  readonly size: number;
  readonly #entries: readonly Entry[];

  constructor(entries: readonly Entry[]) {
    this.size = entries.length;
    this.#entries = entries;
  }

  get lacksRowIds(): boolean {
    return this.#entries.some((entry) => entry.firstRowId === undefined);
  }

  keyAt(index: number): string {
    return entryKey(this.at(index));
  }

  hashAt(index: number): number {
    return hashOf(this.keyAt(index));
  }

  at(index: number): Entry {
    return this.#entries[index] as Entry;
  }

  without(indexes: ReadonlySet<number>): Chunk {
    return new PlainChunk(this.#entries.filter((_, index) => !indexes.has(index)));
  }
}

export function entriesOf(chunk: Chunk): Entry[] {
  return Array.from({ length: chunk.size }, (_, index) => chunk.at(index));
}
