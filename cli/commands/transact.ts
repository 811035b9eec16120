import type { Command } from "commander";
import { GetVersionsResponseSchema, TransactResponseSchema } from "../../clients/typescript/index.ts";
import { type Client, type ClientOptions, clientCommand, getTable, withClient } from "../client.ts";
import { UsageError } from "../failure.ts";
import { addInputOptions, type InputOptions } from "../input/options.ts";
import { examples } from "../options.ts";
import { tabulate } from "../output/columns.ts";
import { describeStatement, type WriteOptions, write, writeCommand } from "../write.ts";
import { showRows } from "./scan.ts";

type TransactOptions = WriteOptions & InputOptions & { readonly preview?: string };

const REQUEST_EXAMPLE = `
A transaction is a TransactRequest in proto3 JSON. Its rows may also be a list of objects, or
{ "file": PATH } with a path from the transaction's folder.
  { "tables": [
    { "table": "bank.checking", "steps": [{ "update": { "where": "id = 1", "set": { "v": "v - 5" } } }] },
    { "table": "bank.log", "steps": [{ "append": { "rows": [{ "id": 1, "v": 5 }] } }] } ] }`;

export function registerTransactions(program: Command): void {
  addInputOptions(
    writeCommand(program, "transact", "run steps on one or more tables, all or none", { reads: false }),
  )
    .argument("[file]", "the transaction; - is standard input", "-")
    .option("--preview <table>", "commit nothing, and print the table as the steps would leave it")
    .addHelpText("after", REQUEST_EXAMPLE)
    .addHelpText(
      "after",
      examples("transact move.json --request-id move-7", "transact move.json --preview bank.checking"),
    )
    .action((file: string, options: TransactOptions) =>
      withClient(options, (client) => transact(client, file, options)),
    );

  clientCommand(program, "versions <table...>", "print versions of tables that show no half of a transaction")
    .addHelpText("after", examples("versions bank.checking bank.savings"))
    .action((tables: string[], options: ClientOptions) =>
      withClient(options, async (client) => {
        const reply = await client.transactions.getVersions({ tables }, client.limits);
        const lines = tabulate(reply.tables, {
          table: (each) => each.table,
          version: (each) => each.version,
        });
        await client.show(GetVersionsResponseSchema, reply, lines);
      }),
    );
}

async function transact(client: Client, file: string, options: TransactOptions): Promise<void> {
  const { readTransaction } = await import("../input/transaction.ts");
  const request = await readTransaction(client, file, options);
  const { tables } = request;
  const { preview: table, json, server } = options;
  if (!tables[0]) throw new UsageError("the transaction names no table");
  if (table !== undefined)
    return showRows(client, table, () => client.transactions.preview({ table, tables }, client.limits), {
      json,
      server,
    });
  const first = await getTable(client, tables[0].table);
  const reply = await write(client, first, { requestId: request.requestId, ...options }, (shared) =>
    client.transactions.transact(
      {
        tables,
        requestId: shared.requestId,
        firstSentAt: request.firstSentAt ?? shared.firstSentAt,
        writer: shared.writer ?? request.writer,
      },
      client.limits,
    ),
  );
  const lines = reply.tables.map(
    (each) => `${each.table}: ${describeStatement({ ...each, replayed: reply.replayed })}`,
  );
  await client.show(TransactResponseSchema, reply, lines);
}
