import { check } from "../codecs/damage.js";
import { type Codec, loadCodec } from "../codecs/decompress.js";
import { sumBy } from "../collections.ts";
import { unsupported } from "../errors.ts";
import type { LocalFile, RowRange } from "../transcode/source.ts";
import { Message } from "./message.ts";
import { type Compression, type Extent, Stream } from "./stream.ts";
import { parseTypes, type Types } from "./types.ts";

const POSTSCRIPT = {
  footerBytes: 1,
  codec: 2,
  blockBytes: 3,
  version: 4,
  writerVersion: 6,
  magic: 8000,
} as const;
const FOOTER = {
  stripes: 3,
  types: 4,
  rowCount: 6,
  statistics: 7,
  stride: 8,
  encryption: 10,
  calendar: 11,
} as const;
const STRIPE = { offset: 1, indexBytes: 2, dataBytes: 3, footerBytes: 4, rowCount: 5 } as const;

const MAGIC = "ORC";
const CODECS: Readonly<Record<number, Codec>> = { 1: "deflate", 2: "snappy", 4: "lz4", 5: "zstd" };
const RARE_CODECS: Readonly<Record<number, string>> = { 3: "LZO", 6: "Brotli" };
const PROLEPTIC_CALENDAR = 2;
const DEFAULT_BLOCK_BYTES = 256 * 1024;
/** A block's header has 23 bits for its length. */
const MAX_BLOCK_BYTES = 2 ** 23;
const MAX_METADATA_BYTES = 64 * 2 ** 20;

export interface StripePlace extends RowRange {
  /** Its streams. */
  readonly body: Extent;
  readonly footer: Extent;
}

/** What the end of a file says of all of it. */
export interface Tail extends Types {
  readonly file: LocalFile;
  readonly compression: Compression | undefined;
  readonly stripes: readonly StripePlace[];
  readonly rowCount: number;
  /** The rows that each entry of an index covers. 0 if there is no index. */
  readonly stride: number;
  /** Counts the writers' bugs that were mended. */
  readonly writerVersion: number;
  /** Only Java's writer states one. */
  readonly hasCalendar: boolean;
  readonly isProleptic: boolean;
  /** Encoded, by a column's index. */
  readonly statistics: readonly Uint8Array[];
}

export async function readTail(file: LocalFile): Promise<Tail> {
  const { sizeBytes } = file;
  check(sizeBytes > MAGIC.length && String(file.read(0, MAGIC.length)) === MAGIC, "it has no magic number");
  const postscriptAt = sizeBytes - 1 - file.read(sizeBytes - 1, 1).readUInt8();
  check(postscriptAt >= MAGIC.length, "it is cut short");
  const postscript = new Message(file.read(postscriptAt, sizeBytes - 1 - postscriptAt));
  // Hive 0.11 left the magic number out here.
  const isWhole =
    postscript.has(POSTSCRIPT.footerBytes) && (postscript.text(POSTSCRIPT.magic) ?? MAGIC) === MAGIC;
  const length = postscript.count(POSTSCRIPT.footerBytes);
  check(isWhole && postscriptAt - length >= MAGIC.length, "it does not end in a whole footer");
  const [major = 0, minor = 0] = postscript.counts(POSTSCRIPT.version);
  if (major > 0) throw unsupported(`ORC version ${major}.${minor}`);

  const compression = await compressionOf(postscript);
  const footer = readMessage({ file, compression }, { offset: postscriptAt - length, length });
  if (footer.has(FOOTER.encryption)) throw unsupported("ORC's column encryption");
  const stripes = placesOf(footer.messages(FOOTER.stripes), postscriptAt - length);
  const rowCount = footer.count(FOOTER.rowCount);
  check(rowCount === sumBy(stripes, (stripe) => stripe.rowCount), "its stripes do not add up to its rows");
  return {
    ...parseTypes(footer.messages(FOOTER.types)),
    file,
    compression,
    stripes,
    rowCount,
    stride: footer.count(FOOTER.stride),
    writerVersion: postscript.count(POSTSCRIPT.writerVersion),
    hasCalendar: footer.has(FOOTER.calendar),
    isProleptic: footer.count(FOOTER.calendar) === PROLEPTIC_CALENDAR,
    statistics: footer.bytes(FOOTER.statistics),
  };
}

export function readMessage(
  { file, compression }: Pick<Tail, "file" | "compression">,
  extent: Extent,
): Message {
  const stream = new Stream(file, compression, extent);
  stream.fill(MAX_METADATA_BYTES + 1);
  check(stream.end <= MAX_METADATA_BYTES, "its metadata is too large");
  return new Message(stream.take(stream.end));
}

async function compressionOf(postscript: Message): Promise<Compression | undefined> {
  const number = postscript.count(POSTSCRIPT.codec);
  if (number === 0) return undefined;
  const codec = CODECS[number];
  if (!codec) throw unsupported(`the ORC codec ${RARE_CODECS[number] ?? number}`);
  const blockBytes = postscript.count(POSTSCRIPT.blockBytes) || DEFAULT_BLOCK_BYTES;
  return { decompress: await loadCodec(codec), blockBytes: Math.min(blockBytes, MAX_BLOCK_BYTES) };
}

function placesOf(stripes: readonly Message[], limit: number): StripePlace[] {
  let [start, end] = [0, MAGIC.length];
  return stripes.map((stripe) => {
    const offset = stripe.count(STRIPE.offset);
    const body = { offset, length: stripe.count(STRIPE.indexBytes) + stripe.count(STRIPE.dataBytes) };
    const footer = { offset: offset + body.length, length: stripe.count(STRIPE.footerBytes) };
    check(offset >= end && footer.offset + footer.length <= limit, "a stripe lies outside its place");
    const rowCount = stripe.count(STRIPE.rowCount);
    [start, end] = [start + rowCount, footer.offset + footer.length];
    return { start: start - rowCount, rowCount, body, footer };
  });
}
