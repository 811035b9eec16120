import type { ListCatalogResponse, RegisterNamespaceResponse } from "../../lib/gen/lakegate/v1/catalog_pb.ts";
import type { GetCallerResponse, ListWorkResponse } from "../../lib/gen/lakegate/v1/insight_pb.ts";
import { type Table, TableFormat } from "../../lib/gen/lakegate/v1/table_pb.ts";
import type { TransactResponse } from "../../lib/gen/lakegate/v1/transaction_pb.ts";
import { CALL_OPTIONS, type CallOptions } from "./calls.ts";
import type { Connection } from "./connection.ts";
import { LakegateRpcError } from "./error.ts";
import { checkOptions, type ShapeOf } from "./options.ts";
import type { RequestOptions } from "./resend.ts";
import { given, Session, type SessionOptions } from "./session.ts";
import type { Statement } from "./statements.ts";
import { Steps } from "./steps.ts";
import { TableClient } from "./table.ts";
import {
  runTransaction,
  type Transaction,
  type TransactionOptions,
  type TransactionResult,
  versionsOf,
} from "./transaction.ts";

const DEFAULT_ADDRESS = "127.0.0.1:50051";
const FORMATS = { delta: TableFormat.DELTA, iceberg: TableFormat.ICEBERG };

export type LakegateOptions = SessionOptions;

export type TableStatement = Statement & { readonly table: TableClient | string };

export interface CreateOptions {
  /** Such as `id bigint not null, tags array<string>`, with Spark's type names. */
  readonly schema: string;
  /** Default: `delta`. */
  readonly format?: keyof typeof FORMATS;
  readonly partitionBy?: string[];
  readonly properties?: Record<string, string>;
  readonly location?: string;
  /** Also enter it in this outside catalog: `CATALOG`, or `CATALOG:namespace.table`. */
  readonly catalog?: string;
  /** If the name is taken, give that table as it is. */
  readonly ifNotExists?: boolean;
}

const CREATE_OPTIONS: ShapeOf<CreateOptions> = {
  schema: "a string",
  format: "a string",
  partitionBy: "an array of strings",
  properties: "a plain object",
  location: "a string",
  catalog: "a string",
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

  /** Gives a name to a Delta root, an Iceberg root or metadata file, or `CATALOG:namespace.table`. */
  async registerTable(name: string, location: string): Promise<TableClient> {
    await this.rpc.tables.registerTable({ table: name, location }, this.#session.limits());
    return this.table(name);
  }

  /** Registers the tables of `CATALOG:namespace`, by default under the same names. Look at `skipped`. */
  registerNamespace(location: string, namespace?: string): Promise<RegisterNamespaceResponse> {
    return this.#session.repeatable({}, (limits) =>
      this.rpc.catalogs.registerNamespace({ location, namespace }, limits),
    );
  }

  async listCatalogs(): Promise<string[]> {
    return (await this.#session.repeatable({}, (limits) => this.rpc.catalogs.listCatalogs({}, limits)))
      .catalogs;
  }

  /** What `CATALOG` or `CATALOG:namespace` holds. */
  listCatalog(location: string): Promise<ListCatalogResponse> {
    return this.#session.repeatable({}, (limits) => this.rpc.catalogs.listCatalog({ location }, limits));
  }

  /** `search` is text that the names hold, ignoring case. */
  async listTables(namespace?: string, search?: string): Promise<Table[]> {
    const tables: Table[] = [];
    let pageToken = "";
    do {
      const page = await this.#session.repeatable({}, (limits) =>
        this.rpc.tables.listTables({ namespace, search, pageToken }, limits),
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

  /**
   * Runs `body` on versions of the tables that fit together, with a `Transaction` for each, and commits what it asks
   * for to all or none. If a row that it read has changed, it runs again.
   */
  async transaction<Value>(
    tables: readonly (TableClient | string)[],
    body: (...transactions: Transaction[]) => Value | Promise<Value>,
    options: TransactionOptions = {},
  ): Promise<TransactionResult<Value>> {
    return runTransaction(
      this.#session,
      await Promise.all(tables.map((each) => this.#handle(each))),
      body,
      options,
    );
  }

  /** Runs statements in order on the newest versions, and commits all or none. The server redoes them on a conflict. */
  async transact(
    statements: readonly TableStatement[],
    options: RequestOptions & CallOptions = {},
  ): Promise<TransactResponse> {
    checkOptions(options, { ...CALL_OPTIONS, requestId: "a string", firstSentAt: "a Date" });
    const [steps, tables] = [new Steps(), new Map<string, TableClient>()];
    for (const { table: named, ...statement } of statements) {
      const table = tables.get(nameOf(named)) ?? (await this.#handle(named));
      tables.set(table.name, table);
      steps.addStatement(table, statement);
    }
    return steps.send(this.#session, new Map(Array.from(tables.values(), (table) => [table, {}])), options);
  }

  /** A recent version of each table, such that every transaction is in all of them or in none. */
  getVersions(tables: readonly (TableClient | string)[]): Promise<bigint[]> {
    return versionsOf(this.#session, tables.map(nameOf));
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

  /** What is running on one table, or on all that the caller may read. */
  listWork(ofTable?: string): Promise<ListWorkResponse> {
    return this.#session.repeatable({}, (limits) => this.rpc.insight.listWork({ ofTable }, limits));
  }

  /** Who the server takes this client for, and its rights on one table or on all. */
  getCaller(ofTable?: string): Promise<GetCallerResponse> {
    return this.#session.repeatable({}, (limits) => this.rpc.insight.getCaller({ ofTable }, limits));
  }

  close(): void {
    this.rpc.close();
  }

  async #handle(table: TableClient | string): Promise<TableClient> {
    return typeof table === "string" ? this.table(table) : table;
  }
}

function nameOf(table: TableClient | string): string {
  return typeof table === "string" ? table : table.name;
}
