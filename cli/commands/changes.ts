import { readFile, rm, writeFile } from "node:fs/promises";
import { create } from "@bufbuild/protobuf";
import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { type Command, Option } from "commander";
import {
  type ReadChangesResponse,
  type ScanResponse,
  ScanResponseSchema,
} from "../../clients/typescript/index.ts";
import type { Session } from "../../lib/duckdb/database.ts";
import { readParquet, sqlFileList, sqlString } from "../../lib/duckdb/sql.ts";
import { type Client, type ClientOptions, clientCommand, withClient } from "../client.ts";
import { UsageError } from "../failure.ts";
import { examples, parseCount, parseInstant, parseVersion } from "../options.ts";
import { print } from "../output/terminal.ts";

const OUTPUTS = ["table", "csv", "jsonl", "parquet"] as const;

interface ChangesOptions extends ClientOptions {
  readonly fromVersion?: bigint;
  readonly toVersion?: bigint;
  readonly fromTime?: Timestamp;
  readonly toTime?: Timestamp;
  readonly limit?: number;
  readonly output?: (typeof OUTPUTS)[number];
  readonly raw?: boolean;
}

export function registerChanges(program: Command): void {
  clientCommand(program, "changes <table>", "print the rows that versions inserted and deleted")
    .addOption(
      new Option("--from-version <n>", "the first version").argParser(parseVersion).conflicts("fromTime"),
    )
    .addOption(
      new Option("--to-version <n>", "the last version (default: the newest)")
        .argParser(parseVersion)
        .conflicts("toTime"),
    )
    .option("--from-time <time>", "start at this time (ISO 8601, UTC unless it says)", parseInstant)
    .option("--to-time <time>", "end at this time", parseInstant)
    .option("--limit <n>", "at most this many rows", parseCount)
    .addOption(new Option("--output <format>", "default: jsonl with --json, else table").choices(OUTPUTS))
    .option("--raw", "in CSV, put no apostrophe ahead of text that a spreadsheet would run as a formula")
    .addHelpText(
      "after",
      examples(
        "changes shop.orders --from-version 12",
        "changes shop.orders --from-time 2026-03-01T09:00:00Z --output csv",
      ),
    )
    .action((table: string, options: ChangesOptions) =>
      withClient(options, (client) => changes(client, table, options)),
    );
}

async function changes(client: Client, table: string, options: ChangesOptions): Promise<void> {
  const {
    fromVersion: startVersion,
    toVersion: endVersion,
    fromTime: startTimestamp,
    toTime: endTimestamp,
    limit,
    raw,
  } = options;
  const format = options.output ?? (options.json ? "jsonl" : "table");
  if (startVersion === undefined && !startTimestamp)
    throw new UsageError("give --from-version or --from-time");
  if (format === "parquet" && process.stdout.isTTY)
    throw new UsageError("Parquet is binary: redirect the output");
  const { renderScan } = await import("../output/scanned.ts");
  await client.run.withDuckDB(async (session) => {
    const replies = client.tables.readChanges(
      { table, startVersion, endVersion, startTimestamp, endTimestamp },
      client.limits,
    );
    for await (const piece of renderScan(session, withSameColumns(session, replies), { format, limit, raw }))
      await print(piece);
  });
}

/** Versions may differ in their columns, and an output has one header. So each gets the columns of all. */
async function* withSameColumns(
  session: Session,
  replies: AsyncIterable<ReadChangesResponse>,
): AsyncIterable<ScanResponse> {
  const parts: { version: bigint; path: string }[] = [];
  for await (const { version, parquet } of replies) {
    const path = session.scratchPath(".parquet");
    await writeFile(path, parquet);
    parts.push({ version, path });
  }
  const newestFirst = sqlFileList(parts.map(({ path }) => path).reverse());
  await session.connection.run(`
    CREATE TEMP TABLE no_rows AS FROM read_parquet(${newestFirst}, union_by_name = true, hive_partitioning = false) LIMIT 0`);
  for (const { version, path } of parts) {
    const widened = session.scratchPath(".parquet");
    await session.connection.run(`
      COPY (FROM no_rows UNION ALL BY NAME FROM ${readParquet([path])}) TO ${sqlString(widened)} (FORMAT parquet)`);
    const parquet = await readFile(widened);
    await Promise.all([rm(path), rm(widened)]);
    yield create(ScanResponseSchema, { version, parquet });
  }
}
