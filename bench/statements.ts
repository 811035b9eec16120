import { deepStrictEqual } from "node:assert";
import { readFile } from "node:fs/promises";
import type { Table } from "../clients/typescript/index.ts";
import type { FormatName } from "../lib/table/format.ts";
import type { Checksum, Data } from "./data.ts";
import { peer } from "./peer.ts";
import { deal, type Run, type Server } from "./server.ts";

/** In a form that both Lakegate and the peers run. A merge is an upsert of the rows in `file`. */
export interface Statement {
  readonly kind: "update" | "delete" | "merge";
  readonly where: string;
  readonly value: number;
  readonly file?: string | undefined;
}

export interface Workload {
  readonly files: readonly string[];
  readonly statements: readonly Statement[];
  readonly expected: Checksum;
}

/** Gives the call that runs a statement. Any abort fails the benchmark. */
export type Sender = (server: Server, table: Table, statement: Statement) => Promise<() => Promise<unknown>>;

const asStatement: Sender = async (
  { client: { statements } },
  { name: table },
  { kind, where, value, file },
) => {
  const request = { table, requestId: `statement-${value}` };
  if (kind === "delete") return () => statements.delete({ ...request, where });
  if (kind === "update") return () => statements.update({ ...request, where, set: { val: String(value) } });
  const rows = { source: { case: "parquet", value: await readFile(file ?? "") } } as const;
  return () => statements.merge({ ...request, rows, on: ["id"] });
};

export async function onLakegate(
  server: Server,
  table: Table,
  workload: Workload,
  writers: number,
  send = asStatement,
): Promise<Run> {
  const calls = await Promise.all(workload.statements.map((statement) => send(server, table, statement)));
  const run = await server.measure(deal(calls, writers));
  await server.check(table, workload.expected);
  return run;
}

export async function onPeer(
  data: Data,
  format: FormatName,
  workload: Workload,
  writers: number,
): Promise<Run & { aborts: number }> {
  const args = {
    format,
    root: await data.newFolder(),
    files: workload.files,
    writers: deal(workload.statements, writers),
  };
  const run = await peer<Run & { aborts: number; checksum: Checksum }>("statements", args);
  deepStrictEqual(run.checksum, workload.expected, "the peer's rows");
  return run;
}
