import { copyBytes } from "../codecs/copy-bytes.js";
import { assertWithin, LIMITS } from "../config/limits.ts";
import { present } from "../errors.ts";
import { Bytes } from "../transcode/bytes.ts";
import { BASIC, type Key, orderOf, Tally, type Variant, VERSION } from "./encoding.ts";
import { MAX_SHORT_STRING_BYTES, TYPE_ID } from "./primitives.ts";
import type { Reader } from "./reader.ts";

const MAX_SMALL_COUNT = 255;

/** An object or an array. Its head, which comes before its parts, is known only after them. */
interface Container {
  /** Where it begins among the primitives, and where its head lies among the heads. */
  readonly place: number;
  headFrom: number;
  headTo: number;
}

interface Open {
  readonly container: Container;
  /** The size of all that came before its first part. */
  readonly start: number;
  readonly offsets: number[];
  readonly keys: Key[];
}

/** Adds the primitive that lies between these offsets. */
export type AddPrimitive = (builder: Builder, bytes: Buffer, from: number, to: number) => void;

const AS_IT_IS: AddPrimitive = (builder, bytes, from, to) => builder.primitive(bytes, from, to);

/** Encodes variants, one after the other, from their parts in order. The same parts give the same bytes. */
export class Builder {
  readonly #primitives = new Bytes();
  readonly #heads = new Bytes();
  #containers: Container[] = [];
  #open: Open[] = [];
  #ids = new Map<Key, number>();
  #tally = new Tally();
  #nextKey: Key | undefined;

  /** The one value that `add` adds. */
  build(add: () => void): Variant {
    this.#primitives.length = 0;
    this.#heads.length = 0;
    this.#containers = [];
    this.#open = [];
    if (this.#ids.size > 0) this.#ids = new Map();
    this.#tally = new Tally();
    this.#nextKey = undefined;
    add();
    return { metadata: this.#metadata(), value: this.#value() };
  }

  /** For a value that no table holds yet. */
  buildNew(add: () => void): Variant {
    const variant = this.build(add);
    const size = Math.max(variant.metadata.length, variant.value.length);
    assertWithin(size, LIMITS.variantBytes, "bytes in one variant");
    return variant;
  }

  /** Of the member that is added next, if one is. */
  key(key: Key): void {
    this.#nextKey = key;
  }

  /** In its encoding, header included. */
  primitive(bytes: Uint8Array, from = 0, to = bytes.length): void {
    this.#beginPart();
    this.#primitives.append(bytes, from, to);
  }

  /** From its UTF-8. */
  string(bytes: Uint8Array, from = 0, to = bytes.length): void {
    this.#beginPart();
    const isShort = to - from <= MAX_SHORT_STRING_BYTES;
    this.#primitives.push(isShort ? ((to - from) << 2) | BASIC.shortString : TYPE_ID.string << 2);
    if (!isShort) this.#primitives.pushInt32(to - from);
    this.#primitives.append(bytes, from, to);
  }

  /** As `writeWhole` would, for one that fits 32 bits. */
  smallWhole(value: number): void {
    this.#beginPart();
    const size = value < 0 ? ~value : value;
    const width = size < 2 ** 7 ? 1 : size < 2 ** 15 ? 2 : 4;
    this.#primitives.push((width === 1 ? TYPE_ID.byte : width === 2 ? TYPE_ID.short : TYPE_ID.int) << 2);
    pushNumber(this.#primitives, value, width);
  }

  /** As `writeDecimal` would, for at most nine digits. */
  smallDecimal(unscaled: number, scale: number): void {
    this.#beginPart();
    this.#primitives.push(TYPE_ID.decimal4 << 2);
    this.#primitives.push(scale);
    pushNumber(this.#primitives, unscaled, 4);
  }

  /** Begins an object or an array. */
  open(): void {
    this.#beginPart();
    this.#tally.enter(this.#open.length);
    const container = { place: this.#primitives.length, headFrom: 0, headTo: 0 };
    this.#containers.push(container);
    this.#open.push({ container, start: this.#size(), offsets: [], keys: [] });
  }

  closeArray(): void {
    const open = present(this.#open.pop(), "an open array");
    this.#addHead(open, open.offsets, undefined);
  }

  /** Its values stay in the order in which they came. `twice` refuses a repeated key. */
  closeObject(twice?: (key: Key) => Error): void {
    const open = present(this.#open.pop(), "an open object");
    const { keys, offsets } = open;
    const order = orderOf(keys, twice);
    const sorted = <Item>(items: Item[]): Item[] => order?.map((index) => items[index] as Item) ?? items;
    this.#addHead(
      open,
      sorted(offsets),
      sorted(keys).map((key) => this.#idOf(key)),
    );
  }

  /** Adds the reader's value at this offset, with each object's members in the order of their keys. */
  copy(reader: Reader, at: number, addPrimitive = AS_IT_IS): void {
    const parts = reader.partsAt(at, this.#open.length);
    if (!parts) {
      addPrimitive(this, reader.bytes, at, reader.endOfPrimitive(at));
      return;
    }
    const { keys, starts } = parts;
    this.open();
    for (let index = 0; index < starts.length; index++) {
      this.#nextKey = keys?.[index];
      this.copy(reader, starts[index] as number, addPrimitive);
    }
    if (keys) this.closeObject();
    else this.closeArray();
  }

  #size(): number {
    return this.#primitives.length + this.#heads.length;
  }

  #beginPart(): void {
    const parent = this.#open.at(-1);
    if (!parent) return;
    this.#tally.addParts(1);
    parent.offsets.push(this.#size() - parent.start);
    if (this.#nextKey === undefined) return;
    this.#tally.addKey(this.#nextKey);
    parent.keys.push(this.#nextKey);
    this.#nextKey = undefined;
  }

  #idOf(key: Key): number {
    const id = this.#ids.get(key) ?? this.#ids.size;
    if (id === this.#ids.size) this.#ids.set(key, id);
    return id;
  }

  /** An array has no ids. */
  #addHead({ container, start }: Open, offsets: readonly number[], ids: readonly number[] | undefined): void {
    const [heads, size] = [this.#heads, this.#size() - start];
    const isLarge = offsets.length > MAX_SMALL_COUNT;
    const idWidth = widthOf(this.#ids.size - 1);
    const offsetWidth = widthOf(size);
    const flags = ids
      ? (Number(isLarge) << 6) | ((idWidth - 1) << 4) | BASIC.object
      : (Number(isLarge) << 4) | BASIC.array;
    container.headFrom = heads.length;
    heads.push(flags | ((offsetWidth - 1) << 2));
    pushNumber(heads, offsets.length, isLarge ? 4 : 1);
    if (ids) for (const id of ids) pushNumber(heads, id, idWidth);
    for (const offset of offsets) pushNumber(heads, offset, offsetWidth);
    pushNumber(heads, size, offsetWidth);
    container.headTo = heads.length;
    this.#nextKey = undefined;
  }

  #value(): Buffer {
    const [primitives, value] = [this.#primitives, Buffer.allocUnsafe(this.#size())];
    let [read, written] = [0, 0];
    for (const { place, headFrom, headTo } of this.#containers) {
      copyBytes(primitives.buffer, read, place, value, written);
      written += place - read;
      copyBytes(this.#heads.buffer, headFrom, headTo, value, written);
      written += headTo - headFrom;
      read = place;
    }
    copyBytes(primitives.buffer, read, primitives.length, value, written);
    return value;
  }

  #metadata(): Buffer {
    const keys = [...this.#ids.keys()];
    const text = keys.join("");
    const width = widthOf(Math.max(text.length, keys.length));
    const bytes = Buffer.allocUnsafe(1 + (keys.length + 2) * width + text.length);
    bytes[0] = ((width - 1) << 6) | VERSION;
    let [at, end] = [bytes.writeUIntLE(0, bytes.writeUIntLE(keys.length, 1, width), width), 0];
    for (const key of keys) {
      end += key.length;
      at = bytes.writeUIntLE(end, at, width);
    }
    if (text.length > 0) bytes.write(text, at, "latin1");
    return bytes;
  }
}

function pushNumber(bytes: Bytes, value: number, width: number): void {
  const at = bytes.extend(width);
  for (let index = 0; index < width; index++) bytes.buffer[at + index] = value >> (8 * index);
}

function widthOf(highest: number): number {
  return highest < 2 ** 8 ? 1 : highest < 2 ** 16 ? 2 : highest < 2 ** 24 ? 3 : 4;
}
