import { type FileHandle, open } from "node:fs/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import { promisify } from "node:util";
import { constants, gunzip, gzip } from "node:zlib";
import snappy from "snappyjs";
import { loadCodec } from "../codecs/decompress.js";
import { invariant, LakegateError, present } from "../errors.ts";
import {
  CHUNK,
  CHUNK_METADATA,
  DATA_PAGE,
  FILE,
  MAGIC,
  PAGE,
  ROW_GROUP,
  readLocalFooterBytes,
  trailed,
} from "./footer.ts";
import { decodeLevels, encodeLevels } from "./levels.ts";
import { ELEMENT, PHYSICAL, REPETITION, repetitionOf, type SchemaNode, schemaTree } from "./schema.ts";
import { Decoder, encodeStruct, encodeVarint, I32, I64, type Struct } from "./thrift.ts";
import { markVariant } from "./variant.ts";

// DuckDB writes every nested field as optional, and every binary with its length. This changes a file that it wrote
// (version 1 pages, no page indexes, no bloom filters), and copies the column chunks that stay as they are.

const PLAIN = 0;
const CODEC = { none: 0, snappy: 1, gzip: 2, zstd: 6 } as const;
/** Of a chunk's statistics, the fields that hold bounds. */
const BOUNDS = [1, 2, 5, 6];
const LENGTH_BYTES = 4;
const BYTES_PER_TURN = 256 * 1024;
const COPY_BYTES = 4 * 2 ** 20;

/** What to change, by field id. */
export interface Shape {
  /** The name of each field that must be required. */
  readonly required: ReadonlyMap<number, string>;
  readonly fixedLengths: ReadonlyMap<number, number>;
  /** The fields whose statistics lose their bounds. */
  readonly unbounded: ReadonlySet<number>;
  /** The groups that are variants, by `pathKey`, since they may have no id. Their binaries must be required. */
  readonly variants: ReadonlySet<string>;
}

/** `names` are those of a file's schema, from a column down. */
export function pathKey(names: readonly string[]): string {
  return JSON.stringify(names);
}

/** How one primitive's pages change. */
interface Change {
  readonly isRepeated: boolean;
  /** For each definition level its new one, or the name of the required field that it says is NULL. */
  readonly levels: readonly (number | string)[];
  readonly fixedLength: number | undefined;
}

/** Writes the file at `from` to `to` in another shape, and gives its size. */
export async function reshape(from: string, to: string, shape: Shape, signal: AbortSignal): Promise<number> {
  const footer = new Decoder(present(await readLocalFooterBytes(from), "a footer")).struct();
  const changes = schemaTree(footer.structs(FILE.schema)).children.flatMap((node) => editSchema(node, shape));
  dropBounds(footer, shape.unbounded);
  const source = await open(from);
  try {
    const target = await open(to, "wx");
    try {
      const output = new Output(target);
      await output.write(MAGIC);
      for (const group of footer.structs(FILE.rowGroups)) {
        await writeRowGroup(source, output, group, changes, signal);
      }
      await output.write(trailed(encodeStruct(footer)));
      return output.size;
    } finally {
      await target.close();
    }
  } finally {
    await source.close();
  }
}

class Output {
  size = 0;
  readonly #file: FileHandle;

  constructor(file: FileHandle) {
    this.#file = file;
  }

  async write(...parts: Uint8Array[]): Promise<void> {
    const bytes = Buffer.concat(parts);
    await this.#file.writeFile(bytes);
    this.size += bytes.length;
  }
}

function dropBounds(footer: Struct, ids: ReadonlySet<number>): void {
  const primitives = footer.structs(FILE.schema).filter((element) => !element.number(ELEMENT.childCount));
  for (const group of footer.structs(FILE.rowGroups)) {
    for (const [index, chunk] of group.structs(ROW_GROUP.chunks).entries()) {
      if (!ids.has(primitives[index]?.number(ELEMENT.id) ?? -1)) continue;
      for (const id of BOUNDS) chunk.struct(CHUNK_METADATA)?.struct(CHUNK.statistics)?.fields.delete(id);
    }
  }
}

/** Gives a change for each primitive at or below the node, or undefined for one that stays. */
function editSchema(
  node: SchemaNode,
  shape: Shape,
  above: Omit<Change, "fixedLength"> = { isRepeated: false, levels: [0] },
  parents: readonly string[] = [],
): (Change | undefined)[] {
  const { element, children } = node;
  const [id, repetition] = [element.number(ELEMENT.id) ?? -1, repetitionOf(node)];
  const names = [...parents, element.text(ELEMENT.name) ?? ""];
  const name = repetition === REPETITION.optional ? shape.required.get(id) : undefined;
  const top = above.levels.at(-1) as number;
  let { levels } = above;
  if (name !== undefined) {
    element.setNumber(ELEMENT.repetition, I32, REPETITION.required);
    levels = [...levels.slice(0, -1), name, top];
  } else if (repetition !== REPETITION.required) levels = [...levels, top + 1];
  const own = { isRepeated: above.isRepeated || repetition === REPETITION.repeated, levels };
  if (shape.variants.has(pathKey(names))) return editVariant(node, own, repetition === REPETITION.required);
  if (children.length > 0) return children.flatMap((child) => editSchema(child, shape, own, names));

  const fixedLength = shape.fixedLengths.get(id);
  if (fixedLength === undefined)
    return [levels.at(-1) === levels.length - 1 ? undefined : { ...own, fixedLength }];
  element.setNumber(ELEMENT.physicalType, I32, PHYSICAL.fixed);
  element.setNumber(ELEMENT.length, I32, fixedLength);
  return [{ ...own, fixedLength }];
}

/** Binaries that are NULL stand for a variant that is. */
function editVariant(
  node: SchemaNode,
  { isRepeated, levels }: Omit<Change, "fixedLength">,
  wasRequired: boolean,
): (Change | undefined)[] {
  markVariant(node.element);
  for (const { element } of node.children) element.setNumber(ELEMENT.repetition, I32, REPETITION.required);
  // The one level of its optional binaries becomes that of the group, so their pages stay as they are.
  if (wasRequired) node.element.setNumber(ELEMENT.repetition, I32, REPETITION.optional);
  const isSame = wasRequired && levels.at(-1) === levels.length - 1;
  const [absent, top] = [levels.at(wasRequired ? -1 : -2) as number | string, levels.at(-1) as number];
  const edited = [...levels.slice(0, -1), absent, wasRequired ? top + 1 : top];
  return node.children.map(() =>
    isSame ? undefined : { isRepeated, levels: edited, fixedLength: undefined },
  );
}

async function writeRowGroup(
  source: FileHandle,
  output: Output,
  group: Struct,
  changes: readonly (Change | undefined)[],
  signal: AbortSignal,
): Promise<void> {
  const groupStart = output.size;
  let plainBytes = 0;
  for (const [index, entry] of group.structs(ROW_GROUP.chunks).entries()) {
    const chunk = present(entry.struct(CHUNK_METADATA), "a chunk's metadata");
    const start = chunk.number(CHUNK.dictionaryOffset) ?? numberOf(chunk, CHUNK.dataOffset);
    const length = numberOf(chunk, CHUNK.storedBytes);
    for (const id of [CHUNK.dataOffset, CHUNK.dictionaryOffset]) {
      if (chunk.fields.has(id)) chunk.setNumber(id, I64, numberOf(chunk, id) - start + output.size);
    }
    const change = changes[index];
    if (change) await writePages(await readExactly(source, start, length), output, chunk, change, signal);
    else {
      for (let done = 0; done < length; done += COPY_BYTES) {
        await output.write(await readExactly(source, start + done, Math.min(COPY_BYTES, length - done)));
      }
    }
    plainBytes += numberOf(chunk, CHUNK.plainBytes);
  }
  group.setNumber(ROW_GROUP.offset, I64, groupStart);
  group.setNumber(ROW_GROUP.plainBytes, I64, plainBytes);
  group.setNumber(ROW_GROUP.storedBytes, I64, output.size - groupStart);
}

async function writePages(
  stored: Buffer,
  output: Output,
  chunk: Struct,
  change: Change,
  signal: AbortSignal,
): Promise<void> {
  const codec = numberOf(chunk, CHUNK.codec);
  // Node has no zstd compressor before version 22, and a chunk may have a codec of its own.
  const newCodec = codec === CODEC.zstd ? CODEC.gzip : codec;
  const start = output.size;
  let plainBytes = 0;
  for (const pages = new Decoder(stored); pages.offset < stored.length; ) {
    signal.throwIfAborted();
    const header = pages.struct();
    const before = await decompress(
      pages.take(numberOf(header, PAGE.storedBytes)),
      codec,
      numberOf(header, PAGE.plainBytes),
    );
    const isDictionary = header.fields.has(PAGE.dictionary);
    const plain = isDictionary
      ? withoutLengths(before, change.fixedLength)
      : editDataPage(before, present(header.struct(PAGE.data), "a version 1 page"), change);
    const compressed = await compress(plain, newCodec);
    header.setNumber(PAGE.plainBytes, I32, plain.length);
    header.setNumber(PAGE.storedBytes, I32, compressed.length);
    const encoded = encodeStruct(header);
    await output.write(encoded, compressed);
    if (isDictionary) chunk.setNumber(CHUNK.dataOffset, I64, output.size);
    plainBytes += encoded.length + plain.length;
  }
  chunk.setNumber(CHUNK.codec, I32, newCodec);
  chunk.setNumber(CHUNK.plainBytes, I64, plainBytes);
  chunk.setNumber(CHUNK.storedBytes, I64, output.size - start);
  if (change.fixedLength !== undefined) chunk.setNumber(CHUNK.physicalType, I32, PHYSICAL.fixed);
}

/** A page holds its repetition levels, its definition levels and its values. */
function editDataPage(page: Buffer, header: Struct, { isRepeated, levels, fixedLength }: Change): Buffer {
  const endOfLevels = (start: number): number => start + LENGTH_BYTES + page.readUInt32LE(start);
  const definitionsAt = isRepeated ? endOfLevels(0) : 0;
  const valuesAt = levels.length > 1 ? endOfLevels(definitionsAt) : definitionsAt;
  const parts = [page.subarray(0, definitionsAt)];
  if (levels.length > 1) {
    const encoded = page.subarray(definitionsAt + LENGTH_BYTES, valuesAt);
    const count = numberOf(header, DATA_PAGE.valueCount);
    const edited = decodeLevels(encoded, levels.length - 1, count).map((old) => {
      const level = levels[old];
      if (typeof level === "number") return level;
      throw new LakegateError("CONSTRAINT_VIOLATED", `NOT NULL of ${level} fails for a stored row`);
    });
    const highest = levels.at(-1) as number;
    if (highest > 0) parts.push(withLength(encodeLevels(edited, highest)));
  }
  const isPlain = header.number(DATA_PAGE.encoding) === PLAIN;
  return Buffer.concat([
    ...parts,
    withoutLengths(page.subarray(valuesAt), isPlain ? fixedLength : undefined),
  ]);
}

function withoutLengths(values: Buffer, length: number | undefined): Buffer {
  if (length === undefined) return values;
  const bare = Buffer.allocUnsafe(Math.ceil(values.length / (LENGTH_BYTES + length)) * length);
  for (let from = 0, to = 0; from < values.length; from += LENGTH_BYTES + length) {
    if (values.readUInt32LE(from) !== length) {
      throw new LakegateError(
        "CONSTRAINT_VIOLATED",
        `a stored value of a fixed(${length}) has another length`,
      );
    }
    for (let at = 0; at < length; at++) bare[to++] = values[from + LENGTH_BYTES + at] as number;
  }
  return bare;
}

function withLength(bytes: Uint8Array): Buffer {
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeUInt32LE(bytes.length);
  return Buffer.concat([length, bytes]);
}

async function decompress(bytes: Uint8Array, codec: number, plainBytes: number): Promise<Buffer> {
  if (plainBytes === 0) return Buffer.alloc(0);
  if (codec === CODEC.gzip) return promisify(gunzip)(bytes);
  if (codec === CODEC.none) return Buffer.from(bytes);
  const plain = (await loadCodec(codec === CODEC.zstd ? "zstd" : "snappy"))(bytes, plainBytes);
  return Buffer.from(plain.buffer, plain.byteOffset, plain.length);
}

async function compress(bytes: Buffer, codec: number): Promise<Uint8Array> {
  if (codec === CODEC.gzip) return promisify(gzip)(bytes, { level: constants.Z_BEST_SPEED });
  if (codec !== CODEC.snappy) return bytes;
  // One large value makes a large page. Snappy is a length and then parts that look only back, so pieces can be joined.
  const pieces: Uint8Array[] = [Uint8Array.from(encodeVarint(bytes.length))];
  for (let at = 0; at < bytes.length; at += BYTES_PER_TURN) {
    await nextTurn();
    const piece = bytes.subarray(at, at + BYTES_PER_TURN);
    pieces.push(snappy.compress(piece).subarray(encodeVarint(piece.length).length));
  }
  return Buffer.concat(pieces);
}

async function readExactly(file: FileHandle, offset: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, offset);
  invariant(bytesRead === length, "a file holds the chunks that its footer lists");
  return buffer;
}

function numberOf(struct: Struct, id: number): number {
  return present(struct.number(id), "each required field in a file's metadata");
}
