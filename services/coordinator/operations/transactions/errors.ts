import { LakegateError, toLakegateError } from "../../../../lib/errors.ts";

/** Says which table of a transaction an error is about, and which of its steps, counted from 1 across all tables. */
export function inTable(thrown: unknown, table: string, step?: number): LakegateError {
  const error = toLakegateError(thrown);
  if (error.metadata.table !== undefined || error.status === "CANCELLED") return error;
  const place = step === undefined ? table : `${table}, step ${step}`;
  return new LakegateError(error.reason, `${place}: ${error.detail}`, {
    metadata: { ...error.metadata, table, ...(step !== undefined && { step: String(step) }) },
    cause: error.cause,
  });
}
