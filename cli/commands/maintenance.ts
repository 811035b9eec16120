import type { Duration, Timestamp } from "@bufbuild/protobuf/wkt";
import { type Command, InvalidArgumentError, Option } from "commander";
import {
  type OptimizeResponse,
  OptimizeResponseSchema,
  type RestoreResponse,
  RestoreResponseSchema,
  type VacuumResponse,
  VacuumResponseSchema,
} from "../../clients/typescript/index.ts";
import { present } from "../../lib/errors.ts";
import { type Client, type ClientOptions, clientCommand, getTable, withClient } from "../client.ts";
import { withEachTable } from "../each-table.ts";
import { UsageError } from "../failure.ts";
import { collectList, examples, parseDuration, parseInstant, parseVersion, whereOption } from "../options.ts";
import { count, describeFiles } from "../output/terminal.ts";
import { describeCommit, type WriteOptions, write } from "../write.ts";
import { registerAlter, withRequestOptions } from "./alter.ts";
import { registerChanges } from "./changes.ts";
import { registerErase } from "./erase.ts";
import { registerRevert } from "./revert.ts";

const SIZE_PREFIXES = ["", "k", "m", "g"];

interface OptimizeOptions extends ClientOptions {
  readonly where?: string;
  readonly zorderBy?: string[];
  readonly targetSize?: bigint;
  readonly purgeDeletes?: boolean;
  readonly dryRun?: boolean;
}

interface VacuumOptions extends ClientOptions {
  readonly retention?: Duration;
  readonly dryRun?: boolean;
  readonly force?: boolean;
}

interface RestoreOptions extends WriteOptions {
  readonly toVersion?: bigint;
  readonly toTime?: Timestamp;
  readonly dryRun?: boolean;
  readonly force?: boolean;
}

export function registerMaintenance(program: Command): void {
  clientCommand(program, "optimize <tables>", "merge small files, purge deleted rows, or cluster rows")
    .addOption(whereOption("only the files that may hold matching rows"))
    .option("--zorder-by <columns>", "cluster rows by these columns, with commas between them", collectList)
    .option("--target-size <size>", "of the new files, such as 256MB (default: the table's own)", parseSize)
    .option("--purge-deletes", "rewrite every file that has deleted rows, however few")
    .option("--dry-run", "only say what would be rewritten")
    .addHelpText("after", examples("optimize shop.orders --zorder-by customer,total", "optimize 'shop.*'"))
    .action((tables: string, options: OptimizeOptions) =>
      withEachTable(tables, options, (client, table) => optimize(client, table, options)),
    );

  clientCommand(program, "vacuum <tables>", "delete the files and history that nothing needs any more")
    .option(
      "--retention <duration>",
      "keep this much, such as 30d or 12h (default: the table's own)",
      parseDuration,
    )
    .option("--dry-run", "only list what would go")
    .option("--force", "allow a retention under the table's own")
    .addHelpText(
      "after",
      examples(
        "vacuum shop.orders --dry-run",
        "vacuum shop.orders --retention 1h --force",
        "vacuum 'shop.*'",
      ),
    )
    .action((tables: string, options: VacuumOptions) =>
      withEachTable(tables, options, async (client, table) => {
        const { retention, dryRun = false, force } = options;
        client.run.progress.show("Vacuuming");
        const reply = await client.maintenance.vacuum({ table, retention, dryRun, force }, client.limits);
        await client.show(VacuumResponseSchema, reply, describeVacuum(reply, dryRun));
      }),
    );

  withRequestOptions(clientCommand(program, "restore <table>", "bring an earlier version back, as a new one"))
    .addOption(new Option("--to-version <n>", "this version").argParser(parseVersion).conflicts("toTime"))
    .option("--to-time <time>", "the version of this time (ISO 8601, UTC unless it says)", parseInstant)
    .option("--force", "undo two-phase writers' committed epochs too, and fence those writers")
    .option("--dry-run", "check and count, but commit nothing")
    .addHelpText(
      "after",
      examples("restore shop.orders --to-version 12", "restore shop.orders --to-time 2026-03-01T09:00:00Z"),
    )
    .action((table: string, options: RestoreOptions) =>
      withClient(options, (client) => restore(client, table, options)),
    );

  registerRevert(program);
  registerErase(program);
  registerAlter(program);
  registerChanges(program);
}

async function optimize(client: Client, table: string, options: OptimizeOptions): Promise<void> {
  const { where, zorderBy, targetSize: targetFileSizeBytes, purgeDeletes } = options;
  const request = { table, where, zorderBy, targetFileSizeBytes, purgeDeletes };
  if (options.dryRun) {
    const plan = await client.maintenance.optimize({ ...request, dryRun: true }, client.limits);
    const [before, after] = [
      describeFiles(plan.filesRemoved, plan.bytesRemoved),
      count(plan.filesAdded, "file"),
    ];
    const line =
      plan.filesRemoved === 0n ? "Nothing to optimize." : `Would rewrite ${before} as about ${after}.`;
    return client.show(OptimizeResponseSchema, plan, [line]);
  }
  let last: OptimizeResponse | undefined;
  for await (const { progress } of client.maintenance.optimizeStream(request, client.limits)) {
    last = progress;
    if (last)
      client.run.progress.show(`Optimizing: ${last.binsDone} of ${count(last.binsPlanned, "bin")} done`);
  }
  const result = present(last, "a report of progress");
  const { filesRemoved, filesAdded, bytesRemoved, bytesAdded, version } = result;
  const done =
    filesRemoved === 0n
      ? "Nothing to optimize"
      : `Rewrote ${describeFiles(filesRemoved, bytesRemoved)} as ${describeFiles(filesAdded, bytesAdded)}`;
  await client.show(OptimizeResponseSchema, result, [`${done}. The table is at version ${version}.`]);
}

function describeVacuum(reply: VacuumResponse, dryRun: boolean): string[] {
  const { paths, filesDeleted, bytesDeleted, versionsExpired, stagingFilesDeleted, filesLeft } = reply;
  const unnamed = filesDeleted - BigInt(paths.length);
  const [deleted, expired] = dryRun ? ["Would delete", "expire"] : ["Deleted", "expired"];
  return [
    ...(dryRun ? paths : []),
    ...(dryRun && unnamed > 0n ? [`... and ${count(unnamed, "other")}`] : []),
    `${deleted} ${describeFiles(filesDeleted, bytesDeleted)} and ${expired} ${count(versionsExpired, "version")}.`,
    ...(stagingFilesDeleted > 0n
      ? [`${deleted} ${count(stagingFilesDeleted, "abandoned staging file")} too.`]
      : []),
    ...(filesLeft > 0n ? [`Run it again for ${count(filesLeft, "more unused file")}.`] : []),
  ];
}

async function restore(client: Client, table: string, options: RestoreOptions): Promise<void> {
  const { toVersion: version, toTime: timestamp, force } = options;
  if (version === undefined && !timestamp) throw new UsageError("give --to-version or --to-time");
  if (options.dryRun) {
    const plan = await client.maintenance.restore(
      { table, version, timestamp, force, dryRun: true },
      client.limits,
    );
    return client.show(RestoreResponseSchema, plan, [
      `Would bring back version ${plan.restoredVersion} (${describeRestored(plan)}).`,
      ...plan.writersFenced.map((writer) => `Would fence the writer ${writer}.`),
    ]);
  }
  const reply = await write(client, await getTable(client, table), options, (shared) =>
    client.maintenance.restore({ ...shared, version, timestamp, force }, client.limits),
  );
  const detail = reply.replayed
    ? ""
    : `: the table is as it was at version ${reply.restoredVersion} (${describeRestored(reply)})`;
  await client.show(RestoreResponseSchema, reply, [`${describeCommit(reply)}${detail}.`]);
}

function describeRestored({ filesRestored, filesRemoved }: RestoreResponse): string {
  return `${count(filesRestored, "file")} restored, ${filesRemoved} removed`;
}

function parseSize(text: string): bigint {
  const [, amount, prefix = ""] = /^([1-9]\d{0,10})(?:([kmg])i?)?b?$/.exec(text.toLowerCase()) ?? [];
  const bytes = BigInt(amount ?? 0) << BigInt(10 * SIZE_PREFIXES.indexOf(prefix));
  if (bytes > 0n && bytes < 2n ** 63n) return bytes;
  throw new InvalidArgumentError("Give a whole number of bytes, KB, MB or GB, such as 256MB.");
}
