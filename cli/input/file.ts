import { createReadStream, createWriteStream } from "node:fs";
import { open, stat } from "node:fs/promises";
import { extname } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { LakegateError, messageOf } from "../../lib/errors.ts";
import type { Run } from "../run.ts";
import type { InputFormat, InputOptions } from "./options.ts";

const HEAD_BYTES = 1024;
/** An object or an array of objects, after any comments or code fence. */
const JSON_START = /^(\s*(\/\/|#|```).*[\r\n])*\s*(\[\s*)?\{/;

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

/** A regular local file, which can be read more than once. */
export interface LocalFile {
  /** What the user calls it. */
  readonly name: string;
  readonly path: string;
  readonly options: InputOptions;
}

export interface InputFile extends LocalFile {
  readonly format: InputFormat;
}

export function badFile(name: string, cause: string): LakegateError {
  return new LakegateError("BAD_FILE", `${name} ${cause}`);
}

export async function openInput(run: Run, argument: string, options: InputOptions): Promise<InputFile> {
  const file = await unpacked(run, await localFile(run, argument, options));
  const extension = extname(argument.toLowerCase().replace(/\.gz$/, ""));
  return { ...file, format: options.inputFormat ?? (await detectFormat(file, BY_EXTENSION[extension])) };
}

/** `-` is standard input. A pipe is copied to a file, so that it can be checked first and resent later. */
export async function localFile(run: Run, argument: string, options: InputOptions): Promise<LocalFile> {
  const name = argument === "-" ? "standard input" : argument;
  if (argument !== "-") {
    const found = await stat(argument).catch((error: NodeJS.ErrnoException) => {
      throw badFile(name, error.code === "ENOENT" ? "does not exist" : `cannot be read: ${messageOf(error)}`);
    });
    if (found.isDirectory()) throw badFile(name, "is a folder; give one file");
    if (found.isFile()) return { name, path: argument, options };
  }
  const path = await run.scratchPath();
  const source = argument === "-" ? process.stdin : createReadStream(argument);
  await pipeline(source, createWriteStream(path), { signal: run.signal });
  return { name, path, options };
}

export async function readHead({ path }: LocalFile): Promise<Buffer> {
  const file = await open(path);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(HEAD_BYTES)).finally(() => file.close());
  return buffer.subarray(0, bytesRead);
}

async function unpacked(run: Run, file: LocalFile): Promise<LocalFile> {
  if ((await readHead(file)).toString("hex", 0, 2) !== "1f8b") return file;
  const path = await run.scratchPath();
  const { signal } = run;
  await pipeline(createReadStream(file.path), createGunzip(), createWriteStream(path), { signal }).catch(
    (error) => {
      throw signal.aborted ? error : badFile(file.name, `cannot be unpacked: ${messageOf(error)}`);
    },
  );
  return { ...file, path };
}

async function detectFormat(file: LocalFile, byName: InputFormat | undefined): Promise<InputFormat> {
  const head = (await readHead(file)).toString("latin1");
  if (head === "" && byName !== "jsonl") throw badFile(file.name, "is empty");
  if (head.startsWith("PK\x03\x04") || head.startsWith("\xd0\xcf\x11\xe0")) {
    throw badFile(file.name, "is a ZIP archive or a workbook; save its rows as CSV");
  }
  // A text file may begin with the same letters, but has no control characters after them.
  const isBinary = [...head].some((character) => character < "\t" || character === "\x15");
  if (isBinary && head.startsWith("PAR1")) return "parquet";
  if (isBinary && (head.startsWith("ARROW1") || head.startsWith("\xff\xff\xff\xff"))) return "arrow";
  // Dropping all but ASCII leaves the same text in every encoding.
  return byName ?? (JSON_START.test(head.replace(/[^\t-~]/g, "")) ? "jsonl" : "csv");
}
