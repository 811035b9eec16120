import { LakegateError } from "../../../lib/errors.ts";

const BEFORE_ROW = " fails for the row ";

/** The error as a caller who may not read the table gets it. */
export function withoutRows(error: unknown): unknown {
  if (!(error instanceof LakegateError)) return error;
  const { row, ...metadata } = error.metadata;
  const detail = detailWithoutRows(error);
  if (row === undefined && detail === error.detail) return error;
  return new LakegateError(error.reason, detail, { metadata });
}

function detailWithoutRows({ detail, metadata }: LakegateError): string {
  if (metadata.stage === "rows")
    return "an expression fails on a value that only readers of the table may see";
  const position = detail.indexOf(BEFORE_ROW);
  return position < 0 ? detail : `${detail.slice(0, position)} fails for a row`;
}
