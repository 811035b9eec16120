import type { FlatTable } from "../../../lib/parquet/flat-table.ts";

const CODECS = ["lz4-frame", "zstd"] as const;
const BUFFER_STRUCT_BYTES = 16;
/** Each compressed buffer starts with its true length, or with −1 if it was stored as it is. */
const PREFIX_BYTES = 8;
const SLOTS = { bodyLength: 3, buffers: 2, compression: 3 } as const;

/** Bytes of the file that become `length` bytes at `offset` of a message's body. */
export interface Piece {
  readonly codec: (typeof CODECS)[number] | "none";
  readonly start: number;
  readonly storedLength: number;
  readonly offset: number;
  readonly length: number;
}

/** A compressed message, said anew as an uncompressed one: its framed metadata, and how to make its body. */
export interface Inflated {
  readonly bytes: Uint8Array;
  readonly pieces: readonly Piece[];
  readonly length: number;
}

export interface StoredBatch {
  readonly metadata: Buffer;
  readonly message: FlatTable;
  readonly batch: FlatTable;
  readonly bodyStart: number;
  readonly bodyBytes: number;
}

const padded = (length: number): number => Math.ceil(length / 8) * 8;

/**
 * Undefined if the batch is not compressed. It changes `metadata`, and decompresses nothing: so the true size is
 * known, and can be refused, first. Throws a `RangeError` for whatever is corrupt.
 */
export async function planInflation(
  { metadata, message, batch, bodyStart, bodyBytes }: StoredBatch,
  readLong: (start: number) => Promise<bigint>,
): Promise<Inflated | undefined> {
  const compression = batch.table(SLOTS.compression);
  if (!compression) return undefined;
  const codec = CODECS[compression.byte(0)];
  if (!codec) throw new RangeError("an unknown codec");
  const pieces: Piece[] = [];
  let offset = 0;
  for (const at of batch.structs(SLOTS.buffers, BUFFER_STRUCT_BYTES)) {
    const [from, stored] = [Number(metadata.readBigInt64LE(at)), Number(metadata.readBigInt64LE(at + 8))];
    let length = 0;
    if (stored !== 0) {
      if (from < 0 || stored < PREFIX_BYTES || from + stored > bodyBytes)
        throw new RangeError("a buffer outside");
      const stated = Number(await readLong(bodyStart + from));
      if (stated < -1 || stated > 2 ** 40) throw new RangeError("an impossible length");
      const storedLength = stored - PREFIX_BYTES;
      // No codec makes data much larger, and the stored bytes are held in memory too.
      if (stated >= 0 && storedLength > 2 * stated + 1024) throw new RangeError("an impossible length");
      length = stated === -1 ? storedLength : stated;
      const start = bodyStart + from + PREFIX_BYTES;
      if (length > 0)
        pieces.push({ codec: stated === -1 ? "none" : codec, start, storedLength, offset, length });
    }
    metadata.writeBigInt64LE(BigInt(offset), at);
    metadata.writeBigInt64LE(BigInt(length), at + 8);
    offset += padded(length);
  }
  if (bodyBytes > 0) message.setLong(SLOTS.bodyLength, BigInt(offset));
  const plain = batch.bufferWithout(SLOTS.compression);
  const bytes = Buffer.alloc(8 + padded(plain.length));
  bytes.writeInt32LE(-1, 0);
  bytes.writeInt32LE(bytes.length - 8, 4);
  plain.copy(bytes, 8);
  return { bytes, pieces, length: bytes.length + offset };
}
