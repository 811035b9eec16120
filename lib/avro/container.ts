import { check, Damage } from "../codecs/damage.js";
import { type LocalFile, MAX_PIECE_BYTES } from "../transcode/source.ts";
import { blockDecoderOf, MAX_EMPTY_BLOCK_BYTES } from "./codec.ts";
import { CUT_SHORT, Cursor } from "./cursor.ts";

const MAGIC = Buffer.from("Obj\x01", "latin1");
const SYNC_BYTES = 16;
/** Holds a block's two numbers. */
const BLOCK_HEAD_BYTES = 20;
const FIRST_READ_BYTES = 16 * 1024;
const MAX_HEADER_BYTES = 64 * 2 ** 20;

export interface Block {
  readonly rowCount: number;
  rows(): Uint8Array;
}

export interface Container {
  readonly properties: ReadonlyMap<string, string>;
  /** A block that is not asked for its rows costs only two short reads. */
  blocks(): Iterable<Block>;
}

export async function openContainer(file: LocalFile): Promise<Container> {
  const { properties, sync, end } = readHeader(file);
  const decode = await blockDecoderOf(properties.get("avro.codec"));
  function* blocks(): Iterable<Block> {
    for (let offset = end; offset < file.sizeBytes; ) {
      const head = new Cursor(file.read(offset, Math.min(BLOCK_HEAD_BYTES, file.sizeBytes - offset)));
      const [rowCount, length] = [head.int(), head.int()];
      const start = offset + head.at;
      check(rowCount >= 0 && length >= 0, "a block has an impossible size");
      offset = start + length + SYNC_BYTES;
      check(offset <= file.sizeBytes, CUT_SHORT);
      check(sync.equals(file.read(start + length, SYNC_BYTES)), "a block has the wrong marker");
      check(length <= MAX_PIECE_BYTES, "a block is over 256 MiB");
      check(rowCount > 0 || length <= MAX_EMPTY_BLOCK_BYTES, "a block holds more than its rows");
      if (rowCount > 0) yield { rowCount, rows: () => decode(file.read(start, length)) };
    }
  }
  return { properties, blocks };
}

/** Nothing states the header's length, so it is read again with more bytes until it fits. */
export function readHeader(file: LocalFile): { properties: Map<string, string>; sync: Buffer; end: number } {
  for (let length = FIRST_READ_BYTES; ; length *= 8) {
    const bytes = file.read(0, Math.min(length, file.sizeBytes));
    check(bytes.subarray(0, MAGIC.length).equals(MAGIC), "it has no magic number");
    const cursor = new Cursor(bytes);
    cursor.skip(MAGIC.length);
    try {
      const properties = new Map<string, string>();
      for (let left = cursor.itemCount(); left > 0; left = left - 1 || cursor.itemCount())
        properties.set(String(cursor.sized()), String(cursor.sized()));
      return { properties, sync: bytes.subarray(cursor.skip(SYNC_BYTES), cursor.at), end: cursor.at };
    } catch (error) {
      const mayGoOn = error instanceof Damage && error.message === CUT_SHORT;
      if (!mayGoOn || length >= Math.min(file.sizeBytes, MAX_HEADER_BYTES)) throw error;
    }
  }
}
