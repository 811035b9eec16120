import {
  DuckDBBlobVector,
  type DuckDBListVector,
  type DuckDBStructVector,
  type DuckDBVector,
} from "@duckdb/node-api";
import { fromDuckDBValue } from "../duckdb/values.ts";
import type { DataType, PrimitiveType } from "../table/schema.ts";
import {
  Decoder,
  Dictionary,
  damaged,
  decode,
  type Key,
  type Tree,
  toKey,
  VARIANT_NULL,
  type Variant,
} from "./encoding.ts";
import { writePrimitive, writeString } from "./primitives.ts";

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
): Tree | undefined {
  if (!membersOf(vector).isItemValid(row)) return undefined;
  const metadata = bytesAt(membersOf(vector).entryVectorAt(shredding.metadata), row);
  if (!metadata) throw damaged("it lacks its metadata");
  return joined(vector, row, shredding, new Dictionary(metadata)) ?? VARIANT_NULL;
}

/** Undefined for a member that the object lacks. */
function joined(
  vector: DuckDBVector,
  row: number,
  { value, typed }: Shredding,
  dictionary: Dictionary,
): Tree | undefined {
  const group = membersOf(vector);
  if (!group.isItemValid(row)) return undefined;
  const bytes = value === undefined ? undefined : bytesAt(group.entryVectorAt(value), row);
  const rest = bytes && new Decoder(dictionary, bytes).tree(0, 0);
  const shredded = typed && typedPart(group.entryVectorAt(typed.position), row, typed, dictionary);
  if (!shredded || !rest) return shredded ?? rest;
  if (!(shredded instanceof Map && rest instanceof Map)) throw damaged("a value is both shredded and not");
  // Where a writer has left a key in both, the shredded one counts.
  for (const [key, member] of shredded) rest.set(key, member);
  return rest;
}

function typedPart(
  vector: DuckDBVector,
  row: number,
  typed: NonNullable<Shredding["typed"]>,
  dictionary: Dictionary,
): Tree | undefined {
  if ("primitive" in typed) return primitiveAt(vector, row, typed.primitive);
  if ("element" in typed)
    return elementsAt(vector, row, (items, at) => joined(items, at, typed.element, dictionary));
  if (!membersOf(vector).isItemValid(row)) return undefined;
  const object = new Map<Key, Tree>();
  for (const [position, [key, shredding]] of typed.members.entries()) {
    const member = joined(membersOf(vector).entryVectorAt(position), row, shredding, dictionary);
    if (member) object.set(toKey(key), member);
  }
  return object;
}

/** A value of any type as a variant: a struct or a map is an object. Undefined for NULL. */
export function treeAt(vector: DuckDBVector, row: number, type: DataType): Tree | undefined {
  switch (type.kind) {
    case "variant": {
      const variant = variantAt(vector, row);
      return variant && decode(variant);
    }
    case "array":
      return elementsAt(vector, row, (items, at) => treeAt(items, at, type.element.type));
    case "struct": {
      const members = membersOf(vector);
      if (!members.isItemValid(row)) return undefined;
      return new Map(
        type.fields.map(({ name, type }, at) => [
          toKey(name),
          treeAt(members.entryVectorAt(at), row, type) ?? VARIANT_NULL,
        ]),
      );
    }
    case "map": {
      const object = new Map<Key, Tree>();
      // Its own getter gives values, not vectors.
      const entries = (Reflect.get(vector, "listVector") as DuckDBListVector).getItemVector(row);
      for (let at = 0; entries && at < entries.itemCount; at++) {
        const key = bytesAt(membersOf(entries).entryVectorAt(0), at)?.toString("latin1") ?? "";
        object.set(key, treeAt(membersOf(entries).entryVectorAt(1), at, type.value.type) ?? VARIANT_NULL);
      }
      return entries ? object : undefined;
    }
    default:
      return primitiveAt(vector, row, type);
  }
}

function elementsAt(
  vector: DuckDBVector,
  row: number,
  read: (items: DuckDBVector, at: number) => Tree | undefined,
): Tree | undefined {
  const items = (vector as DuckDBListVector).getItemVector(row);
  return items
    ? Array.from({ length: items.itemCount }, (_, at) => read(items, at) ?? VARIANT_NULL)
    : undefined;
}

function primitiveAt(vector: DuckDBVector, row: number, type: PrimitiveType): Buffer | undefined {
  if (type.kind === "string") {
    const bytes = bytesAt(vector, row);
    return bytes && writeString(bytes);
  }
  const value = fromDuckDBValue(vector.getItem(row), type);
  return value === null ? undefined : writePrimitive(value, type);
}
