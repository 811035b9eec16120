import { type Table, TableFormat } from "../../lib/gen/lakegate/v1/table_pb.ts";
import type { Connection } from "./connection.ts";
import { LakegateRpcError } from "./error.ts";
import { checkOptions, type ShapeOf } from "./options.ts";
import { given, Session, type SessionOptions } from "./session.ts";
import { TableClient } from "./table.ts";

const DEFAULT_ADDRESS = "127.0.0.1:50051";
const FORMATS = { delta: TableFormat.DELTA, iceberg: TableFormat.ICEBERG };

export type LakegateOptions = SessionOptions;

export interface CreateOptions {
  /** Such as `id bigint not null, tags array<string>`, with Spark's type names. */
  readonly schema: string;
  /** Default: `delta`. */
  readonly format?: keyof typeof FORMATS;
  readonly partitionBy?: string[];
  readonly properties?: Record<string, string>;
  readonly location?: string;
  /** If the name is taken, give that table as it is. */
  readonly ifNotExists?: boolean;
}

const CREATE_OPTIONS: ShapeOf<CreateOptions> = {
  schema: "a string",
  format: "a string",
  partitionBy: "an array of strings",
  properties: "a plain object",
  location: "a string",
  ifNotExists: "true or false",
};

const CLIENT_OPTIONS: ShapeOf<LakegateOptions> = {
  token: "anything",
  tls: "anything",
  credentials: "anything",
  channelOptions: "a plain object",
  writer: "a string",
  resendForMs: "a number",
  timeoutMs: "a number",
  clock: "anything",
};

/** A client that makes request ids, resends safely and streams large rows. An idle one keeps no process alive. */
export class Lakegate {
  readonly #session: Session;

  /** The address and the token default to `LAKEGATE_SERVER` and `LAKEGATE_TOKEN`. */
  constructor(address = process.env.LAKEGATE_SERVER || DEFAULT_ADDRESS, options: LakegateOptions = {}) {
    checkOptions(options, CLIENT_OPTIONS);
    this.#session = new Session(address, { ...options, token: options.token ?? process.env.LAKEGATE_TOKEN });
  }

  /** Every call of the API, sent once and as it is. */
  get rpc(): Connection {
    return this.#session.rpc;
  }

  /** The handle stays with this table, and fails if its name is later given to another. */
  async table(name: string): Promise<TableClient> {
    const reply = await this.#session.repeatable({}, (limits) =>
      this.rpc.tables.getTable({ table: name }, limits),
    );
    return new TableClient(this.#session, given(reply.table));
  }

  async createTable(name: string, options: CreateOptions): Promise<TableClient> {
    checkOptions(options, CREATE_OPTIONS);
    const { ifNotExists, format = "delta", ...rest } = options;
    if (!Object.hasOwn(FORMATS, format))
      throw new TypeError(`The format is "delta" or "iceberg", not ${format}`);
    const request = { ...rest, table: name, format: FORMATS[format] };
    try {
      await this.rpc.tables.createTable(request, this.#session.limits());
    } catch (error) {
      if (!(ifNotExists && error instanceof LakegateRpcError && error.code === "ALREADY_EXISTS")) throw error;
    }
    return this.table(name);
  }

  /** Gives a name to a Delta root, or an Iceberg root or metadata file. */
  async registerTable(name: string, location: string): Promise<TableClient> {
    await this.rpc.tables.registerTable({ table: name, location }, this.#session.limits());
    return this.table(name);
  }

  async listTables(namespace?: string): Promise<Table[]> {
    const tables: Table[] = [];
    let pageToken = "";
    do {
      const page = await this.#session.repeatable({}, (limits) =>
        this.rpc.tables.listTables({ namespace, pageToken }, limits),
      );
      tables.push(...page.tables);
      pageToken = page.nextPageToken;
    } while (pageToken !== "");
    return tables;
  }

  async renameTable(name: string, newName: string): Promise<TableClient> {
    await this.rpc.tables.renameTable({ table: name, newName }, this.#session.limits());
    return this.table(newName);
  }

  /** The whole names of those one level below `parent`. */
  async listNamespaces(parent?: string): Promise<string[]> {
    const reply = await this.#session.repeatable({}, (limits) =>
      this.rpc.namespaces.listNamespaces({ parent }, limits),
    );
    return reply.namespaces;
  }

  async namespaceProperties(namespace: string): Promise<Record<string, string>> {
    const reply = await this.#session.repeatable({}, (limits) =>
      this.rpc.namespaces.getNamespace({ namespace }, limits),
    );
    return reply.properties;
  }

  async createNamespace(namespace: string, properties?: Record<string, string>): Promise<void> {
    await this.rpc.namespaces.createNamespace({ namespace, properties }, this.#session.limits());
  }

  async alterNamespace(
    namespace: string,
    changes: { set?: Record<string, string>; unset?: string[] },
  ): Promise<void> {
    checkOptions(changes, { set: "a plain object", unset: "an array of strings" });
    await this.#session.repeatable({}, (limits) =>
      this.rpc.namespaces.alterNamespace({ ...changes, namespace }, limits),
    );
  }

  async dropNamespace(namespace: string): Promise<void> {
    await this.rpc.namespaces.dropNamespace({ namespace }, this.#session.limits());
  }

  close(): void {
    this.rpc.close();
  }
}
