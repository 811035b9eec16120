import { type DescMessage, type MessageShape, toJsonString } from "@bufbuild/protobuf";
import { type Command, InvalidArgumentError, Option } from "commander";
import {
  type CallOptions,
  type Connection,
  type ConnectOptions,
  connect,
  LakegateRpcError,
  type Table,
} from "../clients/typescript/index.ts";
import { present } from "../lib/errors.ts";
import { type CredentialOptions, credentialFlags, loadCredentials } from "./credentials.ts";
import { HintedError } from "./failure.ts";
import { parseSeconds } from "./options.ts";
import { printLines } from "./output/terminal.ts";
import { Run } from "./run.ts";
import { tableHint } from "./table-hint.ts";

const DEFAULT_SERVER = "127.0.0.1:50051";

export interface ClientOptions extends CredentialOptions {
  readonly server: string;
  readonly json?: boolean;
  readonly timeout?: number;
}

/** What a client command works with. */
export interface Client extends Omit<Connection, "close"> {
  readonly run: Run;
  /** For a further connection. */
  readonly credentials: ConnectOptions;
  /** For every call. */
  readonly limits: CallOptions;
  /** Prints a reply: as proto3 JSON under `--json`, else as these lines. */
  show<Desc extends DescMessage>(schema: Desc, reply: MessageShape<Desc>, lines: string[]): Promise<void>;
}

/** Adds a command with the options that all client commands share. */
export function clientCommand(program: Command, usage: string, description: string): Command {
  const shared = [
    new Option("--server <host:port>", "the server")
      .env("LAKEGATE_SERVER")
      .default(DEFAULT_SERVER)
      .argParser(parseAddress),
    new Option("--timeout <seconds>", "give up on a call after this long").argParser(parseSeconds),
    new Option("--json", "print JSON, for scripts"),
    ...credentialFlags(),
  ];
  const command = program.command(usage).description(description);
  for (const option of shared) command.addOption(option.helpGroup("Client options:"));
  return command;
}

export function withClient(options: ClientOptions, work: (client: Client) => Promise<void>): Promise<void> {
  return Run.start(options, async (run) => {
    const credentials = await loadCredentials(options);
    const connection = connect(options.server, credentials);
    try {
      await work({
        ...connection,
        run,
        credentials,
        limits: { signal: run.signal, timeoutMs: options.timeout ? options.timeout * 1000 : undefined },
        show(schema, reply, lines) {
          run.progress.stop();
          return printLines(
            options.json ? [toJsonString(schema, reply, { alwaysEmitImplicit: true })] : lines,
          );
        },
      });
    } catch (error) {
      const cause = error instanceof HintedError ? error.cause : error;
      if (!(cause instanceof LakegateRpcError)) throw error;
      const hint = connectionHint(cause, options.server, credentials) ?? (await tableHint(cause, connection));
      throw hint ? new HintedError(error, hint) : error;
    } finally {
      connection.close();
    }
  });
}

function connectionHint(error: LakegateRpcError, server: string, sent: ConnectOptions): string | undefined {
  if (error.code === "UNAUTHENTICATED" && !sent.token) return "Give a token with --token or LAKEGATE_TOKEN.";
  // The server's own refusals have a reason.
  if (error.reason !== "UNAVAILABLE") return undefined;
  const start =
    `No server answers at ${server}. Start one with \`lakegate serve\`, ` +
    "or name another with --server or LAKEGATE_SERVER.";
  if (/ECONNREFUSED|Name resolution/.test(error.message)) return start;
  return sent.tls
    ? `No TLS connection to ${server} could be made. Check its address, --tls-ca and --tls-cert.`
    : `${start} If it uses TLS, add --tls or --tls-ca.`;
}

export async function getTable(client: Client, table: string, version?: bigint): Promise<Table> {
  return present((await client.tables.getTable({ table, version }, client.limits)).table, "a table");
}

function parseAddress(text: string): string {
  const port = Number(/^(?:[\w.-]+|\[[\da-f:.]+\]):(\d+)$/i.exec(text)?.[1]);
  if (port >= 1 && port <= 65_535) return text;
  throw new InvalidArgumentError(`Write it as HOST:PORT, such as ${DEFAULT_SERVER}.`);
}
