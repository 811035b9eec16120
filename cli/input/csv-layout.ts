import type { Field } from "../../lib/table/schema.ts";
import type { Run } from "../run.ts";
import { type CsvDialect, type CsvRow, isBlank, readRows, textsOf } from "./csv-rows.ts";
import { readText } from "./decode.ts";
import { badFile, type InputFile } from "./file.ts";
import { matchField } from "./names.ts";
import { looksLikeValue } from "./notation.ts";

const DELIMITERS = [",", ";", "\t", "|"];
const SAMPLE_ROWS = 100;
const MAX_TITLE_ROWS = 30;

/** How a CSV file is laid out, as its first rows tell. */
export interface Layout extends CsvDialect {
  readonly header: CsvRow;
  readonly hasTitle: boolean;
  /** The first rows below the header. */
  readonly sample: readonly CsvRow[];
}

export async function findLayout(run: Run, input: InputFile, known: readonly Field[]): Promise<Layout> {
  let { delimiter, escape: mark, skipLines, trim = false } = input.options;
  // Excel reads a first line such as `sep=;`.
  for await (const text of readText(run, input)) {
    delimiter ??= /^"?sep=(.)"?[\r\n]/i.exec(text)?.[1];
    break;
  }
  const layoutWith = async (dialect: CsvDialect): Promise<Layout> => {
    const rows: CsvRow[] = [];
    for await (const row of readRows(input.name, readText(run, input), dialect)) {
      const isDirective = row.line === 1 && /^sep=.?$/i.test(textsOf(row).join(""));
      if (!isDirective && !isSkipped(input, row) && !isBlank(row) && rows.push(row) === SAMPLE_ROWS) break;
    }
    const at = skipLines ? 0 : findHeader(rows, known);
    const [header, ...sample] = rows.slice(at);
    if (!header) throw badFile(input.name, "has no header");
    // Spaces after every delimiter of the header are the file's style, and not data.
    const others = header.cells.slice(1).filter((cell) => cell !== null);
    const isPadded = others.length > 0 && others.every(({ isQuoted, text }) => !isQuoted && text[0] === " ");
    return isPadded && !dialect.trim
      ? layoutWith({ ...dialect, trim: true })
      : { ...dialect, header, hasTitle: at > 0, sample };
  };
  const tries = await Promise.allSettled(
    (delimiter ? [delimiter] : DELIMITERS).map((each) => layoutWith({ delimiter: each, trim, escape: mark })),
  );
  const merit = ({ header, sample }: Layout): number[] => {
    const width = header.cells.length;
    return [
      countKnown(header, known),
      +(width > 1),
      +sample.every(({ cells }) => cells.length === width),
      width,
    ];
  };
  const compare = (left: Layout, right: Layout): number =>
    merit(right).reduce((order, value, at) => order || value - (merit(left)[at] ?? 0), 0);
  const [best, next] = tries.flatMap((each) => (each.status === "fulfilled" ? each.value : [])).sort(compare);
  const failure = tries.find((each) => each.status === "rejected");
  // One column that holds another delimiter is a misreading of a file whose quoting is broken.
  if (!best || (failure && [best.header, ...best.sample].every(({ cells }) => cells.length === 1)))
    throw failure?.reason;
  if (!next || best.header.cells.length === 1 || compare(best, next) !== 0) return best;
  const both = [best, next].map((each) => (each.delimiter === "\t" ? "tab" : `"${each.delimiter}"`));
  throw badFile(input.name, `has both ${both.join(" and ")} between its fields; choose with --delimiter`);
}

export function isSkipped({ options }: InputFile, { line }: CsvRow): boolean {
  return options.skipLines?.ranges.some(([first, last]) => first <= line && line <= last) ?? false;
}

/** The first row, unless a fuller one below it is shown to be the header. */
function findHeader(rows: readonly CsvRow[], known: readonly Field[]): number {
  const top = rows.slice(0, MAX_TITLE_ROWS);
  const widthOf = (row: CsvRow): number => textsOf(row).filter(Boolean).length;
  const isComment = (row: CsvRow): boolean => /^(# |#$|\/\/)/.test(row.cells[0]?.text ?? "");
  const isTitle = (row: CsvRow): boolean => textsOf(row).slice(1).join("") === "";
  const found = top.findIndex((row, at) => {
    const [above, width, matches] = [top.slice(0, at), widthOf(row), countKnown(row, known)];
    const isLesser = (other: CsvRow): boolean =>
      (widthOf(other) < width || (isComment(other) && width > 1)) &&
      countKnown(other, known) < Math.max(matches, 1);
    if (at === 0 || isComment(row) || textsOf(row).some(isValue) || !above.every(isLesser)) return false;
    if (matches * 2 > width) return true;
    if (top.slice(at).some((other) => widthOf(other) > width)) return false;
    const isSetApart = (above.at(-1)?.line ?? 0) < row.line - 1 || above.every(isComment);
    return isSetApart || (above.every(isTitle) && valueColumns(rows.slice(at + 1)).length > 0);
  });
  return Math.max(found, 0);
}

/** A year is a common name for a column. */
export const isValue = (text: string): boolean => !/^(19|20)\d\d$/.test(text) && looksLikeValue(text);

/** The places of the columns that hold only numbers or dates in these rows. */
export function valueColumns(rows: readonly CsvRow[]): number[] {
  const table = rows.map(textsOf);
  return [...(table[0] ?? []).keys()].filter((index) => {
    const texts = table.map((row) => row[index] ?? "").filter(Boolean);
    return texts.length > 0 && texts.every(looksLikeValue);
  });
}

export function countKnown(row: CsvRow, known: readonly Field[]): number {
  return textsOf(row).filter((name) => matchField(known, name)).length;
}
