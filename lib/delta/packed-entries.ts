import type { FileSource } from "../table/file-index.ts";
import { type Add, formatAction, parseAction } from "./actions.ts";
import type { FileEntry } from "./file.ts";

const BLOCK_BYTES = 2 ** 22;
/** A record is two lengths, the add's JSON without its statistics, and the statistics. */
const HEADER_BYTES = 8;

/**
 * The entries of a large checkpoint. Only the paths are on the heap; the rest is bytes outside it, which become
 * objects on demand. Filled once, then only read.
 */
export class PackedEntries implements FileSource<FileEntry> {
  readonly #blocks: Buffer[] = [];
  /** The block's index times `BLOCK_BYTES`, plus the offset in it. */
  readonly #places = new Map<string, number>();
  #block = Buffer.alloc(0);
  #used = 0;

  constructor(entries: Iterable<[string, FileEntry]>) {
    for (const [path, entry] of entries) this.set(path, entry);
  }

  get size(): number {
    return this.#places.size;
  }

  set(path: string, { add }: FileEntry): void {
    const json = formatAction({ add: { ...add, stats: undefined } });
    const stats = add.stats ?? "";
    const [jsonBytes, statsBytes] = [Buffer.byteLength(json), Buffer.byteLength(stats)];
    const sizeBytes = HEADER_BYTES + jsonBytes + statsBytes;
    if (this.#used + sizeBytes > this.#block.length) {
      // A larger record fills a block of its own, so every offset stays below `BLOCK_BYTES`.
      this.#block = Buffer.allocUnsafeSlow(Math.max(BLOCK_BYTES, sizeBytes));
      this.#blocks.push(this.#block);
      this.#used = 0;
    }
    this.#places.set(path, (this.#blocks.length - 1) * BLOCK_BYTES + this.#used);
    this.#block.writeUInt32LE(jsonBytes, this.#used);
    this.#block.writeUInt32LE(statsBytes, this.#used + 4);
    this.#block.write(json, this.#used + HEADER_BYTES);
    this.#block.write(stats, this.#used + HEADER_BYTES + jsonBytes);
    this.#used += sizeBytes;
  }

  get(path: string): FileEntry | undefined {
    const place = this.#places.get(path);
    return place === undefined ? undefined : this.#unpack(path, place);
  }

  *values(): Iterable<FileEntry> {
    for (const [path, place] of this.#places) yield this.#unpack(path, place);
  }

  #unpack(path: string, place: number): FileEntry {
    const block = this.#blocks[Math.floor(place / BLOCK_BYTES)] as Buffer;
    const start = place % BLOCK_BYTES;
    const middle = start + HEADER_BYTES + block.readUInt32LE(start);
    const end = middle + block.readUInt32LE(start + 4);
    const add = parseAction(block.toString("utf8", start + HEADER_BYTES, middle), path).add as Add;
    return { path, add: end === middle ? add : { ...add, stats: block.toString("utf8", middle, end) } };
  }
}
