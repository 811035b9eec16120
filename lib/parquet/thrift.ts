// Thrift's compact protocol, in which Parquet stores its footers and page headers. A struct keeps each field's wire
// type, so what is not edited is written as it was read.

const TRUE = 1;
const FALSE = 2;
const BYTE = 3;
const I16 = 4;
export const I32 = 5;
export const I64 = 6;
const DOUBLE = 7;
const BINARY = 8;
const LIST = 9;
const STRUCT = 12;
const MAX_DEPTH = 32;
const MAX_VARINT_BYTES = 10;

interface List {
  readonly itemType: number;
  readonly items: readonly Item[];
}

/** Integers are exact up to 2^53, which holds every size and count. */
type Item = number | boolean | Uint8Array | List | Struct;

/** Fields by their ids. One that is absent, or of another kind than is asked for, is undefined. */
export class Struct {
  readonly fields = new Map<number, { readonly type: number; readonly value: Item }>();

  number(id: number): number | undefined {
    const value = this.fields.get(id)?.value;
    return typeof value === "number" ? value : undefined;
  }

  isTrue(id: number): boolean {
    return this.fields.get(id)?.value === true;
  }

  bytes(id: number): Uint8Array | undefined {
    const value = this.fields.get(id)?.value;
    return value instanceof Uint8Array ? value : undefined;
  }

  text(id: number): string | undefined {
    const bytes = this.bytes(id);
    return bytes && Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();
  }

  struct(id: number): Struct | undefined {
    const value = this.fields.get(id)?.value;
    return value instanceof Struct ? value : undefined;
  }

  list(id: number): readonly Item[] {
    const field = this.fields.get(id);
    return field?.type === LIST ? (field.value as List).items : [];
  }

  structs(id: number): Struct[] {
    return this.list(id).filter((item) => item instanceof Struct);
  }

  setNumber(id: number, type: typeof I32 | typeof I64, value: number): void {
    this.fields.set(id, { type, value });
  }

  setNumbers(id: number, items: readonly number[]): void {
    this.fields.set(id, { type: LIST, value: { itemType: I32, items } });
  }

  setFlag(id: number, value: boolean): void {
    this.fields.set(id, { type: value ? TRUE : FALSE, value });
  }

  setBytes(id: number, value: Uint8Array): void {
    this.fields.set(id, { type: BINARY, value });
  }

  setStruct(id: number, value: Struct): void {
    this.fields.set(id, { type: STRUCT, value });
  }

  setStructs(id: number, items: readonly Struct[]): void {
    this.fields.set(id, { type: LIST, value: { itemType: STRUCT, items } });
  }

  /** One whose fields can be set without changing this one. */
  copy(): Struct {
    const copy = new Struct();
    for (const [id, field] of this.fields) copy.fields.set(id, field);
    return copy;
  }

  setTexts(id: number, items: readonly Uint8Array[]): void {
    this.fields.set(id, { type: LIST, value: { itemType: BINARY, items } });
  }
}

/** A cursor over bytes. It throws a `RangeError` at bytes that are cut short or make no sense. */
export class Decoder {
  offset: number;
  readonly #bytes: Uint8Array;

  constructor(bytes: Uint8Array, offset = 0) {
    this.#bytes = bytes;
    this.offset = offset;
  }

  /** Of the list in the field `abridged`, only the first item is kept. */
  struct(abridged?: number): Struct {
    return this.#struct(0, true, abridged) as Struct;
  }

  varint(): number {
    let value = 0;
    for (let count = 0, scale = 1; count < MAX_VARINT_BYTES; count++, scale *= 128) {
      const byte = this.#byte();
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new RangeError("a number is too long");
  }

  take(length: number): Uint8Array {
    if (length > this.#bytes.length - this.offset) throw new RangeError("it is cut short");
    this.offset += length;
    return this.#bytes.subarray(this.offset - length, this.offset);
  }

  #byte(): number {
    const byte = this.#bytes[this.offset++];
    if (byte === undefined) throw new RangeError("it is cut short");
    return byte;
  }

  #signed(): number {
    const zigzag = this.varint();
    return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
  }

  #struct(depth: number, keeps: boolean, abridged?: number): Struct | false {
    const struct = keeps && new Struct();
    for (let id = 0, header = this.#byte(); header !== 0; header = this.#byte()) {
      const type = header & 15;
      id = header >> 4 === 0 ? this.#signed() : id + (header >> 4);
      const isFlag = type === TRUE || type === FALSE;
      const value = isFlag ? type === TRUE : this.#item(type, depth + 1, keeps, id === abridged);
      if (struct) struct.fields.set(id, { type, value });
    }
    return struct;
  }

  #item(type: number, depth: number, keeps: boolean, isAbridged: boolean): Item {
    if (depth > MAX_DEPTH) throw new RangeError("it is nested too deeply");
    if (type >= TRUE && type <= BYTE) return this.#byte();
    if (type >= I16 && type <= I64) return this.#signed();
    if (type === DOUBLE) return this.take(8);
    if (type === BINARY) return this.take(this.varint());
    if (type === STRUCT) return this.#struct(depth, keeps);
    if (type !== LIST) throw new RangeError(`it has a field of the unknown type ${type}`);
    const header = this.#byte();
    const count = header >> 4 === 15 ? this.varint() : header >> 4;
    const items: Item[] = [];
    for (let index = 0; index < count; index++) {
      const keepsItem = keeps && (index === 0 || !isAbridged);
      const item = this.#item(header & 15, depth + 1, keepsItem, false);
      if (keepsItem) items.push(item);
    }
    return { itemType: header & 15, items };
  }
}

export function encodeVarint(value: number): number[] {
  return value < 128 ? [value] : [128 + (value % 128), ...encodeVarint(Math.floor(value / 128))];
}

export function encodeStruct(struct: Struct): Uint8Array {
  const bytes: number[] = [];
  const signed = (value: number): number =>
    bytes.push(...encodeVarint(value < 0 ? -2 * value - 1 : 2 * value));

  function write(type: number, value: Item): void {
    if (value instanceof Struct) writeFields(value);
    else if (value instanceof Uint8Array) {
      if (type === BINARY) bytes.push(...encodeVarint(value.length));
      for (const byte of value) bytes.push(byte);
    } else if (typeof value === "object") {
      const { itemType, items } = value;
      bytes.push((Math.min(items.length, 15) << 4) | itemType);
      if (items.length >= 15) bytes.push(...encodeVarint(items.length));
      for (const item of items) write(itemType, item);
    } else if (typeof value === "number") {
      if (type <= BYTE) bytes.push(value);
      else signed(value);
    }
  }

  function writeFields({ fields }: Struct): void {
    let last = 0;
    for (const [id, { type, value }] of [...fields].sort(([left], [right]) => left - right)) {
      const isNear = id > last && id - last <= 15;
      bytes.push(((isNear ? id - last : 0) << 4) | type);
      if (!isNear) signed(id);
      write(type, value);
      last = id;
    }
    bytes.push(0);
  }

  writeFields(struct);
  return Uint8Array.from(bytes);
}
