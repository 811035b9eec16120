import type { FileHandle } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import { sumBy } from "../collections.ts";
import { present } from "../errors.ts";
import { CHUNK, CHUNK_METADATA, FILE, MAGIC, PAGE, ROW_GROUP, trailed } from "../parquet/footer.ts";
import { encodeStruct, encodeVarint, I64, Struct } from "../parquet/thrift.ts";
import { Bytes } from "./bytes.ts";
import { namesOf, physicalTypeOf, schemaOf, structOf } from "./plain-schema.ts";
import { type Leaf, leavesOf, type SourceColumn } from "./source-column.ts";

// The ids and enumerations of parquet.thrift.
export const ENCODING = { plain: 0, runs: 3, lengthsFirst: 6, dictionary: 8 } as const;
const PAGE_TYPE = { data: 0, dictionary: 2 } as const;
const VALUE_COUNT = 5;

const WRITE_BYTES = 2 ** 20;
/** After so many pages, the rest of the process gets a turn, however few bytes they had. */
const PAGES_PER_TURN = 8;

/** Entries of one primitive: each a value, a NULL at some depth, or an empty list. */
export interface Levels {
  readonly count: number;
  /** Undefined if all are values. */
  readonly definitions: Uint8Array | undefined;
  /** Undefined outside lists and maps. */
  readonly repetitions: Uint8Array | undefined;
}

export interface Values {
  readonly encoding: number;
  readonly pieces: readonly Uint8Array[];
}

/**
 * Writes a Parquet file for DuckDB to read once, so it has no compression and no statistics. Each row group takes the
 * pages of one leaf after another. What it is given is copied at once.
 */
export class PlainFile {
  readonly leaves: readonly Leaf[];
  readonly columns: readonly SourceColumn[];
  readonly #file: FileHandle;
  readonly #signal: AbortSignal;
  readonly #waiting = new Bytes();
  readonly #groups: Struct[] = [];
  #chunks: Struct[] = [];
  #writtenBytes = 0;
  #pageCount = 0;
  #chunk: { start: number; dataStart: number; count: number };

  constructor(file: FileHandle, columns: readonly SourceColumn[], signal: AbortSignal) {
    this.leaves = leavesOf(columns);
    this.columns = columns;
    this.#file = file;
    this.#signal = signal;
    this.#waiting.append(MAGIC);
    this.#chunk = this.#newChunk();
  }

  /** Comes first in its chunk. `entries` each have their length before them. */
  async dictionary(count: number, entries: Uint8Array): Promise<void> {
    const header = { 1: PAGE_TYPE.dictionary, [PAGE.dictionary]: structOf({ 1: count, 2: ENCODING.plain }) };
    await this.#write(header, [entries]);
    this.#chunk.dataStart = this.#offset;
  }

  page({ count, definitions, repetitions }: Levels, { encoding, pieces }: Values): Promise<void> {
    const { defined, repeated } = this.#leaf;
    const levels = [
      ...(repetitions ? encodeLevels(repetitions, count, repeated) : []),
      ...encodeLevels(definitions, count, defined),
    ];
    this.#chunk.count += count;
    const data = structOf({ 1: count, 2: encoding, 3: ENCODING.runs, 4: ENCODING.runs });
    return this.#write({ 1: PAGE_TYPE.data, [PAGE.data]: data }, [...levels, ...pieces]);
  }

  endChunk(): void {
    const { start, dataStart, count } = this.#chunk;
    const { type, path } = this.#leaf;
    const metadata = structOf({ [CHUNK.physicalType]: physicalTypeOf(type), [CHUNK.codec]: 0 });
    metadata.setNumbers(CHUNK.encodings, Object.values(ENCODING));
    metadata.setTexts(
      CHUNK.path,
      namesOf(path).map((name) => Buffer.from(name)),
    );
    metadata.setNumber(VALUE_COUNT, I64, count);
    for (const id of [CHUNK.plainBytes, CHUNK.storedBytes]) metadata.setNumber(id, I64, this.#offset - start);
    metadata.setNumber(CHUNK.dataOffset, I64, dataStart);
    if (dataStart > start) metadata.setNumber(CHUNK.dictionaryOffset, I64, start);
    const chunk = structOf({ [CHUNK_METADATA]: metadata });
    chunk.setNumber(2, I64, start);
    this.#chunks.push(chunk);
    this.#chunk = this.#newChunk();
  }

  endGroup(rowCount: number): void {
    const group = new Struct();
    const bytes = sumBy(this.#chunks, (chunk) => chunk.struct(CHUNK_METADATA)?.number(CHUNK.plainBytes) ?? 0);
    group.setStructs(ROW_GROUP.chunks, this.#chunks);
    group.setNumber(ROW_GROUP.plainBytes, I64, bytes);
    group.setNumber(ROW_GROUP.rowCount, I64, rowCount);
    this.#groups.push(group);
    this.#chunks = [];
  }

  async end(): Promise<void> {
    const footer = structOf({ 1: 1 });
    const rowCount = sumBy(this.#groups, (group) => group.number(ROW_GROUP.rowCount) ?? 0);
    footer.setStructs(FILE.schema, schemaOf(this.columns));
    footer.setNumber(FILE.rowCount, I64, rowCount);
    footer.setStructs(FILE.rowGroups, this.#groups);
    this.#waiting.append(trailed(encodeStruct(footer)));
    await this.#flush();
  }

  /** Lets the rest of the process run, and stops here if the task was given up. */
  async pause(): Promise<void> {
    await setImmediate();
    this.#signal.throwIfAborted();
  }

  get #leaf(): Leaf {
    return present(this.leaves[this.#chunks.length], "a leaf for each chunk");
  }

  get #offset(): number {
    return this.#writtenBytes + this.#waiting.length;
  }

  #newChunk() {
    return { start: this.#offset, dataStart: this.#offset, count: 0 };
  }

  async #write(header: Parameters<typeof structOf>[0], pieces: readonly Uint8Array[]): Promise<void> {
    const bytes = sumBy(pieces, ({ length }) => length);
    const sized = structOf({ ...header, [PAGE.plainBytes]: bytes, [PAGE.storedBytes]: bytes });
    for (const piece of [encodeStruct(sized), ...pieces]) this.#waiting.append(piece);
    if (this.#waiting.length >= WRITE_BYTES) await this.#flush();
    else if (++this.#pageCount % PAGES_PER_TURN === 0) await this.pause();
  }

  async #flush(): Promise<void> {
    const bytes = this.#waiting.view();
    for (let at = 0; at < bytes.length; ) at += (await this.#file.write(bytes, at)).bytesWritten;
    this.#writtenBytes += bytes.length;
    this.#waiting.length = 0;
    this.#signal.throwIfAborted();
  }
}

/** Their length, then one run: of `highest` repeated, or of all levels packed into as many bits as that has. */
function encodeLevels(levels: Uint8Array | undefined, count: number, highest: number): Uint8Array[] {
  const width = 32 - Math.clz32(highest);
  const eights = Math.ceil(count / 8);
  const head = levels ? encodeVarint(2 * eights + 1) : [...encodeVarint(2 * count), highest];
  const packed = new Uint8Array(levels ? eights * width : 0);
  if (levels) {
    let [bits, held, at] = [0, 0, 0];
    for (let index = 0; index < count; index++) {
      bits |= (levels[index] as number) << held;
      held += width;
      if (held < 8) continue;
      packed[at++] = bits;
      bits >>= 8;
      held -= 8;
    }
    if (held > 0) packed[at] = bits;
  }
  const start = Buffer.from([0, 0, 0, 0, ...head]);
  start.writeUInt32LE(head.length + packed.length);
  return [start, packed];
}
