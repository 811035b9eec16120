import { create } from "@bufbuild/protobuf";
import { type Command, Option } from "commander";
import {
  Isolation,
  MergeCase,
  type MergeRequest,
  OutcomeUnknownError,
  type OverwriteRequest,
  type StatementResult,
  type Table,
  UploadResponseSchema,
} from "../clients/typescript/index.ts";
import { filePayload, type Payload, type TableRows, tablePayload } from "../clients/typescript/payload.ts";
import { DEFAULT_RESEND_FOR_MS, sendOnce } from "../clients/typescript/resend.ts";
import { type SharedFields, sendRows } from "../clients/typescript/statements.ts";
import { type Client, type ClientOptions, clientCommand } from "./client.ts";
import { HintedError } from "./failure.ts";
import type { RowsUse } from "./input/text.ts";
import { parseSeconds, parseVersion } from "./options.ts";
import { count } from "./output/terminal.ts";

const DEFAULT_RESEND_SECONDS = DEFAULT_RESEND_FOR_MS / 1000;

const ISOLATIONS = {
  serializable: Isolation.SERIALIZABLE,
  "write-serializable": Isolation.WRITE_SERIALIZABLE,
  snapshot: Isolation.SNAPSHOT,
};

export interface WriteOptions extends ClientOptions {
  readonly requestId?: string;
  readonly readVersion?: bigint;
  readonly isolation?: keyof typeof ISOLATIONS;
  readonly writer?: string;
  readonly resendFor?: number;
}

/** A statement that brings rows, with the fields that are its own. */
export type RowsStatement =
  | { readonly kind: "append"; readonly evolveSchema?: boolean | undefined }
  | ({ readonly kind: "overwrite" } & Partial<Pick<OverwriteRequest, "where" | "dynamicPartitions">>)
  | ({ readonly kind: "merge" } & Pick<
      MergeRequest,
      "on" | "nullSafeKeys" | "onCondition" | "clauses" | "evolveSchema"
    >);

/** What a statement does with the rows of a file. */
export function useOf(statement: RowsStatement): RowsUse {
  if (statement.kind === "overwrite") return { replacesRows: !statement.dynamicPartitions };
  if (statement.kind === "append") return { allowsExtra: statement.evolveSchema };
  const { evolveSchema, clauses, onCondition } = statement;
  return {
    // Only a clause or a condition can use a column that the table lacks and is not to get.
    allowsExtra: evolveSchema || clauses.length > 0 || onCondition !== undefined,
    replacesRows: clauses.some(({ when }) => when === MergeCase.NOT_MATCHED_BY_SOURCE),
  };
}

/** Adds a client command with the options that all writes share. */
export function writeCommand(
  program: Command,
  usage: string,
  description: string,
  { reads = true } = {},
): Command {
  const ofReads = [
    new Option("--read-version <n>", "fail if rows read at this version have changed").argParser(
      parseVersion,
    ),
    new Option("--isolation <level>", "which changes conflict").choices(Object.keys(ISOLATIONS)),
  ];
  const shared = [
    ...(reads ? ofReads : []),
    new Option("--request-id <id>", "makes the command safe to run again (default: a new id)"),
    new Option("--writer <name>", "shown in history and to those who conflict with this write"),
    new Option(
      "--resend-for <seconds>",
      `how long to resend while the server is unavailable (default: ${DEFAULT_RESEND_SECONDS})`,
    ).argParser(parseSeconds),
  ];
  const command = clientCommand(program, usage, description);
  for (const option of shared) command.addOption(option.helpGroup("Transaction options:"));
  return command;
}

/** Sends a write to the table that was looked up, and to no later table of the same name. */
export async function write<Reply>(
  { run }: Client,
  { name, tableId }: Table,
  options: WriteOptions,
  send: (shared: SharedFields) => Promise<Reply>,
): Promise<Reply> {
  const { requestId, readVersion, writer, resendFor = DEFAULT_RESEND_SECONDS } = options;
  const isolation = options.isolation && ISOLATIONS[options.isolation];
  try {
    return await sendOnce({ requestId, resendForMs: resendFor * 1000, signal: run.signal }, (identity) => {
      run.progress.show(
        identity.firstSentAt ? "The server is unavailable; sending again" : `Writing to ${name}`,
      );
      return send({ table: name, tableId, readVersion, isolation, writer, ...identity });
    });
  } catch (error) {
    if (!(error instanceof OutcomeUnknownError)) throw error;
    const hint = `The write may have committed. Ask with \`lakegate status ${name} ${error.requestId}\`.`;
    throw new HintedError(error.cause, hint, { requestId: error.requestId });
  }
}

/** A string is the path of a local Parquet or Arrow file. */
export async function writeRows(
  client: Client,
  table: Table,
  options: WriteOptions,
  { kind, ...own }: RowsStatement,
  rows: string | TableRows,
): Promise<StatementResult> {
  const payload =
    typeof rows === "string" ? withProgress(client, table, await filePayload(rows)) : tablePayload(rows);
  return write(client, table, options, (shared) =>
    sendRows(client, kind, { ...shared, ...own }, payload, client.limits),
  );
}

function withProgress({ run }: Client, table: Table, payload: Payload): Payload {
  const { chunks, sizeBytes } = payload;
  if (!chunks) return payload;
  return {
    ...payload,
    async *chunks() {
      let sentBytes = 0;
      for await (const chunk of chunks()) {
        run.progress.show("Uploading", sentBytes, sizeBytes);
        sentBytes += chunk.length;
        yield chunk;
      }
      run.progress.show(`Writing to ${table.name}`);
    },
  };
}

export function showStatement(client: Client, reply: StatementResult): Promise<void> {
  const { version, replayed, rowsInserted, rowsUpdated, rowsDeleted, rewritten } = reply;
  const shown = { version, replayed, rowsInserted, rowsUpdated, rowsDeleted, rewritten };
  return client.show(UploadResponseSchema, create(UploadResponseSchema, shown), [describeStatement(reply)]);
}

export function describeStatement(reply: StatementResult): string {
  const changes = Object.entries({
    inserted: reply.rowsInserted,
    updated: reply.rowsUpdated,
    deleted: reply.rowsDeleted,
  }).flatMap(([verb, rows]) => (rows > 0n ? [`${count(rows, "row")} ${verb}`] : []));
  if (changes.length === 0 && !reply.replayed)
    return `No rows changed. The table is at version ${reply.version}.`;
  return `${describeCommit(reply)}${changes.length > 0 ? `: ${changes.join(", ")}` : ""}.`;
}

export function describeCommit({ version, replayed }: { version: bigint; replayed: boolean }): string {
  return replayed ? `Already committed as version ${version}` : `Committed version ${version}`;
}
