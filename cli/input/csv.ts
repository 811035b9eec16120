import { pipeline } from "node:stream";
import { CsvError, parse } from "csv-parse";
import { badFile, type InputFile } from "./file.ts";
import { Cell, MAX_RECORD_CHARACTERS, readText, type TextSource } from "./records.ts";

const OTHER_DELIMITERS = { ";": "';'", "\t": "tab", "|": "'|'" };

/** RFC 4180 with a header. An empty field is NULL, and `""` is the empty string. */
export async function openCsv(input: InputFile, signal: AbortSignal): Promise<TextSource> {
  const header = await readHeader(input, signal);
  return {
    header,
    async *records() {
      let isHeader = true;
      for await (const { line, cells } of readRows(input, signal)) {
        if (cells.length !== header.length) {
          throw badFile(
            input.name,
            `line ${line} has ${cells.length} fields, but the header has ${header.length}`,
          );
        }
        if (!isHeader)
          yield { line, values: header.map((name, index) => [name, cells[index] ?? null] as const) };
        isHeader = false;
      }
    },
  };
}

async function readHeader(input: InputFile, signal: AbortSignal): Promise<string[]> {
  for await (const { cells } of readRows(input, signal, 1)) {
    const names = cells.map((cell) => cell?.text.trim() ?? "");
    const other = Object.entries(OTHER_DELIMITERS).find(([delimiter]) => names[0]?.includes(delimiter));
    if (other && names.length === 1 && input.delimiter === undefined) {
      throw badFile(input.name, `has no commas in its header; add --delimiter ${other[1]}`);
    }
    if (names.includes("")) throw badFile(input.name, `has no name for column ${names.indexOf("") + 1}`);
    return names;
  }
  throw badFile(input.name, "has no header");
}

async function* readRows(
  input: InputFile,
  signal: AbortSignal,
  limit?: number,
): AsyncGenerator<{ line: number; cells: (Cell | null)[] }> {
  const delimiter = input.delimiter ?? ",";
  const parser = parse({
    delimiter,
    record_delimiter: ["\r\n", "\n", "\r"],
    info: true,
    raw: true,
    max_record_size: MAX_RECORD_CHARACTERS,
    relax_column_count: true,
    skip_empty_lines: true,
    to: limit,
  });
  try {
    // A failure of the source destroys the parser, and so is thrown by the loop.
    for await (const { info, raw, record } of pipeline(readText(input, signal), parser, () => {})) {
      yield { line: info.lines, cells: toCells(record, raw, delimiter) };
    }
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw badFile(
      input.name,
      `is not CSV with ${JSON.stringify(delimiter)} as its --delimiter: ${error.message}`,
    );
  }
}

/** The parser tells which fields were quoted only through a callback that makes it ten times slower. */
function toCells(record: readonly string[], raw: string, delimiter: string): (Cell | null)[] {
  const outline = record.includes("") ? raw.replace(/"[^"]*"/g, '"').split(delimiter) : [];
  return record.map((text, index) => (text !== "" || outline[index]?.includes('"') ? new Cell(text) : null));
}
