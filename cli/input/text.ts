import { DuckDBDataChunk, type DuckDBValue } from "@duckdb/node-api";
import { sqlIdentifier, sqlString } from "../../lib/duckdb/sql.ts";
import { sqlType } from "../../lib/duckdb/types.ts";
import { LakegateError } from "../../lib/errors.ts";
import { parseSchema } from "../../lib/expression/ddl.ts";
import type { Field } from "../../lib/table/schema.ts";
import type { Run } from "../run.ts";
import { type Column, findColumns, type Reading } from "./columns.ts";
import { openCsv } from "./csv.ts";
import { openText } from "./decode.ts";
import { badFile, type InputFile } from "./file.ts";
import { openJsonLines } from "./json-lines.ts";
import { Cell, type Raw, scalarText, type TextRecord, type TextSource } from "./records.ts";
import { respell } from "./respell.ts";
import { toTyped, ValueError } from "./typed.ts";

/** The most that a DuckDB chunk holds. */
const CHUNK_ROWS = 2048;

/** The columns, by the headings that the file gives them. */
type Columns = ReadonlyMap<string, Column>;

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
  const reading = await startReading({
    run,
    input,
    known: parseSchema(schema),
    allowsExtra,
    needsPlainNames: false,
  });
  const columns = await findColumns(reading);
  // JSON Lines without rows names no columns.
  if (columns.size === 0) {
    if (replacesRows)
      throw badFile(input.name, "is empty, as after a failed export; to remove rows, use `lakegate delete`");
    for (const field of reading.known) columns.set(field.name, { field, notation: undefined });
  }
  return toParquet(reading, columns);
}

/** Makes a Parquet file with types that hold every value of the text exactly. */
export async function readAsInferred(
  run: Run,
  input: InputFile,
  needsPlainNames = false,
): Promise<{ fields: Field[]; path: string }> {
  const reading = await startReading({ run, input, known: [], allowsExtra: true, needsPlainNames });
  const columns = await findColumns(reading);
  if (columns.size === 0) throw badFile(input.name, "has no columns");
  return { fields: fieldsOf(columns), path: await toParquet(reading, columns) };
}

async function startReading(task: Omit<Reading, "source">): Promise<Reading> {
  const { run, input, known } = task;
  const read = await openText(run, input, input.options.encoding);
  const source = input.format === "csv" ? await openCsv(run, input, read, known) : openJsonLines(input, read);
  return { ...task, source: withNulls(source, input.options.null) };
}

function withNulls(source: TextSource, marks: readonly string[] | undefined): TextSource {
  if (!marks) return source;
  const orNull = (raw: Raw): Raw => (marks.some((mark) => mark === scalarText(raw)?.trim()) ? null : raw);
  return {
    ...source,
    async *records() {
      for await (const { line, values } of source.records()) {
        yield { line, values: values.map(([heading, raw]) => [heading, orNull(raw)] as const) };
      }
    },
  };
}

function fieldsOf(columns: Columns): Field[] {
  return [...new Set(columns.values())].map(({ field }) => field);
}

async function toParquet(reading: Reading, columns: Columns): Promise<string> {
  const { run, source } = reading;
  const path = await run.scratchPath(".parquet");
  const definitions = fieldsOf(columns).map(({ name, type }) => `${sqlIdentifier(name)} ${sqlType(type)}`);
  const toRow = rowReader(reading, columns);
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
    for await (const record of source.records()) if (rows.push(toRow(record)) === CHUNK_ROWS) flush();
    if (rows.length > 0) flush();
    appender.closeSync();
    await connection.run(`COPY input TO ${sqlString(path)} (FORMAT parquet)`);
  });
  return path;
}

function rowReader({ run, input }: Reading, columns: Columns): (record: TextRecord) => DuckDBValue[] {
  const fields = fieldsOf(columns);
  const places = new Map(
    [...columns].map(([heading, column]) => [heading, { ...column, index: fields.indexOf(column.field) }]),
  );
  return ({ line, values }) => {
    const row = new Array<DuckDBValue>(fields.length).fill(null);
    for (const [heading, raw] of values) {
      const place = places.get(heading);
      if (!place || raw === null) continue;
      try {
        if (row[place.index] !== null) throw new ValueError("the column is given twice");
        row[place.index] = readValue(run, raw, place);
      } catch (error) {
        if (!(error instanceof ValueError)) throw error;
        throw new LakegateError(
          "SCHEMA_MISMATCH",
          `${input.name} line ${line}, column ${heading}: ${error.message}`,
        );
      }
    }
    return row;
  };
}

function readValue(run: Run, raw: Raw, { field: { name, type }, notation }: Column): DuckDBValue {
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
