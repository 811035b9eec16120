import { countLeading, groupBy } from "../../collections.ts";
import { SlotTable } from "../../table/slot-table.ts";
import type { Chunk } from "./chunk.ts";
import type { Entry } from "./entry.ts";

/** The entries of some chunks, numbered in order and found by `entryKey`. */
export class EntryList {
  readonly chunks: readonly Chunk[];
  readonly size: number;
  /** The number of each chunk's first entry. */
  readonly #starts: number[] = [];
  readonly #slots: SlotTable;

  /** `repeated` makes the error for a key that comes twice. */
  constructor(chunks: readonly Chunk[], repeated: (entry: Entry) => Error) {
    this.chunks = chunks.filter(({ size }) => size > 0);
    this.size = 0;
    for (const { size } of this.chunks) {
      this.#starts.push(this.size);
      this.size += size;
    }
    this.#slots = new SlotTable((slot) => this.#read(slot, (chunk, index) => chunk.keyAt(index)), this.size);
    let slot = 0;
    for (const chunk of this.chunks) {
      for (let index = 0; index < chunk.size; index++)
        if (this.#slots.put(slot++, chunk.hashAt(index)) !== undefined) throw repeated(chunk.at(index));
    }
  }

  at(slot: number): Entry {
    return this.#read(slot, (chunk, index) => chunk.at(index));
  }

  slotOf(key: string, hash?: number): number | undefined {
    return this.#slots.find(key, hash);
  }

  *keys(): Iterable<string> {
    for (const chunk of this.chunks)
      for (let index = 0; index < chunk.size; index++) yield chunk.keyAt(index);
  }

  *values(): Iterable<Entry> {
    for (const chunk of this.chunks) for (let index = 0; index < chunk.size; index++) yield chunk.at(index);
  }

  /** The slots of those of the keys that it has. `keys` gives each one's hash. */
  slotsOf(keys: ReadonlyMap<string, number>): number[] {
    const slots = [];
    if (keys.size > this.size) {
      for (const key of this.keys()) if (keys.has(key)) slots.push(this.slotOf(key));
    } else for (const [key, hash] of keys) slots.push(this.slotOf(key, hash));
    return slots.filter((slot) => slot !== undefined);
  }

  /** A chunk that has none of the slots stays the same object. */
  chunksWithout(slots: readonly number[]): Chunk[] {
    const gone = groupBy(slots, (slot) => this.#chunkOf(slot));
    return this.chunks.map((chunk, number) => {
      const indexes = gone.get(number)?.map((slot) => slot - (this.#starts[number] as number));
      return indexes ? chunk.without(new Set(indexes)) : chunk;
    });
  }

  #chunkOf(slot: number): number {
    return countLeading(this.#starts, (start) => start <= slot) - 1;
  }

  #read<Result>(slot: number, read: (chunk: Chunk, index: number) => Result): Result {
    const number = this.#chunkOf(slot);
    return read(this.chunks[number] as Chunk, slot - (this.#starts[number] as number));
  }
}
