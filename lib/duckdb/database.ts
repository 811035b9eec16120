import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type DuckDBConnection, DuckDBInstance } from "@duckdb/node-api";
import { makeScratchFolder } from "../scratch.ts";
import { registerVariantFunctions } from "../variant/functions.ts";
import { sqlString } from "./sql.ts";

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
export interface Session {
  readonly connection: DuckDBConnection;
  /** A fresh local path. Whatever is there is removed when the work ends. */
  scratchPath(suffix: string): string;
}

/** An in-memory DuckDB that downloads nothing and opens only the folders it is given. */
export class Database {
  readonly memoryLimitBytes: number;
  readonly #instance: DuckDBInstance;
  readonly #scratch: string;
  readonly #running = new Set<Promise<unknown>>();
  #paths = 0;

  private constructor(instance: DuckDBInstance, scratch: string, memoryLimitBytes: number) {
    this.memoryLimitBytes = memoryLimitBytes;
    this.#instance = instance;
    this.#scratch = scratch;
  }

  static async open(options: DatabaseOptions): Promise<Database> {
    const scratch = await makeScratchFolder(options.scratchParent ?? tmpdir(), "work");
    const { memoryLimitBytes = DEFAULT_MEMORY_LIMIT_BYTES } = options;
    const instance = await DuckDBInstance.create(":memory:", {
      autoinstall_known_extensions: "false",
      autoload_known_extensions: "false",
      // Scratch and vouched paths can be reused with other content, which a cache would hide.
      enable_external_file_cache: "false",
      memory_limit: `${memoryLimitBytes}B`,
      // Keeping order would buffer a whole file's rows behind its slowest part.
      preserve_insertion_order: "false",
      temp_directory: join(scratch, "spill"),
      ...(options.threads === undefined ? {} : { threads: String(options.threads) }),
    });
    const database = new Database(instance, scratch, memoryLimitBytes);
    const folders = [scratch, ...options.allowedFolders].map(sqlString).join(", ");
    await database.session(async ({ connection }) => registerVariantFunctions(connection));
    // Its files are local, and to prefetch would hold each column chunk whole.
    await database.session(({ connection }) =>
      connection.run(`
        SET GLOBAL TimeZone = 'UTC';
        SET GLOBAL Calendar = 'gregorian';
        SET GLOBAL disable_parquet_prefetching = true;
        SET allowed_directories = [${folders}];
        SET enable_external_access = false;
        SET allowed_configs = ['threads'];
        SET lock_configuration = true`),
    );
    return database;
  }

  /** Runs `work` on a connection of its own. `signal` interrupts its queries. */
  session<Result>(work: (session: Session) => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    const running = this.#run(work, signal).finally(() => this.#running.delete(running));
    this.#running.add(running);
    return running;
  }

  /**
   * Each thread holds decoded pages that cannot spill, so work that does not fit in memory may fit on one. Every other
   * session has only one meanwhile too. Run one such piece of work at a time.
   */
  async withOneThread<Result>(work: () => Promise<Result>): Promise<Result> {
    const usual = await this.session(async ({ connection }) => {
      const reader = await connection.runAndReadAll("SELECT current_setting('threads')");
      await connection.run("SET GLOBAL threads = 1");
      return Number(reader.getRows()[0]?.[0]);
    });
    try {
      return await work();
    } finally {
      await this.session(({ connection }) => connection.run(`SET GLOBAL threads = ${usual}`));
    }
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#running);
    this.#instance.closeSync();
    await rm(this.#scratch, { recursive: true, force: true });
  }

  async #run<Result>(work: (session: Session) => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    const connection = await this.#instance.connect();
    const paths: string[] = [];
    const scratchPath = (suffix: string): string => {
      const path = join(this.#scratch, `${this.#paths++}${suffix}`);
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
      connection.closeSync();
      await Promise.all(paths.map((path) => rm(path, { recursive: true, force: true })));
    }
  }
}
