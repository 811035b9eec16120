/** The most that a DuckDB chunk holds. */
export const CHUNK_ROWS = 2048;

/** Text as a SQL string. DuckDB's parser stops at a NUL, so one is spelled as a function call. */
export function sqlString(text: string): string {
  const parts = text.split("\0").map((part) => `'${part.replaceAll("'", "''")}'`);
  return parts.length === 1 ? (parts[0] as string) : `(${parts.join(" || chr(0) || ")})`;
}

export function sqlIdentifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** Local paths as the list that DuckDB's file readers take, which would treat `g[1]` as a pattern. */
export function sqlFileList(paths: readonly string[]): string {
  return `[${paths.map((path) => sqlString(path.replace(/[[*?]/g, "[$&]"))).join(", ")}]`;
}

/** Reads Parquet files of one schema. Without `can_have_nan`, row groups that hold a NaN may be skipped. */
export function readParquet(paths: readonly string[]): string {
  return `read_parquet(${sqlFileList(paths)}, hive_partitioning = false, can_have_nan = true)`;
}

/** Numbers as a list. They travel as one string, which is quick to plan. */
export function sqlIntegerList(values: readonly (number | bigint)[]): string {
  return `CAST('[${values.join(",")}]' AS BIGINT[])`;
}

/** A select item that gives one row for each number. */
export function sqlIntegers(values: readonly (number | bigint)[]): string {
  return `unnest(${sqlIntegerList(values)})`;
}
