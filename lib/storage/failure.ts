import { LakegateError, messageOf } from "../errors.ts";

/** Trying again does not mend these. */
const BAD_PATHS = new Set<string | undefined>(["ELOOP", "ENAMETOOLONG"]);

/** A system error's code, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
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
    throw new LakegateError(reason, `could not ${verb} ${location}: ${messageOf(error)}`, { cause: error });
  }
}
