import { createWriteStream } from "node:fs";
import { rename, rm, stat } from "node:fs/promises";
import { extname } from "node:path";
import { pipeline } from "node:stream/promises";
import { create } from "@bufbuild/protobuf";
import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { type Command, Option } from "commander";
import { PlanScanResponseSchema } from "../../clients/typescript/index.ts";
import { type Client, type ClientOptions, clientCommand, withClient } from "../client.ts";
import { UsageError } from "../failure.ts";
import { atVersionOption, collectList, examples, parseCount, parseInstant, whereOption } from "../options.ts";
import { tabulate } from "../output/columns.ts";
import type { Replies } from "../output/scanned.ts";
import { count, print } from "../output/terminal.ts";

const OUTPUTS = ["table", "csv", "jsonl", "parquet"] as const;

interface ReadOptions extends ClientOptions {
  readonly where?: string;
  readonly atVersion?: bigint;
}

interface ScanOptions extends ReadOptions {
  readonly atTime?: Timestamp;
  readonly columns?: string[];
  readonly limit?: number;
  readonly output?: (typeof OUTPUTS)[number];
  readonly file?: string;
  readonly raw?: boolean;
}

export function registerReads(program: Command): void {
  clientCommand(program, "scan <table>", "print or save a table's rows")
    .addOption(whereOption("only the matching rows"))
    .option("--columns <names>", "only these columns, with commas between them", collectList)
    .addOption(atVersionOption().conflicts("atTime"))
    .option("--at-time <time>", "read the version of this time (ISO 8601, UTC unless it says)", parseInstant)
    .option("--limit <n>", "at most this many rows", parseCount)
    .addOption(
      new Option("--output <format>", "default: by --file's name, jsonl with --json, else table").choices(
        OUTPUTS,
      ),
    )
    .option("--file <path>", "write to this file, which appears only when it is whole")
    .option("--raw", "in CSV, put no apostrophe ahead of text that a spreadsheet would run as a formula")
    .addHelpText(
      "after",
      examples(
        `scan shop.orders --where "total > 100" --columns id,total --limit 20`,
        "scan shop.orders --at-version 3 --output csv",
        "scan shop.orders --file orders.parquet",
      ),
    )
    .action((table: string, options: ScanOptions) =>
      withClient(options, (client) => scan(client, table, options)),
    );

  clientCommand(program, "plan <table>", "list the files that a scan would read")
    .addOption(whereOption("only the files that may hold matching rows"))
    .addOption(atVersionOption())
    .addHelpText("after", examples(`plan shop.orders --where "day = DATE '2026-03-01'"`))
    .action((table: string, options: ReadOptions) =>
      withClient(options, (client) => plan(client, table, options)),
    );
}

function scan(client: Client, table: string, options: ScanOptions): Promise<void> {
  const { where, columns, atVersion: version, atTime: timestamp } = options;
  const start = () => client.tables.scan({ table, where, columns, version, timestamp }, client.limits);
  return showRows(client, table, start, options);
}

export async function showRows(
  client: Client,
  table: string,
  start: () => Replies,
  options: ScanOptions,
): Promise<void> {
  const { file, limit, raw } = options;
  const byName = OUTPUTS.find((format) => `.${format}` === extname(file ?? "").toLowerCase());
  const format = options.output ?? byName ?? (options.json ? "jsonl" : "table");
  if (format === "parquet" && file === undefined && process.stdout.isTTY) {
    throw new UsageError("Parquet is binary: give --file, or redirect the output");
  }
  const { renderScan } = await import("../output/scanned.ts");
  await client.run.withDuckDB(async (session) => {
    const pieces = renderScan(session, start(), { format, limit, raw });
    if (file !== undefined) client.run.progress.show(`Saving ${table} to ${file}`);
    if (file !== undefined) await save(pieces, file);
    else for await (const piece of pieces) await print(piece);
  });
}

/** A scan that fails must not leave a shorter file that looks complete, nor spoil an older one. */
async function save(pieces: AsyncIterable<string | Buffer>, path: string): Promise<void> {
  const existing = await stat(path).catch(() => undefined);
  if (existing && !existing.isFile()) throw new UsageError(`${path} is not a regular file`);
  const partial = `${path}.${process.pid}.partial`;
  try {
    await pipeline(pieces, createWriteStream(partial, { mode: existing?.mode }));
    await rename(partial, path);
  } finally {
    await rm(partial, { force: true });
  }
}

async function plan(
  client: Client,
  table: string,
  { where, atVersion: version }: ReadOptions,
): Promise<void> {
  const whole = create(PlanScanResponseSchema);
  for await (const reply of client.tables.planScan({ table, where, version }, client.limits)) {
    whole.version = reply.version;
    for (const file of reply.files) whole.files.push(file);
  }
  const lines = tabulate(whole.files, {
    path: (file) => file.path,
    bytes: (file) => file.sizeBytes,
    rows: (file) => file.rowCount ?? "?",
    deleted: (file) => file.deletedRowCount ?? "?",
    partition: (file) =>
      Object.entries(file.partitionValues)
        .map((pair) => pair.join("="))
        .join(", "),
  });
  lines.push(`(${count(whole.files.length, "file")} at version ${whole.version})`);
  await client.show(PlanScanResponseSchema, whole, lines);
}
