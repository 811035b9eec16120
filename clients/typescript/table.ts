import { timestampFromDate } from "@bufbuild/protobuf/wkt";
import type { Table as ArrowTable, RecordBatch } from "apache-arrow";
import type { CommitResponse, GetCommitStatusResponse } from "../../lib/gen/lakegate/v1/commit_pb.ts";
import type { PlannedFile, Table } from "../../lib/gen/lakegate/v1/table_pb.ts";
import type { CallOptions } from "./calls.ts";
import { type FileChange, toFragment } from "./fragments.ts";
import { type Payload, type RowsInput, withPayload } from "./payload.ts";
import type { Identity } from "./resend.ts";
import type { Row } from "./row-objects.ts";
import { given, type Session } from "./session.ts";
import {
  type AppendOptions,
  type DeleteOptions,
  type MergeOptions,
  type OverwriteOptions,
  ownFields,
  type SharedFields,
  type Statement,
  type StatementResult,
  sendRows,
  type UpdateOptions,
  type WriteOptions,
} from "./statements.ts";
import {
  runTransaction,
  type Transaction,
  type TransactionOptions,
  type TransactionResult,
} from "./transaction.ts";
import { Writer, type WriterOptions } from "./writer.ts";

export interface ReadOptions extends CallOptions {
  /** SQL. Default: every row. */
  readonly where?: string | undefined;
  readonly columns?: string[] | undefined;
  /** Default: the newest. */
  readonly version?: bigint | undefined;
  /** Reads the version of this time. */
  readonly at?: Date | undefined;
}

/** One table. A write commits once, or throws; only an `OutcomeUnknownError` leaves that in doubt. */
export class TableClient {
  readonly name: string;
  readonly id: string;
  /** Where a job puts the files that it commits. */
  readonly location: string;
  readonly #session: Session;
  readonly #target: { table: string; tableId: string };

  constructor(session: Session, { name, tableId, location }: Table) {
    this.name = name;
    this.id = tableId;
    this.location = location;
    this.#session = session;
    this.#target = { table: name, tableId };
  }

  async describe(options: CallOptions & { version?: bigint } = {}): Promise<Table> {
    const request = { ...this.#target, version: options.version };
    const { tables } = this.#session.rpc;
    return given(
      (await this.#session.repeatable(options, (limits) => tables.getTable(request, limits))).table,
    );
  }

  /** The rows as plain objects, in no order. */
  async rows<Shape extends object = Row>(options: ReadOptions = {}): Promise<Shape[]> {
    const { toObjects } = await import("./row-objects.ts");
    return (await this.scan(options)).batches.flatMap(toObjects) as Shape[];
  }

  async scan(options: ReadOptions = {}): Promise<ArrowTable> {
    const parts: ArrowTable[] = [];
    for await (const part of this.#parts(options)) parts.push(part);
    return given(parts[0]).concat(...parts.slice(1));
  }

  /** For more rows than memory holds. */
  async *batches(options: ReadOptions = {}): AsyncGenerator<RecordBatch> {
    for await (const part of this.#parts(options)) yield* part.batches;
  }

  /** The files that may hold matching rows, for a job that reads them itself. */
  async files(options: Omit<ReadOptions, "columns" | "at"> = {}): Promise<PlannedFile[]> {
    const request = { ...this.#target, where: options.where, version: options.version };
    const pages: PlannedFile[][] = [];
    const { tables } = this.#session.rpc;
    for await (const { files } of this.#session.stream(options, (limits) =>
      tables.planScan(request, limits),
    )) {
      pages.push(files);
    }
    return pages.flat();
  }

  append(rows: RowsInput, options: AppendOptions & WriteOptions = {}): Promise<StatementResult> {
    return this.execute({ ...options, kind: "append", rows }, options);
  }

  overwrite(rows: RowsInput, options: OverwriteOptions & WriteOptions = {}): Promise<StatementResult> {
    return this.execute({ ...options, kind: "overwrite", rows }, options);
  }

  merge(rows: RowsInput, options: MergeOptions & WriteOptions): Promise<StatementResult> {
    return this.execute({ ...options, kind: "merge", rows }, options);
  }

  update(options: UpdateOptions & WriteOptions): Promise<StatementResult> {
    return this.execute({ ...options, kind: "update" }, options);
  }

  delete(options: DeleteOptions & WriteOptions): Promise<StatementResult> {
    return this.execute({ ...options, kind: "delete" }, options);
  }

  /** A statement that is held as a value. */
  async execute(statement: Statement, options: WriteOptions = {}): Promise<StatementResult> {
    const session = this.#session;
    const own = ownFields(statement);
    const fields = (identity: Identity) => ({ ...this.#shared(options, identity), ...own });
    if (statement.kind === "delete" || statement.kind === "update") {
      const send = session.rpc.statements[statement.kind];
      return session.write<StatementResult>(options, (identity, limits) => send(fields(identity), limits));
    }
    return this.#withPayload(statement.rows, (payload) =>
      session.write(options, (identity, limits) =>
        sendRows(session.rpc, statement.kind, fields(identity), payload, limits),
      ),
    );
  }

  /** Commits files that the caller wrote into `location`. A string is the path of a file to add. */
  commit(changes: readonly FileChange[], options: WriteOptions = {}): Promise<CommitResponse> {
    const fragments = changes.map(toFragment);
    return this.#session.write(options, (identity, limits) =>
      this.#session.rpc.commits.commit({ ...this.#shared(options, identity), fragments }, limits),
    );
  }

  /** What became of a write. */
  status(requestId: string, firstSentAt?: Date): Promise<GetCommitStatusResponse> {
    const request = {
      ...this.#target,
      requestId,
      firstSentAt: firstSentAt && timestampFromDate(firstSentAt),
    };
    return this.#session.repeatable({}, (limits) =>
      this.#session.rpc.commits.getCommitStatus(request, limits),
    );
  }

  /** Runs `body` on one version and commits what it asks for. If a row that it read has changed, it runs again. */
  transaction<Value>(
    body: (transaction: Transaction) => Value | Promise<Value>,
    options: TransactionOptions = {},
  ): Promise<TransactionResult<Value>> {
    return runTransaction(this, this.#session.clock, body, options);
  }

  /** Takes over a two-phase writer's name, which fences its earlier holders. */
  openWriter(name: string, options: WriterOptions = {}): Promise<Writer> {
    const withRows = this.#withPayload.bind(this);
    return Writer.open(
      { session: this.#session, target: { ...this.#target, writer: name }, withRows },
      options,
    );
  }

  /** Forgets the table. `purge` also deletes its files. */
  async drop({ purge = false } = {}): Promise<void> {
    await this.#session.rpc.tables.dropTable({ ...this.#target, purge }, this.#session.limits());
  }

  #shared({ readVersion, readSet, isolation }: WriteOptions, identity: Identity): SharedFields {
    return { ...this.#target, ...identity, readVersion, readSet, isolation, writer: this.#session.writer };
  }

  #withPayload<Result>(rows: RowsInput, use: (payload: Payload) => Promise<Result>): Promise<Result> {
    return withPayload(rows, async () => (await this.scan({ where: "false" })).schema, use);
  }

  async *#parts(options: ReadOptions): AsyncGenerator<ArrowTable> {
    const [{ tableFromIPC }, { readParquet }] = await Promise.all([
      import("apache-arrow"),
      import("parquet-wasm"),
    ]);
    const { where, columns, version, at } = options;
    const request = { ...this.#target, where, columns, version, timestamp: at && timestampFromDate(at) };
    const { tables } = this.#session.rpc;
    for await (const { parquet } of this.#session.stream(options, (limits) => tables.scan(request, limits))) {
      yield tableFromIPC(readParquet(parquet).intoIPCStream());
    }
  }
}
