import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import {
  AbortPreparedResponseSchema,
  DropWriterResponseSchema,
  GetWriterResponseSchema,
  ListWritersResponseSchema,
  WriterPhase,
  type WriterStatus,
} from "../../clients/typescript/index.ts";
import { present } from "../../lib/errors.ts";
import { type Client, type ClientOptions, clientCommand, withClient } from "../client.ts";
import { examples } from "../options.ts";
import { listFacts, tabulate } from "../output/columns.ts";
import { count, formatAge, formatInstant } from "../output/terminal.ts";

type WritersOptions = ClientOptions & { abort?: boolean; drop?: boolean; force?: boolean };

const MAX_STATE_CHARACTERS = 40;

export function registerWriters(program: Command): void {
  const command = clientCommand(
    program,
    "writers <table> [writer]",
    "list a table's two-phase writers, or show one",
  );
  command
    .addOption(
      command.createOption("--abort", "fence the writer and discard its prepared epochs").conflicts("drop"),
    )
    .option("--drop", "forget the writer; its rows stay")
    .option("--force", "with --drop: discard its prepared epochs too")
    .addHelpText(
      "after",
      examples("writers shop.orders", "writers shop.orders cdc", "writers shop.orders cdc --drop"),
    )
    .action((table: string, writer: string | undefined, options: WritersOptions) => {
      if (writer === undefined && (options.abort || options.drop)) command.error("error: name the writer");
      if (options.force && !options.drop) command.error("error: --force goes with --drop");
      return withClient(options, (client) => {
        if (writer === undefined) return list(client, table);
        if (options.drop) return drop(client, table, writer, options.force === true);
        return options.abort ? abort(client, table, writer) : show(client, table, writer);
      });
    });
}

async function list(client: Client, table: string): Promise<void> {
  const reply = await client.writers.listWriters({ table }, client.limits);
  const lines = tabulate(reply.writers, {
    writer: (status) => status.writer,
    phase: phaseOf,
    epoch: (status) => status.committedEpoch,
    version: (status) => status.committedVersion,
    prepared: (status) => status.preparedEpochs.join(", "),
    lag: (status) => formatAge(status.lagsSince),
    "dedup inserts": (status) => (status.dedupInserts ? "yes" : "no"),
    state: ({ state }) =>
      state.length > MAX_STATE_CHARACTERS ? `${state.slice(0, MAX_STATE_CHARACTERS)}...` : state,
  });
  await client.show(
    ListWritersResponseSchema,
    reply,
    reply.writers.length > 0 ? lines : [`${table} has no writers.`],
  );
}

async function show(client: Client, table: string, writer: string): Promise<void> {
  const reply = await client.writers.getWriter({ table, writer }, client.limits);
  const status = present(reply.status, "a status");
  const facts = listFacts({
    writer: status.writer,
    "key columns": status.keyColumns.join(", "),
    phase: phaseOf(status),
    "committed epoch": status.committedEpoch,
    "in version": status.committedVersion,
    "at (UTC)": formatInstant(status.committedAt),
    lag: formatAge(status.lagsSince),
    state: status.state,
    "dedup inserts": status.dedupInserts ? "yes" : "no",
    "finished chunks": status.backfillChunks.join(", "),
  });
  const prepared = tabulate(status.prepared, {
    "prepared epoch": (each) => each.epoch,
    "since (UTC)": (each) => formatInstant(each.preparedAt),
    "reserved until": (each) => formatInstant(each.reservedUntil),
    chunk: (each) => each.backfillChunk,
    state: (each) => each.state,
  });
  await client.show(
    GetWriterResponseSchema,
    reply,
    status.prepared.length > 0 ? [...facts, "", ...prepared] : facts,
  );
}

async function abort(client: Client, table: string, writer: string): Promise<void> {
  // Opening a misspelt name would create it.
  await client.writers.getWriter({ table, writer }, client.limits);
  const opened = await client.writers.openWriter({ table, writer }, client.limits);
  const { committedEpoch, preparedEpochs } = present(opened.status, "a status");
  const request = { table, writer, fence: opened.fence, epoch: committedEpoch + 1n };
  const reply = await client.writers.abortPrepared(request, client.limits);
  await client.show(AbortPreparedResponseSchema, reply, [
    `Fenced ${writer} and discarded ${count(preparedEpochs.length, "prepared epoch")}. It resumes after epoch ${committedEpoch}.`,
  ]);
}

async function drop(client: Client, table: string, writer: string, force: boolean): Promise<void> {
  await client.writers.dropWriter({ table, writer, force }, client.limits);
  await client.show(DropWriterResponseSchema, create(DropWriterResponseSchema), [
    `Dropped the writer ${writer} of ${table}.`,
  ]);
}

function phaseOf({ phase }: WriterStatus): string {
  if (phase === WriterPhase.UNSPECIFIED) return "new";
  return phase === WriterPhase.BACKFILL ? "backfill" : "stream";
}
