import type { DuckDBValue } from "@duckdb/node-api";
import type { Field } from "../../lib/table/schema.ts";
import { cellText, isNumeric, objectJson } from "./cells.ts";
import { Columns } from "./columns.ts";

export type TextFormat = "table" | "csv" | "jsonl";

/** Turns batches of rows into lines. The first batch, even an empty one, brings the header. */
export type RowFormatter = (rows: readonly DuckDBValue[][]) => string[];

const FORMULA_START = /^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])/;

export function rowFormatter(
  format: TextFormat,
  fields: readonly Field[],
  options: { raw?: boolean },
): RowFormatter {
  if (format === "jsonl") return (rows) => rows.map((row) => objectJson(fields, row));
  if (format === "csv") return csvFormatter(fields, options.raw ? (text) => text : defuseFormula);
  const columns = new Columns(fields.map(({ name, type }) => ({ name, isNumeric: isNumeric(type) })));
  return (rows) => columns.lines(rows.map((row) => textsOf(fields, row).map((text) => text ?? "NULL")));
}

function textsOf(fields: readonly Field[], row: readonly DuckDBValue[]): (string | null)[] {
  return fields.map(({ type }, index) => (row[index] === null ? null : cellText(row[index] ?? null, type)));
}

function csvFormatter(fields: readonly Field[], guard: (text: string) => string): RowFormatter {
  const header = [fields.map(({ name }) => quoteCsv(guard(name))).join(",")];
  const cell = (text: string | null, index: number): string =>
    text === null ? "" : quoteCsv(fields[index]?.type.kind === "string" ? guard(text) : text);
  return (rows) => [...header.splice(0), ...rows.map((row) => textsOf(fields, row).map(cell).join(","))];
}

/** A spreadsheet takes a leading apostrophe to mean that the rest is text. */
function defuseFormula(text: string): string {
  return FORMULA_START.test(text) ? `'${text}` : text;
}

/** Quotes tell the empty string from NULL. Spreadsheets in some languages split at semicolons too. */
function quoteCsv(text: string): string {
  return /^$|^\s|\s$|[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
