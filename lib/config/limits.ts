import { getHeapStatistics } from "node:v8";
import { LakegateError } from "../errors.ts";

const HEAP_BYTES = getHeapStatistics().heap_size_limit;

/** What one request may bring. Each is far above what jobs really send. */
export const LIMITS = {
  messageBytes: 64 * 2 ** 20,
  /** Its nested messages, and the entries of its lists and maps. Eight numbers count as one. */
  messageItems: Math.min(2_000_000, Math.floor(HEAP_BYTES / 1024)),
  uploadBytes: 64 * 2 ** 30,
  /** A caller's rows with their compression undone, as the footers state it. */
  decompressedBytes: 512 * 2 ** 30,
  keySetRows: 100_000_000,
  /** Fragments of a transaction, and files named in them. */
  files: 100_000,
  /** Predicates and key sets of a read set. */
  reads: 10_000,
  /** Of all its predicates together, and of all the expressions of a statement. */
  readCharacters: 8 * 2 ** 20,
  readTerms: 1_000_000,
  /** Of one transaction. */
  steps: 1_000,
  transactionTables: 32,
  /** Of one `GetVersions`. */
  versionTables: 256,
  mergeClauses: 100,
  keyColumns: 1_000,
  /** Of one request, or of one schema evolution. */
  alterations: 2_000,
  /** The columns of a schema, with their members, elements, keys and values. */
  fields: 20_000,
  typeDepth: 64,
  collectionDepth: 10,
  /** Of objects and arrays in a variant, as in Spark. */
  variantDepth: 1_000,
  /** A new variant's JSON, its value and its metadata, each. Spark 4.0 reads no larger one. */
  variantBytes: 16 * 2 ** 20,
  /** The members and elements of one variant, at all depths. Each takes room on the heap while it is looked into. */
  variantParts: Math.min(8_000_000, Math.floor(HEAP_BYTES / 512)),
  /** The keys of all its members. It stores each key once, so a small variant could stand for a vast text. */
  variantKeyBytes: 128 * 2 ** 20,
  partitionFields: 100,
  properties: 10_000,
  /** A request id, a writer's name, a table's name. */
  nameCharacters: 200,
  /** A file's path, or a table's location. No file system or object store takes a longer one. */
  pathCharacters: 8_192,
  /** Requests that one table works on, or keeps waiting, at once. */
  requestsPerTable: 10_000,
  /** The memory of the large requests that one coordinator works on at once. */
  bytesInProgress: Math.min(512 * 2 ** 20, Math.floor(HEAP_BYTES / 2)),
  /** The streamed replies of one coordinator that their callers have stopped reading. */
  unreadBytes: 256 * 2 ** 20,
} as const;

export function assertWithin(amount: number, limit: number, what: string): void {
  if (amount > limit) throw new LakegateError("LIMIT_EXCEEDED", `${amount} ${what}; the limit is ${limit}`);
}
