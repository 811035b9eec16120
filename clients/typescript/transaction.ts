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
import { backoffMs } from "./resend.ts";
import type { Row } from "./row-objects.ts";
import { joined, objectsOf, partsOf } from "./scanned.ts";
import { given, type Session } from "./session.ts";
import type {
  AppendOptions,
  DeleteOptions,
  MergeOptions,
  OverwriteOptions,
  ReadOptions,
  Statement,
  StatementResult,
  UpdateOptions,
  WriteOptions,
} from "./statements.ts";
import { STATEMENT_OPTIONS, WRITE_OPTIONS } from "./statements.ts";
import { type Reads, Steps, type Target } from "./steps.ts";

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
  /** The first table's version that holds the transaction, or the one that it read if it wrote nothing. */
  readonly version: bigint;
  /** The same for each table, in order. */
  readonly versions: readonly bigint[];
  readonly replayed: boolean;
  readonly attempts: number;
}

/** What a transaction needs of a table's client. */
interface Table extends Target {
  describe(options: CallOptions): Promise<{ readonly version: bigint }>;
  status(requestId: string): Promise<GetCommitStatusResponse>;
  files(options: ReadOptions): Promise<PlannedFile[]>;
  execute(statement: Statement, options: WriteOptions): Promise<StatementResult>;
  commit(changes: readonly FileChange[], options: WriteOptions): Promise<CommitResponse>;
}

type Read = Pick<ReadOptions, "where" | "columns">;

/** What one run of a body has read and wants written. */
interface Plan {
  readonly session: Session;
  readonly tables: ReadonlyMap<Table, { readonly version: bigint; readonly predicates: Set<string> }>;
  readonly steps: Steps;
  isClosed?: boolean;
}

/** One table in a transaction. Reads see `version`, with the writes that the transaction has asked for so far. */
export class Transaction {
  readonly version: bigint;
  readonly #table: Table;
  readonly #plan: Plan;

  constructor(table: Table, plan: Plan) {
    this.version = given(plan.tables.get(table)).version;
    this.#table = table;
    this.#plan = plan;
  }

  async rows<Shape extends object = Row>(read: Read = {}): Promise<Shape[]> {
    return objectsOf(await this.scan(read));
  }

  async scan(read: Read = {}): Promise<ArrowTable> {
    const { session, steps } = this.#plan;
    const options = this.#tracked(read);
    if (!steps.writes(this.#table)) return this.#table.scan(options);
    const request = { ...read, table: this.#table.name, tables: await steps.encode(readsOf(this.#plan)) };
    return joined(partsOf(session.stream({}, (limits) => session.rpc.transactions.preview(request, limits))));
  }

  /** The files of `version` itself. Only the rows that match `where` count as read, and not the others in them. */
  files(read: Pick<Read, "where"> = {}): Promise<PlannedFile[]> {
    return this.#table.files(this.#tracked(read));
  }

  /** Declares rows that were read at `version` by other means. */
  markRead(where: string): void {
    this.#open().tables.get(this.#table)?.predicates.add(where);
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
    this.#open().steps.addStatement(this.#table, { ...options, ...start } as Statement);
  }

  #change(change: FileChange): void {
    this.#open().steps.addChange(this.#table, change);
  }

  #open(): Plan {
    if (this.#plan.isClosed)
      throw new Error("The transaction's body has returned; await all of its work inside it");
    return this.#plan;
  }
}

function readsOf({ tables }: Plan, isolation?: Reads["isolation"]): Map<Table, Reads> {
  return new Map(
    Array.from(tables, ([table, { version, predicates }]) => [
      table,
      {
        readVersion: version,
        isolation,
        readSet: predicates.size > 0 ? { predicates: [...predicates] } : undefined,
      },
    ]),
  );
}

/** Versions of the tables in which every transaction is whole or absent. */
export async function versionsOf(
  session: Session,
  tables: string[],
  options: CallOptions = {},
): Promise<bigint[]> {
  const reply = await session.repeatable(options, (limits) =>
    session.rpc.transactions.getVersions({ tables }, limits),
  );
  return reply.tables.map(({ version }) => version);
}

/** `body` gets a `Transaction` for each table. */
export async function runTransaction<Value>(
  session: Session,
  tables: readonly Table[],
  body: (...transactions: Transaction[]) => Value | Promise<Value>,
  chosen: TransactionOptions,
): Promise<TransactionResult<Value>> {
  checkOptions(chosen, TRANSACTION_OPTIONS);
  const { maxAttempts = DEFAULT_MAX_ATTEMPTS, ...options } = chosen;
  const { clock } = session;
  const names = tables.map(({ name }) => name);
  const [first] = tables;
  if (!first || new Set(names).size < names.length)
    throw new TypeError("A transaction takes one or more tables, each once");
  for (let attempts = 1; ; attempts++) {
    const limits = pick(options, CALL_OPTIONS);
    const read =
      tables.length > 1 ? await versionsOf(session, names, limits) : [(await first.describe(limits)).version];
    // A second run would read the first one's result, and send other content under the same id.
    const earlier = options.requestId ? await committedVersions(tables, options.requestId) : undefined;
    if (earlier)
      return {
        value: undefined,
        version: given(earlier[0]),
        versions: earlier,
        replayed: true,
        attempts: attempts - 1,
      };
    const plan: Plan = {
      session,
      tables: new Map(
        tables.map((table, at) => [table, { version: given(read[at]), predicates: new Set() }]),
      ),
      steps: new Steps(),
    };
    const value = await body(...tables.map((table) => new Transaction(table, plan)));
    plan.isClosed = true;
    try {
      const { versions, replayed } = plan.steps.isEmpty
        ? { versions: read, replayed: false }
        : await send(plan, options);
      return { value, version: given(versions[0]), versions, replayed, attempts };
    } catch (error) {
      if (!(error instanceof ConflictError) || attempts >= maxAttempts) throw error;
      await clock.sleep(backoffMs(attempts, clock), options.signal);
    }
  }
}

/** Undefined unless the request has committed, which it has in every table or in none. */
async function committedVersions(tables: readonly Table[], requestId: string): Promise<bigint[] | undefined> {
  const versions = [];
  for (const table of tables) {
    const { state, version } = await table.status(requestId);
    if (state !== CommitState.COMMITTED) return undefined;
    versions.push(given(version));
  }
  return versions;
}

async function send(plan: Plan, options: WriteOptions): Promise<{ versions: bigint[]; replayed: boolean }> {
  const { session, steps } = plan;
  const reads = readsOf(plan, options.isolation);
  const [table, read] = given([...reads][0]);
  const sole = reads.size === 1 ? steps.sole : undefined;
  if (sole) {
    const all = { ...options, ...read };
    const { version, replayed } = await (Array.isArray(sole)
      ? table.commit(sole, all)
      : table.execute(sole, all));
    return { versions: [version], replayed };
  }
  const { tables, replayed } = await steps.send(session, reads, options);
  return { versions: tables.map(({ version }) => version), replayed };
}
