import { readParquet, sqlIntegers, sqlString } from "../../lib/duckdb/sql.ts";
import { sqlType } from "../../lib/duckdb/types.ts";
import { call, column, literal } from "../../lib/expression/build.ts";
import { listedBy } from "../../lib/expression/listed.ts";
import type { Expression } from "../../lib/expression/tree.ts";
import { byName } from "../../lib/parquet/lookup.ts";
import { type Field, isPrimitive, leafOf } from "../../lib/table/schema.ts";
import type { Layout } from "../../lib/table/snapshot.ts";
import {
  type InputRows,
  type Key,
  type KeySet,
  NO_ROWS,
  type Part,
  type Read,
  type RowsPart,
  type TableRows,
} from "../../lib/tasks/rows.ts";
import { variantCall } from "../../lib/variant/sql.ts";
import { columnList, columnName, containsType, mapVariants, sourceName, sqlOf } from "./columns.ts";
import { readRows } from "./read/deletes.ts";
import { isMisread, readablePath, readFooter, readMetadata } from "./read/footer.ts";
import { project } from "./read/projection.ts";
import type { Workspace } from "./workspace.ts";
import { originSql } from "./write/sources.ts";

// Rows that are carried from one task to another, or from a caller to a task.

async function openParts(workspace: Workspace, parts: readonly Part[]): Promise<string[]> {
  const paths = [];
  for (const part of parts) paths.push(await workspace.openPart(part));
  return paths;
}

/**
 * A query for a caller's rows, with the columns that expressions know as the source. `more` are further select
 * items, which may use `file_index` and `file_row_number`.
 */
export async function readInput(
  workspace: Workspace,
  { parts, fields: all, series = [] }: InputRows,
  ...more: string[]
): Promise<string> {
  const fields = all.slice(0, all.length - series.length);
  const paths = await openParts(workspace, parts);
  const mayBeMisread = fields.some(({ type }) =>
    containsType(type, ({ kind }) => /^(date|timestamp|array|variant|void)/.test(kind)),
  );
  const footer = mayBeMisread && paths[0] ? await readFooter(workspace, paths[0]) : undefined;
  const columns = fields.map((field, index) => {
    const [name, stored] = [sourceName(field), footer?.columns[index]];
    const isNoCast = containsType(field.type, ({ kind }) => kind === "variant" || kind === "void");
    if (!stored || !(isMisread(stored) || isNoCast))
      return `CAST(${name} AS ${sqlType(field.type)}) AS ${name}`;
    const value = project(name, stored, field, byName);
    // A caller's variant that cannot be read would fail every scan of the table. Those of a scan are not marked.
    const checked = (variant: string) => variantCall("checked", variant, { isGiven: true });
    return `${stored.needsUnmarking ? mapVariants(value, field.type, checked) : value} AS ${name}`;
  });
  const readable = [];
  for (const path of paths) readable.push(await readablePath(workspace, path, footer?.columns ?? []));
  const from = `${readParquet(readable)} input(${fields.map(sourceName).join(", ")})`;
  const index = series.length > 0 ? await rowIndexSql(paths) : "";
  const numbers = series.map(({ first, step }, at) => {
    const name = sourceName(all[fields.length + at] as Field);
    return `CAST((${first})::HUGEINT + (${step})::HUGEINT * ${index} AS BIGINT) AS ${name}`;
  });
  return `(SELECT ${[...more, ...columns, ...numbers].join(", ")} FROM ${from})`;
}

/** SQL that counts rows from 0 across the files. */
async function rowIndexSql(paths: readonly string[]): Promise<string> {
  const starts = [0];
  for (const path of paths.slice(0, -1))
    starts.push((starts.at(-1) ?? 0) + (await readMetadata(path)).rowCount);
  return `([${starts.join(", ")}][file_index::BIGINT + 1] + file_row_number)`;
}

/** True for a table row that is among those read. */
export async function inRead(workspace: Workspace, read: Read): Promise<string> {
  if (read.kind === "predicate" || isCoveredExactly(read)) return sqlOf(read.cover);
  const keyed = await inKeySet(workspace, read);
  return read.within ? `(${keyed} AND ${sqlOf(read.within.condition)})` : keyed;
}

/** The list of a lone key's values says all, and spares the query a file and a join. */
function isCoveredExactly({ keys, isListed, cover }: KeySet): boolean {
  return isListed && keys.length === 1 && listedBy(cover)?.isExact === true;
}

/** Compares a table row's keys with those of a source row. */
export function keysEqual({ keys, nullsMatch }: Pick<KeySet, "keys" | "nullsMatch">): string {
  const tests = keys.map((key) => keySides(key, nullsMatch).map(sqlOf).join(keyOperator(key, nullsMatch)));
  return tests.join(" AND ") || "true";
}

export function keyOperator({ isNullSafe }: Key, nullsMatch: boolean): string {
  return nullsMatch || isNullSafe ? " IS NOT DISTINCT FROM " : " = ";
}

/**
 * The table's and the source's side of a key, as they are compared. A key must find the row that was written with
 * it, although the table stored its empty string as NULL, or Spark has padded it since.
 */
export function keySides(
  { column: path, value, isNullSafe }: Key,
  nullsMatch: boolean,
): [Expression, Expression] {
  const { type, emptyIsNull, isPadded } = leafOf(path);
  const empty = literal(type.kind === "string" ? "" : new Uint8Array(), type);
  const filled = (side: Expression): Expression =>
    emptyIsNull ? call("coalesce", [side, empty], type) : side;
  const trimmed = (side: Expression): Expression => (isPadded ? call("rtrim", [side], type) : side);
  return [trimmed(filled(column(path))), trimmed(nullsMatch || isNullSafe ? filled(value) : value)];
}

/** True for a table row that is in the key set. */
export async function inKeySet(workspace: Workspace, keySet: KeySet): Promise<string> {
  const rows = await readInput(workspace, keySet.rows);
  const [only, second] = keySet.keys;
  // This form is a plain join. The other may hold all the table's rows in memory first.
  if (only && !second && !keySet.nullsMatch && !only.isNullSafe && isPrimitive(only.value.type)) {
    const [target, source] = keySides(only, false);
    return `(${sqlOf(target)} IN (SELECT ${sqlOf(source)} FROM ${rows}))`;
  }
  return `EXISTS (FROM ${rows} WHERE ${keysEqual(keySet)})`;
}

/** A query for carried rows: `_part` (an index), `_position` in its file, `_origin`, `_origin_position`, `_row_id` and `fields`. There must be some. */
export async function readCarried(
  workspace: Workspace,
  layout: Layout,
  { parts }: Pick<TableRows, "parts">,
  fields: readonly Field[] = layout.fields,
): Promise<string> {
  if (!parts.some(({ formerRows }) => formerRows)) return readHeld(workspace, fields, parts);
  const list = ["_position", "_origin", "_origin_position", "_row_id", ...fields.map(columnName)].join(", ");
  const branches = [];
  for (const [index, part] of parts.entries())
    branches.push(
      `SELECT ${index} AS _part, ${list} FROM ${await readCompleted(workspace, layout, part, fields)}`,
    );
  return `(${branches.join(" UNION ALL ")})`;
}

/** The same, of the rows from these origins. */
export async function readCarriedFrom(
  workspace: Workspace,
  layout: Layout,
  rows: TableRows,
  origins: TableRows["origins"],
  fields?: readonly Field[],
): Promise<string> {
  const listed = origins.map((origin) => (origin === null ? "NULL" : sqlString(origin)));
  const wanted =
    origins.length === 1
      ? `WHERE _origin IS NOT DISTINCT FROM ${listed[0]}`
      : `SEMI JOIN (SELECT unnest([${listed.join(", ")}]) AS wanted) ON _origin IS NOT DISTINCT FROM wanted`;
  return `(FROM ${await readCarried(workspace, layout, rows, fields)} ${wanted})`;
}

/** A part's rows, with the columns that it lacks from their earlier forms. */
async function readCompleted(
  workspace: Workspace,
  layout: Layout,
  part: RowsPart,
  fields: readonly Field[],
): Promise<string> {
  const { changedIds = [], formerRows } = part;
  const lacking = formerRows ? fields.filter(({ id }) => !changedIds.includes(id)) : [];
  const held = await readHeld(
    workspace,
    fields.filter((field) => !lacking.includes(field)),
    [part],
  );
  if (!formerRows || lacking.length === 0) return held;
  return `(FROM ${held} JOIN (
    SELECT ${originSql(formerRows.map(({ file }) => file))} AS _origin, _position AS _origin_position, ${columnList(lacking)}
    FROM ${await readRows(workspace, layout, formerRows, lacking)}
  ) USING (_origin, _origin_position))`;
}

async function readHeld(
  workspace: Workspace,
  fields: readonly Field[],
  parts: readonly RowsPart[],
): Promise<string> {
  const paths = await openParts(workspace, parts);
  const files = new Map([...new Set(paths)].map((path, index) => [path, index]));
  const columns = fields.map(
    (field) => `CAST(${columnName(field)} AS ${sqlType(field.type)}) AS ${columnName(field)}`,
  );
  const list = ["_position", "_origin", "_origin_position", "_row_id", ...columns].join(", ");
  const from = `(SELECT file_index::INTEGER AS _in_file, file_row_number AS _position, * FROM ${readParquet([...files.keys()])})`;
  if (parts.length === 1)
    return `(SELECT 0 AS _part, ${list} FROM ${from} WHERE _share = ${parts[0]?.share ?? 0})`;
  const wanted = [
    `${sqlIntegers(paths.map((path) => files.get(path) ?? 0))} AS _file`,
    `${sqlIntegers(parts.map(({ share = 0 }) => share))} AS _wanted`,
    `unnest(range(${parts.length}))::INTEGER AS _part`,
  ];
  return `(
    SELECT _part, ${list} FROM ${from}
    JOIN (SELECT ${wanted.join(", ")}) ON _in_file = _file AND _share = _wanted)`;
}

/** A select list that `carry` and `carryShared` take. Each argument is SQL. */
export function carriedColumns(
  fields: readonly Field[],
  { share = "0", origin = "_origin", position = "NULL", rowId = "_row_id" },
): string {
  return `${share}::INTEGER AS _share, ${origin}::VARCHAR AS _origin, ${position}::BIGINT AS _origin_position,
    ${rowId}::BIGINT AS _row_id, ${columnList(fields)}`;
}

/** Hands on the rows of a query that selects `carriedColumns`. `origins` lists every `_origin` among them. */
export async function carry(
  workspace: Workspace,
  query: string,
  origins: TableRows["origins"],
): Promise<TableRows> {
  const path = workspace.scratchPath(".parquet");
  const [[rowCount] = []] = await workspace.rows(
    `COPY (${query}) TO ${sqlString(path)} (FORMAT parquet, ROW_GROUP_SIZE_BYTES '8MB', DICTIONARY_SIZE_LIMIT 1024, WRITE_BLOOM_FILTER false)`,
  );
  return rowCount ? { parts: [await workspace.toPart(path)], rowCount: Number(rowCount), origins } : NO_ROWS;
}

/**
 * Hands on several small sets of rows, told apart by `_share`, in one file: a file costs more than its few rows do.
 * Undefined if it does not fit a message, since whoever deleted a staged one would take it from the others.
 */
export async function carryShared(workspace: Workspace, query: string): Promise<Part | undefined> {
  const path = workspace.scratchPath(".parquet");
  await workspace.connection.run(
    `COPY (${query}) TO ${sqlString(path)} (FORMAT parquet, DICTIONARY_SIZE_LIMIT 0, WRITE_BLOOM_FILTER false)`,
  );
  return workspace.toInlinePart(path);
}
