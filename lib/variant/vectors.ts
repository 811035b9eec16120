import {
  DuckDBBlobVector,
  type DuckDBListVector,
  type DuckDBStructVector,
  type DuckDBVector,
} from "@duckdb/node-api";
import { fromDuckDBValue } from "../duckdb/values.ts";
import type { DataType, PrimitiveType } from "../table/schema.ts";
import type { Builder } from "./builder.ts";
import { damaged, toKey, VARIANT_NULL, type Variant } from "./encoding.ts";
import { writePrimitive } from "./primitives.ts";
import { Dictionary, Reader } from "./reader.ts";

// Variants out of DuckDB's vectors. Members are found by position: DuckDB renames "" and names that differ only in
// case, and a variant's keys may be either.

/** A group of a shredded variant, with the positions of its members. It lacks at most one of them. */
export interface Shredding {
  readonly value?: number | undefined;
  readonly typed?: { readonly position: number } & (
    | { readonly primitive: PrimitiveType }
    | { readonly element: Shredding }
    | { readonly members: readonly (readonly [key: string, shredding: Shredding])[] }
  );
}

/** The outermost group. */
export interface ShreddedVariant extends Shredding {
  readonly metadata: number;
}

function membersOf(vector: DuckDBVector): DuckDBStructVector {
  return vector as DuckDBStructVector;
}

/** Of a binary or a string, which lie alike. A string's own getter would drop a leading byte-order mark. */
export function bytesAt(vector: DuckDBVector, row: number): Buffer | undefined {
  const bytes = DuckDBBlobVector.prototype.getItemBytes.call(vector, row);
  return bytes ? Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length) : undefined;
}

/** Of a vector of `sqlType` of variant. Undefined for NULL. */
export function variantAt(vector: DuckDBVector, row: number): Variant | undefined {
  const parts = membersOf(vector);
  if (!parts.isItemValid(row)) return undefined;
  const [metadata, value] = [bytesAt(parts.entryVectorAt(0), row), bytesAt(parts.entryVectorAt(1), row)];
  if (!metadata || !value) throw damaged("it lacks its metadata or its value");
  return { metadata, value };
}

/** Puts a shredded variant together again. Undefined for NULL. */
export function unshreddedAt(
  vector: DuckDBVector,
  row: number,
  shredding: ShreddedVariant,
  builder: Builder,
): Variant | undefined {
  if (!membersOf(vector).isItemValid(row)) return undefined;
  const metadata = bytesAt(membersOf(vector).entryVectorAt(shredding.metadata), row);
  if (!metadata) throw damaged("it lacks its metadata");
  const dictionary = new Dictionary(metadata);
  return builder.build(() => orNull(builder, addJoined(builder, vector, row, shredding, dictionary)));
}

/** False for a member that the object lacks. */
function addJoined(
  builder: Builder,
  vector: DuckDBVector,
  row: number,
  { value, typed }: Shredding,
  dictionary: Dictionary,
): boolean {
  const group = membersOf(vector);
  if (!group.isItemValid(row)) return false;
  const bytes = value === undefined ? undefined : bytesAt(group.entryVectorAt(value), row);
  const rest = bytes && new Reader(dictionary, bytes);
  const isShredded =
    typed !== undefined &&
    addTyped(builder, group.entryVectorAt(typed.position), row, typed, dictionary, rest);
  if (!rest) return isShredded;
  if (!isShredded) builder.copy(rest, 0);
  else if (!("members" in typed) || rest.kindAt(0) !== "object")
    throw damaged("a value is both shredded and not");
  return true;
}

/** An object also gets the members of `rest`. */
function addTyped(
  builder: Builder,
  vector: DuckDBVector,
  row: number,
  typed: NonNullable<Shredding["typed"]>,
  dictionary: Dictionary,
  rest: Reader | undefined,
): boolean {
  if ("primitive" in typed) return addPrimitive(builder, vector, row, typed.primitive);
  if ("element" in typed)
    return addElements(builder, vector, row, (items, at) =>
      addJoined(builder, items, at, typed.element, dictionary),
    );
  if (!membersOf(vector).isItemValid(row)) return false;
  builder.open();
  for (const [position, [name, shredding]] of typed.members.entries()) {
    builder.key(toKey(name));
    addJoined(builder, membersOf(vector).entryVectorAt(position), row, shredding, dictionary);
  }
  const { keys = [], starts = [] } = rest?.partsAt(0, 0) ?? {};
  // Where a writer has left a shredded key among the rest, its own column counts, even if that says it is missing.
  const shredded = new Set(keys.length > 0 ? typed.members.map(([name]) => toKey(name)) : []);
  for (const [index, key] of keys.entries()) {
    if (!rest || shredded.has(key)) continue;
    builder.key(key);
    builder.copy(rest, starts[index] as number);
  }
  builder.closeObject();
  return true;
}

/** A value of any type as a variant: a struct or a map is an object. Undefined for NULL. */
export function convertedAt(
  vector: DuckDBVector,
  row: number,
  type: DataType,
  builder: Builder,
): Variant | undefined {
  let isThere = false;
  const variant = builder.buildNew(() => {
    isThere = addValue(builder, vector, row, type);
  });
  return isThere ? variant : undefined;
}

/** False for NULL. */
function addValue(builder: Builder, vector: DuckDBVector, row: number, type: DataType): boolean {
  switch (type.kind) {
    case "variant": {
      const variant = variantAt(vector, row);
      if (variant) builder.copy(Reader.of(variant), 0);
      return variant !== undefined;
    }
    case "array":
      return addElements(builder, vector, row, (items, at) =>
        addValue(builder, items, at, type.element.type),
      );
    case "struct": {
      const members = membersOf(vector);
      if (!members.isItemValid(row)) return false;
      builder.open();
      for (const [at, field] of type.fields.entries()) {
        builder.key(toKey(field.name));
        orNull(builder, addValue(builder, members.entryVectorAt(at), row, field.type));
      }
      builder.closeObject();
      return true;
    }
    case "map": {
      // Its own getter gives values, not vectors.
      const entries = (Reflect.get(vector, "listVector") as DuckDBListVector).getItemVector(row);
      if (!entries) return false;
      builder.open();
      for (let at = 0; at < entries.itemCount; at++) {
        builder.key(bytesAt(membersOf(entries).entryVectorAt(0), at)?.toString("latin1") ?? "");
        orNull(builder, addValue(builder, membersOf(entries).entryVectorAt(1), at, type.value.type));
      }
      builder.closeObject();
      return true;
    }
    default:
      return addPrimitive(builder, vector, row, type);
  }
}

function addElements(
  builder: Builder,
  vector: DuckDBVector,
  row: number,
  add: (items: DuckDBVector, at: number) => boolean,
): boolean {
  const items = (vector as DuckDBListVector).getItemVector(row);
  if (!items) return false;
  builder.open();
  for (let at = 0; at < items.itemCount; at++) orNull(builder, add(items, at));
  builder.closeArray();
  return true;
}

function addPrimitive(builder: Builder, vector: DuckDBVector, row: number, type: PrimitiveType): boolean {
  if (type.kind === "string") {
    const bytes = bytesAt(vector, row);
    if (bytes) builder.string(bytes);
    return bytes !== undefined;
  }
  const value = fromDuckDBValue(vector.getItem(row), type);
  if (value !== null) builder.primitive(writePrimitive(value, type));
  return value !== null;
}

function orNull(builder: Builder, isAdded: boolean): void {
  if (!isAdded) builder.primitive(VARIANT_NULL);
}
