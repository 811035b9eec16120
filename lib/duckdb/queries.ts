import {
  BIGINT,
  type DuckDBConnection,
  DuckDBDataChunk,
  type DuckDBMaterializedResult,
  type DuckDBType,
  type DuckDBValue,
} from "@duckdb/node-api";
import { present } from "../errors.ts";
import { CHUNK_ROWS } from "./sql.ts";

const CHUNKS_PER_BATCH = 64;

/** A connection that takes and gives only data, so that it may lie in another thread. */
export interface Queries {
  run(sql: string): Promise<{ rowsChanged: number }>;
  rows(sql: string): Promise<DuckDBValue[][]>;
  columns(sql: string): Promise<{ name: string; type: DuckDBType }[]>;
  /** Runs a query of UINTEGER columns without NULLs, whose rows `nextIntegers` then gives. */
  startIntegers(sql: string): Promise<void>;
  /** The next rows, one after the other. Empty at the end. */
  nextIntegers(): Promise<Uint32Array>;
  /** To a table of one BIGINT column. */
  append(table: string, values: BigInt64Array): Promise<void>;
  interrupt(): Promise<void>;
  close(): Promise<void>;
}

export class LocalQueries implements Queries {
  readonly connection: DuckDBConnection;
  #integers: { readonly result: DuckDBMaterializedResult; nextChunk: number } | undefined;

  constructor(connection: DuckDBConnection) {
    this.connection = connection;
  }

  async run(sql: string): Promise<{ rowsChanged: number }> {
    return { rowsChanged: (await this.connection.run(sql)).rowsChanged };
  }

  async rows(sql: string): Promise<DuckDBValue[][]> {
    return (await this.connection.runAndReadAll(sql)).getRows();
  }

  async columns(sql: string): Promise<{ name: string; type: DuckDBType }[]> {
    const result = await this.connection.run(sql);
    return result.columnNames().map((name, at) => ({ name, type: result.columnType(at) }));
  }

  async startIntegers(sql: string): Promise<void> {
    // Not a stream: DuckDB's bindings end one quietly when its query fails half way.
    this.#integers = { result: await this.connection.run(sql), nextChunk: 0 };
  }

  async nextIntegers(): Promise<Uint32Array> {
    const integers = present(this.#integers, "a query for integers");
    const { chunkCount, columnCount } = integers.result;
    const end = Math.min(chunkCount, integers.nextChunk + CHUNKS_PER_BATCH);
    const values = new Uint32Array((end - integers.nextChunk) * CHUNK_ROWS * columnCount);
    let length = 0;
    while (integers.nextChunk < end) {
      const chunk = integers.result.getChunk(integers.nextChunk++);
      const { rowCount } = chunk;
      for (let column = 0; column < columnCount; column++) {
        const vector = chunk.getColumnVector(column);
        for (let row = 0; row < rowCount; row++)
          values[length + row * columnCount + column] = vector.getItem(row) as number;
      }
      length += rowCount * columnCount;
    }
    if (length === 0) this.#integers = undefined;
    return values.subarray(0, length);
  }

  async append(table: string, values: BigInt64Array): Promise<void> {
    const appender = await this.connection.createAppender(table);
    for (let start = 0; start < values.length; start += CHUNK_ROWS) {
      const part = Array.from(values.subarray(start, start + CHUNK_ROWS));
      const chunk = DuckDBDataChunk.create([BIGINT], part.length);
      chunk.setColumnValues(0, part);
      appender.appendDataChunk(chunk);
    }
    appender.closeSync();
  }

  async interrupt(): Promise<void> {
    this.connection.interrupt();
  }

  async close(): Promise<void> {
    this.connection.closeSync();
  }
}
