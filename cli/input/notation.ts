import type { DataType } from "../../lib/table/schema.ts";
import { type DateOrder, plainDate } from "./dates.ts";
import { type DecimalMark, plainNumber } from "./numbers.ts";
import type { InputOptions } from "./options.ts";

/** One way to write numbers or dates. A column keeps to one. */
export interface Notation {
  readonly family: "number" | "date";
  /** The option that chooses it. */
  readonly flag: string;
  /** Undefined if the text is no value in this notation. */
  toPlain(text: string): string | undefined;
}

const numbers = (mark: DecimalMark): Notation => ({
  family: "number",
  flag: `--decimal-mark ${mark}`,
  toPlain: (text) => plainNumber(text, mark),
});

const dates = (order: DateOrder): Notation => ({
  family: "date",
  flag: `--date-order ${order}`,
  toPlain: (text) => plainDate(text, order),
});

export const NOTATIONS = {
  point: numbers("point"),
  comma: numbers("comma"),
  dmy: dates("dmy"),
  mdy: dates("mdy"),
  ymd: dates("ymd"),
};

/** The notations that a column of this type, or of a type yet unknown, may be in. */
export function notationsFor(
  type: DataType | undefined,
  { decimalMark, dateOrder }: InputOptions,
): Notation[] {
  const { point, comma, dmy, mdy } = NOTATIONS;
  const ofNumbers = decimalMark ? [NOTATIONS[decimalMark]] : [point, comma];
  const ofDates = dateOrder ? [NOTATIONS[dateOrder]] : [dmy, mdy];
  if (!type) return [...ofNumbers, ...ofDates];
  if (/^(byte|short|int|long|decimal|float|double)$/.test(type.kind)) return ofNumbers;
  return /^(date|timestamp)/.test(type.kind) ? ofDates : [];
}

/** The ways in which exports say that a number, a date or a truth value is missing. */
export function meansMissing(text: string): boolean {
  return /^(null|none|#?n\/a|na|<na>|nat|\\n)$/i.test(text);
}

/** Whether it reads as a number or a date, which a column's name seldom does. */
export function looksLikeValue(text: string): boolean {
  return /\d/.test(text) && Object.values(NOTATIONS).some((notation) => notation.toPlain(text) !== undefined);
}
