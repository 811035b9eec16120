import { type Command, InvalidArgumentError, Option } from "commander";
import { collectList } from "../options.ts";

const FORMATS = ["parquet", "arrow", "csv", "jsonl"] as const;
export type InputFormat = (typeof FORMATS)[number];

export interface LineSet {
  readonly ranges: readonly (readonly [first: number, last: number])[];
  readonly hasLastRow: boolean;
}

/** Each of these settles something that is otherwise told from the file. */
export interface InputOptions {
  readonly inputFormat?: InputFormat;
  readonly encoding?: string;
  readonly delimiter?: string;
  readonly escape?: string;
  readonly skipLines?: LineSet;
  readonly decimalMark?: "point" | "comma";
  readonly dateOrder?: "dmy" | "mdy" | "ymd";
  readonly null?: readonly string[];
  readonly text?: readonly string[];
  readonly trim?: boolean;
  readonly ignoreExtraColumns?: boolean;
}

export const encodingOption = () =>
  new Option(
    "--encoding <name>",
    "of text that is not UTF-8 and has no byte-order mark, such as windows-1252",
  ).argParser(parseEncoding);

export const TEXT_OPTIONS = [
  encodingOption(),
  new Option("--delimiter <character>", "between CSV fields: a character, or `tab`").argParser(
    parseDelimiter,
  ),
  new Option("--escape <character>", "before a quote in a quoted CSV field (default: a quote)").argParser(
    parseEscape,
  ),
  new Option("--skip-lines <lines>", "CSV lines that are no data: 1-3,last or `none`").argParser(parseLines),
  new Option("--decimal-mark <mark>", "which of 1.5 and 1,5 is one and a half").choices(["point", "comma"]),
  new Option("--date-order <order>", "how to read 03/04/2026").choices(["dmy", "mdy", "ymd"]),
  new Option("--null <text>", "a value that means NULL (repeatable)").argParser(
    (text, earlier: string[] = []) => [...earlier, text],
  ),
  new Option("--text <column>", "a new column that stays text (repeatable)").argParser(collectList),
  new Option("--trim", "drop the spaces around CSV text that is not in quotes"),
  new Option("--ignore-extra-columns", "leave out the columns of a text file that the table lacks"),
];

export function addInputOptions(command: Command): Command {
  const format = new Option("--input-format <format>", "default: by the file's content and name").choices(
    FORMATS,
  );
  for (const option of [format, ...TEXT_OPTIONS]) command.addOption(option.helpGroup("Input options:"));
  return command;
}

function parseEncoding(text: string): string {
  try {
    return new TextDecoder(text).encoding;
  } catch {
    throw new InvalidArgumentError("Give a name such as utf-8, utf-16le, windows-1252 or shift_jis.");
  }
}

function parseDelimiter(text: string): string {
  if (text === "tab" || text === "\\t") return "\t";
  if (/^[\t !#-~]$/.test(text)) return text;
  throw new InvalidArgumentError("Give one ASCII character, or `tab`.");
}

function parseEscape(text: string): string {
  if (/^[!-~]$/.test(text)) return text;
  throw new InvalidArgumentError("Give one ASCII character, such as '\\'.");
}

export function parseLines(text: string): LineSet {
  const items = text === "none" ? [] : text.split(",").map((item) => item.trim());
  const ranges = items
    .filter((item) => item !== "last")
    .map((item) => {
      const [, first, last = first] = /^([1-9]\d*)(?:-(\d+))?$/.exec(item) ?? [];
      if (Number(first) <= Number(last)) return [Number(first), Number(last)] as const;
      throw new InvalidArgumentError("Write it as 1-3,7,last or as none.");
    });
  return { ranges, hasLastRow: items.includes("last") };
}
