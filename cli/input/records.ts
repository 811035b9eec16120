import { LosslessNumber } from "lossless-json";

/** Bounds the memory that an unclosed quote or a missing line break can take. */
export const MAX_RECORD_CHARACTERS = 64 * 2 ** 20;

/** A CSV field. Unlike a JSON string, it may stand for a value of any type. */
export class Cell {
  readonly text: string;
  readonly isQuoted: boolean;

  constructor(text: string, isQuoted = false) {
    this.text = text;
    this.isQuoted = isQuoted;
  }
}

/** A value as the file spells it, before any type is put on it. */
export type Raw = null | boolean | string | Cell | LosslessNumber | Raw[] | RawObject;
export type RawObject = { [name: string]: Raw };

export interface TextRecord {
  /** From 1. */
  readonly line: number;
  readonly values: readonly (readonly [name: string, value: Raw])[];
}

/** The rows of a text file. `records` starts from the top each time. */
export interface TextSource {
  /** The columns, if the format states them ahead of the rows. */
  readonly header?: readonly string[];
  readonly delimiter?: string;
  records(): AsyncIterable<TextRecord>;
}

export function isObject(raw: Raw): raw is RawObject {
  const isScalar =
    raw === null || typeof raw !== "object" || raw instanceof Cell || raw instanceof LosslessNumber;
  return !isScalar && !Array.isArray(raw);
}

/** Undefined for NULL, arrays and objects. */
export function scalarText(raw: Raw): string | undefined {
  if (raw instanceof Cell) return raw.text;
  return raw === null || Array.isArray(raw) || isObject(raw) ? undefined : String(raw);
}
