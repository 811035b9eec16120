import type { Command } from "commander";
import { type RevertResponse, RevertResponseSchema } from "../../clients/typescript/index.ts";
import { type Client, clientCommand, getTable, withClient } from "../client.ts";
import { UsageError } from "../failure.ts";
import { examples, parseVersion } from "../options.ts";
import { count } from "../output/terminal.ts";
import { describeCommit, type WriteOptions, write } from "../write.ts";
import { withRequestOptions } from "./alter.ts";

interface RevertOptions extends WriteOptions {
  readonly ofRequest?: string;
  readonly allRequests?: boolean;
  readonly dryRun?: boolean;
}

export function registerRevert(program: Command): void {
  withRequestOptions(
    clientCommand(program, "revert <table>", "undo one version's rows, and keep everything since"),
  )
    .argument("[version]", "the version to undo", parseVersion)
    .option("--of-request <id>", "undo only this request; the version of a recent one may be left out")
    .option("--all-requests", "undo the whole version, however many requests it holds")
    .option("--dry-run", "only check and count")
    .addHelpText(
      "after",
      examples("revert shop.orders 12 --dry-run", "revert shop.orders --of-request load-2026-03-01"),
    )
    .action((table: string, version: bigint | undefined, options: RevertOptions) =>
      withClient(options, (client) => revert(client, table, version, options)),
    );
}

async function revert(
  client: Client,
  table: string,
  version: bigint | undefined,
  options: RevertOptions,
): Promise<void> {
  const { ofRequest, allRequests, dryRun = false } = options;
  if (version === undefined && !ofRequest) throw new UsageError("give a version or --of-request");
  const send = (shared: object): Promise<RevertResponse> =>
    client.maintenance.revert({ ...shared, version, ofRequest, allRequests, dryRun }, client.limits);
  const reply = await (dryRun
    ? send({ table })
    : write(client, await getTable(client, table), options, send));
  await client.show(RevertResponseSchema, reply, [describeRevert(reply, dryRun)]);
}

function describeRevert(reply: RevertResponse, dryRun: boolean): string {
  const { rowsInserted, rowsDeleted, revertedVersion, version } = reply;
  if (rowsInserted + rowsDeleted === 0n) return `No rows to revert. The table is at version ${version}.`;
  const [deleted, inserted] = [count(rowsDeleted, "row"), count(rowsInserted, "row")];
  return dryRun
    ? `Would delete ${deleted} and bring back ${inserted} of version ${revertedVersion}.`
    : `${describeCommit(reply)}: deleted ${deleted} and brought back ${inserted} of version ${revertedVersion}.`;
}
