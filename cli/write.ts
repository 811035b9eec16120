import { createReadStream } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { type Command, Option } from "commander";
import {
  Isolation,
  type MergeRequest,
  type OverwriteRequest,
  type Table,
  type UploadRequestSchema,
  type UploadResponse,
  UploadResponseSchema,
} from "../clients/typescript/index.ts";
import { type Client, type ClientOptions, clientCommand } from "./client.ts";
import type { RowsFile } from "./input/rows.ts";
import { parseSeconds, parseVersion } from "./options.ts";
import { count } from "./output/terminal.ts";
import { sendOnce } from "./resend.ts";

/** Larger input is uploaded in chunks of this size. */
const CHUNK_BYTES = 2 * 2 ** 20;
const DEFAULT_RESEND_SECONDS = 30;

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

/** The fields that all writes share. */
type Shared = Pick<MergeRequest, "table" | "tableId" | "requestId"> &
  Partial<Pick<MergeRequest, "readVersion" | "isolation" | "writer" | "firstSentAt">>;

export type StatementReply = Omit<UploadResponse, "$typeName">;

/** A statement that brings rows, with the fields that are its own. */
export type RowsStatement =
  | { readonly kind: "append" }
  | ({ readonly kind: "overwrite" } & Partial<Pick<OverwriteRequest, "where" | "dynamicPartitions">>)
  | ({ readonly kind: "merge" } & Pick<MergeRequest, "on" | "clauses">);

/** Adds a client command with the options that all writes share. */
export function writeCommand(program: Command, usage: string, description: string): Command {
  const shared = [
    new Option("--read-version <n>", "fail if rows read at this version have changed").argParser(
      parseVersion,
    ),
    new Option("--isolation <level>", "which changes conflict").choices(Object.keys(ISOLATIONS)),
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
export function write<Reply>(
  client: Client,
  table: Table,
  options: WriteOptions,
  send: (shared: Shared) => Promise<Reply>,
): Promise<Reply> {
  const { requestId, readVersion, writer, resendFor = DEFAULT_RESEND_SECONDS } = options;
  const isolation = options.isolation && ISOLATIONS[options.isolation];
  return sendOnce({ table: table.name, requestId, resendFor, signal: client.run.signal }, (identity) =>
    send({ table: table.name, tableId: table.tableId, readVersion, isolation, writer, ...identity }),
  );
}

export async function writeRows(
  client: Client,
  table: Table,
  options: WriteOptions,
  { kind, ...own }: RowsStatement,
  file: RowsFile,
): Promise<StatementReply> {
  const isSmall = (await stat(file.path)).size <= CHUNK_BYTES;
  const rows = { source: { case: file.form, value: isSmall ? await readFile(file.path) : new Uint8Array() } };
  return write<StatementReply>(client, table, options, (shared) => {
    const request = { ...shared, ...own, rows };
    if (isSmall) return client.statements[kind](request, client.limits);
    return client.statements.upload(
      uploadParts({ part: { case: kind, value: request } }, file),
      client.limits,
    );
  });
}

type UploadPart = MessageInitShape<typeof UploadRequestSchema>;

async function* uploadParts(statement: UploadPart, file: RowsFile): AsyncGenerator<UploadPart> {
  yield statement;
  for await (const value of createReadStream(file.path, { highWaterMark: CHUNK_BYTES })) {
    yield { part: { case: "chunk", value } };
  }
}

export function showStatement(client: Client, reply: StatementReply): Promise<void> {
  const { version, replayed, rowsInserted, rowsUpdated, rowsDeleted, rewritten } = reply;
  const shown = { version, replayed, rowsInserted, rowsUpdated, rowsDeleted, rewritten };
  return client.show(UploadResponseSchema, create(UploadResponseSchema, shown), [describeStatement(reply)]);
}

export function describeStatement(reply: StatementReply): string {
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
