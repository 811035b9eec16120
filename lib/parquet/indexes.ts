import { groupBy } from "../collections.ts";
import type { ReadRange } from "../storage/pieces.ts";
import type { Range } from "../storage/storage.ts";
import { rangeOf } from "./contents.ts";
import { CHUNK_METADATA, DATA_PAGE, decodeFooter, PAGE } from "./footer.ts";
import { Decoder, encodeStruct, I32, I64, Struct } from "./thrift.ts";

// What a file holds about a chunk besides its pages and its footer.

/** In a chunk's metadata. */
export const BLOOM_FILTER = { offset: 14, length: 15 } as const;
/** In a chunk. */
export const PAGE_INDEXES = { offset: { offset: 4, length: 5 }, column: { offset: 6, length: 7 } } as const;
const LOCATIONS = 1;
const LOCATION = { offset: 1, length: 2, firstRow: 3 } as const;
const BITSET_BYTES = 1;
/** Holds the header of a bloom filter, or of a page without statistics. */
const HEADER_BYTES = 128;
const MAX_INDEXES_BYTES = 64 * 2 ** 20;

interface Indexed {
  readonly donor: { readonly sizeBytes: number; readonly read: ReadRange };
  readonly chunk: Struct;
  readonly isRepeated: boolean;
}

export interface Indexes {
  readonly bloomFilter?: Range | undefined;
  readonly columnIndex?: Range | undefined;
  readonly offsetIndex?: Struct | undefined;
}

/**
 * Some readers refuse a file in which only some chunks have an offset index. So one is made where it is missing, and
 * if that cannot be done, no chunk has page indexes.
 */
export async function indexesOf(all: readonly Indexed[]): Promise<Indexes[]> {
  const offsetIndexes = await storedOffsetIndexes(all);
  const stored = new Set(offsetIndexes.keys());
  for (const each of stored.size > 0 ? all : []) {
    const index = offsetIndexes.get(each) ?? (await findPages(each));
    if (!index) break;
    offsetIndexes.set(each, index);
  }
  const arePagesIndexed = offsetIndexes.size === all.length;
  const found = [];
  for (const each of all) {
    found.push({
      bloomFilter: await bloomFilterOf(each),
      columnIndex:
        arePagesIndexed && stored.has(each) ? rangeIn(each, each.chunk, PAGE_INDEXES.column) : undefined,
      offsetIndex: arePagesIndexed ? offsetIndexes.get(each) : undefined,
    });
  }
  return found;
}

export function shiftedOffsetIndex(index: Struct, shift: number): Uint8Array {
  const shifted = index.copy();
  const move = (location: Struct): Struct => {
    const moved = location.copy();
    moved.setNumber(LOCATION.offset, I64, (location.number(LOCATION.offset) ?? 0) + shift);
    return moved;
  };
  shifted.setStructs(LOCATIONS, index.structs(LOCATIONS).map(move));
  return encodeStruct(shifted);
}

function rangeIn({ donor }: Indexed, struct: Struct | undefined, ids: Range): Range | undefined {
  return within(donor.sizeBytes, struct?.number(ids.offset), struct?.number(ids.length));
}

function within(sizeBytes: number, offset = 0, length = 0): Range | undefined {
  return offset > 0 && length > 0 && offset + length <= sizeBytes ? { offset, length } : undefined;
}

/** Writers put them side by side, so one read fetches those of a file. */
async function storedOffsetIndexes(all: readonly Indexed[]): Promise<Map<Indexed, Struct>> {
  const found = new Map<Indexed, Struct>();
  const stored = all.flatMap((each) => {
    const range = rangeIn(each, each.chunk, PAGE_INDEXES.offset);
    return range ? { each, ...range } : [];
  });
  for (const [donor, ranges] of groupBy(stored, ({ each }) => each.donor)) {
    const start = ranges.reduce((lowest, { offset }) => Math.min(lowest, offset), Infinity);
    const end = ranges.reduce((highest, { offset, length }) => Math.max(highest, offset + length), 0);
    const bytes = end - start <= MAX_INDEXES_BYTES ? await donor.read(start, end - start) : undefined;
    for (const { each, offset, length } of ranges) {
      const index = decodeFooter(bytes?.subarray(offset - start, offset - start + length));
      if (index) found.set(each, index);
    }
  }
  return found;
}

/** An offset index from a chunk's page headers. They do not say where a row of a list or map begins. */
async function findPages({ donor, chunk, isRepeated }: Indexed): Promise<Struct | undefined> {
  const range = rangeOf(chunk);
  const locations: Struct[] = [];
  for (let [offset, rowCount] = [range.offset, 0]; offset < range.offset + range.length; ) {
    const { header, length } = (await headerAt(donor.read, offset)) ?? {};
    const storedBytes = header?.number(PAGE.storedBytes) ?? -1;
    if (!header || !length || storedBytes < 0) return undefined;
    if (!header.fields.has(PAGE.dictionary)) {
      const valueCount = header.struct(PAGE.data)?.number(DATA_PAGE.valueCount);
      if (valueCount === undefined || (isRepeated && locations.length > 0)) return undefined;
      const location = new Struct();
      location.setNumber(LOCATION.offset, I64, offset);
      location.setNumber(LOCATION.length, I32, length + storedBytes);
      location.setNumber(LOCATION.firstRow, I64, rowCount);
      locations.push(location);
      rowCount += valueCount;
    }
    offset += length + storedBytes;
  }
  const index = new Struct();
  index.setStructs(LOCATIONS, locations);
  return index;
}

async function bloomFilterOf(indexed: Indexed): Promise<Range | undefined> {
  const { donor, chunk } = indexed;
  const metadata = chunk.struct(CHUNK_METADATA);
  const offset = metadata?.number(BLOOM_FILTER.offset);
  if (!offset || metadata?.fields.has(BLOOM_FILTER.length)) return rangeIn(indexed, metadata, BLOOM_FILTER);
  // Older writers state no length.
  const found = await headerAt(donor.read, offset);
  const bitsetBytes = found?.header.number(BITSET_BYTES);
  return found && bitsetBytes ? within(donor.sizeBytes, offset, found.length + bitsetBytes) : undefined;
}

async function headerAt(
  read: ReadRange,
  offset: number,
): Promise<{ header: Struct; length: number } | undefined> {
  const decoder = new Decoder((await read(offset, HEADER_BYTES)) ?? new Uint8Array());
  try {
    return { header: decoder.struct(), length: decoder.offset };
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}
