import { runsOf } from "../../collections.ts";
import { joinRanges, onlyValue, type Range } from "../../expression/range.ts";
import { hashOf } from "../../table/slot-table.ts";
import { type AvroBlock, deflateBlock } from "./avro.ts";
import { type Chunk, PlainChunk } from "./chunk.ts";
import { type Entry, sizeBytesOf } from "./entry.ts";
import { decodeExisting, encodeExisting, keepsPartition, type RowFormat } from "./entry-rows.ts";

/** A snapshot with more entries than this keeps those of data files packed. */
export const MAX_PLAIN_ENTRIES = 4_096;
/** Removing a file costs about this many entries' bytes. */
export const CHUNK_ENTRIES = 128;
/** A smaller chunk is not worth a block of its own, so a new manifest joins its entries to others. */
export const MIN_COPIED_ENTRIES = 32;

/** What is kept of each entry beside its row, in 32-bit and in 64-bit numbers. */
const [ROW_END, PATH_END, HASH, LACKS_ROW_ID, WORDS] = [0, 1, 2, 3, 4];
const [SEQUENCE_NUMBER, ROWS, SIZE_BYTES, LONGS] = [0, 1, 2, 3];

interface Row {
  readonly bytes: Buffer;
  readonly path: Buffer;
  readonly hash: number;
  readonly lacksRowId: boolean;
  readonly longs: ArrayLike<bigint>;
}

/**
 * Entries of data files outside the heap, encoded as a manifest lists existing ones. So a manifest that loses a
 * file copies its other chunks as they are, compressed, and an entry becomes an object only on demand.
 */
export class PackedChunk implements Chunk {
  readonly size: number;
  readonly format: RowFormat;
  /** For each column of the spec, a range that covers the entries' values. */
  readonly partitions: readonly Range[];
  readonly lacksRowIds: boolean;
  readonly rows: bigint = 0n;
  readonly sizeBytes: bigint = 0n;
  readonly minSequenceNumber: bigint;
  /** Undefined if it is too small to be copied. */
  readonly block: AvroBlock | undefined;
  readonly #rows: Buffer;
  readonly #paths: Buffer;
  readonly #words: Uint32Array;
  readonly #longs: BigInt64Array;

  private constructor(format: RowFormat, rows: readonly Row[], partitions: readonly Range[]) {
    this.size = rows.length;
    this.format = format;
    this.partitions = partitions;
    this.lacksRowIds = rows.some(({ lacksRowId }) => lacksRowId);
    this.#rows = joined(rows.map(({ bytes }) => bytes));
    this.#paths = joined(rows.map(({ path }) => path));
    this.#words = new Uint32Array(WORDS * rows.length);
    this.#longs = new BigInt64Array(LONGS * rows.length);
    this.minSequenceNumber = rows[0]?.longs[SEQUENCE_NUMBER] ?? 0n;
    let [rowEnd, pathEnd] = [0, 0];
    for (const [index, { bytes, path, hash, lacksRowId, longs }] of rows.entries()) {
      rowEnd += bytes.length;
      pathEnd += path.length;
      this.#words.set([rowEnd, pathEnd, hash, Number(lacksRowId)], WORDS * index);
      this.#longs.set(longs, LONGS * index);
      this.rows += longs[ROWS] as bigint;
      this.sizeBytes += longs[SIZE_BYTES] as bigint;
      const sequenceNumber = longs[SEQUENCE_NUMBER] as bigint;
      if (sequenceNumber < this.minSequenceNumber) this.minSequenceNumber = sequenceNumber;
    }
    const block = rows.length >= MIN_COPIED_ENTRIES ? deflateBlock(rows.length, this.#rows) : undefined;
    this.block = block && { ...block, data: joined([block.data]) };
  }

  /** There is at least one entry. Those that Lakegate could read but not write stay objects. */
  static of(format: RowFormat, entries: readonly Entry[]): Chunk {
    try {
      if (!entries.every((entry) => keepsPartition(format, entry))) return new PlainChunk(entries);
      const rows = entries.map((entry) => ({
        bytes: encodeExisting(format, entry),
        path: Buffer.from(entry.path),
        hash: hashOf(entry.path),
        lacksRowId: entry.firstRowId === undefined,
        longs: [entry.sequenceNumber, entry.file.record_count, sizeBytesOf(entry)],
      }));
      return new PackedChunk(format, rows, partitionRangesOf(entries, format));
    } catch {
      return new PlainChunk(entries);
    }
  }

  keyAt(index: number): string {
    return this.#paths.toString("utf8", this.#word(index - 1, PATH_END), this.#word(index, PATH_END));
  }

  hashAt(index: number): number {
    return this.#word(index, HASH);
  }

  at(index: number): Entry {
    return decodeExisting(this.format, this.#rows, this.#word(index - 1, ROW_END), this.keyAt(index));
  }

  without(indexes: ReadonlySet<number>): Chunk {
    const rows: Row[] = [];
    for (let index = 0; index < this.size; index++) {
      if (indexes.has(index)) continue;
      rows.push({
        bytes: this.#part(this.#rows, index, ROW_END),
        path: this.#part(this.#paths, index, PATH_END),
        hash: this.hashAt(index),
        lacksRowId: this.#word(index, LACKS_ROW_ID) === 1,
        longs: this.#longs.subarray(LONGS * index, LONGS * (index + 1)),
      });
    }
    // The ranges reach the manifest list, which must not go on telling of a partition that is gone.
    const isOneValue = ({ min, max, hasNull, hasNaN }: Range): boolean =>
      min === max && (min === undefined || !(hasNull || hasNaN));
    if (rows.length === 0 || this.partitions.every(isOneValue))
      return new PackedChunk(this.format, rows, this.partitions);
    const entries = [...Array(this.size).keys()].flatMap((index) =>
      indexes.has(index) ? [] : this.at(index),
    );
    return new PackedChunk(this.format, rows, partitionRangesOf(entries, this.format));
  }

  /** Whether an entry of another chunk has the same bytes, with the same meaning. */
  hasSameRow(index: number, other: PackedChunk, otherIndex: number): boolean {
    const [own, theirs] = [this.format, other.format];
    return (
      own.codec === theirs.codec &&
      own.spec.model.id === theirs.spec.model.id &&
      this.#part(this.#rows, index, ROW_END).equals(other.#part(other.#rows, otherIndex, ROW_END))
    );
  }

  /** Before the first entry, everything ends at 0. */
  #word(index: number, word: number): number {
    return index < 0 ? 0 : (this.#words[WORDS * index + word] as number);
  }

  #part(bytes: Buffer, index: number, end: number): Buffer {
    return bytes.subarray(this.#word(index - 1, end), this.#word(index, end));
  }
}

export function packedChunksOf(format: RowFormat, entries: Iterable<Entry>): Chunk[] {
  return Array.from(runsOf(entries, CHUNK_ENTRIES), (run) => PackedChunk.of(format, run));
}

/** There is at least one entry. */
export function partitionRangesOf(entries: readonly Entry[], { spec }: RowFormat): Range[] {
  return spec.columns.map((_, index) =>
    entries.map((entry) => onlyValue(entry.partition[index] ?? null)).reduce(joinRanges),
  );
}

/** In memory of just its size. A part of a pool, or of the compressor's buffer, would keep all of that alive. */
function joined(parts: readonly Buffer[]): Buffer {
  const whole = Buffer.allocUnsafeSlow(parts.reduce((sum, part) => sum + part.length, 0));
  let end = 0;
  for (const part of parts) {
    whole.set(part, end);
    end += part.length;
  }
  return whole;
}
