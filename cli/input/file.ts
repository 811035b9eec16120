import { createReadStream, createWriteStream } from "node:fs";
import { open, stat } from "node:fs/promises";
import { extname } from "node:path";
import { pipeline } from "node:stream/promises";
import { type Command, InvalidArgumentError, Option } from "commander";
import { LakegateError, messageOf } from "../../lib/errors.ts";
import type { Run } from "../run.ts";

const FORMATS = ["parquet", "arrow", "csv", "jsonl"] as const;
export type InputFormat = (typeof FORMATS)[number];

const BY_EXTENSION: Record<string, InputFormat> = {
  ".parquet": "parquet",
  ".arrow": "arrow",
  ".arrows": "arrow",
  ".feather": "arrow",
  ".csv": "csv",
  ".tsv": "csv",
  ".jsonl": "jsonl",
  ".ndjson": "jsonl",
  ".json": "jsonl",
};

export interface InputOptions {
  readonly inputFormat?: InputFormat;
  readonly delimiter?: string;
}

/** A regular local file, which can be read more than once. */
export interface InputFile {
  /** What the user calls it. */
  readonly name: string;
  readonly path: string;
  readonly format: InputFormat;
  readonly delimiter: string | undefined;
}

export function addInputOptions(command: Command): Command {
  const options = [
    new Option("--input-format <format>", "default: by the file's content and name").choices(FORMATS),
    new Option("--delimiter <character>", "between CSV fields: a character, or `tab`").argParser(
      parseDelimiter,
    ),
  ];
  for (const option of options) command.addOption(option.helpGroup("Input options:"));
  return command;
}

export function badFile(name: string, cause: string): LakegateError {
  return new LakegateError("BAD_FILE", `${name} ${cause}`);
}

export async function openInput(run: Run, argument: string, options: InputOptions): Promise<InputFile> {
  const { name, path } = await localFile(run, argument);
  const extension = extname(argument).toLowerCase();
  const format = options.inputFormat ?? (await detectFormat(name, path, BY_EXTENSION[extension]));
  return { name, path, format, delimiter: options.delimiter ?? (extension === ".tsv" ? "\t" : undefined) };
}

/** `-` is standard input. A pipe is copied to a file, so that it can be checked first and resent later. */
export async function localFile(run: Run, argument: string): Promise<{ name: string; path: string }> {
  const name = argument === "-" ? "standard input" : argument;
  if (argument !== "-") {
    const found = await stat(argument).catch((error: NodeJS.ErrnoException) => {
      throw badFile(name, error.code === "ENOENT" ? "does not exist" : `cannot be read: ${messageOf(error)}`);
    });
    if (found.isDirectory()) throw badFile(name, "is a folder; give one file");
    if (found.isFile()) return { name, path: argument };
  }
  const path = await run.scratchPath();
  const source = argument === "-" ? process.stdin : createReadStream(argument);
  await pipeline(source, createWriteStream(path), { signal: run.signal });
  return { name, path };
}

async function detectFormat(
  name: string,
  path: string,
  byName: InputFormat | undefined,
): Promise<InputFormat> {
  const file = await open(path);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(64)).finally(() => file.close());
  const head = buffer.toString("latin1", 0, bytesRead);
  if (bytesRead === 0 && byName !== "jsonl") throw badFile(name, "is empty");
  if (head.startsWith("\x1f\x8b")) throw badFile(name, "is compressed with gzip; unpack it first");
  if (head.startsWith("PK\x03\x04"))
    throw badFile(name, "is a ZIP archive or a workbook; save its rows as CSV");
  // A text file may begin with the same letters, but has no control characters after them.
  const isBinary = buffer.subarray(0, bytesRead).some((byte) => byte < 9 || byte === 0x15);
  if (isBinary && head.startsWith("PAR1")) return "parquet";
  if (isBinary && (head.startsWith("ARROW1") || head.startsWith("\xff\xff\xff\xff"))) return "arrow";
  return byName ?? (/^(\xef\xbb\xbf)?\s*\{/.test(head) ? "jsonl" : "csv");
}

function parseDelimiter(text: string): string {
  if (text === "tab" || text === "\\t") return "\t";
  if (/^[\t !#-~]$/.test(text)) return text;
  throw new InvalidArgumentError("Give one ASCII character, or `tab`.");
}
