import { crc32 } from "node:zlib";
import { LakegateError } from "../errors.ts";
import { countOf, NO_POSITIONS, type Positions, parsePositions, tooManyRows } from "./positions.ts";

// Both formats store a deletion vector the same way: a big-endian length, the data, a big-endian CRC-32.
// The data is a magic number and a portable 64-bit Roaring bitmap: a count, then (high half, bitmap) pairs.
const MAGIC = 1681511377;
/** Early Delta writers: big-endian, a count, then (length, bitmap) pairs for consecutive high halves. */
const LEGACY_MAGIC = 1681511376;

/** The bytes that the length and the CRC add to a vector's data. */
export const FRAME_BYTES = 8;

/** A vector without its frame. */
export function encodeVectorData(positions: Positions): Uint8Array {
  const header = Buffer.alloc(16);
  header.writeUInt32LE(MAGIC, 0);
  const isEmpty = countOf(positions) === 0;
  header.writeBigUInt64LE(isEmpty ? 0n : 1n, 4);
  return isEmpty ? header.subarray(0, 12) : Buffer.concat([header, positions]);
}

/** A framed vector. */
export function encodeVector(positions: Positions): Uint8Array {
  const data = encodeVectorData(positions);
  const framed = Buffer.alloc(data.length + FRAME_BYTES);
  framed.writeUInt32BE(data.length, 0);
  framed.set(data, 4);
  framed.writeUInt32BE(crc32(data), data.length + 4);
  return framed;
}

/** Reads a framed vector. `source` names it in errors. */
export function decodeVector(bytes: Uint8Array, source: string): Positions {
  const framed = asBuffer(bytes);
  if (framed.length < FRAME_BYTES || framed.readUInt32BE(0) !== framed.length - FRAME_BYTES) {
    throw corrupt(source, "has the wrong length");
  }
  const data = framed.subarray(4, -4);
  if (crc32(data) !== framed.readUInt32BE(framed.length - 4)) throw corrupt(source, "fails its checksum");
  return decodeVectorData(data, source);
}

/** Reads a vector without its frame. */
export function decodeVectorData(bytes: Uint8Array, source: string): Positions {
  const data = asBuffer(bytes);
  if (data.length >= 12 && data.readUInt32LE(0) === MAGIC) {
    const bitmaps = data.readBigUInt64LE(4);
    if (bitmaps === 0n) return NO_POSITIONS;
    if (data.length < 16) throw corrupt(source, "is cut short");
    if (bitmaps > 1n || data.readUInt32LE(12) !== 0) throw tooManyRows(source);
    return bitmapIn(data.subarray(16), source);
  }
  if (data.length >= 8 && data.readUInt32BE(0) === LEGACY_MAGIC) {
    const bitmaps = data.readUInt32BE(4);
    if (bitmaps > 1) throw tooManyRows(source);
    return bitmaps === 0 ? NO_POSITIONS : bitmapIn(data.subarray(12), source);
  }
  throw corrupt(source, "has an unknown magic number");
}

function bitmapIn(bytes: Uint8Array, source: string): Positions {
  const positions = parsePositions(bytes);
  if (!positions) throw corrupt(source, "holds no valid bitmap");
  return positions;
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

function corrupt(source: string, problem: string): LakegateError {
  return new LakegateError("TABLE_CORRUPT", `the deletion vector ${source} ${problem}`);
}
