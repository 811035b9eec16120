import { inflateRawSync } from "node:zlib";
import { messageOf } from "../errors.ts";
import { copyBytes } from "./bytes.ts";
import { check, Damage } from "./source.ts";

// Neither format has a checksum over its data, so a decoder's own checks are all that tells damage. The JavaScript
// libraries for these codecs lack them: they fill what is missing with zeros, or allocate whatever a header states.

export type Codec = "deflate" | "snappy" | "lz4" | "zstd";

/** Gives at most `maxBytes`, or throws `Damage`. */
export type Decompress = (stored: Uint8Array, maxBytes: number) => Uint8Array;

const UNDECODABLE = "a block does not decompress";
/** The usual size of a block, which is tried first where a block does not state its own. */
const BLOCK_BYTES = 256 * 1024;

export async function loadCodec(codec: Codec): Promise<Decompress> {
  if (codec !== "zstd") return { deflate: inflate, snappy: unsnappy, lz4: unlz4 }[codec];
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

function inflate(stored: Uint8Array, maxBytes: number): Uint8Array {
  try {
    // With a byte to spare, a usual block takes one call and no copy.
    const chunkSize = Math.min(BLOCK_BYTES + 1, 1024 + 32 * stored.length);
    return inflateRawSync(stored, { maxOutputLength: maxBytes, chunkSize });
  } catch (error) {
    throw new Damage(`${UNDECODABLE}: ${messageOf(error)}`);
  }
}

/** No element of Snappy's gives more than 64 bytes for 3. */
const MAX_SNAPPY_GROWTH = 22;

function unsnappy(stored: Uint8Array, maxBytes: number): Uint8Array {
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
    const kind = (stored[at] as number) & 3;
    const rest = (stored[at++] as number) >> 2;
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

/** A bare block, without LZ4's frame. */
function unlz4(stored: Uint8Array, maxBytes: number): Uint8Array {
  const plain = Buffer.allocUnsafe(Math.min(maxBytes, MAX_LZ4_GROWTH * stored.length));
  let [at, filled] = [0, 0];
  const lengthFrom = (nibble: number): number => {
    let length = nibble;
    for (let more = nibble === 15 ? 255 : 0; more === 255; length += more) more = stored[at++] ?? 0;
    return length;
  };
  for (;;) {
    const token = stored[at++] ?? 0;
    const length = lengthFrom(token >> 4);
    filled = literal(stored, at, length, plain, filled);
    at += length;
    if (at === stored.length) return plain.subarray(0, filled);
    const distance = (stored[at++] ?? 0) | ((stored[at++] ?? 0) << 8);
    filled = repeat(plain, filled, distance, 4 + lengthFrom(token & 15));
  }
}

function literal(stored: Uint8Array, at: number, length: number, plain: Uint8Array, filled: number): number {
  check(at + length <= stored.length && filled + length <= plain.length, UNDECODABLE);
  copyBytes(stored, at, at + length, plain, filled);
  return filled + length;
}

/** A byte at a time, since it may run into what it has just written. */
function repeat(plain: Uint8Array, filled: number, distance: number, length: number): number {
  const end = filled + length;
  check(distance > 0 && distance <= filled && end <= plain.length, UNDECODABLE);
  for (let at = filled; at < end; at++) plain[at] = plain[at - distance] as number;
  return end;
}
