import type { Json, Row } from "./rows.ts";
import { PythonWorker } from "./worker.ts";

export { type Json, type Row, sortRows } from "./rows.ts";

type InputRows = readonly (readonly unknown[])[];
type ParquetSource = string | Uint8Array;

const worker = new PythonWorker({ venv: "python", script: "readers.py", install: "npm run install:readers" });

async function bytes(code: string, args: unknown): Promise<Uint8Array> {
  return new Uint8Array(Buffer.from(await worker.run<string>(code, args), "base64"));
}

/**
 * Readers and writers that we did not write. Rows are in the form of rows.ts and come back sorted.
 * A schema is DDL with Spark's type names: `id bigint not null, at struct<x: double>`.
 */
export const python = {
  /**
   * Runs a snippet, which may be indented, and gives its `result` variable. In scope are `args`, `pa`, `pq`,
   * `table(schema, rows)`, which makes an Arrow table, and its inverse `rows(arrow_table)`.
   */
  run: <T = Json>(code: string, args?: unknown): Promise<T> => worker.run(code, args),

  /** By delta-rs. `where` is DataFusion's SQL; it skips files by statistics unless vectors are enabled. */
  deltaRows: (location: string, options: { version?: number | bigint; where?: string; s3?: object } = {}) =>
    worker.run<Row[]>("result = delta_rows(**args)", { location, ...options }),

  /** By PyIceberg, which reads no equality deletes. */
  icebergRows: (metadataLocation: string, options: { where?: string; s3?: object } = {}) =>
    worker.run<Row[]>("result = iceberg_rows(**args)", { location: metadataLocation, ...options }),

  /** By pyarrow. A path names one file; its folders add no columns. */
  parquetRows: (sources: ParquetSource | readonly ParquetSource[]) =>
    worker.run<Row[]>(
      "result = parquet_rows(args)",
      [sources]
        .flat()
        .map((each) =>
          typeof each === "string" ? { path: each } : { base64: Buffer.from(each).toString("base64") },
        ),
    ),

  /** The files and folders below `folder` that hold the text, also compressed, encoded or in their names. */
  traces: (folder: string, text: string) =>
    worker.run<string[]>("result = find_traces(*args)", [folder, text]),

  /** Also makes the file's folder. */
  async writeParquet(path: string, schema: string, rows: InputRows, options: { rowGroupSize?: number } = {}) {
    await worker.run("write_parquet(*args)", [path, schema, rows, options.rowGroupSize]);
  },

  parquetBytes: (schema: string, rows: InputRows) => bytes("result = parquet_base64(*args)", [schema, rows]),

  /** An Arrow IPC stream. */
  arrowBytes: (schema: string, rows: InputRows) => bytes("result = arrow_base64(*args)", [schema, rows]),
};
