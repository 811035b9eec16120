import type { Command } from "commander";
import {
  AlterNamespaceResponseSchema,
  CreateNamespaceResponseSchema,
  DropNamespaceResponseSchema,
  GetNamespaceResponseSchema,
  ListNamespacesResponseSchema,
} from "../../clients/typescript/index.ts";
import { type ClientOptions, clientCommand, withClient } from "../client.ts";
import { collectList, collectPair, examples } from "../options.ts";

type Properties = Record<string, string>;

export function registerNamespaces(program: Command): void {
  const group = program
    .command("namespace")
    .description("list, create, change and drop namespaces")
    .addHelpText("after", examples("namespace list", "namespace create shop --property owner=sales"));

  clientCommand(group, "list [parent]", "list the namespaces one level down")
    .addHelpText("after", examples("namespace list", "namespace list shop"))
    .action((parent: string | undefined, options: ClientOptions) =>
      withClient(options, async (client) => {
        const reply = await client.namespaces.listNamespaces({ parent }, client.limits);
        const lines = reply.namespaces.length > 0 ? reply.namespaces : ["No namespaces."];
        await client.show(ListNamespacesResponseSchema, reply, lines);
      }),
    );

  clientCommand(group, "describe <namespace>", "show a namespace's properties")
    .addHelpText("after", examples("namespace describe shop"))
    .action((namespace: string, options: ClientOptions) =>
      withClient(options, async (client) => {
        const reply = await client.namespaces.getNamespace({ namespace }, client.limits);
        const lines = Object.entries(reply.properties).map(([name, value]) => `${name} = ${value}`);
        await client.show(
          GetNamespaceResponseSchema,
          reply,
          lines.length > 0 ? lines.sort() : ["No properties."],
        );
      }),
    );

  clientCommand(group, "create <namespace>", "create a namespace that has no table yet")
    .option("--property <name=value>", "a property (repeatable)", collectPair)
    .addHelpText("after", examples("namespace create shop --property owner=sales"))
    .action((namespace: string, options: ClientOptions & { property?: Properties }) =>
      withClient(options, async (client) => {
        const request = { namespace, properties: options.property };
        const reply = await client.namespaces.createNamespace(request, client.limits);
        await client.show(CreateNamespaceResponseSchema, reply, [`Created ${namespace}.`]);
      }),
    );

  clientCommand(group, "alter <namespace>", "change a namespace's properties")
    .option("--set <name=value>", "set a property (repeatable)", collectPair)
    .option("--unset <name>", "remove a property (repeatable)", collectList)
    .addHelpText("after", examples("namespace alter shop --set owner=sales"))
    .action(
      (
        namespace: string,
        { set, unset, ...options }: ClientOptions & { set?: Properties; unset?: string[] },
      ) =>
        withClient(options, async (client) => {
          const reply = await client.namespaces.alterNamespace({ namespace, set, unset }, client.limits);
          await client.show(AlterNamespaceResponseSchema, reply, [`Altered ${namespace}.`]);
        }),
    );

  clientCommand(group, "drop <namespace>", "drop an empty namespace")
    .addHelpText("after", examples("namespace drop shop"))
    .action((namespace: string, options: ClientOptions) =>
      withClient(options, async (client) => {
        const reply = await client.namespaces.dropNamespace({ namespace }, client.limits);
        await client.show(DropNamespaceResponseSchema, reply, [`Dropped ${namespace}.`]);
      }),
    );
}
