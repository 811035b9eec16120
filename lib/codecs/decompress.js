// This folder is JavaScript, because a worker thread uses it, and Node 20 runs no TypeScript.
//
// Most data has no checksum, so a decoder's own checks are all that tells damage. The JavaScript libraries for these
// codecs lack them: they fill what is missing with zeros, or allocate whatever a header states.
import { inflateRawSync } from "node:zlib";
import { copyBytes } from "./copy-bytes.js";
import { check, Damage } from "./damage.js";

/** @typedef {"deflate" | "snappy" | "lz4" | "lz4-frame" | "zstd"} Codec */

/** @typedef {(stored: Uint8Array, maxBytes: number) => Uint8Array} Decompress Gives at most `maxBytes`, or throws `Damage`. */

const UNDECODABLE = "a block does not decompress";
/** The usual size of a block, which is tried first where a block does not state its own. */
const BLOCK_BYTES = 256 * 1024;

/** @param {Codec} codec @returns {Promise<Decompress>} */
export async function loadCodec(codec) {
  if (codec !== "zstd")
    return { deflate: inflate, snappy: unsnappy, lz4: unlz4, "lz4-frame": unlz4Frame }[codec];
  const decoder = new (await import("zstddec")).ZSTDDecoder();
  await decoder.init();
  return (stored, maxBytes) => {
    for (let room = Math.max(BLOCK_BYTES, 4 * stored.length); ; room *= 4) {
      // It gives nothing for damage and for too little room alike.
      const plain = decoder.decode(stored, Math.min(room, maxBytes));
      if (plain.length > 0) return plain;
      check(room < maxBytes, UNDECODABLE);
    }
  };
}

/** @type {Decompress} */
function inflate(stored, maxBytes) {
  try {
    // With a byte to spare, a usual block takes one call and no copy.
    const chunkSize = Math.min(BLOCK_BYTES + 1, 1024 + 32 * stored.length);
    return inflateRawSync(stored, { maxOutputLength: maxBytes, chunkSize });
  } catch (error) {
    throw new Damage(`${UNDECODABLE}: ${/** @type {Error} */ (error).message}`);
  }
}

/** No element of Snappy's gives more than 64 bytes for 3. */
const MAX_SNAPPY_GROWTH = 22;

/** @type {Decompress} */
function unsnappy(stored, maxBytes) {
  let at = 0;
  let size = 0;
  for (let scale = 1, byte = 128; byte >= 128 && at < 5; scale *= 128) {
    byte = stored[at++] ?? 0;
    size += (byte & 127) * scale;
  }
  check(size <= Math.min(maxBytes, MAX_SNAPPY_GROWTH * stored.length), UNDECODABLE);
  const plain = Buffer.allocUnsafe(size);
  let filled = 0;
  while (at < stored.length) {
    const tag = stored[at++] ?? 0;
    const kind = tag & 3;
    const rest = tag >> 2;
    // The bytes of a long literal's length, or of a copy's distance.
    const width = kind === 0 ? Math.max(0, rest - 59) : kind === 3 ? 4 : kind;
    let number = 0;
    for (let index = 0; index < width; index++) number |= (stored[at++] ?? 0) << (8 * index);
    if (kind === 0) {
      const length = 1 + (width === 0 ? rest : number >>> 0);
      filled = literal(stored, at, length, plain, filled);
      at += length;
    } else if (kind === 1) filled = repeat(plain, filled, ((rest >> 3) << 8) + number, 4 + (rest & 7));
    else filled = repeat(plain, filled, number, 1 + rest);
  }
  check(at === stored.length && filled === size, UNDECODABLE);
  return plain;
}

const MAX_LZ4_GROWTH = 255;
const LZ4_FRAME = { magic: 0x184d2204, version: 0x40, blockSums: 0x10, size: 0x08, sum: 0x04, bare: 2 ** 31 };
/** The flags for the version and for a dictionary. */
const LZ4_KNOWN_MASK = 0xc1;

/** A bare block. @type {Decompress} */
function unlz4(stored, maxBytes) {
  const plain = Buffer.allocUnsafe(Math.min(maxBytes, MAX_LZ4_GROWTH * stored.length));
  return plain.subarray(0, lz4Block(stored, plain, 0));
}

/** Its optional checksums are passed over. @type {Decompress} */
function unlz4Frame(stored, maxBytes) {
  const plain = Buffer.allocUnsafe(Math.min(maxBytes, MAX_LZ4_GROWTH * stored.length));
  const bytes = Buffer.from(stored.buffer, stored.byteOffset, stored.length);
  let [at, filled] = [0, 0];
  const take = (/** @type {number} */ length) => {
    at += length;
    check(at <= bytes.length, UNDECODABLE);
    return bytes.subarray(at - length, at);
  };
  const [magic, flags] = [take(4).readUInt32LE(), take(3).readUInt8()];
  check(magic === LZ4_FRAME.magic && (flags & LZ4_KNOWN_MASK) === LZ4_FRAME.version, UNDECODABLE);
  if (flags & LZ4_FRAME.size) take(8);
  for (let head = take(4).readUInt32LE(); head !== 0; head = take(4).readUInt32LE()) {
    const block = take(head % LZ4_FRAME.bare);
    filled =
      head < LZ4_FRAME.bare ? lz4Block(block, plain, filled) : literal(block, 0, block.length, plain, filled);
    if (flags & LZ4_FRAME.blockSums) take(4);
  }
  if (flags & LZ4_FRAME.sum) take(4);
  check(at === bytes.length, UNDECODABLE);
  return plain.subarray(0, filled);
}

/** Gives how far `plain` is then filled. @param {Uint8Array} stored @param {Uint8Array} plain @param {number} start */
function lz4Block(stored, plain, start) {
  let [at, filled] = [0, start];
  const lengthFrom = (/** @type {number} */ nibble) => {
    let length = nibble;
    for (let more = nibble === 15 ? 255 : 0; more === 255; length += more) more = stored[at++] ?? 0;
    return length;
  };
  for (;;) {
    const token = stored[at++] ?? 0;
    const length = lengthFrom(token >> 4);
    filled = literal(stored, at, length, plain, filled);
    at += length;
    if (at === stored.length) return filled;
    const distance = (stored[at++] ?? 0) | ((stored[at++] ?? 0) << 8);
    filled = repeat(plain, filled, distance, 4 + lengthFrom(token & 15));
  }
}

/** @param {Uint8Array} stored @param {number} at @param {number} length @param {Uint8Array} plain @param {number} filled */
function literal(stored, at, length, plain, filled) {
  check(at + length <= stored.length && filled + length <= plain.length, UNDECODABLE);
  copyBytes(stored, at, at + length, plain, filled);
  return filled + length;
}

/**
 * A byte at a time, since it may run into what it has just written.
 * @param {Uint8Array} plain @param {number} filled @param {number} distance @param {number} length
 */
function repeat(plain, filled, distance, length) {
  const end = filled + length;
  check(distance > 0 && distance <= filled && end <= plain.length, UNDECODABLE);
  for (let at = filled; at < end; at++) plain[at] = plain[at - distance] ?? 0;
  return end;
}
