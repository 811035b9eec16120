import { LakegateError, toLakegateError } from "../../../../lib/errors.ts";
import { WITHOUT_VALUES } from "../../../../lib/quoting.ts";

/** The metadata that holds values of rows. */
const VALUE_KEYS = new Set(["row", "key", WITHOUT_VALUES]);
/** The value in a folder such as `region=eu/`. Both formats escape `=` and `/` inside it. */
const PARTITION_VALUE = /(?<=\S)=[^/=]*\//g;

/** The error as a caller who may not read the table gets it. Its `cause` is the whole one, for the log. */
export function withoutValues(thrown: unknown): LakegateError {
  const error = toLakegateError(thrown);
  const mask = (text: string): string => text.replace(PARTITION_VALUE, "=.../");
  const facts = Object.entries(error.metadata).filter(([key]) => !VALUE_KEYS.has(key));
  const detail = mask(summaryOf(error));
  const isSame = detail === error.detail && facts.length === Object.keys(error.metadata).length;
  if (isSame && facts.every(([, fact]) => mask(fact) === fact)) return error;
  const metadata = Object.fromEntries(facts.map(([key, fact]) => [key, mask(fact)]));
  return new LakegateError(error.reason, detail, { metadata, cause: error });
}

function summaryOf({ reason, detail, metadata }: LakegateError): string {
  // These pass on what a parser or a library said, which may quote statistics or rows.
  if (reason === "TABLE_CORRUPT") return "the table is damaged; a caller who may read it is told how";
  if (reason === "INTERNAL") return "the server's log has the cause";
  return metadata[WITHOUT_VALUES] ?? detail;
}
