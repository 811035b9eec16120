import { durationFromMs, timestampFromDate } from "@bufbuild/protobuf/wkt";
import type { Table as ArrowTable, RecordBatch } from "apache-arrow";
import type {
  CommitResponse,
  Conflict,
  GetCommitStatusResponse,
} from "../../lib/gen/lakegate/v1/commit_pb.ts";
import type {
  GetActivityResponse,
  GetConflictResponse,
  GetTableHealthResponse,
  SampleRowsResponse,
} from "../../lib/gen/lakegate/v1/insight_pb.ts";
import type { Layout } from "../../lib/gen/lakegate/v1/layout_pb.ts";
import type { EraseResponse, RevertResponse } from "../../lib/gen/lakegate/v1/maintenance_pb.ts";
import type { PlannedFile, Table } from "../../lib/gen/lakegate/v1/table_pb.ts";
import { CALL_OPTIONS, type CallOptions } from "./calls.ts";
import { type FileChange, toFragment } from "./fragments.ts";
import { checkOptions, type Shape as OptionsShape, pick, type ShapeOf } from "./options.ts";
import { type Payload, type RowsInput, withPayload } from "./payload.ts";
import type { Identity, RequestOptions } from "./resend.ts";
import type { Row } from "./row-objects.ts";
import { joined, objectsOf, partsOf } from "./scanned.ts";
import { given, type Session } from "./session.ts";
import type { ReadOptions } from "./statements.ts";
import {
  type AppendOptions,
  type DeleteOptions,
  type MergeOptions,
  type OverwriteOptions,
  ownFields,
  type SharedFields,
  STATEMENT_OPTIONS,
  type Statement,
  type StatementResult,
  sendRows,
  type UpdateOptions,
  WRITE_OPTIONS,
  type WriteOptions,
} from "./statements.ts";
import {
  runTransaction,
  type Transaction,
  type TransactionOptions,
  type TransactionResult,
} from "./transaction.ts";
import { Writer, type WriterOptions } from "./writer.ts";

const FILE_OPTIONS = { ...CALL_OPTIONS, where: "a string", version: "anything" } as const;
const READ_OPTIONS: ShapeOf<ReadOptions> = { ...FILE_OPTIONS, columns: "an array of strings", at: "a Date" };

export interface RevertOptions extends RequestOptions, CallOptions {
  /** It may be left out if `ofRequest` committed within the last hour. */
  readonly version?: bigint | undefined;
  /** Undo only the request with this id. A version that holds several requests needs this or `allRequests`. */
  readonly ofRequest?: string | undefined;
  readonly allRequests?: boolean | undefined;
  /** Check and count, but commit nothing. */
  readonly dryRun?: boolean | undefined;
}

const REVERT_OPTIONS: ShapeOf<RevertOptions> = {
  ...CALL_OPTIONS,
  requestId: "a string",
  firstSentAt: "a Date",
  version: "anything",
  ofRequest: "a string",
  allRequests: "true or false",
  dryRun: "true or false",
};

export interface EraseOptions extends CallOptions {
  /** Only say what would go. */
  readonly dryRun?: boolean | undefined;
}

const ERASE_OPTIONS: ShapeOf<EraseOptions> = { ...CALL_OPTIONS, dryRun: "true or false" };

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
    checkOptions(options, { ...CALL_OPTIONS, version: "anything" });
    const request = { ...this.#target, version: options.version };
    const { tables } = this.#session.rpc;
    return given(
      (await this.#session.repeatable(options, (limits) => tables.getTable(request, limits))).table,
    );
  }

  /** The columns with their types, and how the table's files hold them. */
  async layout(options: CallOptions = {}): Promise<Layout> {
    checkOptions(options, CALL_OPTIONS);
    const request = { ...this.#target, withLayout: true };
    const { tables } = this.#session.rpc;
    return given(
      (await this.#session.repeatable(options, (limits) => tables.getTable(request, limits))).layout,
    );
  }

  /** The rows as plain objects, in no order. */
  async rows<Shape extends object = Row>(options: ReadOptions = {}): Promise<Shape[]> {
    return objectsOf(await this.scan(options));
  }

  scan(options: ReadOptions = {}): Promise<ArrowTable> {
    return joined(this.#parts(options));
  }

  /** For more rows than memory holds. */
  async *batches(options: ReadOptions = {}): AsyncGenerator<RecordBatch> {
    for await (const part of this.#parts(options)) yield* part.batches;
  }

  /** The files that may hold matching rows, for a job that reads them itself. */
  async files(options: Omit<ReadOptions, "columns" | "at"> = {}): Promise<PlannedFile[]> {
    checkOptions(options, FILE_OPTIONS);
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
    return this.#run({ kind: "append", rows }, options);
  }

  overwrite(rows: RowsInput, options: OverwriteOptions & WriteOptions = {}): Promise<StatementResult> {
    return this.#run({ kind: "overwrite", rows }, options);
  }

  merge(rows: RowsInput, options: MergeOptions & WriteOptions): Promise<StatementResult> {
    return this.#run({ kind: "merge", rows }, options);
  }

  update(options: UpdateOptions & WriteOptions): Promise<StatementResult> {
    return this.#run({ kind: "update" }, options);
  }

  delete(options: DeleteOptions & WriteOptions): Promise<StatementResult> {
    return this.#run({ kind: "delete" }, options);
  }

  /** A statement that is held as a value. */
  async execute(statement: Statement, options: WriteOptions = {}): Promise<StatementResult> {
    checkOptions(options, WRITE_OPTIONS);
    const session = this.#session;
    const own = ownFields(statement);
    const fields = (identity: Identity) => ({ ...this.#shared(options, identity), ...own });
    if (statement.kind === "delete" || statement.kind === "update") {
      const send = session.rpc.statements[statement.kind];
      return session.write<StatementResult>(options, (identity, limits) => send(fields(identity), limits));
    }
    return this.#withPayload(
      statement.rows,
      (payload) =>
        session.write(options, (identity, limits) =>
          sendRows(session.rpc, statement.kind, fields(identity), payload, limits),
        ),
      own.evolveSchema,
    );
  }

  /** Commits files that the caller wrote into `location`. A string is the path of a file to add. */
  async commit(changes: readonly FileChange[], options: WriteOptions = {}): Promise<CommitResponse> {
    checkOptions(options, WRITE_OPTIONS);
    const fragments = changes.map(toFragment);
    return this.#session.write(options, (identity, limits) =>
      this.#session.rpc.commits.commit({ ...this.#shared(options, identity), fragments }, limits),
    );
  }

  /** Undoes one version's rows, and keeps everything since. A `ConflictError` names a row that has changed again. */
  async revert(options: RevertOptions): Promise<RevertResponse> {
    checkOptions(options, REVERT_OPTIONS);
    const session = this.#session;
    const { version, ofRequest, allRequests, dryRun } = options;
    const request = { ...this.#target, version, ofRequest, allRequests, dryRun, writer: session.writer };
    const { revert } = session.rpc.maintenance;
    return dryRun
      ? session.repeatable(options, (limits) => revert(request, limits))
      : session.write(options, (identity, limits) => revert({ ...request, ...identity }, limits));
  }

  /** Deletes the matching rows and every trace of them, with the history that held them. Look at `remaining`. */
  async erase(where: string, options: EraseOptions = {}): Promise<EraseResponse> {
    checkOptions(options, ERASE_OPTIONS);
    const request = { ...this.#target, where, dryRun: options.dryRun };
    return this.#session.repeatable(options, (limits) =>
      this.#session.rpc.maintenance.erase(request, limits),
    );
  }

  /** Small files, deleted rows, metadata and waste, and the step that would help. */
  health(options: CallOptions & { quick?: boolean } = {}): Promise<GetTableHealthResponse> {
    checkOptions(options, { ...CALL_OPTIONS, quick: "true or false" });
    return this.#ask(this.#session.rpc.insight.getTableHealth, { quick: options.quick }, options);
  }

  /** Commits and conflicts over time, and who lost to whom. The span is an hour by default. */
  activity(options: CallOptions & { spanMs?: number } = {}): Promise<GetActivityResponse> {
    checkOptions(options, { ...CALL_OPTIONS, spanMs: "a number" });
    const span = options.spanMs === undefined ? undefined : durationFromMs(options.spanMs);
    return this.#ask(this.#session.rpc.insight.getActivity, { span }, options);
  }

  /** Newest first. */
  async conflicts(
    options: CallOptions & { limit?: number; loser?: string; winner?: string } = {},
  ): Promise<Conflict[]> {
    checkOptions(options, { ...CALL_OPTIONS, limit: "a number", loser: "a string", winner: "a string" });
    const { limit, loser, winner } = options;
    return (await this.#ask(this.#session.rpc.commits.listConflicts, { limit, loser, winner }, options))
      .conflicts;
  }

  /** One of them, with its row for as long as the table has that. */
  conflict(id: string, options: CallOptions = {}): Promise<GetConflictResponse> {
    checkOptions(options, CALL_OPTIONS);
    return this.#ask(this.#session.rpc.insight.getConflict, { id }, options);
  }

  /** A few rows, as text for people. With `changes`, of those that the version changed. */
  sample(
    options: Omit<ReadOptions, "columns" | "at"> & { limit?: number; changes?: boolean } = {},
  ): Promise<SampleRowsResponse> {
    checkOptions(options, { ...FILE_OPTIONS, limit: "a number", changes: "true or false" });
    const { where, version, limit, changes } = options;
    return this.#ask(this.#session.rpc.insight.sampleRows, { where, version, limit, changes }, options);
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
    return runTransaction(this.#session, [this], body, options);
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
  async drop(options: { purge?: boolean } = {}): Promise<void> {
    checkOptions(options, { purge: "true or false" });
    await this.#session.rpc.tables.dropTable({ ...this.#target, ...options }, this.#session.limits());
  }

  #ask<Fields extends object, Reply>(
    call: (request: NoInfer<Fields> & { table: string }, limits: CallOptions) => Promise<Reply>,
    fields: Fields,
    options: CallOptions,
  ): Promise<Reply> {
    return this.#session.repeatable(options, (limits) => call({ ...fields, ...this.#target }, limits));
  }

  /** `options` are the statement's own together with those of the write. */
  async #run(
    start: { kind: Statement["kind"]; rows?: RowsInput },
    options: WriteOptions,
  ): Promise<StatementResult> {
    const own: OptionsShape = STATEMENT_OPTIONS[start.kind];
    checkOptions(options, { ...own, ...WRITE_OPTIONS });
    return this.execute(
      { ...pick(options, own), ...start } as Statement,
      pick<WriteOptions>(options, WRITE_OPTIONS),
    );
  }

  #shared({ readVersion, readSet, isolation }: WriteOptions, identity: Identity): SharedFields {
    return { ...this.#target, ...identity, readVersion, readSet, isolation, writer: this.#session.writer };
  }

  #withPayload<Result>(
    rows: RowsInput,
    use: (payload: Payload) => Promise<Result>,
    evolvesSchema = false,
  ): Promise<Result> {
    return withPayload(rows, this, use, evolvesSchema);
  }

  async *#parts(options: ReadOptions): AsyncGenerator<ArrowTable> {
    checkOptions(options, READ_OPTIONS);
    const { where, columns, version, at } = options;
    const request = { ...this.#target, where, columns, version, timestamp: at && timestampFromDate(at) };
    const { tables } = this.#session.rpc;
    yield* partsOf(this.#session.stream(options, (limits) => tables.scan(request, limits)));
  }
}
