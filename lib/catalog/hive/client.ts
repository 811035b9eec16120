import { LakegateError, messageOf } from "../../errors.ts";
import { type CatalogSettings, isOn } from "../settings.ts";
import { Connections } from "./connections.ts";
import { type Fields, fieldsOf, MESSAGE, type Message, TYPE, text, textOf, type Value } from "./thrift.ts";

const DEFAULT_PORT = 9083;
const DEFAULT_USER = "lakegate";
const MAX_MESSAGE_LENGTH = 500;

/** What each call can throw, in the order of its fields. */
const EXCEPTIONS = {
  get_all_databases: ["Meta"],
  get_database: ["NoSuchObject", "Meta"],
  create_database: ["AlreadyExists", "InvalidObject", "Meta"],
  get_all_tables: ["Meta"],
  get_table_req: ["Meta", "NoSuchObject"],
  create_table: ["AlreadyExists", "InvalidObject", "Meta", "NoSuchObject"],
  alter_table_with_environment_context: ["InvalidOperation", "Meta"],
  drop_table: ["NoSuchObject", "Meta"],
  lock: ["NoSuchTxn", "TxnAborted"],
  check_lock: ["NoSuchTxn", "TxnAborted", "NoSuchLock"],
  unlock: ["NoSuchLock", "TxnOpen"],
  show_locks: [],
} as const;

type Call = keyof typeof EXCEPTIONS;
type Exception = (typeof EXCEPTIONS)[Call][number];

/** An exception that the metastore answered with. */
export class HiveFailure extends LakegateError {
  readonly exception: Exception | undefined;

  constructor(label: string, action: string, exception: Exception | undefined, words: string | undefined) {
    const detail = `${label} answered ${exception ?? "Application"}Exception when asked to ${action}: ${words?.slice(0, MAX_MESSAGE_LENGTH) ?? "no message"}`;
    super(exception?.startsWith("Invalid") ? "BAD_REQUEST" : "STORAGE_UNAVAILABLE", detail);
    this.exception = exception;
  }
}

/** A handler that takes this exception for no result. */
export function unless(exception: Exception): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof HiveFailure && error.exception === exception) return undefined;
    throw error;
  };
}

/** Calls a Hive Metastore. */
export class HiveClient {
  readonly label: string;
  readonly user: string;
  readonly #connections: Connections;
  readonly #host: string;

  constructor(settings: CatalogSettings) {
    const { host, hostname, port } = new URL(settings.url);
    this.label = `the Hive Metastore ${settings.name}`;
    this.user = settings.options.user ?? DEFAULT_USER;
    this.#host = host;
    const address = {
      host: hostname.replace(/^\[|\]$/g, ""),
      port: Number(port || DEFAULT_PORT),
      usesTls: isOn(settings, "tls", false),
    };
    const groups = { type: TYPE.list, itemTypes: [TYPE.string], items: [] };
    this.#connections = new Connections(address, {
      name: "set_ugi",
      kind: MESSAGE.call,
      fields: { 1: text(this.user), 2: groups },
    });
  }

  /** `action` is for messages. A read is sent again if its connection had been dropped. */
  async call(name: Call, fields: Fields, action: string): Promise<Value | undefined> {
    const send = (): Promise<Message> => this.#connections.call(name, fields);
    const reply = await (/^(get|show|check)_|^unlock/.test(name) ? send().catch(send) : send()).catch(
      (error: unknown) => {
        const detail = `could not reach ${this.label} at ${this.#host} to ${action}: ${messageOf(error)}`;
        throw new LakegateError("STORAGE_UNAVAILABLE", detail);
      },
    );
    if (reply.kind === MESSAGE.exception)
      throw new HiveFailure(this.label, action, undefined, textOf(reply.fields[1]));
    const { 0: result, ...thrown } = reply.fields;
    for (const [id, exception] of Object.entries(thrown))
      throw new HiveFailure(
        this.label,
        action,
        EXCEPTIONS[name][Number(id) - 1],
        textOf(fieldsOf(exception)[1]),
      );
    return result;
  }

  close(): void {
    this.#connections.close();
  }
}
