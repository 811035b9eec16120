import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { type DuckDBConnection, DuckDBInstance } from "@duckdb/node-api";
import { sqlString } from "../lib/duckdb/sql.ts";

/** The row count, the sum of the ids, and a sum that changes if a value is on the wrong row. */
export type Checksum = [number, number, number];

/** The rows of a query that has `id`, with the benchmark's columns. */
export function rowsOf(ids: string, value = 0): string {
  return `SELECT id::BIGINT AS id, ${value}::BIGINT AS val, (id * 2654435761 % 1000000000000)::VARCHAR AS payload FROM (${ids})`;
}

/** Makes the files that Lakegate and the peers both start from, in a folder that the run removes. */
export class Data {
  readonly folder: string;
  readonly #instance: DuckDBInstance;
  #names = 0;

  private constructor(folder: string, instance: DuckDBInstance) {
    this.folder = folder;
    this.#instance = instance;
  }

  static async open(folder: string): Promise<Data> {
    return new Data(folder, await DuckDBInstance.create(":memory:", { preserve_insertion_order: "false" }));
  }

  async query(sql: string): Promise<unknown[][]> {
    const connection: DuckDBConnection = await this.#instance.connect();
    try {
      return (await connection.runAndReadAll(sql)).getRows();
    } finally {
      connection.closeSync();
    }
  }

  async newFolder(): Promise<string> {
    const path = join(this.folder, String(++this.#names));
    await mkdir(path);
    return path;
  }

  async file(
    query: string,
    path = join(this.folder, `${++this.#names}.parquet`),
    rowGroupRows?: number,
  ): Promise<string> {
    const grouping = rowGroupRows
      ? `, ROW_GROUP_SIZE ${rowGroupRows}, DATA_PAGE_SIZE_LIMIT ${2 ** 20}, PRESERVE_ORDER true`
      : "";
    await this.query(`COPY (${query}) TO ${sqlString(path)} (FORMAT parquet${grouping})`);
    return path;
  }

  /** The ids below `rows`, scattered over the files, so that no file's bounds rule out any key. */
  async scattered(files: number, rows: number): Promise<string[]> {
    const paths = [];
    for (let index = 0; index < files; index++) {
      const ids = `SELECT range * 2654435761 % ${rows} AS id FROM range(${(index * rows) / files}, ${((index + 1) * rows) / files})`;
      paths.push(await this.file(rowsOf(ids)));
    }
    return paths;
  }

  async checksum(query: string): Promise<Checksum> {
    const [sums = []] = await this.query(
      `SELECT count(*), sum(id), sum(((id & 1023) + 1) * val) FROM (${query})`,
    );
    return sums.map(Number) as Checksum;
  }
}
