import { LakegateError } from "../../../../lib/errors.ts";
import { matches } from "../../../../lib/pattern.ts";

export const RIGHTS = ["read", "write", "admin"] as const;
export type Right = (typeof RIGHTS)[number];

/** Table patterns by right. In a pattern `*` stands for any run of characters, dots included. */
export type Grants = { readonly [Each in Right]?: readonly string[] | undefined };

/**
 * Who is calling, and what they may do. `admin` includes the other two rights; `write` does not include
 * `read`. To ask about a whole namespace, pass `namespace.*` as the table.
 */
export interface Caller {
  /** Undefined when authentication is off. */
  readonly principal: string | undefined;
  may(right: Right, table: string): boolean;
  /** Throws `PERMISSION_DENIED` unless the caller may. */
  require(right: Right, table: string): void;
}

/** The caller when authentication is off. */
export const ANYONE: Caller = { principal: undefined, may: () => true, require: () => {} };

export function callerWith(principal: string, grants: readonly Grants[]): Caller {
  const may = (right: Right, table: string): boolean =>
    grants.some((each) =>
      [each[right], each.admin].some((patterns) => patterns?.some((pattern) => matches(pattern, table))),
    );
  return {
    principal,
    may,
    require(right, table) {
      if (may(right, table)) return;
      throw new LakegateError("PERMISSION_DENIED", `${principal} has no ${right} right on ${table}`, {
        metadata: { principal, right, table },
      });
    },
  };
}
