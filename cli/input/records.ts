import { LosslessNumber, stringify } from "lossless-json";
import type { Field } from "../../lib/table/schema.ts";
import type { Run } from "../run.ts";
import type { InputFile } from "./file.ts";

/** Bounds the memory that an unclosed quote or a missing line break can take. */
export const MAX_RECORD_CHARACTERS = 64 * 2 ** 20;
const MAX_QUOTED_CHARACTERS = 60;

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

export interface Reading {
  readonly run: Run;
  readonly input: InputFile;
  readonly source: TextSource;
  /** The table's columns. */
  readonly known: readonly Field[];
  /** Whether other columns are kept, with inferred types. */
  readonly allowsExtra: boolean;
  /** Whether their names must do without spaces and brackets. */
  readonly needsPlainNames?: boolean;
}

export const lineEndsIn = (text: string): number => text.match(/\r\n?|\n/g)?.length ?? 0;

/** A value as a message shows it. */
export function quote(raw: Raw): string {
  const text = stringify(raw) ?? "";
  return text.length > MAX_QUOTED_CHARACTERS ? `${text.slice(0, MAX_QUOTED_CHARACTERS)}...` : text;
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
