import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import {
  type Conflict,
  type HistoryEntry,
  ListConflictsResponseSchema,
  ListHistoryResponseSchema,
} from "../../clients/typescript/index.ts";
import { type Client, type ClientOptions, clientCommand, withClient } from "../client.ts";
import { examples, parseCount } from "../options.ts";
import { tabulate } from "../output/columns.ts";
import { explainConflict } from "../output/conflict.ts";
import { formatInstant } from "../output/terminal.ts";

const MAX_PAGE_SIZE = 1000;

type ListOptions = ClientOptions & { limit?: number };

export function registerHistory(program: Command): void {
  clientCommand(program, "history <table>", "list a table's versions, newest first")
    .option("--limit <n>", "how many (default: all)", parseCount)
    .addHelpText("after", examples("history shop.orders --limit 10"))
    .action((table: string, options: ListOptions) =>
      withClient(options, (client) => history(client, table, options.limit ?? Infinity)),
    );

  clientCommand(program, "conflicts <table>", "explain a table's latest conflicts, newest first")
    .option("--limit <n>", "how many (default: all that the server keeps)", parseCount)
    .addHelpText("after", examples("conflicts shop.orders --limit 5"))
    .action((table: string, options: ListOptions) =>
      withClient(options, async (client) => {
        const reply = await client.commits.listConflicts({ table, limit: options.limit }, client.limits);
        const lines = reply.conflicts.flatMap((conflict) => ["", ...describeConflict(conflict)]).slice(1);
        const none = `No conflicts on ${table} since the server loaded it.`;
        await client.show(ListConflictsResponseSchema, reply, lines.length > 0 ? lines : [none]);
      }),
    );
}

async function history(client: Client, table: string, limit: number): Promise<void> {
  const commits: HistoryEntry[] = [];
  let pageToken = "";
  do {
    const pageSize = Math.min(limit - commits.length, MAX_PAGE_SIZE);
    const page = await client.tables.listHistory({ table, pageSize, pageToken }, client.limits);
    commits.push(...page.commits);
    pageToken = page.nextPageToken;
  } while (pageToken !== "" && commits.length < limit);
  const lines = tabulate(commits, {
    version: (entry) => entry.version,
    "time (UTC)": (entry) => formatInstant(entry.timestamp),
    operation: (entry) => entry.operation,
    "files added": (entry) => entry.filesAdded,
    "files removed": (entry) => entry.filesRemoved,
    transactions: (entry) => entry.transactions.length || undefined,
    by: (entry) =>
      [...new Set(entry.transactions.flatMap(({ writer }) => writer || []))].join(", ") || entry.engine,
  });
  const reply = create(ListHistoryResponseSchema, { commits, nextPageToken: pageToken });
  await client.show(ListHistoryResponseSchema, reply, lines);
}

function describeConflict(conflict: Conflict): string[] {
  const { time, reason, writer, requestId, readVersion, winningVersion } = conflict;
  const who = `${writer || "a transaction"}${requestId && ` (request ${requestId})`}`;
  return [
    `${formatInstant(time)} UTC  ${reason}: ${who} read version ${readVersion}`,
    ...explainConflict(reason, { ...conflict, winningVersion: winningVersion?.toString() }),
  ];
}
