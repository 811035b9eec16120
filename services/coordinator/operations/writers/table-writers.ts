import { present, toLakegateError } from "../../../../lib/errors.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import type { Extension } from "../../engine/extension.ts";
import type { Table } from "../../engine/table.ts";
import { WriterChain } from "./chain.ts";

import type { WriterRecord } from "./record.ts";
import { ReservedEpochs } from "./reserved-epochs.ts";
import { chainsFolder, folderNameOf, Writer } from "./writer.ts";

export function writersOf({ sequencer }: Table): TableWriters {
  return present(
    sequencer.extensions.find((extension) => extension instanceof TableWriters),
    "a table's writers",
  );
}

/** The writers of one table in memory. */
export class TableWriters implements Extension {
  readonly reserved: ReservedEpochs;
  readonly #table: Table;
  /** By folder name. Only names that have a record are kept. */
  readonly #writers = new Map<string, Writer>();
  /** Undefined after a load that failed. */
  #loading: Promise<void> | undefined;

  constructor(table: Table) {
    this.#table = table;
    this.reserved = new ReservedEpochs(table);
    // If this fails, the first commit tries again.
    this.ready().catch(() => {});
  }

  /** As this coordinator last saw them. */
  get knownRecords(): WriterRecord[] {
    return [...this.#writers.values()].flatMap((writer) => writer.ofThisTable(writer.chain.known) ?? []);
  }

  named(name: string): Writer {
    return (
      this.#writers.get(folderNameOf(name)) ??
      new Writer(this.#table, name, (writer, record) => this.#noteRecord(writer, record))
    );
  }

  /** Every writer that storage holds now, dropped ones aside, by name. */
  async all(): Promise<{ writer: Writer; record: WriterRecord }[]> {
    const { context } = this.#table;
    const root = chainsFolder(this.#table);
    const objects = await context.storage.list(root, { recursive: true });
    const found = [];
    for (const folder of new Set(objects.flatMap(({ name }) => name.split("/").slice(0, -1)))) {
      const name =
        this.#writers.get(folder)?.name ??
        (await new WriterChain(context, joinLocation(root, folder)).read())?.name;
      const writer = name === undefined ? undefined : this.named(name);
      const record = await writer?.read();
      if (writer && record && !record.isDropped) found.push({ writer, record });
    }
    return found.sort((left, right) => (left.writer.name < right.writer.name ? -1 : 1));
  }

  #noteRecord(writer: Writer, record: WriterRecord): void {
    const folder = folderNameOf(writer.name);
    if (!this.#writers.has(folder)) this.#writers.set(folder, writer);
    if (this.#writers.get(folder) === writer) this.reserved.releaseEnded(record);
  }

  /** No commit goes out before the reservations of prepared epochs are back. */
  ready(): Promise<void> {
    this.#loading ??= this.resumeReservations().catch((error: unknown) => {
      if (toLakegateError(error).status === "UNAVAILABLE") {
        this.#loading = undefined;
        throw error;
      }
      // No later try would fare better, and an epoch without its reservation can only meet a conflict.
      this.#table.context.logger.warn(
        { err: error, table: this.#table.name },
        "the table's writers could not be read",
      );
    });
    return this.#loading;
  }

  async close(): Promise<void> {
    await this.#loading?.catch(() => {});
  }

  /** Takes up those of the epochs that storage holds now. */
  async resumeReservations(): Promise<void> {
    const all = (await this.all()).flatMap(({ writer, record }) =>
      record.prepared.map((epoch) => ({ writer, epoch })),
    );
    // Reservations rank in the order in which they are taken.
    all.sort((left, right) => left.epoch.preparedMs - right.epoch.preparedMs);
    for (const { writer, epoch } of all) await this.reserved.resume(writer, epoch);
  }
}
