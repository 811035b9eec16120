import { Damage } from "../../lib/codecs/damage.js";
import { sqlString } from "../../lib/duckdb/sql.ts";
import { LakegateError, messageOf, type Reason, toLakegateError, unsupported } from "../../lib/errors.ts";
import { quoting } from "../../lib/quoting.ts";
import { variantFailure } from "../../lib/variant/sql.ts";
import type { Workspace } from "./workspace.ts";

const RAISED = /^Invalid Input Error: \[(CONSTRAINT_VIOLATED|SCHEMA_MISMATCH) (\d+)\] (.*)/s;
const REFUSED = /^Invalid Input Error: \[UNSUPPORTED_FEATURE ([^\]]+)\] (.*)/s;
const DUCKDB_ERROR = /^([A-Z][A-Za-z ]*) Error: (.*?)(?:\n\nLINE .*)?$/s;
const DAMAGED_FILE =
  /parquet|magic bytes|thrift|TProtocol|TTransport|decompress|footer|out of buffer|failed to read file|invalid string encoding/i;
/** The name is one of our query's, and means nothing to a caller. */
const OUR_COLUMN = / when casting from source column \w+$/;
const ON_A_VALUE = "an expression fails on a value that only readers of the table may see";
const NOT_JSON = "a text is not JSON that a variant can hold";
const UNREADABLE = "not a readable Parquet file";
const OUT_OF_MEMORY = "the rows need more memory than a rewriter has: see --memory-limit-mb";
const MAX_DETAIL_CHARACTERS = 1_000;

/** SQL that fails its query with this reason. `moreSql` gives text to add, for callers who may read the table. */
export function raise(
  reason: "CONSTRAINT_VIOLATED" | "SCHEMA_MISMATCH",
  detail: string,
  moreSql = "''",
): string {
  return `error(concat(${sqlString(`[${reason} ${detail.length}] ${detail}`)}, ${moreSql}))`;
}

/** SQL that fails its query as `unsupported` would. */
export function refuse(feature: string, detail: string): string {
  return `error(${sqlString(`[UNSUPPORTED_FEATURE ${feature}] ${detail}`)})`;
}

/** Gives what DuckDB threw its reason. `ifDamaged` says whose fault a file that cannot be read is. */
export function explain(error: unknown, workspace: Workspace, ifDamaged: Reason): LakegateError {
  if (error instanceof LakegateError) return error;
  if (workspace.signal.aborted) return toLakegateError(workspace.signal.reason);
  const message = workspace.withNames(messageOf(error));
  if (error instanceof Damage) return new LakegateError(ifDamaged, message, { cause: error });
  // Any text of DuckDB's may quote a value.
  const failure = (reason: Reason, detail: string, summary: string): LakegateError => {
    const metadata: Record<string, string> = reason === "BAD_EXPRESSION" ? { stage: "rows" } : {};
    return quoting(
      new LakegateError(reason, detail.slice(0, MAX_DETAIL_CHARACTERS), { cause: error, metadata }),
      summary,
    );
  };

  const ofVariant = variantFailure(messageOf(error));
  if (ofVariant?.reason === "BAD_EXPRESSION") return failure(ofVariant.reason, ofVariant.detail, ON_A_VALUE);
  if (ofVariant?.reason === "SCHEMA_MISMATCH") return quoting(ofVariant, NOT_JSON);
  if (ofVariant?.reason === "TABLE_CORRUPT") return new LakegateError(ifDamaged, ofVariant.detail);
  if (ofVariant) return ofVariant;
  const [, feature, refusal] = REFUSED.exec(message) ?? [];
  if (feature) return unsupported(feature, refusal);
  const [, raised, fixedLength, text = ""] = RAISED.exec(message) ?? [];
  if (raised)
    return failure(
      raised as Reason,
      text,
      text.slice(0, Number(fixedLength)).replace(/ the (\w+) $/, " a $1"),
    );
  const [, kind = "", detail = message] = DUCKDB_ERROR.exec(message) ?? [];
  if (kind === "Out of Memory") return new LakegateError("LIMIT_EXCEEDED", OUT_OF_MEMORY);
  if (kind === "Conversion" || kind === "Out of Range")
    return failure("BAD_EXPRESSION", detail.replace(OUR_COLUMN, ""), ON_A_VALUE);
  if (/ENOSPC|No space left/.test(detail)) return failure("STORAGE_UNAVAILABLE", detail, "a disk is full");
  // Spark stores any bytes as a string.
  if (ifDamaged === "TABLE_CORRUPT" && /invalid string encoding/i.test(detail)) {
    return unsupported("strings that are not UTF-8", "cannot be read, and a data file holds one");
  }
  if (detail.startsWith("Map keys must be unique")) {
    return unsupported("maps with a repeated key", "cannot be read, and a row holds one");
  }
  if (["Binder", "Parser", "Catalog"].includes(kind)) return failure("INTERNAL", message, "a query failed");
  if (DAMAGED_FILE.test(detail) || (kind !== "" && !["IO", "Invalid Input", "INTERNAL"].includes(kind))) {
    return failure(ifDamaged, `${UNREADABLE}: ${detail}`, UNREADABLE);
  }
  if (kind === "IO") return failure("STORAGE_UNAVAILABLE", detail, "a file could not be read or written");
  return kind === "Invalid Input"
    ? failure("BAD_EXPRESSION", detail, ON_A_VALUE)
    : failure("INTERNAL", detail, "a query failed");
}

export function isOutOfMemory(error: unknown): boolean {
  return error instanceof LakegateError && error.detail === OUT_OF_MEMORY;
}
