import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { DuckDBConnection, DuckDBInstance } from "@duckdb/node-api";
import { makeScratchFolder } from "../scratch.ts";
import { type InstanceOptions, openInstance } from "./instance.ts";
import { LocalQueries, type Queries } from "./queries.ts";
import { DatabaseThread } from "./thread/thread.ts";

export interface DatabaseOptions {
  /** The only local folders, besides its own scratch folder, that SQL may open. */
  readonly allowedFolders: readonly string[];
  /** Past this, joins, groups and temporary tables spill to the scratch folder. */
  readonly memoryLimitBytes?: number | undefined;
  /** Where the scratch folder is made. Default: the system's temporary folder. */
  readonly scratchParent?: string | undefined;
  /** Default: one for each core. */
  readonly threads?: number | undefined;
}

const DEFAULT_MEMORY_LIMIT_BYTES = 640 * 2 ** 20;
const INTERRUPT_INTERVAL_MS = 20;

/** One connection and its private files, for one piece of work. Run one query at a time on it. */
export interface Session<Connection = DuckDBConnection> {
  readonly connection: Connection;
  /** A fresh local path. Whatever is there is removed when the work ends. */
  scratchPath(suffix: string): string;
}

/** Where queries run. Only `variants` can look into a variant: a second DuckDB, opened on first use. */
export type Side = "main" | "variants";

/** An in-memory DuckDB that downloads nothing and opens only the folders it is given. */
export class Database {
  readonly memoryLimitBytes: number;
  readonly #instance: DuckDBInstance;
  readonly #scratch: string;
  readonly #options: InstanceOptions;
  readonly #running = new Set<Promise<unknown>>();
  #thread: DatabaseThread | undefined;
  #paths = 0;

  private constructor(instance: DuckDBInstance, scratch: string, options: InstanceOptions) {
    this.memoryLimitBytes = options.memoryLimitBytes;
    this.#instance = instance;
    this.#scratch = scratch;
    this.#options = options;
  }

  static async open(given: DatabaseOptions): Promise<Database> {
    const scratch = await makeScratchFolder(given.scratchParent ?? tmpdir(), "work");
    const options = {
      folders: [scratch, ...given.allowedFolders],
      spillFolder: join(scratch, "spill"),
      memoryLimitBytes: given.memoryLimitBytes ?? DEFAULT_MEMORY_LIMIT_BYTES,
      threads: given.threads,
    };
    return new Database(await openInstance(options), scratch, options);
  }

  /** Runs `work` on a connection of its own. `signal` interrupts its queries. */
  session<Result>(work: (session: Session) => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    const direct = ({ connection: { connection }, scratchPath }: Session<LocalQueries>) =>
      work({ connection, scratchPath });
    return this.#tracked(this.#run(this.#connectHere(), direct, signal));
  }

  /** The same, on either side. */
  sessionOn<Result>(
    side: Side,
    work: (session: Session<Queries>) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    const connecting = side === "main" ? this.#connectHere() : this.#connectToThread();
    return this.#tracked(this.#run(connecting, work, signal));
  }

  /**
   * Each thread holds decoded pages that cannot spill, so work that does not fit in memory may fit on one. Every other
   * session of that side has only one meanwhile too. Run one such piece of work at a time.
   */
  async withOneThread<Result>(side: Side, work: () => Promise<Result>): Promise<Result> {
    const usual = await this.sessionOn(side, async ({ connection }) => {
      const [[threads] = []] = await connection.rows("SELECT current_setting('threads')");
      await connection.run("SET GLOBAL threads = 1");
      return Number(threads);
    });
    try {
      return await work();
    } finally {
      await this.sessionOn(side, ({ connection }) => connection.run(`SET GLOBAL threads = ${usual}`));
    }
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#running);
    await this.#thread?.close();
    this.#instance.closeSync();
    await rm(this.#scratch, { recursive: true, force: true });
  }

  async #connectHere(): Promise<LocalQueries> {
    return new LocalQueries(await this.#instance.connect());
  }

  async #connectToThread(): Promise<Queries> {
    if (!this.#thread || this.#thread.hasFailed)
      this.#thread = new DatabaseThread({ ...this.#options, spillFolder: this.#newPath("-spill") });
    return this.#thread.connect();
  }

  #newPath(suffix: string): string {
    return join(this.#scratch, `${this.#paths++}${suffix}`);
  }

  #tracked<Result>(work: Promise<Result>): Promise<Result> {
    const running = work.finally(() => this.#running.delete(running));
    this.#running.add(running);
    return running;
  }

  async #run<Connection extends Queries, Result>(
    connecting: Promise<Connection>,
    work: (session: Session<Connection>) => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    const connection = await connecting;
    const paths: string[] = [];
    const scratchPath = (suffix: string): string => {
      const path = this.#newPath(suffix);
      paths.push(path);
      return path;
    };
    // An interrupt reaches only the query that is running, so it is repeated until the work ends.
    let interrupts: NodeJS.Timeout | undefined;
    const interrupt = (): void => {
      interrupts = setInterval(() => connection.interrupt(), INTERRUPT_INTERVAL_MS);
    };
    signal?.addEventListener("abort", interrupt, { once: true });
    try {
      signal?.throwIfAborted();
      return await work({ connection, scratchPath });
    } catch (error) {
      signal?.throwIfAborted();
      throw error;
    } finally {
      signal?.removeEventListener("abort", interrupt);
      clearInterval(interrupts);
      await connection.close();
      await Promise.all(paths.map((path) => rm(path, { recursive: true, force: true })));
    }
  }
}
