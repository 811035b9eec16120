import { readFile } from "node:fs/promises";
import { type Connection, LakegateRpcError, type TableFormat } from "../../clients/typescript/index.ts";
import type { Session } from "../../lib/duckdb/database.ts";
import { sqlString } from "../../lib/duckdb/sql.ts";
import { invariant, present } from "../../lib/errors.ts";
import { scannedRows } from "../output/scanned.ts";

export const ROWS = 20_000;
export const FILES = 2;
export const WRITERS = 8;
export const ROUNDS = 5;
const OPENING_BALANCE = 100;

export interface RaceResult {
  readonly tier: string;
  readonly commits: number;
  readonly aborts: number;
  readonly seconds: number;
  readonly commitsPerSecond: number;
}

/** A table of accounts, and writers that pay into them at the same time. */
export class Race {
  readonly #client: Connection;
  readonly #session: Session;
  readonly #limits: { signal: AbortSignal };
  readonly #tier: string;
  readonly #table: string;

  constructor(client: Connection, session: Session, signal: AbortSignal, tier: "partition" | "row") {
    this.#client = client;
    this.#session = session;
    this.#limits = { signal };
    this.#tier = tier;
    this.#table = `demo.accounts_by_${tier}`;
  }

  /** In each round every writer pays into an account of its own. Those refused read again and redo it. */
  async run(format: TableFormat): Promise<RaceResult> {
    await this.#createTable(format);
    const startedMs = performance.now();
    let aborts = 0;
    for (let round = 0; round < ROUNDS; round++) {
      let waiting = Array.from({ length: WRITERS }, (_, writer) => writer);
      while (waiting.length > 0) {
        const version = await this.#newestVersion();
        const conflicts = await Promise.all(
          waiting.map((writer) => this.#pay(writer, round * WRITERS + writer, version)),
        );
        invariant(
          conflicts.includes(undefined),
          "one of the transactions that read the newest version commits",
        );
        waiting = waiting.filter((_, index) => conflicts[index]);
        aborts += waiting.length;
      }
    }
    const seconds = (performance.now() - startedMs) / 1000;
    await this.#checkBalances();
    const commits = ROUNDS * WRITERS;
    return { tier: this.#tier, commits, aborts, seconds, commitsPerSecond: commits / seconds };
  }

  /** Two writers read one version and pay into the same account. Gives the second one's refusal. */
  async collide(account: number): Promise<LakegateRpcError> {
    const version = await this.#newestVersion();
    invariant(!(await this.#pay(0, account, version)), "the first writer commits");
    return present(await this.#pay(1, account, version), "a conflict for the second writer");
  }

  async #pay(writer: number, account: number, readVersion: bigint): Promise<LakegateRpcError | undefined> {
    const payment = { table: this.#table, where: `id = ${account}`, set: { balance: "balance + 1" } };
    try {
      await this.#client.statements.update(
        { ...payment, readVersion, writer: `writer-${writer + 1}` },
        this.#limits,
      );
      return undefined;
    } catch (error) {
      if (error instanceof LakegateRpcError && error.code === "ABORTED") return error;
      throw error;
    }
  }

  async #newestVersion(): Promise<bigint> {
    const { table } = await this.#client.tables.getTable({ table: this.#table }, this.#limits);
    return present(table, "a table").version;
  }

  /** Ids are dealt round the files, so that no file's statistics can rule it out. */
  async #createTable(format: TableFormat): Promise<void> {
    const table = this.#table;
    const properties = { "lakegate.conflict.tier": this.#tier };
    await this.#client.tables.createTable(
      { table, format, properties, schema: "id bigint, balance bigint" },
      this.#limits,
    );
    for (let file = 0; file < FILES; file++) {
      const path = this.#session.scratchPath(".parquet");
      await this.#session.connection.run(`
        COPY (SELECT range AS id, ${OPENING_BALANCE}::BIGINT AS balance FROM range(${file}, ${ROWS}, ${FILES}))
        TO ${sqlString(path)} (FORMAT parquet)`);
      const rows = { source: { case: "parquet", value: await readFile(path) } } as const;
      await this.#client.statements.append({ table, rows }, this.#limits);
    }
  }

  async #checkBalances(): Promise<void> {
    const accounts = new Set<number>();
    for await (const { rows } of scannedRows(
      this.#session,
      this.#client.tables.scan({ table: this.#table }, this.#limits),
    )) {
      for (const [id, balance] of rows) {
        const expected = OPENING_BALANCE + (Number(id) < ROUNDS * WRITERS ? 1 : 0);
        invariant(Number(balance) === expected, `account ${id} holds ${expected}, not ${balance}`);
        invariant(!accounts.has(Number(id)), `account ${id} is there once`);
        accounts.add(Number(id));
      }
    }
    invariant(accounts.size === ROWS, "no account is lost");
  }
}
