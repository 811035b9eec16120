import { deflateRawSync } from "node:zlib";
import avro from "avsc";
import { type BlockDecoder, blockDecoderOf, MAX_EMPTY_BLOCK_BYTES } from "../../avro/codec.ts";
import { runsOf, sumBy } from "../../collections.ts";
import { LakegateError, messageOf } from "../../errors.ts";
import { corrupt } from "../metadata/lookup.ts";
import { exactLong } from "./avro-long.ts";

// The container is framed here because the library's own is a stream, and cannot reuse encoded records.

const MAGIC = Buffer.from("Obj\x01", "latin1");
const SYNC_BYTES = 16;
const BLOCK_BYTES = 1 << 20;
/** Below this, setting up the compressor costs more than the bytes that it saves. */
const MIN_COMPRESSED_BYTES = 8 << 10;
/** Blocks are many and small, and a compressor with larger tables takes longer to set up than to run. */
const DEFLATE_OPTIONS = { level: 1, windowBits: 14, memLevel: 5 };

const headerType = avro.Type.forSchema({ type: "map", values: "bytes" });
const blockType = avro.Type.forSchema({
  type: "record",
  name: "block",
  fields: [
    { name: "count", type: "long" },
    { name: "data", type: "bytes" },
    { name: "sync", type: { type: "fixed", name: "sync", size: SYNC_BYTES } },
  ],
});

const blockHeadType = avro.Type.forSchema({
  type: "record",
  name: "head",
  fields: [
    { name: "count", type: "long" },
    { name: "length", type: "long" },
  ],
});

export type AvroSchema = string | AvroSchema[] | AvroComplexSchema;

interface AvroComplexSchema {
  type: AvroSchema;
  fields?: AvroField[];
  items?: AvroSchema;
  values?: AvroSchema;
  [attribute: string]: unknown;
}

export interface AvroField {
  name: string;
  type: AvroSchema;
  "field-id"?: number;
  default?: null;
}

export type AvroType = avro.Type;

/** A codec whose longs are bigints, and whose records have the keys that `keyOf` gives their fields. */
export function compileAvro(
  schema: AvroSchema,
  keyOf: (field: AvroField, record: string) => string,
): AvroType {
  const convert = (node: AvroSchema, holder: string): AvroSchema => {
    if (typeof node === "string") return node;
    if (Array.isArray(node)) return node.map((branch) => convert(branch, holder));
    if (node.items) return { type: "array", items: convert(node.items, holder) };
    if (node.values) return { type: "map", values: convert(node.values, holder) };
    if (!node.fields) return node.name === undefined ? convert(node.type, holder) : node;
    const fields = node.fields.map((field) => {
      const name = keyOf(field, holder);
      return { name, type: convert(field.type, name), ...(field.default === null && nullDefault(field)) };
    });
    return { ...node, fields };
  };
  return avro.Type.forSchema(convert(schema, "") as avro.Schema, {
    registry: { long: exactLong },
    wrapUnions: "never",
    omitRecordMethods: true,
  });
}

function nullDefault({ type }: AvroField): { default?: null } {
  return Array.isArray(type) && type[0] === "null" ? { default: null } : {};
}

export interface AvroFile<Row> {
  readonly header: Readonly<Record<string, Buffer | undefined>>;
  /** Decoded as they are taken, once. */
  readonly rows: Iterable<Row>;
}

/** `typeOf` compiles the schema that the file's header holds. */
export async function openAvroFile<Row>(
  file: Uint8Array,
  source: string,
  typeOf: (schemaText: string) => AvroType,
): Promise<AvroFile<Row>> {
  const invalid = (error: unknown): Error =>
    error instanceof LakegateError ? error : corrupt(`${source} is not valid Avro: ${messageOf(error)}`);
  function* checked(rows: Iterable<Row>): Iterable<Row> {
    try {
      yield* rows;
    } catch (error) {
      throw invalid(error);
    }
  }
  try {
    const bytes = Buffer.from(file.buffer, file.byteOffset, file.length);
    if (!bytes.subarray(0, MAGIC.length).equals(MAGIC)) throw new Error("it has no magic number");
    const { value: header, offset } = take(headerType, bytes, MAGIC.length);
    if (offset + SYNC_BYTES > bytes.length) throw new Error("it is cut short");
    const type = typeOf(String(header["avro.schema"]));
    const decode = await blockDecoderOf(header["avro.codec"]?.toString());
    return { header, rows: checked(rowsOf(bytes.subarray(offset), type, decode)) };
  } catch (error) {
    throw invalid(error);
  }
}

/** `bytes` start with the marker that ends each block. */
function* rowsOf<Row>(bytes: Buffer, type: AvroType, decode: BlockDecoder): Iterable<Row> {
  const sync = bytes.subarray(0, SYNC_BYTES);
  for (let position = SYNC_BYTES; position < bytes.length; ) {
    const { value: block, offset } = take(blockType, bytes, position);
    if (!sync.equals(block.sync)) throw new Error("a block has the wrong marker");
    position = offset;
    if (block.count === 0 && block.data.length <= MAX_EMPTY_BLOCK_BYTES) continue;
    const plain = decode(block.data);
    const data = Buffer.from(plain.buffer, plain.byteOffset, plain.length);
    let start = 0;
    for (let index = 0; index < block.count; index++) {
      const row = take(type, data, start);
      yield row.value;
      start = row.offset;
    }
    if (start !== data.length) throw new Error("a block holds more than its rows");
  }
}

function take(type: AvroType, bytes: Buffer, position: number): ReturnType<AvroType["decode"]> {
  const result = type.decode(bytes, position);
  if (result.offset <= position) throw new Error("it is cut short");
  return result;
}

/** Encoded rows, compressed together. */
export interface AvroBlock {
  readonly count: number;
  readonly data: Buffer;
}

export function deflateBlock(count: number, rows: Buffer): AvroBlock {
  return { count, data: deflateRawSync(rows, DEFLATE_OPTIONS) };
}

/** Frames rows that are already encoded, and blocks of `deflateBlock`. `uuid` becomes the marker between blocks. */
export function encodeAvroFile(
  header: Record<string, string>,
  content: readonly (Buffer | AvroBlock)[],
  uuid: string,
): Buffer {
  const sync = Buffer.from(uuid.replaceAll("-", ""), "hex");
  // A block shares its run with nothing, and needs the codec that it was compressed with.
  const weightOf = (part: Buffer | AvroBlock): number => ("count" in part ? Infinity : part.length);
  const compresses = sumBy(content, weightOf) >= MIN_COMPRESSED_BYTES;
  const entries = Object.entries({ ...header, "avro.codec": compresses ? "deflate" : "null" });
  const parts = [
    MAGIC,
    headerType.toBuffer(Object.fromEntries(entries.map(([key, text]) => [key, Buffer.from(text)]))),
    sync,
  ];
  for (const run of runsOf(content, BLOCK_BYTES, weightOf)) {
    const [first] = run;
    const rows = (): Buffer => Buffer.concat(run as Buffer[]);
    const { count, data } =
      first && "count" in first
        ? first
        : compresses
          ? deflateBlock(run.length, rows())
          : { count: run.length, data: rows() };
    parts.push(blockHeadType.toBuffer({ count, length: data.length }), data, sync);
  }
  return Buffer.concat(parts);
}
