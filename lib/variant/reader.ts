import { unsupported } from "../errors.ts";
import {
  BASIC,
  damaged,
  type Key,
  orderOf,
  type Path,
  Tally,
  toKey,
  type Variant,
  VERSION,
} from "./encoding.ts";

/** By primitive type, the bytes after the header. Binary and string state theirs in four. */
const SIZED = -1;
const PRIMITIVE_BYTES = [0, 0, 0, 1, 2, 4, 8, 8, 5, 9, 17, 4, 8, 8, 4, SIZED, SIZED, 8, 8, 8, 16];

function readNumber(bytes: Buffer, at: number, width: number): number {
  if (at + width > bytes.length) throw damaged("it is cut short");
  return width === 1 ? (bytes[at] as number) : bytes.readUIntLE(at, width);
}

/** A variant's metadata. Keys are read when they are asked for. */
export class Dictionary {
  readonly bytes: Buffer;
  readonly #width: number;
  readonly #count: number;
  readonly #keys = new Map<number, Key>();

  constructor(bytes: Buffer) {
    const header = readNumber(bytes, 0, 1);
    if ((header & 15) !== VERSION) throw unsupported(`variant encoding version ${header & 15}`);
    this.bytes = bytes;
    this.#width = (header >> 6) + 1;
    this.#count = readNumber(bytes, 1, this.#width);
    // Keys that overlap could together be far longer than the dictionary.
    for (let id = 0; id < this.#count; id++) {
      const end = this.#startOf(id + 1);
      if (this.#startOf(id) > end || end > bytes.length) throw damaged("a key lies outside its dictionary");
    }
  }

  key(id: number): Key {
    const known = this.#keys.get(id);
    if (known !== undefined) return known;
    if (id >= this.#count) throw damaged("a key is not in its dictionary");
    const key = this.bytes.toString("latin1", this.#startOf(id), this.#startOf(id + 1));
    this.#keys.set(id, key);
    return key;
  }

  #startOf(id: number): number {
    const width = this.#width;
    return 1 + (this.#count + 2) * width + readNumber(this.bytes, 1 + (id + 1) * width, width);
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

/** The offsets of an array's elements, or of an object's members in the order of their keys. */
export interface Parts {
  readonly keys: Key[] | undefined;
  readonly starts: number[];
}

/** Reads a value where it lies, by offsets. Each of its bytes may be read only once. */
export class Reader {
  readonly bytes: Buffer;
  readonly #dictionary: Dictionary;
  readonly #tally = new Tally();
  /** Offsets could lead to one part many times, and a few bytes would then stand for a vast value. */
  #unread: number;

  constructor(dictionary: Dictionary, value: Buffer) {
    this.bytes = value;
    this.#dictionary = dictionary;
    this.#unread = value.length;
  }

  static of({ metadata, value }: Variant): Reader {
    return new Reader(new Dictionary(metadata), value);
  }

  /** To read the value again. */
  afresh(): Reader {
    return new Reader(this.#dictionary, this.bytes);
  }

  kindAt(at: number): "primitive" | "object" | "array" {
    const basic = readNumber(this.bytes, at, 1) & 3;
    return basic === BASIC.object ? "object" : basic === BASIC.array ? "array" : "primitive";
  }

  /** The offset of what the path leads to. Undefined if there is nothing. */
  find(path: Path): number | undefined {
    let at: number | undefined = 0;
    for (const step of path) at = at === undefined ? at : this.#child(at, step);
    return at;
  }

  /** Undefined for a primitive. `depth` objects and arrays enclose it. */
  partsAt(at: number, depth: number): Parts | undefined {
    const kind = this.kindAt(at);
    if (kind === "primitive") return undefined;
    this.#tally.enter(depth);
    const container = this.#container(at);
    const { count } = container;
    this.#take(at, container.values);
    this.#tally.addParts(count);
    // Other readers go by the last offset to take the whole.
    const end = this.#valueAt(container, count);
    if (end > this.bytes.length) throw damaged("it is cut short");
    const starts = new Array<number>(count);
    for (let index = 0; index < count; index++) {
      const start = this.#valueAt(container, index);
      if (start >= end) throw damaged("a part lies outside its object or array");
      starts[index] = start;
    }
    if (kind === "array") return { keys: undefined, starts };
    const keys = new Array<Key>(count);
    for (let index = 0; index < count; index++) {
      keys[index] = this.#keyAt(container, index);
      this.#tally.addKey(keys[index] as Key);
    }
    const order = orderOf(keys);
    if (!order) return { keys, starts };
    return {
      keys: order.map((index) => keys[index] as Key),
      starts: order.map((index) => starts[index] as number),
    };
  }

  endOfPrimitive(at: number): number {
    const header = readNumber(this.bytes, at, 1);
    const size = (header & 3) === BASIC.shortString ? header >> 2 : PRIMITIVE_BYTES[header >> 2];
    if (size === undefined) throw unsupported(`variant primitive type ${header >> 2}`);
    const end = at + 1 + (size === SIZED ? 4 + readNumber(this.bytes, at + 1, 4) : size);
    this.#take(at, end);
    return end;
  }

  #child(at: number, step: string | number): number | undefined {
    if (this.kindAt(at) !== (typeof step === "number" ? "array" : "object")) return undefined;
    const container = this.#container(at);
    if (typeof step === "number") return step < container.count ? this.#valueAt(container, step) : undefined;
    const key = toKey(step);
    // Not by halving: Spark sorts keys by their UTF-16 units, where the encoding says bytes.
    for (let index = 0; index < container.count; index++)
      if (this.#keyAt(container, index) === key) return this.#valueAt(container, index);
    return undefined;
  }

  #container(at: number): Container {
    const header = readNumber(this.bytes, at, 1);
    const isObject = (header & 3) === BASIC.object;
    const countWidth = header & (isObject ? 64 : 16) ? 4 : 1;
    const count = readNumber(this.bytes, at + 1, countWidth);
    const idWidth = isObject ? ((header >> 4) & 3) + 1 : 0;
    const offsetWidth = ((header >> 2) & 3) + 1;
    const ids = at + 1 + countWidth;
    const offsets = ids + count * idWidth;
    return { count, idWidth, offsetWidth, ids, offsets, values: offsets + (count + 1) * offsetWidth };
  }

  #keyAt({ ids, idWidth }: Container, index: number): Key {
    return this.#dictionary.key(readNumber(this.bytes, ids + index * idWidth, idWidth));
  }

  #valueAt({ offsets, offsetWidth, values }: Container, index: number): number {
    return values + readNumber(this.bytes, offsets + index * offsetWidth, offsetWidth);
  }

  #take(from: number, to: number): void {
    if (to > this.bytes.length) throw damaged("it is cut short");
    this.#unread -= to - from;
    if (this.#unread < 0) throw damaged("its parts overlap");
  }
}
