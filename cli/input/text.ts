import { DuckDBDataChunk, type DuckDBValue } from "@duckdb/node-api";
import { CHUNK_ROWS, sqlIdentifier, sqlString } from "../../lib/duckdb/sql.ts";
import { sqlType } from "../../lib/duckdb/types.ts";
import { LakegateError } from "../../lib/errors.ts";
import { parseSchema } from "../../lib/expression/ddl.ts";
import type { Field } from "../../lib/table/schema.ts";
import type { Run } from "../run.ts";
import { type Columns, findColumns } from "./columns.ts";
import { openCsv } from "./csv.ts";
import { badFile, type InputFile } from "./file.ts";
import { readJsonLines } from "./json-lines.ts";
import type { Notation } from "./notation.ts";
import { Cell, type Raw, type Reading, scalarText, type TextRecord } from "./records.ts";
import { respell } from "./respell.ts";
import { toTyped, ValueError } from "./typed.ts";

export interface RowsUse {
  /** Admits columns that the table lacks. Their types are inferred. */
  readonly allowsExtra?: boolean;
  /** The statement changes the table's rows that the file lacks. */
  readonly replacesRows?: boolean;
}

/** Makes a Parquet file with the table's types. It has only the columns that the text has. */
export async function readAsTable(
  run: Run,
  input: InputFile,
  schema: string,
  { allowsExtra = false, replacesRows = false }: RowsUse = {},
): Promise<string> {
  const reading = await startReading({ run, input, known: parseSchema(schema), allowsExtra });
  const { fields, byHeading } = await findColumns(reading);
  if (fields.length === 0 && replacesRows)
    throw badFile(input.name, "is empty, as after a failed export; to remove rows, use `lakegate delete`");
  // JSON Lines without rows names no columns.
  return toParquet(reading, { fields: fields.length > 0 ? fields : [...reading.known], byHeading });
}

/** Makes a Parquet file with types that hold every value of the text exactly. */
export async function readAsInferred(
  run: Run,
  input: InputFile,
  needsPlainNames = false,
): Promise<{ fields: Field[]; path: string }> {
  const reading = await startReading({ run, input, known: [], allowsExtra: true, needsPlainNames });
  const columns = await findColumns(reading);
  if (columns.fields.length === 0) throw badFile(input.name, "has no columns");
  return { fields: columns.fields, path: await toParquet(reading, columns) };
}

async function startReading(task: Omit<Reading, "source">): Promise<Reading> {
  const { run, input, known } = task;
  const source =
    input.format === "csv" ? await openCsv(run, input, known) : { records: () => readJsonLines(run, input) };
  const marks = input.options.null;
  if (!marks) return { ...task, source };
  const orNull = (raw: Raw): Raw => (marks.some((mark) => mark === scalarText(raw)?.trim()) ? null : raw);
  async function* records(): AsyncGenerator<TextRecord> {
    for await (const { line, values } of source.records())
      yield { line, values: values.map(([heading, raw]) => [heading, orNull(raw)] as const) };
  }
  return { ...task, source: { ...source, records } };
}

async function toParquet(reading: Reading, columns: Columns): Promise<string> {
  const { run, source } = reading;
  const path = await run.scratchPath(".parquet");
  const definitions = columns.fields.map(({ name, type }) => `${sqlIdentifier(name)} ${sqlType(type)}`);
  await run.withDuckDB(async ({ connection }) => {
    await connection.run(`CREATE TABLE input (${definitions.join(", ")})`);
    const appender = await connection.createAppender("input");
    const types = definitions.map((_, index) => appender.columnType(index));
    const rows: DuckDBValue[][] = [];
    const flush = (): void => {
      const chunk = DuckDBDataChunk.create(types);
      chunk.setRows(rows.splice(0));
      appender.appendDataChunk(chunk);
    };
    for await (const record of source.records())
      if (rows.push(toRow(reading, columns, record)) === CHUNK_ROWS) flush();
    if (rows.length > 0) flush();
    appender.closeSync();
    await connection.run(`COPY input TO ${sqlString(path)} (FORMAT parquet)`);
  });
  return path;
}

function toRow({ run, input }: Reading, { fields, byHeading }: Columns, { line, values }: TextRecord) {
  const row = new Array<DuckDBValue>(fields.length).fill(null);
  for (const [heading, raw] of values) {
    const place = byHeading.get(heading);
    if (!place || raw === null) continue;
    try {
      if (row[place.index] !== null) throw new ValueError("the column is given twice");
      row[place.index] = readValue(run, raw, fields[place.index] as Field, place.notation);
    } catch (error) {
      if (!(error instanceof ValueError)) throw error;
      const where = `${input.name} line ${line}, column ${heading}`;
      throw new LakegateError("SCHEMA_MISMATCH", `${where}: ${error.message}`);
    }
  }
  return row;
}

function readValue(run: Run, raw: Raw, { name, type }: Field, notation: Notation | undefined): DuckDBValue {
  if (type.kind === "variant") return toTyped(raw, type);
  if (type.kind === "string" || type.kind === "binary") {
    if (raw instanceof Cell && !raw.isQuoted && raw.text.trim() !== raw.text) {
      run.note(`column ${name} has spaces around its text, which are kept; --trim drops them`);
    }
    return toTyped(raw, type);
  }
  const plain = respell(raw, type, notation);
  const word = plain === null && scalarText(raw)?.trim();
  if (word) run.note(`${word} in column ${name} is read as NULL`);
  return toTyped(plain, type);
}
