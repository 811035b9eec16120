import { createReadStream, createWriteStream } from "node:fs";
import { mkdtemp, open, readFile, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Table as ArrowTable, RecordBatch, Schema } from "apache-arrow";
import type { FromTableSchema } from "../../lib/gen/lakegate/v1/common_pb.ts";
import type { Layout } from "../../lib/gen/lakegate/v1/layout_pb.ts";
import { checkOptions, type ShapeOf } from "./options.ts";
import type { Row } from "./row-objects.ts";
import { withJsonTexts } from "./variants.ts";

/** Larger rows are uploaded in chunks of this size. */
const CHUNK_BYTES = 2 * 2 ** 20;

/** Rows of a table, which the server reads. */
export interface TableRows {
  /** `namespace.table`. */
  readonly fromTable: string;
  /** Default: the newest, or of the table that is written, the one that the transaction reads. */
  readonly version?: bigint | undefined;
  /** SQL. Default: every row. */
  readonly where?: string | undefined;
  /** As in a SELECT: `id`, `name AS customer`, `md5(email) AS hash`, `*`. Default: all. */
  readonly columns?: readonly string[] | undefined;
}

const TABLE_ROWS: ShapeOf<TableRows> = {
  fromTable: "a string",
  version: "anything",
  where: "a string",
  columns: "an array of strings",
};

/** Objects, Arrow data, Parquet or Arrow IPC as bytes or as a local file, or a table's rows. */
export type RowsInput =
  | readonly Readonly<Row>[]
  | ArrowTable
  | AsyncIterable<RecordBatch>
  | Uint8Array
  | { readonly file: string }
  | TableRows;

type Form = "parquet" | "arrowIpc";

/** Rows that can be sent any number of times, as the same bytes. */
export interface Payload {
  /** For the request. It holds no bytes when there are `chunks`. */
  readonly rows: {
    readonly source:
      | { readonly case: Form; readonly value: Uint8Array }
      | { readonly case: "fromTable"; readonly value: MessageInitShape<typeof FromTableSchema> };
  };
  readonly sizeBytes: number;
  readonly chunks?: () => AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}

/** The table that rows go to. It is asked only about objects. */
export interface Destination {
  scan(options: { where: string }): Promise<ArrowTable>;
  layout(): Promise<Layout>;
}

export async function withPayload<Result>(
  input: RowsInput,
  destination: Destination,
  use: (payload: Payload) => Promise<Result>,
  evolvesSchema = false,
): Promise<Result> {
  if (input instanceof Uint8Array) return use(bytesPayload(input));
  if ("fromTable" in input) return use(tablePayload(input));
  if ("file" in input) return use(await filePayload(input.file));
  // Arrow is slow to load, and callers who bring bytes never need it.
  const { RecordBatchStreamWriter, tableToIPC } = await import("apache-arrow");
  if ("batches" in input) return use(bytesPayload(tableToIPC(input)));
  if (Symbol.asyncIterator in input) {
    // A stream can be read only once, so it is kept on disk for a resend.
    const folder = await mkdtemp(join(tmpdir(), "lakegate-rows-"));
    try {
      const path = join(folder, "rows.arrows");
      await pipeline(ofOneSchema(input), RecordBatchStreamWriter.throughNode(), createWriteStream(path));
      return await use(await filePayload(path));
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }
  return use(bytesPayload(tableToIPC(await toArrow(input, destination, evolvesSchema))));
}

async function toArrow(
  rows: readonly Readonly<Row>[],
  destination: Destination,
  evolvesSchema: boolean,
): Promise<ArrowTable> {
  const { fromObjects } = await import("./row-objects.ts");
  const { schema } = await destination.scan({ where: "false" });
  try {
    return fromObjects(rows, schema, evolvesSchema);
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    // A variant looks like a string in that schema. Only rows that do not fit it pay for a call that tells them apart.
    const { columns } = await destination.layout();
    return fromObjects(
      rows.map((row) => withJsonTexts(row, columns)),
      schema,
      evolvesSchema,
    );
  }
}

/** Arrow's writer ends the stream at a batch of another schema, which would lose the rest without a word. */
async function* ofOneSchema(batches: AsyncIterable<RecordBatch>): AsyncGenerator<RecordBatch> {
  const { RecordBatch } = await import("apache-arrow");
  let first: Schema | undefined;
  for await (const batch of batches) {
    if (!(batch instanceof RecordBatch))
      throw new TypeError("A stream of rows must give Arrow record batches");
    first ??= batch.schema;
    if (String(first) !== String(batch.schema))
      throw new TypeError("The batches of a stream must share one schema");
    // Batches that were built apart number their dictionaries apart.
    yield new RecordBatch(first, batch.data);
  }
  if (!first) throw new TypeError("A stream of rows must give at least one batch");
}

export function tablePayload(rows: TableRows): Payload {
  checkOptions(rows, TABLE_ROWS, "A table's rows");
  const { fromTable: table, version, where, columns } = rows;
  const value = { table, version, where, columns: columns?.slice() };
  return { rows: { source: { case: "fromTable", value } }, sizeBytes: 0 };
}

export async function filePayload(path: string): Promise<Payload> {
  const { size } = await stat(path);
  if (size <= CHUNK_BYTES) return bytesPayload(await readFile(path));
  const file = await open(path);
  const { buffer: head } = await file.read(Buffer.alloc(4)).finally(() => file.close());
  return chunked(head, size, () => createReadStream(path, { highWaterMark: CHUNK_BYTES }));
}

function bytesPayload(bytes: Uint8Array): Payload {
  const sizeBytes = bytes.length;
  if (sizeBytes <= CHUNK_BYTES) return { rows: { source: { case: formOf(bytes), value: bytes } }, sizeBytes };
  return chunked(bytes, sizeBytes, function* () {
    for (let at = 0; at < sizeBytes; at += CHUNK_BYTES) yield bytes.subarray(at, at + CHUNK_BYTES);
  });
}

function chunked(head: Uint8Array, sizeBytes: number, chunks: Payload["chunks"]): Payload {
  return { rows: { source: { case: formOf(head), value: new Uint8Array() } }, sizeBytes, chunks };
}

function formOf(head: Uint8Array): Form {
  return Buffer.from(head.subarray(0, 4)).toString("latin1") === "PAR1" ? "parquet" : "arrowIpc";
}

/** For a request that cannot be an upload. */
export async function inOneMessage({ rows, chunks }: Payload): Promise<Payload["rows"]> {
  if (!chunks || rows.source.case === "fromTable") return rows;
  return { source: { case: rows.source.case, value: await buffer(Readable.from(chunks())) } };
}

/** The messages of an upload: the request, then the chunks of its rows. */
export async function* uploadParts<First>(first: First, { chunks }: Payload) {
  yield { part: first };
  for await (const value of chunks?.() ?? []) yield { part: { case: "chunk", value } as const };
}
