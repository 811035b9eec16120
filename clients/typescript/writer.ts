import type { CommitPreparedResponse, WriterStatus } from "../../lib/gen/lakegate/v1/writer_pb.ts";
import type { CallOptions } from "./calls.ts";
import { CALL_OPTIONS } from "./calls.ts";
import { ConflictError } from "./error.ts";
import { type FileChange, toFragment } from "./fragments.ts";
import { checkOptions, type ShapeOf } from "./options.ts";
import { type Payload, type RowsInput, uploadParts } from "./payload.ts";
import { given, type Session } from "./session.ts";
import { ownFields, type Statement, WRITE_OPTIONS, type WriteOptions } from "./statements.ts";

export interface WriterOptions {
  /** The columns that identify a row, for change rows. */
  readonly keyColumns?: string[];
  /** A promise that no insert repeats a key, which spares inserts the deleting of their keys. */
  readonly insertsAreNew?: boolean;
  /** What to do with epochs that an earlier holder prepared and did not commit. Default: `commit`. */
  readonly prepared?: "commit" | "abort" | "keep";
}

/** What change events do not say themselves. Without it, a value that could mean two things is refused. */
export interface DebeziumSettings {
  readonly decimalHandlingMode?: "precise" | "string" | "double";
  readonly binaryHandlingMode?: "bytes" | "base64" | "base64-url-safe" | "hex";
  /** What the numbers of a time or timestamp column count, without a schema. `*` stands for all other columns. */
  readonly timeUnits?: Readonly<Record<string, "ms" | "us" | "ns">>;
  readonly unavailableValuePlaceholder?: string;
  /** Such as `public.orders`. Events of other tables are skipped. */
  readonly sourceTables?: string[];
}

/** One of `rows`, `debeziumEvents`, `files` and `statement`, or none to move only the state. */
export interface Epoch extends CallOptions, Pick<WriteOptions, "readVersion" | "readSet" | "isolation"> {
  /** Where to resume once this epoch has committed, such as a log position. Default: where it was. */
  readonly state?: string;
  readonly rows?: RowsInput;
  /** A column of `rows` that holds `c`, `u`, `r` or `d`. Default: all rows are inserts. */
  readonly operationColumn?: string;
  /** A column of `rows` that lists, for each row, the columns that keep their stored values. */
  readonly unchangedColumn?: string;
  /** The table gains the new columns of the rows or events when the epoch commits. */
  readonly evolveSchema?: boolean;
  /** Each event's JSON, as text or as a message's bytes. Null is a tombstone. */
  readonly debeziumEvents?: readonly (string | Uint8Array | null)[];
  readonly debezium?: DebeziumSettings;
  readonly files?: readonly FileChange[];
  readonly statement?: Statement;
  readonly backfillChunk?: string;
  readonly overlapContinues?: boolean;
}

const WRITER_OPTIONS: ShapeOf<WriterOptions> = {
  keyColumns: "an array of strings",
  prepared: ["commit", "abort", "keep"],
  insertsAreNew: "true or false",
};
const EPOCH: ShapeOf<Epoch> = {
  ...CALL_OPTIONS,
  readVersion: WRITE_OPTIONS.readVersion,
  readSet: WRITE_OPTIONS.readSet,
  isolation: WRITE_OPTIONS.isolation,
  state: "a string",
  rows: "anything",
  operationColumn: "a string",
  unchangedColumn: "a string",
  evolveSchema: "true or false",
  debeziumEvents: "an array",
  debezium: {
    decimalHandlingMode: "a string",
    binaryHandlingMode: "a string",
    timeUnits: "a plain object",
    unavailableValuePlaceholder: "a string",
    sourceTables: "an array of strings",
  },
  files: "an array",
  statement: "a plain object",
  backfillChunk: "a string",
  overlapContinues: "true or false",
};

interface Link {
  readonly session: Session;
  readonly target: { readonly table: string; readonly tableId: string; readonly writer: string };
  withRows<Result>(
    rows: RowsInput,
    use: (payload: Payload) => Promise<Result>,
    evolvesSchema: boolean,
  ): Promise<Result>;
}

const UTF8 = new TextDecoder("utf-8", { fatal: true });

function eventText(event: string | Uint8Array | null): string {
  if (event === null || typeof event === "string") return event ?? "null";
  if (event instanceof Uint8Array) return UTF8.decode(event);
  throw new TypeError(
    "Give each event as its JSON text: one that has been parsed has lost digits of its 64-bit numbers",
  );
}

/**
 * Commits epochs exactly once, each with its position in the source. Calls run in the order they were made.
 * One that fails may be made again with the same content, and so may a whole process be started again.
 */
export class Writer {
  readonly fence: bigint;
  readonly #link: Link;
  #status: WriterStatus;
  #nextEpoch: bigint;
  #queue: Promise<unknown> = Promise.resolve();
  #failures = 0;

  private constructor(link: Link, fence: bigint, status: WriterStatus) {
    this.fence = fence;
    this.#link = link;
    this.#status = status;
    this.#nextEpoch = (status.preparedEpochs.at(-1) ?? status.committedEpoch) + 1n;
  }

  static async open(link: Link, options: WriterOptions): Promise<Writer> {
    checkOptions(options, WRITER_OPTIONS);
    const { keyColumns, insertsAreNew, prepared = "commit" } = options;
    const { session, target } = link;
    const { fence, status } = await session.repeatable({}, (limits) =>
      session.rpc.writers.openWriter({ ...target, keyColumns, insertsAreNew }, limits),
    );
    const writer = new Writer(link, fence, given(status));
    for (const epoch of prepared === "keep" ? [] : writer.status.preparedEpochs) {
      // An epoch after a gap can never commit.
      if (prepared === "abort" || epoch !== writer.status.committedEpoch + 1n) {
        await writer.abort(epoch);
        break;
      }
      await writer.commit(epoch);
    }
    return writer;
  }

  /** The state of the last committed epoch, which is where to resume. Empty before the first. */
  get state(): string {
    return this.#status.state;
  }

  /** As of the last call that succeeded. */
  get status(): WriterStatus {
    return this.#status;
  }

  /** Prepares and commits the next epoch. After a conflict it is discarded, so that it can be redone. */
  write(content: Epoch): Promise<CommitPreparedResponse> {
    return this.#inTurn(async () => {
      const epoch = this.#nextEpoch;
      await this.#prepare(epoch, content);
      const reply = await this.#finish("commitPrepared", epoch).catch(async (error) => {
        if (error instanceof ConflictError) await this.#finish("abortPrepared", epoch);
        throw error;
      });
      // Only now: a write that is made again after a failure must be the same epoch.
      this.#nextEpoch = epoch + 1n;
      return reply as CommitPreparedResponse;
    });
  }

  /** Makes the next epoch durable and invisible, and gives its number. */
  prepare(content: Epoch): Promise<bigint> {
    return this.#inTurn(async () => {
      await this.#prepare(this.#nextEpoch, content);
      await this.#refresh();
      return this.#nextEpoch++;
    });
  }

  commit(epoch: bigint): Promise<CommitPreparedResponse> {
    return this.#inTurn(() => this.#finish("commitPrepared", epoch) as Promise<CommitPreparedResponse>);
  }

  /** Discards the epoch and all later ones. */
  abort(epoch: bigint): Promise<void> {
    return this.#inTurn(async () => {
      await this.#finish("abortPrepared", epoch);
      if (epoch < this.#nextEpoch) this.#nextEpoch = epoch;
    });
  }

  /** A call that waited behind one that failed would move the state past rows that never committed. */
  #inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const failuresBefore = this.#failures;
    const result = this.#queue.then(() => {
      if (this.#failures !== failuresBefore)
        throw new Error("Not sent, because the writer's call before it failed");
      return work().catch((error: unknown) => {
        this.#failures++;
        throw error;
      });
    });
    this.#queue = result.catch(() => {});
    return result;
  }

  async #prepare(epoch: bigint, content: Epoch): Promise<void> {
    checkOptions(content, EPOCH, "An epoch");
    const { rows, debeziumEvents, files, statement, signal, timeoutMs, ...fields } = content;
    const { session, target, withRows } = this.#link;
    const { writers } = session.rpc;
    if ([rows, debeziumEvents, files, statement].filter(Boolean).length > 1) {
      throw new TypeError("An epoch holds only one of rows, debeziumEvents, files and statement");
    }
    const send = (payload?: Payload): Promise<unknown> => {
      const base = { ...target, fence: this.fence, epoch, debeziumEvents: debeziumEvents?.map(eventText) };
      const { readVersion, readSet, isolation, ...others } = fields;
      const body = { readVersion, readSet, isolation, rows: payload?.rows };
      const request = statement
        ? {
            ...others,
            ...base,
            statement: { case: statement.kind, value: { ...ownFields(statement), ...body } },
          }
        : { ...others, ...base, ...body, fragments: files?.map(toFragment) };
      return session.repeatable<unknown>({ signal, timeoutMs }, (limits) =>
        payload?.chunks
          ? writers.uploadEpoch(uploadParts({ case: "prepare", value: request } as const, payload), limits)
          : writers.prepare(request, limits),
      );
    };
    const input = statement && "rows" in statement ? statement.rows : rows;
    const evolves =
      content.evolveSchema || (statement && "evolveSchema" in statement && statement.evolveSchema);
    await (input ? withRows(input, send, evolves === true) : send());
  }

  async #finish(call: "commitPrepared" | "abortPrepared", epoch: bigint): Promise<unknown> {
    const { session, target } = this.#link;
    const request = { ...target, fence: this.fence, epoch };
    const reply = await session.repeatable<unknown>({}, (limits) =>
      session.rpc.writers[call](request, limits),
    );
    await this.#refresh();
    return reply;
  }

  async #refresh(): Promise<void> {
    const { session, target } = this.#link;
    this.#status = given(
      (await session.repeatable({}, (limits) => session.rpc.writers.getWriter(target, limits))).status,
    );
  }
}
