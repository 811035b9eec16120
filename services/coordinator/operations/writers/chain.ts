import pLimit from "p-limit";
import { LakegateError } from "../../../../lib/errors.ts";
import { type DamagedLink, type Link, RecordChain } from "../../../../lib/storage/record-chain.ts";
import type { Context } from "../../engine/context.ts";
import { recordSchema, type WriterRecord } from "./record.ts";

/** A record is deleted only once one this many places later exists. */
export const KEPT_RECORDS = 32;

/** `stamp` tells the record from another that takes its number. */
type Stamped = (Link<WriterRecord> | DamagedLink) & { readonly stamp: string | undefined };

export interface Updated {
  readonly before: WriterRecord | undefined;
  readonly after: WriterRecord;
}

/**
 * A writer's records, the old ones pruned. Pruning frees places, and someone who stalled can then write to one.
 * Such a record is never the last, and it is known by how far the last is ahead: it is neither believed nor
 * reported as written. A last record that is damaged or gone reads as none: an earlier one could revive a fence.
 */
export class WriterChain {
  readonly #context: Context;
  readonly #records: RecordChain<WriterRecord>;
  readonly #onRecord: (record: WriterRecord) => void;
  readonly #oneAtATime = pLimit(1);
  #known: Stamped | undefined;
  #hasExisted = false;

  constructor(context: Context, folder: string, onRecord: (record: WriterRecord) => void = () => {}) {
    this.#context = context;
    this.#records = new RecordChain(context.storage, folder, recordSchema);
    this.#onRecord = onRecord;
  }

  /** The last record that this coordinator has seen. */
  get known(): WriterRecord | undefined {
    return this.#known?.content;
  }

  /** Whether this coordinator has ever found a record, sound or not. */
  get hasExisted(): boolean {
    return this.#hasExisted;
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

  async #latest(): Promise<Stamped | undefined> {
    for (;;) {
      const known = this.#known;
      const [sequence, stamp] = [...(await this.#records.stamps(known && known.sequence - 1))].at(-1) ?? [];
      if (sequence === known?.sequence && stamp === known?.stamp) return known;
      if (sequence === undefined) {
        if (this.#known === known) this.#known = undefined;
        continue;
      }
      const link = await this.#records.read(sequence);
      if (!link || mayBePruned(link, await this.#records.sequences(sequence))) continue;
      if (!link.content) this.#context.logger.warn({ err: link.damage }, "a writer's record is damaged");
      return this.#remember({ ...link, stamp });
    }
  }

  async #confirm(written: Link<WriterRecord>): Promise<void> {
    const stamps = await this.#records.stamps();
    const sequences = [...stamps.keys()];
    if (mayBePruned(written, sequences)) {
      const detail = `the writer ${written.content.name} has moved on too far to tell whether this call took effect`;
      throw new LakegateError("OUTCOME_UNKNOWN", detail);
    }
    this.#remember({ ...written, stamp: stamps.get(written.sequence) });
    const old = sequences.filter((sequence) => sequence + KEPT_RECORDS <= written.sequence);
    // One that stays is deleted with the next record.
    await Promise.allSettled(old.map((sequence) => this.#records.delete(sequence)));
  }

  #remember(link: Stamped): Stamped {
    this.#hasExisted = true;
    const known = this.#known;
    if (
      known &&
      (link.sequence < known.sequence || (link.sequence === known.sequence && link.stamp === known.stamp))
    )
      return link;
    this.#known = link;
    if (link.content) this.#onRecord(link.content);
    return link;
  }
}

function mayBePruned({ sequence }: { readonly sequence: number }, sequences: readonly number[]): boolean {
  return sequences.some((each) => each >= sequence + KEPT_RECORDS);
}
