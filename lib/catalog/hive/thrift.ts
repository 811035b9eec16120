// Thrift's binary protocol. A value keeps its wire type, so a struct is written back with the fields that we do not know.

export const TYPE = {
  bool: 2,
  byte: 3,
  double: 4,
  i16: 6,
  i32: 8,
  i64: 10,
  string: 11,
  struct: 12,
  map: 13,
  set: 14,
  list: 15,
} as const;
const WIDTHS: Readonly<Record<number, number>> = { 2: 1, 3: 1, 4: 8, 6: 2, 8: 4, 10: 8, 16: 16 };
const VERSION = 0x8001;
const MAX_DEPTH = 32;

export const MESSAGE = { call: 1, reply: 2, exception: 3 } as const;

export type Value =
  /** A number's bytes, or a string's. */
  | { readonly type: number; readonly bytes: Buffer }
  | { readonly type: number; readonly fields: Fields }
  /** A map's items are each key and then its value. */
  | { readonly type: number; readonly itemTypes: readonly number[]; readonly items: readonly Value[] };

export type Fields = Readonly<Record<number, Value | undefined>>;

export interface Message {
  readonly name: string;
  readonly kind: number;
  readonly fields: Fields;
}

export const text = (value: string): Value => ({ type: TYPE.string, bytes: Buffer.from(value) });
export const bool = (value: boolean): Value => ({ type: TYPE.bool, bytes: Buffer.of(Number(value)) });
export const int = (value: number): Value => ({ type: TYPE.i32, bytes: int32(value) });
export const struct = (fields: Fields): Value => ({ type: TYPE.struct, fields });
export const structs = (all: readonly Fields[]): Value => ({
  type: TYPE.list,
  itemTypes: [TYPE.struct],
  items: all.map(struct),
});
export const textMap = (map: Readonly<Record<string, string>>): Value => ({
  type: TYPE.map,
  itemTypes: [TYPE.string, TYPE.string],
  items: Object.entries(map).flat().map(text),
});

export function textOf(value: Value | undefined): string | undefined {
  return value && "bytes" in value ? value.bytes.toString() : undefined;
}

export function intOf(value: Value | undefined): number | undefined {
  return value?.type === TYPE.i32 && "bytes" in value ? value.bytes.readInt32BE() : undefined;
}

export function fieldsOf(value: Value | undefined): Fields {
  return value && "fields" in value ? value.fields : {};
}

export function itemsOf(value: Value | undefined): readonly Value[] {
  return value && "items" in value ? value.items : [];
}

export function textMapOf(value: Value | undefined): Record<string, string> {
  const items = itemsOf(value).map((item) => textOf(item) ?? "");
  return Object.fromEntries(
    items.flatMap((key, index) => (index % 2 === 0 ? [[key, items[index + 1] ?? ""]] : [])),
  );
}

/** A connection has one call at a time, so each has the same number. */
export function encodeMessage({ name, kind, fields }: Message): Buffer {
  return Buffer.concat([
    Buffer.of(VERSION >> 8, VERSION & 0xff, 0, kind),
    ...encode(text(name)),
    int32(0),
    ...encode(struct(fields)),
  ]);
}

function encode(value: Value): Buffer[] {
  if ("bytes" in value)
    return value.type === TYPE.string ? [int32(value.bytes.length), value.bytes] : [value.bytes];
  if ("items" in value)
    return [
      Buffer.from(value.itemTypes),
      int32(value.items.length / value.itemTypes.length),
      ...value.items.flatMap(encode),
    ];
  const fields = Object.entries(value.fields).flatMap(([id, field]) =>
    field ? [Buffer.of(field.type, Number(id) >> 8, Number(id)), ...encode(field)] : [],
  );
  return [...fields, Buffer.of(0)];
}

function int32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(value);
  return bytes;
}

const INCOMPLETE = new Error("the message is incomplete");

/** Undefined while more of it is to come. Throws if the bytes are no message. */
export function decodeMessage(bytes: Buffer): Message | undefined {
  let position = 0;
  const malformed = (): Error => new Error("its answer is not in Thrift's binary protocol");
  const take = (count: number): Buffer => {
    if (count < 0) throw malformed();
    position += count;
    if (position > bytes.length) throw INCOMPLETE;
    return bytes.subarray(position - count, position);
  };
  const read = (type: number, depth: number): Value => {
    const width = type === TYPE.string ? take(4).readInt32BE() : WIDTHS[type];
    if (width !== undefined) return { type, bytes: take(width) };
    if (depth > MAX_DEPTH || type < TYPE.struct || type > TYPE.list) throw malformed();
    if (type === TYPE.struct) {
      const fields: Record<number, Value> = {};
      for (let inner = take(1).readUInt8(); inner !== 0; inner = take(1).readUInt8())
        fields[take(2).readInt16BE()] = read(inner, depth + 1);
      return { type, fields };
    }
    const itemTypes = [...take(type === TYPE.map ? 2 : 1)];
    const items: Value[] = [];
    for (let count = take(4).readInt32BE(); count > 0; count--)
      for (const inner of itemTypes) items.push(read(inner, depth + 1));
    return { type, itemTypes, items };
  };
  try {
    if (take(2).readUInt16BE() !== VERSION) throw malformed();
    const kind = take(2).readUInt8(1);
    const name = textOf(read(TYPE.string, 0)) ?? "";
    take(4);
    return { name, kind, fields: fieldsOf(read(TYPE.struct, 0)) };
  } catch (error) {
    if (error === INCOMPLETE) return undefined;
    throw error;
  }
}
