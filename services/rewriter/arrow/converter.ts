import { once } from "node:events";
import { open } from "node:fs/promises";
import { Worker } from "node:worker_threads";
import pLimit from "p-limit";
import { LakegateError } from "../../../lib/errors.ts";
import { badArrow, type IpcMessage, MessageFinder } from "./messages.ts";
import { sizeOf, splitIntoParts } from "./parts.ts";

const DEFAULT_PART_BYTES = 32 * 2 ** 20;
/** WebAssembly never gives memory back, so a worker that took a larger part is replaced. */
const MAX_KEPT_PART_BYTES = 64 * 2 ** 20;

/** What the worker is asked: make the Parquet file `target` from these messages of `source`. */
export interface Job {
  readonly source: string;
  readonly messages: readonly IpcMessage[];
  readonly target: string;
}

/**
 * Turns Arrow IPC into Parquet. The library that does it traps on corrupt input and does not recover, so it
 * runs in a worker thread, which starts on first use and is replaced after any failure.
 */
export class ArrowConverter {
  readonly #partBytes: number;
  readonly #inTurn = pLimit(1);
  #worker: Worker | undefined;
  #isClosed = false;

  constructor(options: { partBytes?: number } = {}) {
    this.#partBytes = options.partBytes ?? DEFAULT_PART_BYTES;
  }

  /**
   * Writes a local IPC stream or file as one or more Parquet files of one schema, in order. Memory follows
   * the largest record batch, not the input. The caller owns the paths it hands out, after a failure too.
   */
  async convert(ipcPath: string, nextPath: () => Promise<string>, signal?: AbortSignal): Promise<string[]> {
    const file = await open(ipcPath);
    try {
      const finder = new MessageFinder(file, (await file.stat()).size);
      const paths: string[] = [];
      for await (const messages of splitIntoParts(finder.messages(), this.#partBytes)) {
        const target = await nextPath();
        await this.#inTurn(() => this.#run({ source: ipcPath, messages, target }, signal));
        paths.push(target);
      }
      return paths;
    } finally {
      await file.close();
    }
  }

  /** Waits for the part that is being converted, and refuses the rest. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#inTurn(() => this.#dropWorker());
  }

  async #run(job: Job, signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    if (this.#isClosed) throw new LakegateError("SHUTTING_DOWN", "the Arrow converter is closed");
    this.#worker ??= new Worker(new URL("./worker.js", import.meta.url), { execArgv: [] });
    const worker = this.#worker;
    let isReusable = false;
    try {
      worker.ref();
      worker.postMessage(job);
      const [refusal] = await once(worker, "message", { signal });
      if (refusal !== undefined) throw badArrow(`cannot be read: ${refusal}`);
      isReusable = sizeOf(job.messages) <= MAX_KEPT_PART_BYTES;
    } catch (error) {
      signal?.throwIfAborted();
      throw error;
    } finally {
      if (isReusable) worker.unref();
      else await this.#dropWorker();
    }
  }

  async #dropWorker(): Promise<void> {
    const worker = this.#worker;
    this.#worker = undefined;
    // A job that was abandoned may still fail, and nobody waits for it.
    await worker?.on("error", () => {}).terminate();
  }
}
