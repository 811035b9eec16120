import type { FileSource } from "../../table/file-index.ts";
import { type Add, parseAction } from "../log/actions.ts";
import type { FileEntry } from "../snapshot/file.ts";
import { pathFromUri } from "../snapshot/paths.ts";

/** How each line starts. */
const ADD_PREFIX = '{"add":{"path":"';
const [NEWLINE, QUOTE] = [0x0a, 0x22];
const MIN_SLOTS = 1024;

/**
 * The entries of a large checkpoint, as lines of JSON outside the heap with a hash index on their paths. A line
 * becomes an object on demand. Filled once, then only read.
 */
export class PackedEntries implements FileSource<FileEntry> {
  readonly #table: string;
  readonly #blocks: Buffer[] = [];
  /** Open addressing. A slot is three numbers: the path's hash, its block's index plus one, and its offset there. */
  #slots = new Uint32Array(3 * MIN_SLOTS);
  /** For each block, the offsets of lines whose path came again. */
  readonly #superseded = new Map<number, number[]>();
  #size = 0;

  constructor(table: string) {
    this.#table = table;
  }

  get size(): number {
    return this.#size;
  }

  /** `block` is whole lines, each an add that begins with `ADD_PREFIX`. */
  append(block: Buffer): void {
    const number = this.#blocks.push(block);
    for (let start = 0; start < block.length; start = block.indexOf(NEWLINE, start) + 1) {
      if (this.#size * 6 >= this.#slots.length) this.#grow();
      const path = this.#pathAt(block, start);
      const hash = hashOf(path);
      const slot = this.#slotFor(path, hash);
      if (this.#slots[slot + 1]) this.#noteIn(this.#superseded, slot);
      else this.#size++;
      this.#slots[slot] = hash;
      this.#slots[slot + 1] = number;
      this.#slots[slot + 2] = start;
    }
  }

  get(path: string): FileEntry | undefined {
    const slot = this.#slotFor(path, hashOf(path));
    const block = this.#blocks[(this.#slots[slot + 1] as number) - 1];
    return block && { path, add: this.#addAt(block, this.#slots[slot + 2] as number) };
  }

  *keys(): Iterable<string> {
    for (const run of this.linesWithout([])) {
      for (let start = 0; start < run.length; start = run.indexOf(NEWLINE, start) + 1)
        yield this.#pathAt(run, start);
    }
  }

  *values(): Iterable<FileEntry> {
    for (const run of this.linesWithout([])) {
      for (let start = 0; start < run.length; start = run.indexOf(NEWLINE, start) + 1) {
        const add = this.#addAt(run, start);
        yield { path: pathFromUri(this.#table, add.path), add };
      }
    }
  }

  /** Runs of whole lines that hold every entry but those of these paths. Nothing is parsed or copied. */
  *linesWithout(paths: Iterable<string>): Iterable<Buffer> {
    const skipped = new Map([...this.#superseded].map(([number, starts]) => [number, [...starts]]));
    for (const path of paths) this.#noteIn(skipped, this.#slotFor(path, hashOf(path)));
    for (const [index, block] of this.#blocks.entries()) {
      let from = 0;
      for (const start of skipped.get(index + 1)?.sort((left, right) => left - right) ?? []) {
        if (start > from) yield block.subarray(from, start);
        from = block.indexOf(NEWLINE, start) + 1;
      }
      if (from < block.length) yield block.subarray(from);
    }
  }

  #noteIn(starts: Map<number, number[]>, slot: number): void {
    const number = this.#slots[slot + 1] as number;
    if (!starts.has(number)) starts.set(number, []);
    starts.get(number)?.push(this.#slots[slot + 2] as number);
  }

  /** The slot that holds the path, or else the free one that would. */
  #slotFor(path: string | undefined, hash: number): number {
    const slots = this.#slots;
    for (let slot = (hash % (slots.length / 3)) * 3; ; slot = (slot + 3) % slots.length) {
      const number = slots[slot + 1] as number;
      if (number === 0) return slot;
      if (slots[slot] !== hash) continue;
      if (this.#pathAt(this.#blocks[number - 1] as Buffer, slots[slot + 2] as number) === path) return slot;
    }
  }

  #grow(): void {
    const old = this.#slots;
    this.#slots = new Uint32Array(old.length * 2);
    for (let from = 0; from < old.length; from += 3) {
      if (old[from + 1] === 0) continue;
      const to = this.#slotFor(undefined, old[from] as number);
      for (let at = 0; at < 3; at++) this.#slots[to + at] = old[from + at] as number;
    }
  }

  #pathAt(block: Buffer, start: number): string {
    const from = start + ADD_PREFIX.length;
    const spelled = block.toString("utf8", from, block.indexOf(QUOTE, from));
    return pathFromUri(this.#table, spelled.includes("\\") ? this.#addAt(block, start).path : spelled);
  }

  #addAt(block: Buffer, start: number): Add {
    return parseAction(block.toString("utf8", start, block.indexOf(NEWLINE, start)), this.#table).add as Add;
  }
}

/** FNV-1a, cut to a small integer. */
function hashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return (hash ^ (hash >>> 15)) & 0x3fffffff;
}
