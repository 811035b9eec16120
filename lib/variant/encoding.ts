import { assertWithin, LIMITS } from "../config/limits.ts";
import { LakegateError } from "../errors.ts";

// Parquet's binary encoding of a variant. One value has many: the dictionary, the widths of offsets and the order of
// an object's values are the writer's choice.

/** A variant as a file holds it, when it is not shredded. */
export interface Variant {
  readonly metadata: Buffer;
  readonly value: Buffer;
}

/** A key's UTF-8 bytes, each as one character. Keys then sort as the encoding asks, and no byte is lost. */
export type Key = string;

/** The steps into a variant: keys as plain text, and positions from 0. */
export type Path = readonly (string | number)[];

export const BASIC = { primitive: 0, shortString: 1, object: 2, array: 3 } as const;
export const VARIANT_NULL = Buffer.from([0]);

export const VERSION = 1;

const NOT_ASCII = /\P{ASCII}/u;

export function toKey(text: string): Key {
  return NOT_ASCII.test(text) ? Buffer.from(text).toString("latin1") : text;
}

export function keyText(key: Key): string {
  return NOT_ASCII.test(key) ? Buffer.from(key, "latin1").toString() : key;
}

/** The positions of the keys in their order, or undefined if they are in it. `twice` refuses a repeated one. */
export function orderOf(
  keys: readonly Key[],
  twice: (key: Key) => Error = damagedByKey,
): number[] | undefined {
  let isSorted = true;
  for (let at = 1; at < keys.length && isSorted; at++) isSorted = (keys[at - 1] as Key) < (keys[at] as Key);
  if (isSorted) return undefined;
  return keys
    .map((_, at) => at)
    .sort((left, right) => {
      if (keys[left] === keys[right]) throw twice(keys[left] as Key);
      return (keys[left] as Key) < (keys[right] as Key) ? -1 : 1;
    });
}

function damagedByKey(): Error {
  return damaged("an object has a key twice");
}

export function damaged(problem: string): LakegateError {
  return new LakegateError("TABLE_CORRUPT", `a variant is damaged: ${problem}`);
}

/** Holds one variant to the limits as it is read or written, so that none is written that cannot be read. */
export class Tally {
  #partCount = 0;
  #keyBytes = 0;

  /** For an object or an array that `depth` others enclose. */
  enter(depth: number): void {
    if (depth < LIMITS.variantDepth) return;
    throw new LakegateError(
      "LIMIT_EXCEEDED",
      `a variant is nested deeper than ${LIMITS.variantDepth} levels`,
    );
  }

  addParts(count: number): void {
    this.#partCount += count;
    assertWithin(this.#partCount, LIMITS.variantParts, "or more members and elements in one variant");
  }

  addKey(key: Key): void {
    this.#keyBytes += key.length;
    assertWithin(
      this.#keyBytes,
      LIMITS.variantKeyBytes,
      "or more bytes in the keys of one variant's members",
    );
  }
}
