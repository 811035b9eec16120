import { type Duration, durationFromMs } from "@bufbuild/protobuf/wkt";
import type { TestTable } from "./lake.ts";
import { python, type Row } from "./python.ts";

/** Vacuum's options for keeping only the newest version. */
export const NOTHING_OLD: { retention: Duration; force: true } = {
  retention: durationFromMs(0),
  force: true,
};

export const range = (length: number, start = 0) => Array.from({ length }, (_, index) => start + index);

export const optimize = (table: TestTable, request = {}) =>
  table.lake.client.maintenance.optimize({ table: table.name, ...request });

export const vacuum = (table: TestTable, request = {}) =>
  table.lake.client.maintenance.vacuum({ table: table.name, ...request });

export const restore = (table: TestTable, request = {}) =>
  table.lake.client.maintenance.restore({ table: table.name, ...request });

export const revert = (table: TestTable, version: bigint | undefined, request = {}) =>
  table.lake.client.maintenance.revert({ table: table.name, version, ...request });

/** Each alteration is written as `{ dropColumn: { column: "v" } }`. */
export async function alter(table: TestTable, alterations: object[], request = {}) {
  const kinds = alterations.flatMap(Object.entries).map(([name, value]) => ({ kind: { case: name, value } }));
  const reply = await table.lake.client.tables.alterTable({
    table: table.name,
    alterations: kinds,
    ...request,
  });
  return reply.table;
}

/** Each changed row as `[version, type, ...columns]`, version by version. */
export async function changes(table: TestTable, request = {}): Promise<Row[]> {
  const rows = [];
  for await (const { parquet } of table.lake.client.tables.readChanges({ table: table.name, ...request }))
    rows.push(
      ...(await python.parquetRows(parquet)).map((row) => [row.at(-2), row.at(-3), ...row.slice(0, -3)]),
    );
  return rows;
}

export const erase = (table: TestTable, where: string, request = {}) =>
  table.lake.client.maintenance.erase({ table: table.name, where, ...request });
