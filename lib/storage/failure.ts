import { LakegateError, messageOf } from "../errors.ts";

/** Trying again does not mend these. */
const BAD_PATHS = new Set<string | undefined>(["ELOOP", "ENAMETOOLONG"]);

/** A system error's code, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** The HTTP status with which an object store refused. */
export function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } } | undefined)?.$metadata?.httpStatusCode;
}

/** Runs `action`, and gives what it throws a reason and the location. */
export async function attempt<Result>(
  verb: string,
  location: string,
  action: () => Promise<Result>,
): Promise<Result> {
  try {
    return await action();
  } catch (error) {
    if (error instanceof LakegateError) throw error;
    const reason = BAD_PATHS.has(codeOf(error)) ? "BAD_FILE" : "STORAGE_UNAVAILABLE";
    throw new LakegateError(reason, `could not ${verb} ${location}: ${describe(error)}`, { cause: error });
  }
}

/** The cause in a few words. */
export function describe(error: unknown): string {
  const status = statusOf(error);
  // A host with several addresses fails with an AggregateError, which has a code and no message.
  const message = messageOf(error) || (codeOf(error) ?? "");
  return status === undefined ? message : `HTTP ${status} ${(error as Error).name}: ${message}`;
}
