import { resolve } from "node:path";
import { create } from "@bufbuild/protobuf";
import { Argument, type Command, InvalidArgumentError } from "commander";
import {
  type MoveTableResponse,
  MoveTableResponseSchema,
  RedirectSchema,
  RedirectState,
  type Table,
} from "../../clients/typescript/index.ts";
import { present } from "../../lib/errors.ts";
import { type Client, type ClientOptions, clientCommand, getTable, withClient } from "../client.ts";
import { UsageError } from "../failure.ts";
import { examples, splitList } from "../options.ts";
import { listFacts } from "../output/columns.ts";
import { describeFiles } from "../output/terminal.ts";

const STATES = new Map([
  ["none", RedirectState.NONE],
  ["enabling", RedirectState.ENABLE_IN_PROGRESS],
  ["ready", RedirectState.READY],
  ["dropping", RedirectState.DROP_IN_PROGRESS],
]);

interface Rule {
  readonly appName: string | undefined;
  readonly operations: string[];
}

interface RedirectOptions extends ClientOptions {
  readonly writerOnly?: boolean;
  readonly rule?: Rule[];
}

export function registerRedirect(program: Command): void {
  const redirect = program.command("redirect").description("move a Delta table to another location");

  clientCommand(redirect, "show <table>", "show a table's redirect")
    .addHelpText("after", examples("redirect show shop.orders"))
    .action((table: string, options: ClientOptions) =>
      withClient(options, async (client) => show(client, await getTable(client, table))),
    );

  withKind(
    clientCommand(redirect, "move <table> <destination>", "freeze, copy, verify and switch; or resume"),
  )
    .addHelpText("after", examples("redirect move shop.orders s3://lake/orders"))
    .action((table: string, destination: string, options: RedirectOptions) =>
      withClient(options, (client) => move(client, table, destination, options)),
    );

  clientCommand(redirect, "cancel <table>", "give up an unfinished move, and take writes again")
    .addHelpText("after", examples("redirect cancel shop.orders"))
    .action((table: string, options: ClientOptions) =>
      withClient(options, (client) => cancel(client, table)),
    );

  withKind(clientCommand(redirect, "set <table>", "take one step, for a copy that you make yourself"))
    .addArgument(new Argument("<state>", "the next state").choices([...STATES.keys()]))
    .argument("[destination]", "needed for enabling")
    .addHelpText(
      "after",
      examples("redirect set shop.orders enabling s3://lake/orders", "redirect set shop.orders ready"),
    )
    .action((table: string, state: string, destination: string | undefined, options: RedirectOptions) =>
      withClient(options, async (client) => {
        const request = { table, state: STATES.get(state), ...fieldsOf(destination ?? "", options) };
        await show(
          client,
          present((await client.tables.setRedirect(request, client.limits)).table, "a table"),
        );
      }),
    );
}

function withKind(command: Command): Command {
  return command
    .option("--writer-only", "let engines that know nothing of redirects still read the old location")
    .option(
      "--rule <app=operations>",
      "keep a Spark application (* for all) on the old location",
      collectRule,
    );
}

function collectRule(text: string, earlier: readonly Rule[] = []): Rule[] {
  const [, appName, operations] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (appName === undefined) throw new InvalidArgumentError("Write it as APP=OPERATION,OPERATION.");
  const rule = {
    appName: appName === "*" ? undefined : appName,
    operations: operations ? splitList(operations) : [],
  };
  return [...earlier, rule];
}

/** The server has a working folder of its own, and starts any other relative location at its warehouse. */
function fieldsOf(destination: string, { writerOnly, rule }: RedirectOptions) {
  return {
    destination: /^\.\.?\//.test(destination) ? resolve(destination) : destination,
    writerOnly,
    rules: rule,
  };
}

async function move(
  client: Client,
  table: string,
  destination: string,
  options: RedirectOptions,
): Promise<void> {
  const unfinished = `${table} may be frozen. Run this again to resume, or \`lakegate redirect cancel ${table}\`.`;
  let last: MoveTableResponse | undefined;
  for await (last of client.redirects.moveTable(
    { table, ...fieldsOf(destination, options) },
    client.limits,
  )) {
    client.run.note(unfinished);
    client.run.progress.show("Copying", Number(last.bytesDone), Number(last.bytesPlanned));
  }
  client.run.notes.delete(unfinished);
  const reply = present(last, "a reply");
  const line =
    reply.filesPlanned === 0n
      ? `${table} is at ${reply.destination} already.`
      : `Moved ${table} to ${reply.destination}: ${describeFiles(reply.filesDone, reply.bytesDone)}. The old files stay.`;
  await client.show(MoveTableResponseSchema, reply, [line]);
}

async function cancel(client: Client, name: string): Promise<void> {
  const { redirect, tableId } = await getTable(client, name);
  if (redirect?.state !== RedirectState.ENABLE_IN_PROGRESS) {
    throw new UsageError(
      `${name} has no unfinished move: its redirect state is ${stateName(redirect?.state)}`,
    );
  }
  await client.tables.setRedirect({ table: name, tableId, state: RedirectState.NONE }, client.limits);
  const line = `Cancelled the move of ${name}. What was copied to ${redirect.destination} is still there.`;
  await client.show(RedirectSchema, create(RedirectSchema, { state: RedirectState.NONE }), [line]);
}

function show(client: Client, table: Table): Promise<void> {
  const redirect = table.redirect ?? create(RedirectSchema, { state: RedirectState.NONE });
  const lines = listFacts({
    table: table.name,
    state: stateName(redirect.state),
    source: table.location,
    destination: redirect.destination,
    binds: table.redirect && (redirect.writerOnly ? "writers" : "readers and writers"),
    rules: redirect.rules
      .map(({ appName = "*", operations }) => `${appName}=${operations.join()}`)
      .join("; "),
  });
  return client.show(RedirectSchema, redirect, lines);
}

function stateName(state: RedirectState = RedirectState.NONE): string {
  return [...STATES].find(([, value]) => value === state)?.[0] ?? "unknown";
}
