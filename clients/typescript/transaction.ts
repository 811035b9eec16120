import type { Table as ArrowTable } from "apache-arrow";
import type { CommitResponse, GetCommitStatusResponse } from "../../lib/gen/lakegate/v1/commit_pb.ts";
import { CommitState } from "../../lib/gen/lakegate/v1/commit_pb.ts";
import type { PlannedFile } from "../../lib/gen/lakegate/v1/table_pb.ts";
import type { CallOptions } from "./calls.ts";
import { CALL_OPTIONS } from "./calls.ts";
import { ConflictError } from "./error.ts";
import type { FileChange } from "./fragments.ts";
import { checkOptions, pick, type ShapeOf } from "./options.ts";
import type { RowsInput } from "./payload.ts";
import { backoffMs, type Clock } from "./resend.ts";
import type { Row } from "./row-objects.ts";
import type {
  AppendOptions,
  DeleteOptions,
  MergeOptions,
  OverwriteOptions,
  ReadOptions,
  ReadSetInit,
  Statement,
  StatementResult,
  UpdateOptions,
  WriteOptions,
} from "./statements.ts";
import { STATEMENT_OPTIONS, WRITE_OPTIONS } from "./statements.ts";

const DEFAULT_MAX_ATTEMPTS = 20;

export interface TransactionOptions extends Omit<WriteOptions, "readVersion" | "readSet" | "firstSentAt"> {
  /** How often the body may run before its conflict is thrown. Default: 20. */
  readonly maxAttempts?: number;
}

const TRANSACTION_OPTIONS: ShapeOf<TransactionOptions> = {
  ...CALL_OPTIONS,
  requestId: WRITE_OPTIONS.requestId,
  isolation: WRITE_OPTIONS.isolation,
  maxAttempts: "a number",
};

export interface TransactionResult<Value> {
  /** What the body returned. Undefined if it did not run, because `requestId` had already committed. */
  readonly value: Value | undefined;
  /** The version that holds the transaction, or the one it read if it wrote nothing. */
  readonly version: bigint;
  readonly replayed: boolean;
  readonly attempts: number;
}

/** What a transaction needs of its table's client. */
interface Table {
  describe(options: CallOptions): Promise<{ readonly version: bigint }>;
  status(requestId: string): Promise<GetCommitStatusResponse>;
  rows<Shape extends object>(options: ReadOptions): Promise<Shape[]>;
  scan(options: ReadOptions): Promise<ArrowTable>;
  files(options: ReadOptions): Promise<PlannedFile[]>;
  execute(statement: Statement, options: WriteOptions): Promise<StatementResult>;
  commit(changes: readonly FileChange[], options: WriteOptions): Promise<CommitResponse>;
}

type Read = Pick<ReadOptions, "where" | "columns">;

/** What a body has read and wants written. */
interface Plan {
  readonly predicates: Set<string>;
  readonly changes: FileChange[];
  statement?: Statement;
  isClosed?: boolean;
}

/** Reads see `version`, without the transaction's own write. The write is one statement, or any file changes. */
export class Transaction {
  readonly version: bigint;
  readonly #table: Table;
  readonly #plan: Plan;

  constructor(table: Table, version: bigint, plan: Plan) {
    this.version = version;
    this.#table = table;
    this.#plan = plan;
  }

  rows<Shape extends object = Row>(read: Read = {}): Promise<Shape[]> {
    return this.#table.rows<Shape>(this.#tracked(read));
  }

  scan(read: Read = {}): Promise<ArrowTable> {
    return this.#table.scan(this.#tracked(read));
  }

  /** Only the rows that match `where` count as read, and not the others in these files. */
  files(read: Pick<Read, "where"> = {}): Promise<PlannedFile[]> {
    return this.#table.files(this.#tracked(read));
  }

  /** Declares rows that were read at `version` by other means. */
  markRead(where: string): void {
    this.#open().predicates.add(where);
  }

  append(rows: RowsInput, options: AppendOptions = {}): void {
    this.#state({ kind: "append", rows }, options);
  }

  overwrite(rows: RowsInput, options: OverwriteOptions = {}): void {
    this.#state({ kind: "overwrite", rows }, options);
  }

  merge(rows: RowsInput, options: MergeOptions): void {
    this.#state({ kind: "merge", rows }, options);
  }

  update(options: UpdateOptions): void {
    this.#state({ kind: "update" }, options);
  }

  delete(options: DeleteOptions): void {
    this.#state({ kind: "delete" }, options);
  }

  addFile(path: string): void {
    this.#change(path);
  }

  removeFile(path: string): void {
    this.#change({ kind: { case: "removeFile", value: { path } } });
  }

  /** Replaces the file's live rows by those of the new files. */
  rewriteFile(path: string, replacements: readonly string[]): void {
    const value = { path, replacements: replacements.map((each) => ({ path: each })) };
    this.#change({ kind: { case: "rewriteFile", value } });
  }

  /** Positions are physical, from 0. */
  deleteRows(path: string, positions: readonly (number | bigint)[]): void {
    this.#change({ kind: { case: "deleteRows", value: { path, positions: positions.map(BigInt) } } });
  }

  #tracked(read: Read): ReadOptions {
    checkOptions(read, { where: "a string", columns: "an array of strings" });
    const { where, columns } = read;
    this.markRead(where ?? "true");
    return { where, columns, version: this.version };
  }

  #state(start: { kind: Statement["kind"]; rows?: RowsInput }, options: object): void {
    checkOptions(options, STATEMENT_OPTIONS[start.kind]);
    if (this.#open().statement || this.#plan.changes.length > 0) throw mixedWrites();
    this.#plan.statement = { ...options, ...start } as Statement;
  }

  #change(change: FileChange): void {
    if (this.#open().statement) throw mixedWrites();
    this.#plan.changes.push(change);
  }

  #open(): Plan {
    if (this.#plan.isClosed)
      throw new Error("The transaction's body has returned; await all of its work inside it");
    return this.#plan;
  }
}

function mixedWrites(): Error {
  return new Error(
    "A transaction writes one statement or any number of file changes; one merge can do the work of several",
  );
}

export async function runTransaction<Value>(
  table: Table,
  clock: Clock,
  body: (transaction: Transaction) => Value | Promise<Value>,
  given: TransactionOptions,
): Promise<TransactionResult<Value>> {
  checkOptions(given, TRANSACTION_OPTIONS);
  const { maxAttempts = DEFAULT_MAX_ATTEMPTS, ...options } = given;
  for (let attempts = 1; ; attempts++) {
    const { version: readVersion } = await table.describe(pick(options, CALL_OPTIONS));
    // A second run would read the first one's result, and send other content under the same id.
    const earlier = options.requestId ? await table.status(options.requestId) : undefined;
    if (earlier?.state === CommitState.COMMITTED) {
      return {
        value: undefined,
        version: earlier.version ?? readVersion,
        replayed: true,
        attempts: attempts - 1,
      };
    }
    const plan: Plan = { predicates: new Set(), changes: [] };
    const value = await body(new Transaction(table, readVersion, plan));
    plan.isClosed = true;
    try {
      const { version, replayed } = await send(table, plan, { ...options, readVersion });
      return { value, version, replayed, attempts };
    } catch (error) {
      if (!(error instanceof ConflictError) || attempts >= maxAttempts) throw error;
      await clock.sleep(backoffMs(attempts, clock), options.signal);
    }
  }
}

async function send(table: Table, plan: Plan, options: WriteOptions & { readVersion: bigint }) {
  const readSet: ReadSetInit | undefined =
    plan.predicates.size > 0 ? { predicates: [...plan.predicates] } : undefined;
  if (plan.statement) return table.execute(plan.statement, { ...options, readSet });
  if (plan.changes.length > 0) return table.commit(plan.changes, { ...options, readSet });
  return { version: options.readVersion, replayed: false };
}
