import { inflateRawSync } from "node:zlib";
import avro from "avsc";

const MAGIC = Buffer.from("Obj\x01", "latin1");
const SYNC_BYTES = 16;
const headerType = avro.Type.forSchema({ type: "map", values: "bytes" });
const countType = avro.Type.forSchema("int");
const bytesType = avro.Type.forSchema("bytes");

const bigLong = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer: (value: bigint) => Buffer.from(BigInt64Array.of(value).buffer),
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === "bigint",
  compare: (left: bigint, right: bigint) => Number(left - right),
});

const types = new Map<string, avro.Type>();

function typeOf(schema: string): avro.Type {
  const type = types.get(schema) ?? avro.Type.forSchema(JSON.parse(schema), { registry: { long: bigLong } });
  types.set(schema, type);
  return type;
}

// biome-ignore lint/suspicious/noExplicitAny: whatever the file's schema says
export type AvroRecord = any;

export function readAvro(file: Buffer): AvroRecord[] {
  const { value: header, offset: headerEnd } = headerType.decode(file, MAGIC.length);
  const type = typeOf(String(header["avro.schema"]));
  const records = [];
  for (let at = headerEnd + SYNC_BYTES; at < file.length; ) {
    const count = countType.decode(file, at);
    const block = bytesType.decode(file, count.offset);
    const data = String(header["avro.codec"]) === "deflate" ? inflateRawSync(block.value) : block.value;
    for (let index = 0, start = 0; index < count.value; index++) {
      const { value, offset } = type.decode(data, start);
      records.push(value);
      start = offset;
    }
    at = block.offset + SYNC_BYTES;
  }
  return records;
}

/** A file with the header, and so the schema, of `model`. */
export function writeAvroLike(model: Buffer, records: readonly AvroRecord[]): Buffer {
  const { value: header } = headerType.decode(model, MAGIC.length);
  const type = typeOf(String(header["avro.schema"]));
  const sync = Buffer.alloc(SYNC_BYTES, 7);
  return Buffer.concat([
    MAGIC,
    headerType.toBuffer({ ...header, "avro.codec": Buffer.from("null") }),
    sync,
    countType.toBuffer(records.length),
    bytesType.toBuffer(Buffer.concat(records.map((record) => type.toBuffer(record)))),
    sync,
  ]);
}
