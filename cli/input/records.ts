import { createReadStream } from "node:fs";
import { LosslessNumber } from "lossless-json";
import { badFile, type InputFile } from "./file.ts";

/** Bounds the memory that an unclosed quote or a missing line break can take. */
export const MAX_RECORD_CHARACTERS = 64 * 2 ** 20;

/** A CSV field. Unlike a JSON string, it may stand for a value of any type. */
export class Cell {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** A value as the file spells it, before any type is put on it. */
export type Raw = null | boolean | string | Cell | LosslessNumber | Raw[] | RawObject;
export type RawObject = { [name: string]: Raw };

export interface TextRecord {
  /** From 1. For a record of several lines, its last. */
  readonly line: number;
  readonly values: readonly (readonly [name: string, value: Raw])[];
}

/** The rows of a text file. `records` starts from the top each time. */
export interface TextSource {
  /** The columns, if the format states them ahead of the rows. */
  readonly header?: readonly string[];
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

/** The file as text, without a byte-order mark. Bytes that are not UTF-8 are refused, never replaced. */
export async function* readText(
  input: Pick<InputFile, "name" | "path">,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  const decode = (bytes?: Buffer): string => {
    // UTF-16 without a byte-order mark can be valid UTF-8 too, but is full of zero bytes.
    try {
      if (!bytes?.includes(0)) return decoder.decode(bytes, { stream: bytes !== undefined });
    } catch {}
    throw badFile(input.name, "is not UTF-8 text; save it as UTF-8");
  };
  for await (const bytes of createReadStream(input.path, { signal })) yield decode(bytes);
  yield decode();
}
