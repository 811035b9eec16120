import { type Command, InvalidArgumentError, Option } from "commander";
import { BINARY_MODES, DECIMAL_MODES, TIME_UNITS } from "../../lib/tasks/writer-tasks.ts";
import { clientCommand, withClient } from "../client.ts";
import type { MirrorOptions } from "../mirror/mirror.ts";
import { collectList, collectPair, examples, parseCount, parseSeconds } from "../options.ts";

const MAX_BATCH = 100_000;

export function registerMirror(program: Command): void {
  const connector = [
    new Option(
      "--source-table <name>",
      "take only this table's events, such as public.orders; repeatable",
    ).argParser(collectList),
    new Option("--decimal-handling-mode <mode>", "the connector's decimal.handling.mode").choices(
      DECIMAL_MODES,
    ),
    new Option("--binary-handling-mode <mode>", "the connector's binary.handling.mode").choices(BINARY_MODES),
    new Option(
      "--time-unit <[column=]unit>",
      "ms, us or ns: what times count in events without a schema; repeatable",
    ).argParser(collectUnit),
    new Option("--unavailable-value-placeholder <text>", "the connector's unavailable.value.placeholder"),
  ];
  const command = clientCommand(
    program,
    "mirror <table> [file]",
    "apply Debezium's JSON events from a file or standard input, exactly once",
  )
    .option("--key <columns>", "the source table's primary key (default: that of the last run)", collectList)
    .option("--follow", "wait for the file to grow, or to be replaced, until Ctrl-C")
    .option("--writer <name>", "the writer that keeps the position", "mirror")
    .option("--from-start", "apply all of the input, whatever has been applied before")
    .option("--evolve-schema", "add the source's new columns to the table", true)
    .option("--no-evolve-schema", "stop at a column that the table lacks")
    .option("--batch <events>", "the most events in one commit", parseBatch, 10_000)
    .option("--interval <seconds>", "how long an event waits for others before it commits", parseSeconds, 1);
  for (const option of connector) command.addOption(option.helpGroup("The connector:"));
  command
    .addHelpText(
      "after",
      examples(
        "mirror shop.orders events.jsonl --key id",
        "mirror shop.orders events.jsonl --key id --follow",
        "mirror shop.orders --key id --source-table public.orders < events.jsonl",
      ),
    )
    .action((table: string, file: string | undefined, options: MirrorOptions) => {
      if (file === undefined && process.stdin.isTTY)
        command.error("error: name a file of events, or pipe them in");
      return withClient(options, async (client) => {
        const { mirror } = await import("../mirror/mirror.ts");
        await mirror(client, table, file ?? "-", options);
      });
    });
}

function parseBatch(text: string): number {
  if (parseCount(text) <= MAX_BATCH) return Number(text);
  throw new InvalidArgumentError(`Give at most ${MAX_BATCH}.`);
}

function collectUnit(text: string, earlier?: Record<string, string>): Record<string, string> {
  const units = collectPair(text.includes("=") ? text : `*=${text}`, earlier);
  if (Object.values(units).every((unit) => Object.hasOwn(TIME_UNITS, unit))) return units;
  throw new InvalidArgumentError("The unit is ms, us or ns.");
}
