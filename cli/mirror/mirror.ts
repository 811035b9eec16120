import {
  ConflictError,
  type DebeziumSettings,
  Lakegate,
  LakegateRpcError,
  type Writer,
} from "../../clients/typescript/index.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { present } from "../../lib/errors.ts";
import { sourceTableNames } from "../../lib/tasks/writer-tasks.ts";
import type { Client, ClientOptions } from "../client.ts";
import { HintedError, UsageError } from "../failure.ts";
import { count, printable, printLines } from "../output/terminal.ts";
import { batchesOf, mayBeDelete } from "./batches.ts";
import { EventInput } from "./input.ts";
import { Positions, positionsIn } from "./positions.ts";
import type { InputEvent } from "./splitter.ts";

export interface MirrorOptions extends ClientOptions, Omit<DebeziumSettings, "timeUnits" | "sourceTables"> {
  readonly key?: string[];
  readonly follow?: boolean;
  readonly writer: string;
  readonly fromStart?: boolean;
  readonly evolveSchema: boolean;
  readonly batch: number;
  readonly interval: number;
  readonly sourceTable?: string[];
  readonly timeUnit?: DebeziumSettings["timeUnits"];
}

/** How often a log, which cannot be redrawn, gets a line. */
const LOG_MS = 10_000;
/** How long a mirror waits for a server that is away. */
const RESEND_FOR_MS = 5 * 60_000;

/** Applies a file or pipe of events until it ends, or until Ctrl-C, which commits what has been read. */
export async function mirror(
  client: Client,
  table: string,
  path: string,
  options: MirrorOptions,
): Promise<void> {
  const reading = new AbortController();
  const signal = AbortSignal.any([client.run.signal, reading.signal]);
  let input = await EventInput.open(path, signal);
  const lake = new Lakegate(options.server, {
    ...client.credentials,
    timeoutMs: client.limits.timeoutMs,
    resendForMs: RESEND_FOR_MS,
  });
  try {
    const job = new Mirror(client, await openWriter(client, lake, table, options), options);
    await job.apply(input, options.fromStart);
    while (input.wasReplaced && !signal.aborted) {
      await input.close();
      input = await EventInput.open(path, signal);
      await job.apply(input, false);
    }
    await job.summarize(table);
  } finally {
    // A read that is still waiting would keep the process alive.
    reading.abort();
    lake.close();
    await input.close();
  }
}

async function openWriter(
  client: Client,
  lake: Lakegate,
  table: string,
  { key, writer }: MirrorOptions,
): Promise<Writer> {
  const { writers } = await client.writers.listWriters({ table }, client.limits);
  const known = writers.find((each) => each.writer === writer);
  if (!key && !known?.keyColumns.length)
    throw new UsageError("name the source table's primary key with --key");
  // Before that program is fenced.
  positionsIn(known?.state ?? "", writer);
  const opened = await lake.table(table);
  return opened.openWriter(writer, { keyColumns: key }).catch((error: unknown) => {
    // The events of an epoch that the table refuses are read again.
    if (isRefusal(error)) return opened.openWriter(writer, { keyColumns: key, prepared: "abort" });
    throw error;
  });
}

function isRefusal(error: unknown): boolean {
  return (
    error instanceof ConflictError || (error instanceof LakegateRpcError && error.code === "INVALID_ARGUMENT")
  );
}

class Mirror {
  readonly #client: Client;
  readonly #writer: Writer;
  readonly #options: MirrorOptions;
  readonly #positions: Positions;
  #events = 0;
  #epochs = 0;
  #hasCheckedSource = false;
  #loggedAt = Number.NEGATIVE_INFINITY;

  constructor(client: Client, writer: Writer, options: MirrorOptions) {
    this.#client = client;
    this.#writer = writer;
    this.#options = options;
    this.#positions = new Positions(writer.state, options.writer);
  }

  async apply(input: EventInput, fromStart: boolean | undefined): Promise<void> {
    const { follow, batch: maxEvents, interval } = this.#options;
    const events = this.#positions.unapplied(input, { follow, fromStart }, (text) => this.#tell(text));
    try {
      for await (const batch of batchesOf(events, { maxEvents, waitMs: interval * 1000 }))
        await this.#commit(input, batch);
    } catch (error) {
      if (!(this.#client.run.signal.aborted && (error as Error).name === "AbortError")) throw error;
    }
  }

  summarize(table: string): Promise<void> {
    const { committedEpoch, committedVersion } = this.#writer.status;
    this.#client.run.progress.stop();
    const summary = {
      events: this.#events,
      epochs: this.#epochs,
      committedEpoch: String(committedEpoch),
      version: committedVersion?.toString(),
    };
    if (this.#options.json) return printLines([JSON.stringify(summary)]);
    if (this.#epochs === 0) return printLines([`No new events for ${table}.`]);
    return printLines([
      `Applied ${count(this.#events, "event")} to ${table} in ${count(this.#epochs, "epoch")}, up to version ${committedVersion}.`,
    ]);
  }

  async #commit(input: EventInput, batch: readonly InputEvent[]): Promise<void> {
    const {
      evolveSchema,
      sourceTable,
      timeUnit,
      decimalHandlingMode,
      binaryHandlingMode,
      unavailableValuePlaceholder,
    } = this.#options;
    const last = present(batch.at(-1), "an event in the batch");
    const { version } = await this.#writer
      .write({
        debeziumEvents: batch.map(({ text }) => text),
        debezium: {
          sourceTables: sourceTable,
          timeUnits: timeUnit,
          decimalHandlingMode,
          binaryHandlingMode,
          unavailableValuePlaceholder,
        },
        evolveSchema,
        state: this.#positions.after(last),
      })
      .catch((error: unknown) => this.#refuse(input, batch, error));
    this.#checkSourceTables(batch);
    this.#events += batch.length;
    this.#epochs++;
    const progress = `${count(this.#events, "event")} applied, to line ${last.line} of ${input.name}, in version ${version}`;
    this.#client.run.progress.show(
      progress,
      last.offset + Buffer.byteLength(last.text),
      await input.sizeBytes(),
    );
    if (this.#options.json) {
      const epoch = String(this.#writer.status.committedEpoch);
      console.error(
        JSON.stringify({ epoch, version: String(version), events: batch.length, line: last.line }),
      );
    } else if (!process.stderr.isTTY && systemEnvironment.now() - this.#loggedAt >= LOG_MS) {
      this.#loggedAt = systemEnvironment.now();
      this.#tell(progress);
    }
  }

  /** Commits the events before the one that was refused, so that the next run starts with it. */
  async #refuse(input: EventInput, batch: readonly InputEvent[], error: unknown): Promise<never> {
    if (!isRefusal(error)) throw error;
    const index = Number((error as LakegateRpcError).metadata.event) - 1;
    const refused = batch[index];
    if (!refused) {
      // Left prepared, it would keep the table from being altered to fit.
      await this.#writer.abort(this.#writer.status.committedEpoch + 1n);
      const lines = `${batch[0]?.line} to ${batch.at(-1)?.line}`;
      throw new HintedError(
        error,
        `Lines ${lines} of ${input.name} were not applied. The next run starts with them.`,
      );
    }
    // A delete stays with the insert that may complete a change of key.
    const before = batch.slice(0, index - Number(index > 0 && mayBeDelete(batch[index - 1] as InputEvent)));
    if (before.length > 0) await this.#commit(input, before);
    throw new HintedError(
      error,
      `That is line ${refused.line} of ${input.name}. Mend it, the table or the options, and run again to go on from there.`,
      {
        line: String(refused.line),
      },
    );
  }

  /** A misspelt table would have every event skipped without a word. */
  #checkSourceTables(batch: readonly InputEvent[]): void {
    const { sourceTable: wanted } = this.#options;
    if (!wanted || this.#hasCheckedSource) return;
    const found = batch.flatMap(({ text }) => {
      const event = JSON.parse(text);
      return sourceTableNames((event.payload ?? event).source ?? {});
    });
    this.#hasCheckedSource = found.length > 0;
    if (found.length > 0 && !found.some((name) => wanted.includes(name)))
      this.#tell(
        `so far every event was skipped, being of tables such as ${found[0]} and not of ${wanted.join(" or ")}; --from-start reads them again`,
      );
  }

  #tell(text: string): void {
    this.#client.run.progress.stop();
    console.error(this.#options.json ? JSON.stringify({ notes: [text] }) : printable(text));
  }
}
