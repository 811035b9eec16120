import { createInterface } from "node:readline";
import type { Command } from "commander";
import { type EraseResponse, EraseResponseSchema } from "../../clients/typescript/index.ts";
import { type Client, type ClientOptions, clientCommand, getTable, withClient } from "../client.ts";
import { UsageError } from "../failure.ts";
import { examples, whereOption } from "../options.ts";
import { count, joinLines, printable } from "../output/terminal.ts";

interface EraseOptions extends ClientOptions {
  readonly where: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export function registerErase(program: Command): void {
  clientCommand(
    program,
    "erase <table>",
    "delete rows and every trace of them, with the history that held them",
  )
    .addOption(whereOption("the rows to erase").makeOptionMandatory())
    .option("--dry-run", "only say what would go")
    .option("--yes", "do not ask first")
    .addHelpText(
      "after",
      examples(
        `erase shop.customers --where "id = 5" --dry-run`,
        `erase shop.customers --where "id = 5" --yes`,
      ),
    )
    .action((table: string, options: EraseOptions) =>
      withClient(options, (client) => erase(client, table, options)),
    );
}

async function erase(
  client: Client,
  table: string,
  { where, dryRun = false, yes }: EraseOptions,
): Promise<void> {
  const request = { table, tableId: (await getTable(client, table)).tableId, where };
  if (!dryRun && !yes) {
    const planned = await client.maintenance.erase({ ...request, dryRun: true }, client.limits);
    client.run.progress.stop();
    process.stderr.write(joinLines(describe(planned, true).map(printable)));
    if (!(await confirm("This cannot be undone. Erase? [y/N] ", client.run.signal)))
      throw new UsageError("nothing was erased; answer y, or give --yes");
  }
  const reply = await client.maintenance.erase({ ...request, dryRun }, client.limits);
  await client.show(EraseResponseSchema, reply, describe(reply, dryRun));
}

/** The end of the input is a no. */
async function confirm(question: string, signal: AbortSignal): Promise<boolean> {
  process.stderr.write(question);
  const lines = createInterface({ input: process.stdin, signal });
  const { value = "" } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  process.stdin.destroy();
  if (!process.stdin.isTTY) process.stderr.write("\n");
  return /^y(es)?$/i.test(value.trim());
}

function describe(reply: EraseResponse, dryRun: boolean): string[] {
  const { version, rowsDeleted, filesDeleted, versionsGivenUp, lastVersionGivenUp, remaining } = reply;
  const deleted = `${count(rowsDeleted, "row")} and ${count(filesDeleted, "file")}`;
  const history =
    lastVersionGivenUp === undefined
      ? "no history"
      : `${count(versionsGivenUp, "version")} of history, up to version ${lastVersionGivenUp}`;
  return [
    dryRun
      ? `Would delete ${deleted}, and give up ${history}.`
      : `Erased at version ${version}: deleted ${deleted}, and gave up ${history}.`,
    remaining.length > 0
      ? `These ${dryRun ? "would be" : "are"} out of reach, and may hold the rows:`
      : `Nothing that Lakegate knows of ${dryRun ? "would still hold" : "still holds"} the rows.`,
    ...remaining.map(({ what, why }) => `  ${what}: ${why}`),
  ];
}
