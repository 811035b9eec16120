import type { Command } from "commander";
import {
  ListCatalogResponseSchema,
  ListCatalogsResponseSchema,
  RegisterNamespaceResponseSchema,
} from "../../clients/typescript/index.ts";
import { type Client, type ClientOptions, clientCommand, withClient } from "../client.ts";
import { examples } from "../options.ts";
import { count } from "../output/terminal.ts";

export function registerCatalogs(program: Command): void {
  const group = program
    .command("catalog")
    .description("look into the server's outside catalogs, and register their tables")
    .addHelpText("after", examples("catalog list", "catalog register prod:sales"));

  clientCommand(group, "list [location]", "list the catalogs, or what CATALOG or CATALOG:namespace holds")
    .addHelpText("after", examples("catalog list", "catalog list prod", "catalog list prod:sales"))
    .action((location: string | undefined, options: ClientOptions) =>
      withClient(options, (client) => list(client, location)),
    );

  clientCommand(group, "register <location> [namespace]", "register every table of CATALOG:namespace")
    .addHelpText("after", examples("catalog register prod:sales", "catalog register prod:sales shop"))
    .action((location: string, namespace: string | undefined, options: ClientOptions) =>
      withClient(options, async (client) => {
        const reply = await client.catalogs.registerNamespace({ location, namespace }, client.limits);
        await client.show(RegisterNamespaceResponseSchema, reply, [
          ...reply.skipped.map(({ table, reason, message }) => `Skipped ${table}: ${reason}: ${message}`),
          `${count(reply.registered.length, "table")} of ${location} registered, and ${reply.skipped.length} skipped.`,
        ]);
      }),
    );
}

/** Each line is a location that these commands, or `register`, take. */
async function list(client: Client, location: string | undefined): Promise<void> {
  if (location === undefined) {
    const reply = await client.catalogs.listCatalogs({}, client.limits);
    const lines =
      reply.catalogs.length > 0 ? reply.catalogs : ["No catalogs. Give the server one with --catalog."];
    return client.show(ListCatalogsResponseSchema, reply, lines);
  }
  const reply = await client.catalogs.listCatalog({ location }, client.limits);
  const lines = [
    ...reply.namespaces.map((namespace) => `${location.split(":")[0]}:${namespace} (namespace)`),
    ...reply.tables.map((table) => `${location}.${table}`),
  ];
  await client.show(ListCatalogResponseSchema, reply, lines.length > 0 ? lines : ["Nothing."]);
}
