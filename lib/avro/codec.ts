import { crc32 } from "node:zlib";
import { check } from "../codecs/damage.js";
import { type Codec, loadCodec } from "../codecs/decompress.js";
import { unsupported } from "../errors.ts";
import { MAX_PIECE_BYTES } from "../transcode/source.ts";
import { CUT_SHORT } from "./cursor.ts";

const CHECKSUM_BYTES = 4;
const CODECS = new Map<string, Codec>([
  ["deflate", "deflate"],
  ["snappy", "snappy"],
  ["zstandard", "zstd"],
]);

/** PyIceberg writes a block for no rows. No codec makes more of it than this. */
export const MAX_EMPTY_BLOCK_BYTES = 20;

/** Gives the rows of a block, which must have some, or throws `Damage`. */
export type BlockDecoder = (stored: Buffer) => Uint8Array;

/** For what a file's header says under `avro.codec`. */
export async function blockDecoderOf(name = "null"): Promise<BlockDecoder> {
  if (name === "null") return (stored) => stored;
  const codec = CODECS.get(name);
  if (!codec) throw unsupported(`the Avro codec ${name.slice(0, 100)}`);
  const decompress = await loadCodec(codec);
  if (codec !== "snappy") return (stored) => decompress(stored, MAX_PIECE_BYTES);
  return (stored) => {
    check(stored.length > CHECKSUM_BYTES, CUT_SHORT);
    const plain = decompress(stored.subarray(0, -CHECKSUM_BYTES), MAX_PIECE_BYTES);
    check(crc32(plain) === stored.readUInt32BE(stored.length - CHECKSUM_BYTES), "a block fails its checksum");
    return plain;
  };
}
