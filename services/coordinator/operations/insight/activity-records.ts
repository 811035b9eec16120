import { z } from "zod";
import { sha256 } from "../../../../lib/sha256.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { type DamagedLink, type Link, RecordChain } from "../../../../lib/storage/record-chain.ts";
import { type Activity, activitySchema, merged } from "../../engine/activity.ts";
import type { Context } from "../../engine/context.ts";
import type { TableEntry } from "../../tables/registry.ts";

/** How many batches a record names. A write that is in doubt is settled long before so many more have come. */
const BATCHES_NAMED = 64;
/** A writer that loses so many races leaves its batch for the next time. */
const MAX_TRIES = 8;

const recordSchema = activitySchema.extend({ formatVersion: z.literal(1), batches: z.array(z.string()) });
type ActivityRecord = z.infer<typeof recordSchema>;

/** Activity that is stored at most once, however often it is sent. */
export interface Batch extends Activity {
  readonly id: string;
}

/** It stays through a rename. A table that is dropped and registered again, or a copy of one, has another. */
export function activityKeyOf({ tableId, namedMs, location }: TableEntry): string {
  return sha256(JSON.stringify([tableId, namedMs ?? location]));
}

/** One table's stored activity: a chain of which only the last record counts, and to which any coordinator adds. */
export class ActivityRecords {
  readonly #context: Context;
  readonly #folder: string;
  readonly #chain: RecordChain<ActivityRecord>;
  #known: Link<ActivityRecord> | undefined;

  constructor(context: Context, warehouse: string, entry: TableEntry) {
    this.#context = context;
    this.#folder = joinLocation(warehouse, "_lakegate", "activity", activityKeyOf(entry));
    this.#chain = new RecordChain(context.storage, this.#folder, recordSchema);
  }

  /** The newest sound record that has been read or written here. */
  get known(): ActivityRecord | undefined {
    return this.#known?.content;
  }

  /** Gives the last record, which may be damaged. */
  async refresh(): Promise<Link<ActivityRecord> | DamagedLink | undefined> {
    const link = await this.#chain.latest(this.#known);
    if (link?.content) this.#learn(link);
    else if (link)
      this.#context.logger.warn(
        { err: link.damage },
        "a table's stored conflicts are damaged, and start anew",
      );
    return link;
  }

  /** False if others kept coming first. */
  async add(batch: Batch): Promise<boolean> {
    // It is read again after each write: a stalled one may have taken the number of a record that was pruned.
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      const last = await this.refresh();
      const { batches = [], conflicts = [], periods = [] } = last?.content ?? {};
      if (last && batches.includes(batch.id)) {
        for (const sequence of await this.#chain.sequences())
          if (sequence < last.sequence) await this.#chain.delete(sequence);
        return true;
      }
      const written = await this.#chain.append(last, {
        formatVersion: 1,
        batches: [...batches, batch.id].slice(-BATCHES_NAMED),
        ...merged([{ conflicts, periods }, batch], this.#context.environment.now()),
      });
      if (written) this.#learn(written);
    }
    return false;
  }

  remove(): Promise<void> {
    return this.#context.storage.deleteFolder(this.#folder);
  }

  #learn(link: Link<ActivityRecord>): void {
    if (link.sequence > (this.#known?.sequence ?? 0)) this.#known = link;
  }
}
