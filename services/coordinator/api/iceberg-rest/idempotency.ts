import { z } from "zod";
import { OneAtATime } from "../../../../lib/deferred.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import { sha256 } from "../../../../lib/sha256.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { encodeRecord, readRecord } from "../../../../lib/storage/record-chain.ts";
import type { Context } from "../../engine/context.ts";
import { errorBody, toRestError } from "./errors.ts";
import type { Answer } from "./route.ts";

/** What clients are promised, in the protocol's notation. Answers are kept for twice as long. */
export const KEY_LIFETIME = "PT30M";
const KEPT_MS = 60 * 60 * 1000;
const SWEEP_INTERVAL_MS = 10 * 60 * 1000;
/** Refusals that say nothing about the request itself. */
const PASSING_REFUSALS = [401, 403, 429];

const recordSchema = z.object({
  formatVersion: z.literal(1),
  digest: z.string(),
  status: z.number(),
  text: z.string().optional(),
  /** The answer was a table's metadata, which is loaded again rather than stored. */
  isTable: z.boolean(),
});

export interface KeyedRequest {
  readonly key: string;
  readonly principal: string | undefined;
  /** All that makes it the same request. */
  readonly content: string;
  run(): Promise<Answer>;
  replay: (() => Promise<Answer>) | undefined;
}

/** The final answers to requests with an `Idempotency-Key`, in storage, so every coordinator repeats them. */
export class IdempotencyKeys {
  readonly #context: Context;
  readonly #folder: string;
  readonly #running = new OneAtATime<string>();
  #sweep: Promise<void> | undefined;
  #sweptAtMs = -Infinity;

  constructor(context: Context, warehouse: string) {
    this.#context = context;
    this.#folder = joinLocation(warehouse, "_lakegate", "rest-answers");
  }

  /** A repeat that arrives while the first is at work waits for it. */
  async once(request: KeyedRequest): Promise<Answer> {
    if (!z.guid().safeParse(request.key).success) {
      throw new LakegateError("BAD_REQUEST", "the Idempotency-Key must be a UUID");
    }
    const name = sha256(JSON.stringify([request.principal, request.key.toLowerCase()]));
    const answer = this.#running.run(name, () =>
      this.#answer(joinLocation(this.#folder, `${name}.json`), request),
    );
    this.#sweepIfDue();
    return answer;
  }

  async close(): Promise<void> {
    await this.#sweep;
  }

  async #answer(location: string, { content, run, replay }: KeyedRequest): Promise<Answer> {
    const { storage, logger } = this.#context;
    const digest = sha256(content);
    // An answer that is damaged is one that a crash kept from being stored: the request runs again.
    const known = await readRecord(storage, location, recordSchema, () => storage.delete(location));
    if (known) {
      if (known.digest !== digest)
        throw new LakegateError("BAD_REQUEST", "the Idempotency-Key was used for another request");
      return known.isTable && replay ? replay() : { status: known.status, text: known.text };
    }
    const answer = await run().catch((thrown: unknown): Answer => {
      const error = toRestError(thrown);
      if (error.code >= 500 || PASSING_REFUSALS.includes(error.code)) throw thrown;
      return { status: error.code, text: errorBody(error) };
    });
    const isTable = answer.tag !== undefined;
    const record = {
      formatVersion: 1,
      digest,
      status: answer.status,
      text: isTable ? undefined : answer.text,
      isTable,
    };
    await storage
      .create(location, encodeRecord(record))
      .catch((error: unknown) =>
        logger.warn({ err: error }, "the answer to an Idempotency-Key was not stored"),
      );
    return answer;
  }

  #sweepIfDue(): void {
    const { storage, environment, logger } = this.#context;
    const nowMs = environment.now();
    if (this.#sweep || nowMs - this.#sweptAtMs < SWEEP_INTERVAL_MS) return;
    this.#sweptAtMs = nowMs;
    const sweep = async (): Promise<void> => {
      for (const { name, modifiedMs } of await storage.list(this.#folder)) {
        if (modifiedMs < nowMs - KEPT_MS) await storage.delete(joinLocation(this.#folder, name));
      }
    };
    this.#sweep = sweep()
      .catch((error: unknown) =>
        logger.warn({ err: error }, "old answers to Idempotency-Keys were not removed"),
      )
      .finally(() => {
        this.#sweep = undefined;
      });
  }
}
