import type { Field } from "../../lib/table/schema.ts";
import type { Run } from "../run.ts";
import { countKnown, findLayout, isSkipped, isValue, type Layout, valueColumns } from "./csv-layout.ts";
import { type CsvRow, isBlank, readRows, TRY_ESCAPE, textsOf } from "./csv-rows.ts";
import { readText } from "./decode.ts";
import { badFile, type InputFile } from "./file.ts";
import { looksLikeValue, meansMissing } from "./notation.ts";
import type { TextRecord, TextSource } from "./records.ts";

/** pandas and R give their row labels no name. This is the one that Spark gives them. */
const ROW_LABELS = "_c0";
const TOTAL = /^((grand |sub-?)?totals?|sum|summe|gesamt|totaal|totale)\s*:?$/i;

/** CSV with a header. `known` are the table's columns, which help to find it. */
export async function openCsv(run: Run, input: InputFile, known: readonly Field[]): Promise<TextSource> {
  const { name, options } = input;
  const layout = await findLayout(run, input, known);
  const { header, sample, hasTitle } = layout;
  const names = textsOf(header);
  // With the option, the header is the first row that is left, so the titles must be named too.
  const skipFlag = (line: number | "last") =>
    `--skip-lines ${hasTitle ? `1-${header.line - 1},` : ""}${line}`;
  const doubt = ({ line }: CsvRow, what: string, fix: string): void => {
    if (!options.skipLines)
      throw badFile(name, `line ${line} looks like ${what}; ${fix}, or --skip-lines none if it is not`);
  };
  const [first] = sample;
  if (countKnown(header, known) === 0 && valueColumns(sample).some((at) => isValue(names[at] ?? "")))
    doubt(header, "data", "put a header above it");
  if (first && startsWithUnits(layout)) doubt(first, "units or more headings", `add ${skipFlag(first.line)}`);

  if (hasTitle) run.note(`${name} has its header on line ${header.line}; the lines above it are left out`);
  const isDivided = (row: CsvRow) => !row.cells[0]?.isQuoted && /[,;\t|]/.test(textsOf(row)[0] ?? "");
  const mayBeTitle = names.length === 1 && countKnown(header, known) === 0 && !options.skipLines;
  if (mayBeTitle && sample.length > 1 && sample.every(isDivided) && valueColumns(sample).length === 0)
    run.note(
      `${name} is read as one column; if line ${header.line} is a title, add --skip-lines 1-${header.line}`,
    );
  const top = [header, ...sample].flatMap((row) => row.cells);
  if (top.every((cell) => cell?.isQuoted) && top.some((cell) => !cell?.text) && !options.null?.includes(""))
    run.note(`${name} quotes every field, so "" in text is the empty string; --null "" makes it NULL`);

  if (names[0] === "" && sample.some(({ cells }) => cells[0])) names[0] = ROW_LABELS;
  const width = names.findLastIndex(Boolean) + 1;
  // A column without a name is left out, as long as it has no value either.
  const named = [...names.entries()].filter(([, heading]) => heading !== "");
  const toRecord = ({ line, cells }: CsvRow): TextRecord => {
    const stray = cells.findIndex((cell, at) => !names[at] && cell?.text.trim());
    if (cells.length < width || (width > 1 && stray >= names.length)) {
      const mayBeEscaped =
        !options.escape && cells.some((cell) => cell?.isQuoted && /\\("|$)/.test(cell.text));
      const fix = mayBeEscaped
        ? TRY_ESCAPE
        : `mend it, or name the lines that are no data as in ${skipFlag(line)}`;
      throw badFile(name, `line ${line} has ${cells.length} fields, but the header has ${width}; ${fix}`);
    }
    if (stray >= 0) {
      const fix = `if line ${header.line} is not the header, add --skip-lines 1-${header.line}`;
      throw badFile(name, `has no name for column ${stray + 1}, which line ${line} fills; ${fix}`);
    }
    return { line, values: named.map(([at, heading]) => [heading, cells[at] ?? null] as const) };
  };
  return {
    header: names.filter(Boolean),
    delimiter: layout.delimiter,
    async *records() {
      // A row is held back until it is known not to be the last.
      let held: CsvRow | undefined;
      for await (const row of readRows(name, readText(run, input), layout)) {
        if (!isData(run, input, header, row)) continue;
        if (held) yield toRecord(held);
        held = row;
      }
      if (!held || options.skipLines?.hasLastRow) return;
      if (isTotal(held)) doubt(held, "a row of totals", `add ${skipFlag("last")}`);
      yield toRecord(held);
    },
  };
}

function isData(run: Run, input: InputFile, header: CsvRow, row: CsvRow): boolean {
  const isEmpty = isBlank(row);
  if (row.line <= header.line || isSkipped(input, row) || (isEmpty && row.cells.length === 1)) return false;
  const isRepeat =
    header.cells.length > 1 && header.cells.every((cell, at) => cell?.text === row.cells[at]?.text);
  if (input.options.skipLines || !(isEmpty || isRepeat)) return true;
  const what = isEmpty
    ? "has rows of bare delimiters, which are left out; --skip-lines none keeps them"
    : "repeats its header, which is read once";
  run.note(`${input.name} ${what}`);
  return false;
}

/** The first row below the header has words where those after it have numbers or dates. */
function startsWithUnits({ header, sample: [first, ...rest] }: Layout): boolean {
  if (!first || rest.length < 2 || header.cells.length === 1 || textsOf(header).includes("", 1)) return false;
  const texts = textsOf(first);
  const words = valueColumns(rest).filter((at) => texts[at] && !meansMissing(texts[at])).length;
  return !texts.some(looksLikeValue) && (words > 1 || words === texts.filter(Boolean).length) && words > 0;
}

/** A label, and then only numbers. */
function isTotal(row: CsvRow): boolean {
  const [label = "", ...others] = textsOf(row).filter(Boolean);
  return TOTAL.test(label) && others.length > 0 && others.every(looksLikeValue);
}
