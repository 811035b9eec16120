import type { Duration } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import {
  type GetActivityResponse,
  GetActivityResponseSchema,
  GetCallerResponseSchema,
  type ListWorkResponse,
  ListWorkResponseSchema,
  SampleRowsResponseSchema,
} from "../../clients/typescript/index.ts";
import { type ClientOptions, clientCommand, withClient } from "../client.ts";
import { examples, parseCount, parseDuration, parseVersion, whereOption } from "../options.ts";
import { Columns, listFacts, tabulate } from "../output/columns.ts";
import { formatAge, formatInstant } from "../output/terminal.ts";

export function registerInsight(program: Command): void {
  clientCommand(program, "sample <table>", "print a few rows, with long values cut")
    .addOption(whereOption("only matching rows"))
    .option("--at-version <n>", "as of this version", parseVersion)
    .option("--changes", "of the rows that the version changed")
    .option("--limit <n>", "how many (default: 20; at most 200)", parseCount)
    .addHelpText("after", examples("sample shop.orders --limit 5"))
    .action(
      (
        table: string,
        options: ClientOptions & { where?: string; atVersion?: bigint; limit?: number; changes?: boolean },
      ) =>
        withClient(options, async (client) => {
          const { where, atVersion: version, limit, changes } = options;
          const reply = await client.insight.sampleRows(
            { table, where, version, limit, changes },
            client.limits,
          );
          const rows = reply.rows.map(({ changeType, cells }) => [
            ...(changes ? [changeType] : []),
            ...cells.map(({ text }) => text ?? "NULL"),
          ]);
          const headings = [...(changes ? [{ name: "change" }] : []), ...reply.columns];
          await client.show(SampleRowsResponseSchema, reply, new Columns(headings).lines(rows));
        }),
    );

  clientCommand(program, "activity <table>", "count commits and conflicts over time, and who lost to whom")
    .option("--span <duration>", "how far back, such as 6h or 7d (default: 1h)", parseDuration)
    .addHelpText("after", examples("activity shop.orders --span 1d"))
    .action((table: string, options: ClientOptions & { span?: Duration }) =>
      withClient(options, async (client) => {
        const reply = await client.insight.getActivity({ table, span: options.span }, client.limits);
        await client.show(GetActivityResponseSchema, reply, describeActivity(reply));
      }),
    );

  clientCommand(program, "work [table]", "list the writes and the upkeep that are running")
    .addHelpText("after", examples("work", "work shop.orders"))
    .action((ofTable: string | undefined, options: ClientOptions) =>
      withClient(options, async (client) => {
        const reply = await client.insight.listWork({ ofTable }, client.limits);
        await client.show(ListWorkResponseSchema, reply, describeWork(reply));
      }),
    );

  clientCommand(program, "whoami [table]", "show who the server takes you for, and your rights")
    .addHelpText("after", examples("whoami shop.orders"))
    .action((ofTable: string | undefined, options: ClientOptions) =>
      withClient(options, async (client) => {
        const reply = await client.insight.getCaller({ ofTable }, client.limits);
        const facts = {
          principal: reply.principal ?? "anyone: authentication is off",
          [`rights on ${ofTable ?? "all tables"}`]: reply.rights.join(", ") || "none",
        };
        await client.show(GetCallerResponseSchema, reply, listFacts(facts));
      }),
    );
}

function describeActivity({ periods, rivalries }: GetActivityResponse): string[] {
  const busy = periods.filter(({ commits, conflicts }) => commits + conflicts > 0n);
  if (busy.length === 0) return ["No commits and no conflicts in that time."];
  const counts = tabulate(busy, {
    "from (UTC)": (period) => formatInstant(period.start),
    commits: (period) => period.commits,
    conflicts: (period) => period.conflicts,
    avoided: (period) => period.conflictsAvoided,
  });
  const pairs = tabulate(rivalries, {
    writer: (pair) => pair.loser || "(unnamed)",
    "lost to": (pair) => pair.winner || "(unnamed)",
    times: (pair) => pair.conflicts,
    "last (UTC)": (pair) => formatInstant(pair.lastTime),
  });
  return rivalries.length > 0 ? [...counts, "", ...pairs] : counts;
}

function describeWork({ work, unreachable }: ListWorkResponse): string[] {
  const lines = tabulate(work, {
    table: (each) => each.table,
    operation: (each) => each.operation,
    by: (each) => each.writer || each.principal,
    for: (each) => formatAge(each.startedAt),
    progress: ({ progress }) => progress && `${progress.done} of ${progress.total} ${progress.unit}`,
  });
  return [
    ...(work.length > 0 ? lines : ["Nothing is running."]),
    ...unreachable.map((coordinator) => `No answer from ${coordinator}.`),
  ];
}
