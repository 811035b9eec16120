import { deepStrictEqual } from "node:assert";
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { copyFile, link, stat } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { type Connection, connect, type Table, TableFormat } from "../clients/typescript/index.ts";
import { present } from "../lib/errors.ts";
import type { FormatName } from "../lib/table/format.ts";
import type { Checksum } from "./data.ts";
import { peer } from "./peer.ts";

export const FORMATS = ["delta", "iceberg"] as const;
const PING_INTERVAL_MS = 20;

/** The properties of a table that deletes by vectors. */
export const VECTORS: Record<FormatName, Record<string, string>> = {
  delta: { "delta.enableDeletionVectors": "true" },
  iceberg: {
    "format-version": "3",
    ...Object.fromEntries(
      ["update", "delete", "merge"].map((kind) => [`write.${kind}.mode`, "merge-on-read"]),
    ),
  },
};

export interface ServerOptions {
  readonly warehouse: string;
  /** Added to every storage call. */
  readonly delayMs?: number;
  readonly heapMb?: number;
  /** The `AWS_*` variables. */
  readonly env?: Record<string, string>;
  readonly maxOpenTables?: number;
  readonly upkeep?: boolean;
}

export interface Usage {
  readonly cpuMs: number;
  readonly peakMb: number;
}

/** What one run cost. For Lakegate, the CPU is the client's and the server's together. */
export interface Run {
  readonly wallMs: number;
  readonly cpuMs: number;
  readonly latenciesMs: readonly number[];
}

/** A Lakegate process with fsync on, and a gRPC client of it. */
export class Server {
  readonly address: string;
  readonly httpAddress: string;
  readonly client: Connection;
  readonly #child: ChildProcess;
  #tables = 0;

  private constructor(
    child: ChildProcess,
    { address, httpAddress }: Pick<Server, "address" | "httpAddress">,
  ) {
    this.httpAddress = httpAddress;
    this.#child = child;
    this.address = address;
    this.client = connect(address);
  }

  static async during<Result>(
    options: ServerOptions,
    work: (server: Server) => Promise<Result>,
  ): Promise<Result> {
    const execArgv = [
      ...process.execArgv,
      ...(options.heapMb ? [`--max-old-space-size=${options.heapMb}`] : []),
    ];
    // The size that the `lakegate` command gives its pool.
    const env = { ...process.env, UV_THREADPOOL_SIZE: String(4 * availableParallelism() + 12) };
    const child = fork(new URL("serve.js", import.meta.url), [JSON.stringify(options)], { execArgv, env });
    const exit = once(child, "exit");
    const [addresses] = await once(child, "message");
    const server = new Server(child, addresses);
    try {
      return await work(server);
    } finally {
      server.client.close();
      if (child.connected) child.disconnect();
      await exit;
    }
  }

  async usage(): Promise<Usage> {
    this.#child.send("usage");
    return (await once(this.#child, "message"))[0];
  }

  /** The longest that `call` took, made again and again while `work` ran. By default it waits only for the event loop. */
  async longestWaitDuring(
    work: () => Promise<unknown>,
    call: () => Promise<unknown> = () => this.usage(),
  ): Promise<number> {
    let longestMs = 0;
    let isDone = false;
    const watch = async (): Promise<void> => {
      while (!isDone) {
        const started = performance.now();
        await call();
        longestMs = Math.max(longestMs, performance.now() - started);
        await setTimeout(PING_INTERVAL_MS);
      }
    };
    const end = (): void => {
      isDone = true;
    };
    await Promise.all([watch(), work().finally(end)]);
    return longestMs;
  }

  /** A new table that holds copies of `files`. */
  async table(
    format: FormatName,
    files: readonly string[] = [],
    properties: Record<string, string> = {},
    schema = "id bigint, val bigint, payload string",
    partitionBy: string[] = [],
  ): Promise<Table> {
    const reply = await this.client.tables.createTable({
      table: `bench.p${this.#child.pid}_${++this.#tables}`,
      format: format === "delta" ? TableFormat.DELTA : TableFormat.ICEBERG,
      schema,
      partitionBy,
      properties,
    });
    const table = present(reply.table, "a table");
    for (const [index, file] of files.entries()) {
      const path = givenPath(index);
      await ((await stat(file)).size > 100e6 ? link : copyFile)(file, join(table.location, path));
      await this.add(table, path);
    }
    return table;
  }

  async add({ name }: Table, path: string): Promise<void> {
    await this.client.commits.commit({
      table: name,
      fragments: [{ kind: { case: "addFile", value: { path } } }],
    });
  }

  async version({ name }: Table): Promise<bigint> {
    return present((await this.client.tables.getTable({ table: name })).table, "a table").version;
  }

  /** Runs each writer's calls in order, and all writers at once. */
  async measure(writers: readonly (readonly (() => Promise<unknown>)[])[]): Promise<Run> {
    const cpuNow = async (): Promise<number> => {
      const { user, system } = process.cpuUsage();
      return (await this.usage()).cpuMs + (user + system) / 1000;
    };
    const latenciesMs: number[] = [];
    const [cpuBefore, before] = [await cpuNow(), performance.now()];
    await Promise.all(
      writers.map(async (calls) => {
        for (const call of calls) {
          const started = performance.now();
          await call();
          latenciesMs.push(performance.now() - started);
        }
      }),
    );
    return { wallMs: performance.now() - before, cpuMs: (await cpuNow()) - cpuBefore, latenciesMs };
  }

  /** Reads the table with the peer of its format, and fails unless it holds what it should. */
  async check({ name }: Table, expected: Checksum, s3?: Record<string, string>): Promise<void> {
    const { location, metadataLocation } = present(
      (await this.client.tables.getTable({ table: name })).table,
      "a table",
    );
    const args = metadataLocation
      ? { format: "iceberg", location: metadataLocation }
      : { format: "delta", location };
    deepStrictEqual(await peer("check", { ...args, s3 }), expected, `the rows of ${name}`);
  }
}

/** What a table calls its copy of a file that it started with. */
export function givenPath(index: number): string {
  return `given-${index}.parquet`;
}

/** Deals items out to `count` writers. */
export function deal<Item>(items: readonly Item[], count: number): Item[][] {
  return Array.from({ length: count }, (_, writer) =>
    items.filter((_item, index) => index % count === writer),
  );
}
