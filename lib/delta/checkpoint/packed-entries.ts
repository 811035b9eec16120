import { countLeading, groupBy } from "../../collections.ts";
import type { FileSource } from "../../table/file-index.ts";
import { Indexes, type Segment } from "../../table/segment.ts";
import { hashOf, hashOfAscii, SlotTable } from "../../table/slot-table.ts";
import type { FileEntry } from "../snapshot/file.ts";
import { pathFromUri } from "../snapshot/paths.ts";
import { entryOfLine } from "./line-entry.ts";

/** How each line starts. */
const ADD_PREFIX = '{"add":{"path":"';
const [NEWLINE, QUOTE, DOT, SLASH] = [0x0a, 0x22, 0x2e, 0x2f];
const IS_PLAIN = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(/[\w.=/+-]/.test(String.fromCharCode(byte))),
);

interface Block {
  readonly bytes: Buffer;
  readonly firstSlot: number;
  /** Where each line starts, and then where the last one ends. */
  readonly starts: Uint32Array;
}

/**
 * The entries of a large checkpoint, as lines of JSON outside the heap with a hash index on their paths. A line
 * becomes an object on demand. Filled once, then only read.
 */
export class PackedEntries implements FileSource<FileEntry> {
  readonly #table: string;
  readonly #blocks: Block[] = [];
  readonly #slots = new SlotTable((slot) => this.#pathAt(slot));
  /** The lines whose path came again. */
  readonly #superseded = new Set<number>();
  readonly #indexes = new Indexes();
  #length = 0;

  constructor(table: string) {
    this.#table = table;
  }

  get size(): number {
    return this.#slots.size;
  }

  /** `bytes` are whole lines, each an add that begins with `ADD_PREFIX`. */
  append(bytes: Buffer): void {
    const starts = [0];
    for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, end + 1))
      starts.push(end + 1);
    const block = { bytes, firstSlot: this.#length, starts: Uint32Array.from(starts) };
    this.#blocks.push(block);
    // With the hashes at hand, the processor can wait for several cells of the table at once.
    for (const hash of starts.slice(1).map((_, line) => this.#hashIn(block, line))) {
      const earlier = this.#slots.put(this.#length++, hash);
      if (earlier !== undefined) this.#superseded.add(earlier);
    }
  }

  get(path: string): FileEntry | undefined {
    const slot = this.#slots.find(path);
    return slot === undefined ? undefined : this.#entryAt(slot);
  }

  *keys(): Iterable<string> {
    for (let slot = 0; slot < this.#length; slot++) if (!this.#superseded.has(slot)) yield this.#pathAt(slot);
  }

  *values(): Iterable<FileEntry> {
    for (const block of this.#blocks) {
      for (let line = 0; line < block.starts.length - 1; line++)
        if (!this.#superseded.has(block.firstSlot + line)) yield this.#entryIn(block, line);
    }
  }

  segments(): Segment<FileEntry>[] {
    const stored = (slot: number): FileEntry => this.#entryAt(slot);
    const live = (slot: number): FileEntry | undefined =>
      this.#superseded.has(slot) ? undefined : stored(slot);
    return [{ length: this.#length, indexes: this.#indexes, reading: "", stored, live }];
  }

  /** Runs of whole lines that hold every entry but those of these paths. Nothing is parsed or copied. */
  *linesWithout(paths: Iterable<string>): Iterable<Buffer> {
    const slots = Uint32Array.from([
      ...this.#superseded,
      ...[...paths].flatMap((path) => this.#slots.find(path) ?? []),
    ]);
    const skipped = groupBy(slots.sort(), (slot) => this.#blockOf(slot));
    for (const block of this.#blocks) {
      const { bytes, firstSlot, starts } = block;
      let from = 0;
      for (const slot of skipped.get(block) ?? []) {
        const start = starts[slot - firstSlot] as number;
        if (start > from) yield bytes.subarray(from, start);
        from = starts[slot - firstSlot + 1] as number;
      }
      if (from < bytes.length) yield bytes.subarray(from);
    }
  }

  #blockOf(slot: number): Block {
    return this.#blocks[countLeading(this.#blocks, ({ firstSlot }) => firstSlot <= slot) - 1] as Block;
  }

  #pathAt(slot: number): string {
    const block = this.#blockOf(slot);
    return this.#pathIn(block, slot - block.firstSlot);
  }

  #entryAt(slot: number): FileEntry {
    const block = this.#blockOf(slot);
    return this.#entryIn(block, slot - block.firstSlot);
  }

  /** Most paths are spelled as a `DataFile` holds them, and need not become strings. */
  #hashIn(block: Block, line: number): number {
    const from = (block.starts[line] as number) + ADD_PREFIX.length;
    const end = plainEnd(block.bytes, from);
    return block.bytes[end] === QUOTE && block.bytes[end - 1] !== SLASH
      ? hashOfAscii(block.bytes, from, end)
      : hashOf(this.#pathIn(block, line));
  }

  #pathIn(block: Block, line: number): string {
    const from = (block.starts[line] as number) + ADD_PREFIX.length;
    const spelled = block.bytes.toString("utf8", from, block.bytes.indexOf(QUOTE, from));
    return spelled.includes("\\") ? this.#entryIn(block, line).path : pathFromUri(this.#table, spelled);
  }

  #entryIn({ bytes, starts }: Block, line: number): FileEntry {
    return entryOfLine(this.#table, bytes.toString(undefined, starts[line], starts[line + 1]));
  }
}

/** The first byte from `from` on that decoding or normalizing a path could change. */
function plainEnd(bytes: Buffer, from: number): number {
  let previous = SLASH;
  for (let at = from; ; at++) {
    const byte = bytes[at] as number;
    if (IS_PLAIN[byte] !== 1 || (previous === SLASH && (byte === SLASH || byte === DOT))) return at;
    previous = byte;
  }
}
