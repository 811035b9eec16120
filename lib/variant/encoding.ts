import { assertWithin, LIMITS } from "../config/limits.ts";
import { LakegateError, unsupported } from "../errors.ts";

// Parquet's binary encoding of a variant. One value has many: the dictionary, the widths of offsets and the order of
// an object's values are the writer's choice.

/** A variant as a file holds it, when it is not shredded. */
export interface Variant {
  readonly metadata: Buffer;
  readonly value: Buffer;
}

/** A variant taken apart. A primitive stays in its encoding, header included, so it cannot change. */
export type Tree = Buffer | Tree[] | Map<Key, Tree>;

/** A key's UTF-8 bytes, each as one character. Keys then sort as the encoding asks, and no byte is lost. */
export type Key = string;

/** The steps into a variant: keys as plain text, and positions from 0. */
export type Path = readonly (string | number)[];

export const BASIC = { primitive: 0, shortString: 1, object: 2, array: 3 } as const;
export const VARIANT_NULL = Buffer.from([0]);

const VERSION = 1;
/** By primitive type, the bytes after the header. Binary and string state theirs in four. */
const SIZED = -1;
const PRIMITIVE_BYTES = [0, 0, 0, 1, 2, 4, 8, 8, 5, 9, 17, 4, 8, 8, 4, SIZED, SIZED, 8, 8, 8, 16];
const MAX_SMALL_COUNT = 255;
const NOT_ASCII = /\P{ASCII}/u;

export function toKey(text: string): Key {
  return NOT_ASCII.test(text) ? Buffer.from(text).toString("latin1") : text;
}

export function keyText(key: Key): string {
  return NOT_ASCII.test(key) ? Buffer.from(key, "latin1").toString() : key;
}

export function sortedEntries(object: ReadonlyMap<Key, Tree>): Iterable<[Key, Tree]> {
  let last: Key | undefined;
  for (const key of object.keys()) {
    if (last !== undefined && key < last)
      return [...object].sort((left, right) => (left[0] < right[0] ? -1 : 1));
    last = key;
  }
  return object;
}

export function damaged(problem: string): LakegateError {
  return new LakegateError("TABLE_CORRUPT", `a variant is damaged: ${problem}`);
}

export function assertDepth(depth: number): void {
  if (depth <= LIMITS.variantDepth) return;
  throw new LakegateError("LIMIT_EXCEEDED", `a variant is nested deeper than ${LIMITS.variantDepth} levels`);
}

export function assertPartCount(count: number): void {
  assertWithin(count, LIMITS.variantParts, "or more members and elements in one variant");
}

export function decode({ metadata, value }: Variant): Tree {
  return new Decoder(new Dictionary(metadata), value).tree(0, 0);
}

/** Decodes only what the path leads to. Undefined if there is nothing. */
export function decodeAt({ metadata, value }: Variant, path: Path): Tree | undefined {
  const decoder = new Decoder(new Dictionary(metadata), value);
  let at: number | undefined = 0;
  for (const step of path) {
    at = decoder.child(at, step);
    if (at === undefined) return undefined;
  }
  return decoder.tree(at, 0);
}

function readNumber(bytes: Buffer, at: number, width: number): number {
  if (at + width > bytes.length) throw damaged("it is cut short");
  return width === 1 ? (bytes[at] as number) : bytes.readUIntLE(at, width);
}

/** A variant's metadata. Keys are read when they are asked for. */
export class Dictionary {
  readonly #bytes: Buffer;
  readonly #width: number;
  readonly #count: number;
  readonly #keys = new Map<number, Key>();

  constructor(bytes: Buffer) {
    const header = readNumber(bytes, 0, 1);
    if ((header & 15) !== VERSION) throw unsupported(`variant encoding version ${header & 15}`);
    this.#bytes = bytes;
    this.#width = (header >> 6) + 1;
    this.#count = readNumber(bytes, 1, this.#width);
  }

  key(id: number): Key {
    const known = this.#keys.get(id);
    if (known !== undefined) return known;
    if (id >= this.#count) throw damaged("a key is not in its dictionary");
    const [bytes, width] = [this.#bytes, this.#width];
    const start = 1 + (this.#count + 2) * width;
    const from = start + readNumber(bytes, 1 + (id + 1) * width, width);
    const to = start + readNumber(bytes, 1 + (id + 2) * width, width);
    if (from > to || to > bytes.length) throw damaged("a key lies outside its dictionary");
    const key = bytes.toString("latin1", from, to);
    this.#keys.set(id, key);
    return key;
  }
}

/** Where the parts of an object or an array lie. An array has no ids. */
interface Container {
  readonly count: number;
  readonly idWidth: number;
  readonly offsetWidth: number;
  readonly ids: number;
  readonly offsets: number;
  readonly values: number;
}

export class Decoder {
  readonly #dictionary: Dictionary;
  readonly #bytes: Buffer;
  /** Offsets could lead to one part many times, and a few bytes would then stand for a vast value. */
  #unread: number;
  #partCount = 0;

  constructor(dictionary: Dictionary, value: Buffer) {
    this.#dictionary = dictionary;
    this.#bytes = value;
    this.#unread = value.length;
  }

  /** The value at this offset, which `depth` objects and arrays enclose. */
  tree(at: number, depth: number): Tree {
    const header = readNumber(this.#bytes, at, 1);
    if ((header & 3) < BASIC.object) {
      const end = at + 1 + this.#payloadBytes(at, header);
      this.#take(at, end);
      return this.#bytes.subarray(at, end);
    }
    assertDepth(depth + 1);
    const container = this.#container(at, header);
    this.#take(at, container.values);
    this.#partCount += container.count;
    assertPartCount(this.#partCount);
    const parts: Tree[] = [];
    for (let index = 0; index < container.count; index++)
      parts.push(this.tree(this.#valueAt(container, index), depth + 1));
    if ((header & 3) === BASIC.array) return parts;
    const object = new Map<Key, Tree>();
    for (const [index, part] of parts.entries()) object.set(this.#keyAt(container, index), part);
    if (object.size < parts.length) throw damaged("an object has a key twice");
    return object;
  }

  /** The offset of a member or an element of the value at `at`. */
  child(at: number, step: string | number): number | undefined {
    const header = readNumber(this.#bytes, at, 1);
    if ((header & 3) !== (typeof step === "number" ? BASIC.array : BASIC.object)) return undefined;
    const container = this.#container(at, header);
    if (typeof step === "number") return step < container.count ? this.#valueAt(container, step) : undefined;
    const key = toKey(step);
    // Not by halving: Spark sorts keys by their UTF-16 units, where the encoding says bytes.
    for (let index = 0; index < container.count; index++)
      if (this.#keyAt(container, index) === key) return this.#valueAt(container, index);
    return undefined;
  }

  #payloadBytes(at: number, header: number): number {
    if ((header & 3) === BASIC.shortString) return header >> 2;
    const size = PRIMITIVE_BYTES[header >> 2];
    if (size === undefined) throw unsupported(`variant primitive type ${header >> 2}`);
    return size === SIZED ? 4 + readNumber(this.#bytes, at + 1, 4) : size;
  }

  #container(at: number, header: number): Container {
    const isObject = (header & 3) === BASIC.object;
    const countWidth = header & (isObject ? 64 : 16) ? 4 : 1;
    const count = readNumber(this.#bytes, at + 1, countWidth);
    const [idWidth, offsetWidth] = [isObject ? ((header >> 4) & 3) + 1 : 0, ((header >> 2) & 3) + 1];
    const ids = at + 1 + countWidth;
    const offsets = ids + count * idWidth;
    return { count, idWidth, offsetWidth, ids, offsets, values: offsets + (count + 1) * offsetWidth };
  }

  #keyAt({ ids, idWidth }: Container, index: number): Key {
    return this.#dictionary.key(readNumber(this.#bytes, ids + index * idWidth, idWidth));
  }

  #valueAt({ offsets, offsetWidth, values }: Container, index: number): number {
    return values + readNumber(this.#bytes, offsets + index * offsetWidth, offsetWidth);
  }

  #take(from: number, to: number): void {
    if (to > this.#bytes.length) throw damaged("it is cut short");
    this.#unread -= to - from;
    if (this.#unread < 0) throw damaged("its parts overlap");
  }
}

/** Equal trees give equal bytes: keys get their ids in the order in which a walk by key meets them. */
export function encode(tree: Tree): Variant {
  const ids = new Map<Key, number>();
  const pieces: Buffer[] = [];

  /** Gives the size of what it adds. */
  function add(node: Tree): number {
    const place = pieces.push(node instanceof Buffer ? node : VARIANT_NULL) - 1;
    if (node instanceof Buffer) return node.length;
    const [ownIds, offsets]: [number[], number[]] = [[], [0]];
    let size = 0;
    for (const [key, part] of node instanceof Map ? sortedEntries(node) : (node as Tree[]).entries()) {
      if (typeof key === "string") {
        if (!ids.has(key)) ids.set(key, ids.size);
        ownIds.push(ids.get(key) as number);
      }
      size += add(part);
      offsets.push(size);
    }
    const head = headOf(node instanceof Map ? ownIds : undefined, offsets);
    pieces[place] = head;
    return head.length + size;
  }

  const size = add(tree);
  return { metadata: metadataOf([...ids.keys()]), value: Buffer.concat(pieces, size) };
}

/** What an object, or with no ids an array, has before its values. */
function headOf(ids: readonly number[] | undefined, offsets: readonly number[]): Buffer {
  const count = offsets.length - 1;
  const isLarge = count > MAX_SMALL_COUNT;
  const idWidth = ids ? widthOf(ids.reduce((highest, id) => Math.max(highest, id), 0)) : 0;
  const offsetWidth = widthOf(offsets[count] as number);
  const head = Buffer.allocUnsafe((isLarge ? 5 : 2) + count * idWidth + (count + 1) * offsetWidth);
  const flags = ids
    ? (Number(isLarge) << 6) | ((idWidth - 1) << 4) | BASIC.object
    : (Number(isLarge) << 4) | BASIC.array;
  head[0] = flags | ((offsetWidth - 1) << 2);
  let at = head.writeUIntLE(count, 1, isLarge ? 4 : 1);
  for (const id of ids ?? []) at = head.writeUIntLE(id, at, idWidth);
  for (const offset of offsets) at = head.writeUIntLE(offset, at, offsetWidth);
  return head;
}

function metadataOf(keys: readonly Key[]): Buffer {
  const text = keys.join("");
  const width = widthOf(Math.max(text.length, keys.length));
  const bytes = Buffer.allocUnsafe(1 + (keys.length + 2) * width + text.length);
  bytes[0] = ((width - 1) << 6) | VERSION;
  let [at, end] = [bytes.writeUIntLE(0, bytes.writeUIntLE(keys.length, 1, width), width), 0];
  for (const key of keys) {
    end += key.length;
    at = bytes.writeUIntLE(end, at, width);
  }
  bytes.write(text, at, "latin1");
  return bytes;
}

function widthOf(highest: number): number {
  return highest < 2 ** 8 ? 1 : highest < 2 ** 16 ? 2 : highest < 2 ** 24 ? 3 : 4;
}
