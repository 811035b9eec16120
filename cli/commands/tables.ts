import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import {
  DropTableResponseSchema,
  GetTableResponseSchema,
  ListTablesResponseSchema,
  RegisterTableResponseSchema,
  RenameTableResponseSchema,
  type Table,
  TableFormat,
} from "../../clients/typescript/index.ts";
import { present } from "../../lib/errors.ts";
import { type Client, type ClientOptions, clientCommand, getTable, withClient } from "../client.ts";
import { atVersionOption, examples } from "../options.ts";
import { listFacts, tabulate } from "../output/columns.ts";
import { registerCatalogs } from "./catalogs.ts";

export function registerTables(program: Command): void {
  clientCommand(program, "register <table> <location>", "give a name to a table in storage, or in a catalog")
    .addHelpText(
      "after",
      examples(
        "register shop.orders /data/delta/orders",
        "register shop.orders prod:sales.orders",
        "register shop.events /data/events/metadata/v7.metadata.json",
      ),
    )
    .action((table: string, location: string, options: ClientOptions) =>
      withClient(options, (client) => register(client, table, location)),
    );

  clientCommand(program, "tables [namespace]", "list tables")
    .addHelpText("after", examples("tables", "tables shop --json"))
    .action((namespace: string | undefined, options: ClientOptions) =>
      withClient(options, (client) => list(client, namespace)),
    );

  clientCommand(program, "describe <table>", "show a table's version, columns and properties")
    .addOption(atVersionOption())
    .addHelpText("after", examples("describe shop.orders", "describe shop.orders --at-version 3 --json"))
    .action((name: string, options: ClientOptions & { atVersion?: bigint }) =>
      withClient(options, async (client) => {
        const table = await getTable(client, name, options.atVersion);
        await client.show(GetTableResponseSchema, create(GetTableResponseSchema, { table }), describe(table));
      }),
    );

  clientCommand(
    program,
    "rename <table> <new-name>",
    "give a table another name; its files stay where they are",
  )
    .addHelpText("after", examples("rename shop.orders archive.orders"))
    .action((table: string, newName: string, options: ClientOptions) =>
      withClient(options, async (client) => {
        const reply = await client.tables.renameTable({ table, newName }, client.limits);
        await client.show(RenameTableResponseSchema, reply, [`Renamed ${table} to ${newName}.`]);
      }),
    );

  clientCommand(program, "drop <table>", "forget a table; its files stay unless --purge is given")
    .option("--purge", "also delete the table's folder, for good")
    .option("--from-catalog", "also drop it from its outside catalog, as --purge does")
    .addHelpText("after", examples("drop shop.orders", "drop shop.scratch --purge"))
    .action((table: string, options: ClientOptions & { purge?: boolean; fromCatalog?: boolean }) =>
      withClient(options, async (client) => {
        const { purge, fromCatalog } = options;
        const reply = await client.tables.dropTable({ table, purge, fromCatalog }, client.limits);
        const files = purge ? "deleted its files" : "kept its files";
        await client.show(DropTableResponseSchema, reply, [`Dropped ${table} and ${files}.`]);
      }),
    );

  registerCatalogs(program);
}

async function register(client: Client, name: string, given: string): Promise<void> {
  // The server has a working folder of its own.
  const location = existsSync(given) ? resolve(given) : given;
  const reply = await client.tables.registerTable({ table: name, location }, client.limits);
  const table = present(reply.table, "a table");
  const line = `Registered ${table.name} (${formatOf(table)}) at version ${table.version}.`;
  await client.show(RegisterTableResponseSchema, reply, [line]);
}

async function list(client: Client, namespace: string | undefined): Promise<void> {
  const tables: Table[] = [];
  let pageToken = "";
  do {
    const page = await client.tables.listTables({ namespace, pageToken }, client.limits);
    tables.push(...page.tables);
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
  const lines = tabulate(tables, {
    table: ({ name }) => name,
    format: formatOf,
    location: ({ location }) => location,
  });
  const reply = create(ListTablesResponseSchema, { tables });
  await client.show(ListTablesResponseSchema, reply, tables.length > 0 ? lines : ["No tables."]);
}

function formatOf({ format }: Table): string {
  return (
    Object.entries(TableFormat)
      .find(([, value]) => value === format)?.[0]
      .toLowerCase() ?? "unknown"
  );
}

function describe(table: Table): string[] {
  const properties = Object.entries(table.properties).map(([name, value]) => `  ${name} = ${value}`);
  const facts = listFacts({
    table: table.name,
    id: table.tableId,
    format: formatOf(table),
    version: table.version,
    location: table.location,
    metadata: table.metadataLocation,
    files: table.fileCount,
    columns: table.schema,
    "partitioned by": table.partitionBy.join(", "),
    features: table.features.join(", "),
  });
  return properties.length > 0 ? [...facts, "properties", ...properties.sort()] : facts;
}
