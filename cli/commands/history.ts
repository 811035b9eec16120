import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import {
  type Conflict,
  GetConflictResponseSchema,
  type HistoryEntry,
  ListConflictsResponseSchema,
  ListHistoryResponseSchema,
} from "../../clients/typescript/index.ts";
import { present } from "../../lib/errors.ts";
import { type Client, type ClientOptions, clientCommand, withClient } from "../client.ts";
import { examples, parseCount, parseVersion } from "../options.ts";
import { tabulate } from "../output/columns.ts";
import { explainConflict } from "../output/conflict.ts";
import { formatInstant } from "../output/terminal.ts";

const MAX_PAGE_SIZE = 1000;

type ListOptions = ClientOptions & { limit?: number };

export function registerHistory(program: Command): void {
  clientCommand(program, "history <table>", "list a table's versions, newest first")
    .option("--limit <n>", "how many (default: all)", parseCount)
    .option("--from-version <n>", "start at this version", parseVersion)
    .addHelpText("after", examples("history shop.orders --limit 10"))
    .action((table: string, options: ListOptions & { fromVersion?: bigint }) =>
      withClient(options, (client) => history(client, table, options.limit ?? Infinity, options.fromVersion)),
    );

  clientCommand(program, "conflicts <table>", "explain a table's latest conflicts, newest first")
    .option("--limit <n>", "how many (default: all that the server keeps)", parseCount)
    .option("--loser <name>", "only those that this writer lost")
    .option("--winner <name>", "only those that this writer won")
    .option("--id <id>", "only this one, with its row read again from the table")
    .addHelpText(
      "after",
      examples("conflicts shop.orders --limit 5", "conflicts shop.orders --loser billing"),
    )
    .action((table: string, options: ListOptions & { loser?: string; winner?: string; id?: string }) =>
      withClient(options, async (client) => {
        const { limit, loser, winner, id } = options;
        if (id !== undefined) return showConflict(client, table, id);
        const reply = await client.commits.listConflicts({ table, limit, loser, winner }, client.limits);
        const lines = reply.conflicts.flatMap((conflict) => ["", ...describeConflict(conflict)]).slice(1);
        const none = `No conflicts on ${table}.`;
        await client.show(ListConflictsResponseSchema, reply, lines.length > 0 ? lines : [none]);
      }),
    );
}

async function history(client: Client, table: string, limit: number, fromVersion?: bigint): Promise<void> {
  const commits: HistoryEntry[] = [];
  let pageToken = "";
  do {
    const pageSize = Math.min(limit - commits.length, MAX_PAGE_SIZE);
    const page = await client.tables.listHistory({ table, pageSize, pageToken, fromVersion }, client.limits);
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

async function showConflict(client: Client, table: string, id: string): Promise<void> {
  const reply = await client.insight.getConflict({ table, id }, client.limits);
  const lines = describeConflict(present(reply.conflict, "a conflict"));
  await client.show(
    GetConflictResponseSchema,
    reply,
    reply.whyNoRow ? [...lines, `  ${reply.whyNoRow}`] : lines,
  );
}

function describeConflict(conflict: Conflict): string[] {
  const { time, reason, writer, requestId, readVersion, winningVersion } = conflict;
  const who = `${writer || "a transaction"}${requestId && ` (request ${requestId})`}`;
  return [
    `${formatInstant(time)} UTC  ${reason}: ${who} read version ${readVersion}`,
    ...explainConflict(reason, { ...conflict, winningVersion: winningVersion?.toString() }),
  ];
}
