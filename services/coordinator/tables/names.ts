import { LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError } from "../../../lib/errors.ts";

const PART = /^[\p{L}\p{N}][\p{L}\p{N}_-]*$/u;

/** Splits `namespace.table`. A namespace may have dots of its own. Each part is safe as a folder's name. */
export function splitName(name: string): { namespace: string; table: string } {
  const parts = name.split(".");
  if (
    parts.length < 2 ||
    !parts.every((part) => PART.test(part)) ||
    Buffer.byteLength(name) > LIMITS.nameCharacters
  ) {
    throw new LakegateError(
      "BAD_REQUEST",
      `${JSON.stringify(name.slice(0, LIMITS.nameCharacters))} is not a table name: write namespace.table, ` +
        `each of letters, digits, _ and -, and starting with a letter or digit`,
    );
  }
  return { namespace: parts.slice(0, -1).join("."), table: parts.at(-1) as string };
}
