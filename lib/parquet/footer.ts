import { open } from "node:fs/promises";
import type { ReadRange } from "../storage/pieces.ts";
import { Decoder, type Struct } from "./thrift.ts";

// The ids that parquet.thrift gives the fields of its structs.
export const FILE = { schema: 2, rowCount: 3, rowGroups: 4, properties: 5, columnOrders: 7 } as const;
export const ROW_GROUP = { chunks: 1, plainBytes: 2, rowCount: 3, offset: 5, storedBytes: 6 } as const;
export const CHUNK_METADATA = 3;
export const CHUNK = {
  physicalType: 1,
  encodings: 2,
  path: 3,
  codec: 4,
  plainBytes: 6,
  storedBytes: 7,
  dataOffset: 9,
  dictionaryOffset: 11,
  statistics: 12,
} as const;

export const STATISTICS = { nullCount: 3, max: 5, min: 6, nanCount: 9 } as const;
export const PAGE = { plainBytes: 2, storedBytes: 3, data: 5, dictionary: 7 } as const;
export const DATA_PAGE = { valueCount: 1, encoding: 2 } as const;

export const MAGIC = Buffer.from("PAR1");
/** The footer's length, then the magic. */
const TRAILER_BYTES = 8;
/** Holds most footers whole, so that one read is enough. */
const FIRST_READ_BYTES = 16 * 1024;
const MAX_FOOTER_BYTES = 256 * 2 ** 20;

/** A footer as a file ends in it. */
export function trailed(footer: Uint8Array): Buffer {
  const length = Buffer.alloc(TRAILER_BYTES - MAGIC.length);
  length.writeUInt32LE(footer.length);
  return Buffer.concat([footer, length, MAGIC]);
}

/** A Parquet file's footer, as bytes. Undefined if the file does not end in one. */
export async function readFooterBytes(read: ReadRange, sizeBytes: number): Promise<Uint8Array | undefined> {
  const last = async (length: number): Promise<Buffer | undefined> => {
    const bytes = await read(sizeBytes - length, length);
    return bytes?.length === length ? Buffer.from(bytes.buffer, bytes.byteOffset, length) : undefined;
  };
  if (sizeBytes < MAGIC.length + TRAILER_BYTES) return undefined;
  const tail = await last(Math.min(sizeBytes, FIRST_READ_BYTES));
  if (!tail?.subarray(-MAGIC.length).equals(MAGIC)) return undefined;
  const length = tail.readUInt32LE(tail.length - TRAILER_BYTES) + TRAILER_BYTES;
  if (length > Math.min(sizeBytes - MAGIC.length, MAX_FOOTER_BYTES)) return undefined;
  return (length <= tail.length ? tail : await last(length))?.subarray(-length, -TRAILER_BYTES);
}

/** The same, of a file on this machine. */
export async function readLocalFooterBytes(path: string): Promise<Uint8Array | undefined> {
  const file = await open(path);
  try {
    const read: ReadRange = async (offset, length) => {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, offset);
      return buffer.subarray(0, bytesRead);
    };
    return await readFooterBytes(read, (await file.stat()).size);
  } finally {
    await file.close();
  }
}

/** What a footer says of the file as a whole. */
export interface FileMetadata {
  /** The schema's tree, depth first. */
  readonly elements: readonly Struct[];
  readonly rowCount: number;
  readonly properties: ReadonlyMap<string, string>;
  /** The first row group's, one for each primitive. */
  readonly chunks: readonly Struct[];
}

/** Undefined if the bytes are no footer. */
export function decodeFooter(bytes: Uint8Array | undefined, abridged?: number): Struct | undefined {
  try {
    return bytes && new Decoder(bytes).struct(abridged);
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

/** Undefined if the bytes are no footer. */
export function parseFooter(bytes: Uint8Array | undefined): FileMetadata | undefined {
  const footer = decodeFooter(bytes, FILE.rowGroups);
  return footer && metadataOf(footer);
}

export function metadataOf(footer: Struct): FileMetadata | undefined {
  const [elements, rowCount] = [footer.structs(FILE.schema), footer.number(FILE.rowCount)];
  if (elements.length === 0 || rowCount === undefined) return undefined;
  const chunks = footer.structs(FILE.rowGroups)[0]?.structs(ROW_GROUP.chunks) ?? [];
  return {
    elements,
    rowCount,
    properties: propertiesOf(footer),
    chunks: chunks.flatMap((chunk) => chunk.struct(CHUNK_METADATA) ?? []),
  };
}

export function propertiesOf(footer: Struct): Map<string, string> {
  return new Map(footer.structs(FILE.properties).map((pair) => [pair.text(1) ?? "", pair.text(2) ?? ""]));
}
