import { sqlString } from "../../../lib/duckdb/sql.ts";
import { sqlUnnest } from "../../../lib/duckdb/types.ts";
import { INT, STRING } from "../../../lib/expression/types.ts";
import type { FileReference } from "../../../lib/table/file.ts";
import { type Partition, partitionKey } from "../../../lib/table/partition.ts";

/** A file that rows come from. They keep the text of its partition values, as far as they keep the values. */
export type SourceFile = Pick<FileReference, "path" | "partition">;

/** A query with a `_source_file` column, which is NULL or an index into `sourceFiles`. */
export interface SourcedRows {
  readonly query: string;
  /** For each, the partitions that its rows may have lain in. Undefined if none has a text to keep. */
  readonly sourceFiles: readonly (readonly Partition[])[] | undefined;
}

/**
 * `query` has an `_origin`, which is NULL for a new row. One that is not the path of any of `files`, as after a
 * rebase, stands for all of them.
 */
export function withSources(query: string, files: readonly SourceFile[]): SourcedRows {
  if (!files.some(({ partition }) => partition.texts)) {
    return { query: `(SELECT *, NULL::INTEGER AS _source_file FROM ${query})`, sourceFiles: undefined };
  }
  const keyOf = (partition: Partition): string => JSON.stringify([partitionKey(partition), partition.texts]);
  const distinct = [...new Map(files.map(({ partition }) => [keyOf(partition), partition])).values()];
  const indexes = new Map(distinct.map((partition, index) => [keyOf(partition), BigInt(index)]));
  const numbers = new Map(files.map(({ path, partition }) => [path, indexes.get(keyOf(partition)) ?? null]));
  const table = `SELECT ${sqlUnnest([...numbers.keys()], STRING)} AS _origin, ${sqlUnnest([...numbers.values()], INT)} AS _own_source`;
  const sourceFile = `CASE WHEN _origin IS NOT NULL THEN coalesce(_own_source, ${distinct.length}) END`;
  return {
    query: `(SELECT *, ${sourceFile} AS _source_file FROM ${query} LEFT JOIN (${table}) USING (_origin))`,
    sourceFiles: [...distinct.map((partition) => [partition]), distinct],
  };
}

/** SQL for the path of the file that a row of `readSlices` lies in. */
export function originSql(files: readonly SourceFile[]): string {
  return `CAST([${files.map(({ path }) => sqlString(path)).join(", ")}] AS VARCHAR[])[_slice + 1]`;
}
