import { pipeline } from "node:stream";
import { CsvError, parse } from "csv-parse";
import { badFile } from "./file.ts";
import { Cell, lineEndsIn, MAX_RECORD_CHARACTERS } from "./records.ts";

export const TRY_ESCAPE = `if its quotes are written as \\", as Spark does, add --escape '\\'`;

export interface CsvDialect {
  readonly delimiter: string;
  /** Spaces around a field are not part of it. */
  readonly trim: boolean;
  /** Inside quotes, it comes before a quote and before itself. Default: a quote. */
  readonly escape?: string | undefined;
}

export interface CsvRow {
  /** From 1. For a row of several lines, its last. */
  readonly line: number;
  /** An empty field is NULL, and `""` is the empty string. */
  readonly cells: readonly (Cell | null)[];
}

/** Every row, blank ones too, of whatever width. */
export async function* readRows(
  name: string,
  text: AsyncIterable<string>,
  dialect: CsvDialect,
): AsyncGenerator<CsvRow> {
  const { delimiter, trim, escape: mark = '"' } = dialect;
  const notCsv = (cause: string) =>
    badFile(name, `is not CSV: ${cause}${dialect.escape ? "" : `; ${TRY_ESCAPE}`}`);
  const unescaped =
    mark === '"'
      ? "a quote inside a quoted field; write it twice"
      : `a quote or ${mark} inside a quoted field, with no ${mark} before it`;
  const escaped = (field: string): string =>
    (mark === '"' ? field : field.replaceAll(mark, () => mark + mark)).replaceAll('"', () => `${mark}"`);
  const parser = parse({
    delimiter,
    trim,
    escape: mark,
    record_delimiter: ["\r\n", "\n", "\r"],
    raw: true,
    max_record_size: MAX_RECORD_CHARACTERS,
    relax_column_count: true,
    // A quote inside a bare field, as in 5" disk, is text.
    relax_quotes: true,
  });
  let line = 0;
  try {
    // A failure of the source destroys the parser, and so is thrown by the loop.
    for await (const { raw, record } of pipeline(text, parser, () => {})) {
      line += 1 + (raw.includes('"') ? lineEndsIn(record.join()) : 0);
      // The parser tells which fields were quoted only through a callback that makes it ten times slower.
      let at = 0;
      const cells = (record as string[]).map((field) => {
        while (trim && raw[at] === " ") at++;
        const isQuoted = raw[at] === '"';
        const written = isQuoted ? `"${escaped(field)}"` : field;
        if (isQuoted && !raw.startsWith(written, at)) throw notCsv(`line ${line} has ${unescaped}`);
        at = raw.indexOf(delimiter, at + written.length) + 1;
        return isQuoted || field ? new Cell(field, isQuoted) : null;
      });
      yield { line, cells };
    }
  } catch (error) {
    throw error instanceof CsvError ? notCsv(error.message) : error;
  }
}

/** The fields as trimmed text, with "" for an empty one. */
export const textsOf = ({ cells }: CsvRow): string[] => cells.map((cell) => cell?.text.trim() ?? "");

/** Nothing but delimiters and spaces, or a Markdown code fence. */
export function isBlank({ cells }: CsvRow): boolean {
  if (cells.length === 1 && /^```\w*$/.test(cells[0]?.text ?? "")) return true;
  return cells.every((cell) => !cell || (!cell.isQuoted && cell.text.trim() === ""));
}
