import pLimit from "p-limit";
import { LakegateError } from "../../../lib/errors.ts";
import { type Link, RecordChain } from "../../../lib/storage/record-chain.ts";
import type { Context } from "../context.ts";
import { recordSchema, type WriterRecord } from "./record.ts";

/** A record is deleted only once one this many places later exists. */
export const KEPT_RECORDS = 32;

export interface Updated {
  readonly before: WriterRecord | undefined;
  readonly after: WriterRecord;
}

/**
 * A writer's records, the old ones pruned. Pruning frees places, and someone who stalled can then write to one.
 * Such a record is never the last, and it is known by how far the last is ahead: it is neither believed nor
 * reported as written.
 */
export class WriterChain {
  readonly #context: Context;
  readonly #records: RecordChain<WriterRecord>;
  readonly #onRecord: (record: WriterRecord) => void;
  readonly #oneAtATime = pLimit(1);
  #known: Link<WriterRecord> | undefined;

  constructor(context: Context, folder: string, onRecord: (record: WriterRecord) => void = () => {}) {
    this.#context = context;
    this.#records = new RecordChain(context.storage, folder, recordSchema);
    this.#onRecord = onRecord;
  }

  /** The last record that this coordinator has seen. */
  get known(): WriterRecord | undefined {
    return this.#known?.content;
  }

  /** The newest record, confirmed by storage. */
  async read(): Promise<WriterRecord | undefined> {
    return (await this.#latest())?.content;
  }

  /** Compare-and-set. `change` may run several times, and returns the record that it got to leave it as it is. */
  update(change: (record: WriterRecord | undefined) => WriterRecord): Promise<Updated> {
    return this.#oneAtATime(async () => {
      for (;;) {
        const link = await this.#latest();
        const before = link?.content;
        const after = change(before);
        if (after === before) return { before, after };
        const written = await this.#records.append(link, {
          ...after,
          nonce: this.#context.environment.uuid(),
        });
        if (!written) continue;
        await this.#confirm(written);
        return { before, after: written.content };
      }
    });
  }

  async #latest(): Promise<Link<WriterRecord> | undefined> {
    for (;;) {
      const known = this.#known;
      const link = await this.#records.latest(known);
      if (!link || link === known) return link;
      if (mayBePruned(link, await this.#records.sequences(link.sequence))) continue;
      this.#remember(link);
      return link;
    }
  }

  async #confirm(written: Link<WriterRecord>): Promise<void> {
    const sequences = await this.#records.sequences();
    if (mayBePruned(written, sequences)) {
      const detail = `the writer ${written.content.name} has moved on too far to tell whether this call took effect`;
      throw new LakegateError("OUTCOME_UNKNOWN", detail);
    }
    this.#remember(written);
    const old = sequences.filter((sequence) => sequence + KEPT_RECORDS <= written.sequence);
    await Promise.allSettled(old.map((sequence) => this.#records.delete(sequence)));
  }

  #remember(link: Link<WriterRecord>): void {
    if (link.sequence <= (this.#known?.sequence ?? 0)) return;
    this.#known = link;
    this.#onRecord(link.content);
  }
}

function mayBePruned({ sequence }: Link<WriterRecord>, sequences: readonly number[]): boolean {
  return sequences.some((each) => each >= sequence + KEPT_RECORDS);
}
