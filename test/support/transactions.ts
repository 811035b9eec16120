import type { Lake, TestTable } from "./lake.ts";
import { python } from "./python.ts";

type InputRows = readonly (readonly unknown[])[];

export const SOLE_WRITER = { "lakegate.soleWriter": "true" };

/** The write of a transaction's decision. */
export const DECIDE = (method: string, location: string) =>
  method === "create" && location.includes("/_lakegate/transactions/");

export const fromTable = (table: TestTable, more = {}) => ({
  source: { case: "fromTable", value: { table: table.name, ...more } },
});

/** Steps as a request carries them, but for `rows`, which may be an array. */
export const step = {
  append: (rows: InputRows | object, more = {}) => ({ case: "append", value: { rows, ...more } }),
  overwrite: (rows: InputRows | object, more = {}) => ({ case: "overwrite", value: { rows, ...more } }),
  merge: (rows: InputRows | object, more = {}) => ({ case: "merge", value: { rows, on: ["id"], ...more } }),
  update: (where: string, set: Record<string, string>) => ({ case: "update", value: { where, set } }),
  delete: (where: string) => ({ case: "delete", value: { where } }),
  fragments: (...fragments: object[]) => ({ case: "fragments", value: { fragments } }),
};

export type Entry = readonly [
  table: TestTable,
  steps: readonly { case: string; value: object }[],
  settings?: object,
];

export function entriesOf(entries: readonly Entry[]) {
  const toStep = async (table: TestTable, { case: kind, value }) => ({
    kind: {
      case: kind,
      value: Array.isArray(value.rows) ? { ...value, rows: await table.input(value.rows) } : value,
    },
  });
  return Promise.all(
    entries.map(async ([table, steps, settings]) => ({
      table: table.name,
      steps: await Promise.all(steps.map((each) => toStep(table, each))),
      ...settings,
    })),
  );
}

/** Sent to the coordinator of the first table. */
export async function transact(entries: readonly Entry[], more = {}, options = {}) {
  const { transactions } = entries[0][0].lake.client;
  return transactions.transact({ tables: await entriesOf(entries), ...more }, options);
}

export async function preview(table: TestTable, entries: readonly Entry[], more = {}) {
  const request = { table: table.name, tables: await entriesOf(entries), ...more };
  const parts = [];
  for await (const { parquet } of table.lake.client.transactions.preview(request)) parts.push(parquet);
  return python.parquetRows(parts);
}

export async function versionsOf(lake: Lake, ...tables: TestTable[]): Promise<bigint[]> {
  const reply = await lake.client.transactions.getVersions({ tables: tables.map(({ name }) => name) });
  return reply.tables.map(({ version }) => version);
}
