import { RoaringBitmap32, roaringLibraryInitialize } from "roaring-wasm";
import { LakegateError } from "../errors.ts";
import { isOrdered } from "./roaring-check.ts";

await roaringLibraryInitialize();

/** Row positions in one file, as a portable 32-bit Roaring bitmap. Plain data with nothing to dispose. */
export type Positions = Uint8Array & { readonly brand: "positions" };

/** Positions are 32-bit, which bounds the rows of a data file that can lose some. */
export const MAX_POSITION = 0xffff_ffff;

function using<Result>(bitmap: RoaringBitmap32, use: (bitmap: RoaringBitmap32) => Result): Result {
  try {
    return use(bitmap);
  } finally {
    bitmap.dispose();
  }
}

function reading<Result>(positions: Uint8Array, use: (bitmap: RoaringBitmap32) => Result): Result {
  return using(new RoaringBitmap32(), (bitmap) => {
    bitmap.deserialize(positions, true);
    return use(bitmap);
  });
}

function serialize(bitmap: RoaringBitmap32): Positions {
  bitmap.optimize();
  return bitmap.serialize(true) as Positions;
}

function combine(
  left: Positions,
  right: Positions,
  operation: "orInPlace" | "andInPlace" | "andNotInPlace",
): Positions {
  return reading(left, (result) => {
    reading(right, (other) => result[operation](other));
    return serialize(result);
  });
}

export function positionsOf(values: Iterable<number>): Positions {
  return using(new RoaringBitmap32(), (bitmap) => {
    bitmap.addMany(values instanceof Uint32Array ? values : Uint32Array.from(values));
    return serialize(bitmap);
  });
}

export const NO_POSITIONS = positionsOf([]);

export function union(left: Positions, right: Positions): Positions {
  return combine(left, right, "orInPlace");
}

export function intersection(left: Positions, right: Positions): Positions {
  return combine(left, right, "andInPlace");
}

export function difference(left: Positions, right: Positions): Positions {
  return combine(left, right, "andNotInPlace");
}

/** Those from `from` up to `to`. */
export function within(positions: Positions, from: number, to: number): Positions {
  return reading(positions, (bitmap) => {
    bitmap.removeRange(0, from);
    bitmap.removeRange(to, MAX_POSITION + 1);
    return serialize(bitmap);
  });
}

export function countOf(positions: Positions): number {
  return positions === NO_POSITIONS ? 0 : reading(positions, (bitmap) => bitmap.size);
}

/** −1 if there is none. */
export function highestOf(positions: Positions): number {
  return reading(positions, (bitmap) => (bitmap.isEmpty ? -1 : bitmap.maximum()));
}

/** Its ends, if there are some and they leave no gap. */
export function runOf(positions: Positions): { first: number; last: number } | undefined {
  return reading(positions, (bitmap) => {
    const [first, last] = [bitmap.minimum(), bitmap.maximum()];
    return !bitmap.isEmpty && last - first + 1 === bitmap.size ? { first, last } : undefined;
  });
}

/** In ascending order. */
export function toArray(positions: Positions): Uint32Array {
  return reading(positions, (bitmap) => bitmap.toUint32Array());
}

/** Checks bytes from outside. Undefined unless they are exactly one portable 32-bit bitmap. */
export function parsePositions(bytes: Uint8Array): Positions | undefined {
  try {
    return reading(bytes, (bitmap) =>
      bitmap.getSerializationSizeInBytes(true) === bytes.length && isOrdered(bytes)
        ? serialize(bitmap)
        : undefined,
    );
  } catch {
    return undefined;
  }
}

export function tooManyRows(path: string): LakegateError {
  return new LakegateError("LIMIT_EXCEEDED", `${path} has deleted rows past position ${MAX_POSITION}`);
}

/** A 64-bit bitmap is a count, and for each a high half and a 32-bit bitmap. */
export function parsePositions64(bitmap: Uint8Array): Positions | undefined {
  const header = Buffer.from(bitmap.subarray(0, 12)).toString("hex");
  if (bitmap.length === 8 && /^0+$/.test(header)) return NO_POSITIONS;
  return /^010{22}$/.test(header) ? parsePositions(bitmap.subarray(12)) : undefined;
}
