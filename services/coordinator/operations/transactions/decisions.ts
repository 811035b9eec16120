import { z } from "zod";
import { LakegateError, messageOf } from "../../../../lib/errors.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { putIfAbsent } from "../../../../lib/storage/put-if-absent.ts";
import { decodeRecord, encodeRecord } from "../../../../lib/storage/record-chain.ts";
import type { ObjectInfo, Storage } from "../../../../lib/storage/storage.ts";
import { isParquet } from "../../../../lib/table/file.ts";
import { type StoredPart, storedPartSchema } from "./stored-part.ts";

const WRITE_TRIES = 3;

const decisionSchema = z.object({
  /** 2 with an ORC or Avro file, which a reader of 1 would commit as Parquet. */
  formatVersion: z.literal([1, 2]),
  outcome: z.enum(["commit", "abort"]),
  /** Those that may be unpublished. */
  parts: z.array(storedPartSchema),
});

export type Decision = z.infer<typeof decisionSchema>;

function encode(outcome: Decision["outcome"], parts: Decision["parts"] = []): Uint8Array {
  const formatVersion = parts.every(({ added }) => added.every(isParquet)) ? 1 : 2;
  const decision: Decision = { formatVersion, outcome, parts };
  return encodeRecord(decision);
}

/**
 * What became of each transaction across tables: one record, written if absent. Only the transaction's own coordinator
 * deletes it. That one may merely have stalled, and must then still find the outcome.
 */
export class Decisions {
  readonly warehouse: string;
  readonly #storage: Storage;
  readonly #folder: string;

  constructor(storage: Storage, warehouse: string) {
    this.warehouse = warehouse;
    this.#storage = storage;
    this.#folder = joinLocation(warehouse, "_lakegate", "transactions");
  }

  locate(id: string): string {
    return joinLocation(this.#folder, `${id}.json`);
  }

  async read(id: string): Promise<Decision | undefined> {
    const bytes = await this.#storage.read(this.locate(id));
    return bytes && decodeRecord(bytes, decisionSchema, this.locate(id));
  }

  /** False if it was aborted first. */
  async commit(id: string, parts: StoredPart[]): Promise<boolean> {
    const bytes = encode("commit", parts);
    for (let tries = 1; ; tries++) {
      try {
        if ((await putIfAbsent(this.#storage, this.locate(id), bytes)) === "ours") return true;
        const found = await this.read(id);
        if (found) return found.outcome === "commit";
        throw new Error("its decision was written and removed again");
      } catch (cause) {
        if (tries < WRITE_TRIES) continue;
        const detail = `the transaction may or may not commit: ${messageOf(cause)}`;
        throw new LakegateError("OUTCOME_UNKNOWN", detail, { cause });
      }
    }
  }

  /** Does nothing to one that is decided. */
  async abort(id: string): Promise<void> {
    await this.#storage.create(this.locate(id), encode("abort"));
  }

  /** For its own coordinator, once every part is published. */
  remove(id: string): Promise<void> {
    return this.#storage.delete(this.locate(id));
  }

  /** For any other, once every part is published. */
  dropParts(id: string): Promise<void> {
    return this.#storage.put(this.locate(id), encode("commit"));
  }

  /** The ids of those that still have parts. */
  async unfinished(): Promise<string[]> {
    const hasParts = ({ name, sizeBytes }: ObjectInfo): boolean =>
      name.endsWith(".json") && sizeBytes > encode("commit").length;
    return (await this.#storage.list(this.#folder)).filter(hasParts).map(({ name }) => name.slice(0, -5));
  }
}
