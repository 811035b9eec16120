import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { Worker } from "node:worker_threads";
import { LakegateError, messageOf } from "../../errors.ts";
import type { InstanceOptions } from "../instance.ts";
import type { Queries } from "../queries.ts";
import { type Reply, type Request, unpack } from "./messages.ts";

/**
 * A DuckDB in a worker thread. DuckDB calls a JavaScript function on the thread that opened it, and the call cannot
 * pause, so only this one has the functions for variants.
 */
export class DatabaseThread {
  readonly #worker: Worker;
  readonly #waiting = new Map<number, { resolve(result: unknown): void; reject(error: Error): void }>();
  #failure: LakegateError | undefined;
  #ids = 0;

  constructor(options: InstanceOptions) {
    // Node 20 starts a thread only from a compiled file, even where this module runs from its source.
    const root = dirname(createRequire(import.meta.url).resolve("lakegate/package.json"));
    this.#worker = new Worker(join(root, "dist/lib/duckdb/thread/worker.js"), {
      execArgv: [],
      workerData: options,
    });
    this.#worker.on("message", (reply: Reply) => this.#settle(reply));
    this.#worker.on("error", (error) => this.#fail(error));
  }

  /** It then refuses every call. */
  get hasFailed(): boolean {
    return this.#failure !== undefined;
  }

  connect(): Queries {
    const connection = this.#ids++;
    const remote =
      <Method extends keyof Queries>(method: Method) =>
      (...operands: Parameters<Queries[Method]>) =>
        this.#call({ id: this.#ids++, connection, method, operands }) as ReturnType<Queries[Method]>;
    // The connections of a thread that has failed went with it.
    const quiet = (method: "interrupt" | "close") => () => remote(method)().catch(() => {});
    return {
      run: remote("run"),
      rows: remote("rows"),
      columns: remote("columns"),
      startIntegers: remote("startIntegers"),
      nextIntegers: remote("nextIntegers"),
      append: remote("append"),
      interrupt: quiet("interrupt"),
      close: quiet("close"),
    };
  }

  /** Close its connections first. */
  async close(): Promise<void> {
    await this.#worker.terminate();
  }

  #call(request: Request): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.#failure) return reject(this.#failure);
      this.#waiting.set(request.id, { resolve, reject });
      this.#worker.ref();
      this.#worker.postMessage(request);
    });
  }

  #settle(reply: Reply): void {
    const waiter = this.#waiting.get(reply.id);
    this.#waiting.delete(reply.id);
    if (this.#waiting.size === 0) this.#worker.unref();
    if ("failure" in reply) waiter?.reject(new Error(reply.failure));
    else waiter?.resolve(unpack(reply.result));
  }

  #fail(cause: unknown): void {
    this.#failure = new LakegateError("INTERNAL", `the thread for variants failed: ${messageOf(cause)}`, {
      cause,
    });
    for (const { reject } of this.#waiting.values()) reject(this.#failure);
    this.#waiting.clear();
  }
}
