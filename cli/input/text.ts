import { DuckDBDataChunk, type DuckDBValue } from "@duckdb/node-api";
import { sqlIdentifier, sqlString } from "../../lib/duckdb/sql.ts";
import { sqlType } from "../../lib/duckdb/types.ts";
import { LakegateError, present } from "../../lib/errors.ts";
import { parseSchema } from "../../lib/expression/ddl.ts";
import { type Field, findField } from "../../lib/table/schema.ts";
import type { Run } from "../run.ts";
import { openCsv } from "./csv.ts";
import { badFile, type InputFile } from "./file.ts";
import { Evidence } from "./infer.ts";
import { openJsonLines } from "./json-lines.ts";
import type { TextRecord, TextSource } from "./records.ts";
import { toTyped, ValueError } from "./typed.ts";

/** The most that a DuckDB chunk holds. */
const CHUNK_ROWS = 2048;

/** A column of the file, by the name that the file gives it. */
type Columns = ReadonlyMap<string, Field>;

/** Makes a Parquet file with the table's types. It has only the columns that the text has. */
export async function readAsTable(run: Run, input: InputFile, schema: string, allowsExtra: boolean) {
  const source = await openText(run, input);
  const known = parseSchema(schema);
  const columns = await findColumns(input, source, known, allowsExtra);
  // JSON Lines without rows names no columns.
  return toParquet(
    run,
    input,
    source,
    columns.size > 0 ? columns : new Map(known.map((each) => [each.name, each])),
  );
}

/** Makes a Parquet file with types that hold every value of the text exactly. */
export async function readAsInferred(run: Run, input: InputFile): Promise<{ fields: Field[]; path: string }> {
  const source = await openText(run, input);
  const columns = await findColumns(input, source, [], true);
  if (columns.size === 0) throw badFile(input.name, "has no columns");
  return { fields: [...columns.values()], path: await toParquet(run, input, source, columns) };
}

async function openText(run: Run, input: InputFile): Promise<TextSource> {
  return input.format === "csv" ? openCsv(input, run.signal) : openJsonLines(input, run.signal);
}

/** Reads the whole file, unless its header names only known columns. */
async function findColumns(
  input: InputFile,
  source: TextSource,
  known: readonly Field[],
  allowsExtra: boolean,
): Promise<Columns> {
  const found = new Map<string, Field | Evidence>();
  const folded = new Set<string>();
  const admit = (name: string): Field | Evidence => {
    if (folded.has(name.toLowerCase())) throw badFile(input.name, `has two columns named ${name}`);
    const column = findField(known, name) ?? new Evidence(name);
    if (column instanceof Evidence && !allowsExtra) {
      const names = known.map((field) => field.name).join(", ");
      throw new LakegateError(
        "SCHEMA_MISMATCH",
        `${input.name} has a column ${name}, but the table has only ${names}`,
      );
    }
    folded.add(name.toLowerCase());
    found.set(name, column);
    return column;
  };
  if (source.header?.map(admit).some((column) => column instanceof Evidence) ?? true) {
    for await (const { values } of source.records()) {
      for (const [name, raw] of values) {
        const column = found.get(name) ?? admit(name);
        if (column instanceof Evidence) column.add(raw);
      }
    }
  }
  return new Map(
    [...found].map(([name, column]) => [name, column instanceof Evidence ? column.field() : column]),
  );
}

async function toParquet(run: Run, input: InputFile, source: TextSource, columns: Columns): Promise<string> {
  const path = await run.scratchPath(".parquet");
  const definitions = [...columns.values()].map(
    ({ name, type }) => `${sqlIdentifier(name)} ${sqlType(type)}`,
  );
  const toRow = rowReader(input, columns);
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

function rowReader(input: InputFile, columns: Columns): (record: TextRecord) => DuckDBValue[] {
  const places = new Map([...columns].map(([name, { type }], index) => [name, { type, index }]));
  return ({ line, values }) => {
    const row = new Array<DuckDBValue>(columns.size).fill(null);
    for (const [name, raw] of values) {
      const { type, index } = present(places.get(name), "no change to the file while it is read");
      try {
        row[index] = toTyped(raw, type);
      } catch (error) {
        if (!(error instanceof ValueError)) throw error;
        throw new LakegateError(
          "SCHEMA_MISMATCH",
          `${input.name} line ${line}, column ${name}: ${error.message}`,
        );
      }
    }
    return row;
  };
}
