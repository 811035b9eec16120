import { z } from "zod";
import { sha256 } from "../../../../lib/sha256.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { encodeRecord, readRecord } from "../../../../lib/storage/record-chain.ts";
import type { Context } from "../../engine/context.ts";

const recordSchema = z.object({
  formatVersion: z.literal(1),
  table: z.string(),
  tableId: z.string(),
  where: z.string(),
  principal: z.string().optional(),
  /** Set before any history is given up, since that is what tells of these. */
  found: z.object({ through: z.string().regex(/^-?\d+$/), paths: z.array(z.string()) }).optional(),
});

export type ErasureRecord = z.infer<typeof recordSchema>;
type Identity = Pick<ErasureRecord, "tableId" | "where">;

/** The erasures that have begun and not ended. A repeat of one has the same record. */
export class ErasureRecords {
  readonly #context: Context;
  readonly #folder: string;

  constructor(context: Context, warehouse: string) {
    this.#context = context;
    this.#folder = joinLocation(warehouse, "_lakegate", "erasures");
  }

  async *all(): AsyncGenerator<ErasureRecord> {
    for (const { name } of await this.#context.storage.list(this.#folder)) {
      const record = await this.#read(joinLocation(this.#folder, name));
      if (record) yield record;
    }
  }

  read(of: Identity): Promise<ErasureRecord | undefined> {
    return this.#read(this.#locate(of));
  }

  write(record: ErasureRecord): Promise<void> {
    return this.#context.storage.put(this.#locate(record), encodeRecord(record));
  }

  remove(of: Identity): Promise<void> {
    return this.#context.storage.delete(this.#locate(of));
  }

  /** A damaged one is of no use, and may hold a predicate. */
  async #read(location: string): Promise<ErasureRecord | undefined> {
    const { storage, logger } = this.#context;
    let isDamaged = false;
    const record = await readRecord(storage, location, recordSchema, () => {
      isDamaged = true;
    });
    if (!isDamaged) return record;
    logger.error({ location }, "the record of an unfinished erasure is damaged; send that erasure again");
    await storage.delete(location);
    return undefined;
  }

  #locate({ tableId, where }: Identity): string {
    return joinLocation(this.#folder, `${sha256(JSON.stringify([tableId, where]))}.json`);
  }
}
