import { sqlString } from "../../lib/duckdb/sql.ts";
import { LakegateError, messageOf, type Reason, toLakegateError } from "../../lib/errors.ts";
import type { Workspace } from "./workspace.ts";

const RAISED = /^Invalid Input Error: \[(CONSTRAINT_VIOLATED|SCHEMA_MISMATCH)\] (.*)/s;
const DUCKDB_ERROR = /^([A-Z][A-Za-z ]*) Error: (.*?)(?:\n\nLINE .*)?$/s;
const DAMAGED_FILE =
  /parquet|magic bytes|thrift|TProtocol|TTransport|decompress|footer|out of buffer|failed to read file|invalid string encoding/i;
const MAX_DETAIL_CHARACTERS = 1_000;

/** SQL that fails its query with this reason. `moreSql` gives text to add to the message. */
export function raise(
  reason: "CONSTRAINT_VIOLATED" | "SCHEMA_MISMATCH",
  detail: string,
  moreSql = "''",
): string {
  return `error(concat(${sqlString(`[${reason}] ${detail}`)}, ${moreSql}))`;
}

/** Gives what DuckDB threw its reason. `ifDamaged` says whose fault a file that cannot be read is. */
export function explain(error: unknown, workspace: Workspace, ifDamaged: Reason): LakegateError {
  if (error instanceof LakegateError) return error;
  if (workspace.signal.aborted) return toLakegateError(workspace.signal.reason);
  const message = workspace.withNames(messageOf(error));
  const failure = (reason: Reason, detail: string): LakegateError =>
    new LakegateError(reason, detail.slice(0, MAX_DETAIL_CHARACTERS), {
      cause: error,
      // The text may quote the table's values, which not every caller may see.
      metadata: reason === "BAD_EXPRESSION" ? { stage: "rows" } : {},
    });

  const [, raised, raisedDetail = ""] = RAISED.exec(message) ?? [];
  if (raised) return failure(raised as Reason, raisedDetail);
  const [, kind = "", detail = message] = DUCKDB_ERROR.exec(message) ?? [];
  if (kind === "Out of Memory")
    return failure("LIMIT_EXCEEDED", "the rows need more memory than a rewriter has");
  if (/ENOSPC|No space left/.test(detail)) return failure("STORAGE_UNAVAILABLE", detail);
  if (kind === "Conversion" || kind === "Out of Range") return failure("BAD_EXPRESSION", detail);
  if (["Binder", "Parser", "Catalog"].includes(kind)) return failure("INTERNAL", message);
  if (DAMAGED_FILE.test(detail) || (kind !== "" && !["IO", "Invalid Input", "INTERNAL"].includes(kind))) {
    return failure(ifDamaged, `not a readable Parquet file: ${detail}`);
  }
  if (kind === "IO") return failure("STORAGE_UNAVAILABLE", detail);
  return failure(kind === "Invalid Input" ? "BAD_EXPRESSION" : "INTERNAL", detail);
}
