const MIN_CELLS = 8;
const FNV_BASIS = 0x811c9dc5 | 0;
const FNV_PRIME = 0x01000193;

/** Finds the number of a key, without holding any key. Open addressing, outside the heap. */
export class SlotTable {
  readonly #keyAt: (slot: number) => string;
  /** A cell is two numbers: the key's hash, and its slot plus one. At most half are in use. */
  #cells: Uint32Array;
  #size = 0;

  constructor(keyAt: (slot: number) => string, expectedSize = 0) {
    this.#keyAt = keyAt;
    this.#cells = new Uint32Array(2 * 2 ** Math.ceil(Math.log2(Math.max(MIN_CELLS, 2 * expectedSize))));
  }

  get size(): number {
    return this.#size;
  }

  find(key: string, hash = hashOf(key)): number | undefined {
    const cells = this.#cells;
    const mask = cells.length - 1;
    for (let at = (2 * hash) & mask; cells[at + 1] !== 0; at = (at + 2) & mask) {
      const slot = (cells[at + 1] as number) - 1;
      if (cells[at] === hash && this.#keyAt(slot) === key) return slot;
    }
    return undefined;
  }

  /** Gives the slot that had the same key until now, if one did. */
  put(slot: number, hash: number): number | undefined {
    if (4 * this.#size >= this.#cells.length) this.#grow();
    const cells = this.#cells;
    const mask = cells.length - 1;
    let at = (2 * hash) & mask;
    for (; cells[at + 1] !== 0; at = (at + 2) & mask) {
      const earlier = (cells[at + 1] as number) - 1;
      if (cells[at] !== hash || this.#keyAt(earlier) !== this.#keyAt(slot)) continue;
      cells[at + 1] = slot + 1;
      return earlier;
    }
    cells[at] = hash;
    cells[at + 1] = slot + 1;
    this.#size++;
    return undefined;
  }

  #grow(): void {
    const old = this.#cells;
    const cells = new Uint32Array(2 * old.length);
    const mask = cells.length - 1;
    for (let from = 0; from < old.length; from += 2) {
      if (old[from + 1] === 0) continue;
      let to = (2 * (old[from] as number)) & mask;
      while (cells[to + 1] !== 0) to = (to + 2) & mask;
      cells[to] = old[from] as number;
      cells[to + 1] = old[from + 1] as number;
    }
    this.#cells = cells;
  }
}

/** FNV-1a, cut to a small integer. */
export function hashOf(text: string): number {
  let hash = FNV_BASIS;
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ text.charCodeAt(index), FNV_PRIME);
  return cut(hash);
}

/** What `hashOf` gives for the same text. */
export function hashOfAscii(bytes: Uint8Array, start: number, end: number): number {
  let hash = FNV_BASIS;
  for (let index = start; index < end; index++) hash = Math.imul(hash ^ (bytes[index] as number), FNV_PRIME);
  return cut(hash);
}

function cut(hash: number): number {
  return (hash ^ (hash >>> 15)) & 0x3fffffff;
}
