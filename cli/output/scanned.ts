import { createReadStream } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import type { DuckDBType, DuckDBValue } from "@duckdb/node-api";
import type { Session } from "../../lib/duckdb/database.ts";
import { readParquet, sqlString } from "../../lib/duckdb/sql.ts";
import { present } from "../../lib/errors.ts";
import { VARIANT } from "../../lib/expression/types.ts";
import { childrenOf, type Field, mapChildren } from "../../lib/table/schema.ts";
import { partsOf } from "../../services/rewriter/read/footer.ts";
import { fieldsOf } from "../input/parquet-schema.ts";
import { type RowFormatter, rowFormatter, type TextFormat } from "./row-formats.ts";
import { count, joinLines } from "./terminal.ts";

export interface ScanOutput {
  readonly format: TextFormat | "parquet";
  readonly limit?: number | undefined;
  readonly raw?: boolean;
}

/** Rows that no version holds have none. */
export type Replies = AsyncIterable<{ readonly version?: bigint; readonly parquet: Uint8Array }>;

/** A scan in the form asked for, piece by piece. */
export function renderScan(
  session: Session,
  replies: Replies,
  output: ScanOutput,
): AsyncIterable<string | Buffer> {
  const { format } = output;
  return format === "parquet"
    ? renderParquet(session, replies, output)
    : renderText(session, replies, format, output);
}

/** The rows of a scan in batches. Each message gives at least one, so the columns are known without rows. */
export async function* scannedRows(
  session: Session,
  replies: Replies,
): AsyncGenerator<{ version: bigint | undefined; fields: Field[]; rows: DuckDBValue[][] }> {
  for await (const { version, parquet } of replies) {
    const path = session.scratchPath(".parquet");
    await writeFile(path, parquet);
    // Not streamed: DuckDB's streams end silently on an error, and one message is small.
    const result = await session.connection.run(`SELECT * FROM ${readParquet([path])}`);
    await rm(path);
    const fields = fieldsOf(result).map((field, at) => withVariants(field, result.columnType(at)));
    if (result.rowCount === 0) yield { version, fields, rows: [] };
    for await (const rows of result.yieldRows()) yield { version, fields, rows };
  }
}

/** A scan gives a variant as a string of the type JSON. */
function withVariants(field: Field, stored: DuckDBType): Field {
  if (stored.alias === "JSON") return { ...field, type: VARIANT };
  const [children, parts] = [childrenOf(field.type), partsOf(stored)];
  const type = mapChildren(field.type, (child) =>
    withVariants(child, present(parts[children.indexOf(child)], "a part")[1]),
  );
  return { ...field, type };
}

async function* renderText(session: Session, replies: Replies, format: TextFormat, output: ScanOutput) {
  const limit = output.limit ?? Infinity;
  let formatter: RowFormatter | undefined;
  let [printed, source] = [0, ""];
  for await (const { version, fields, rows } of scannedRows(session, replies)) {
    formatter ??= rowFormatter(format, fields, output);
    source = version === undefined ? ", not committed" : ` at version ${version}`;
    const wanted = rows.slice(0, limit - printed);
    // A table's columns are sized by its first rows, so its header waits for some.
    if (wanted.length > 0) yield joinLines(formatter(wanted));
    printed += wanted.length;
    if (printed === limit) break;
  }
  if (printed === 0) yield joinLines(formatter?.([]) ?? []);
  const extent = `${printed === limit ? "first " : ""}${count(printed, "row")}`;
  if (format === "table") yield `(${extent}${source})\n`;
}

/** Each message is a Parquet file, and files cannot be joined end to end, so they are merged on disk. */
async function* renderParquet(session: Session, replies: Replies, { limit }: ScanOutput) {
  const paths: string[] = [];
  for await (const { parquet } of replies) {
    const path = session.scratchPath(".parquet");
    await writeFile(path, parquet);
    paths.push(path);
  }
  const merged = session.scratchPath(".parquet");
  const query = `SELECT * FROM ${readParquet(paths)}${limit === undefined ? "" : ` LIMIT ${limit}`}`;
  await session.connection.run(`COPY (${query}) TO ${sqlString(merged)} (FORMAT parquet)`);
  yield* createReadStream(merged);
}
