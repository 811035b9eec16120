import { LakegateError } from "../errors.ts";
import type { DataType, Field } from "./schema.ts";

export type RedirectState = "enabling" | "ready" | "dropping";

/** A table that has moved, or is moving, to another location. */
export interface Redirect {
  readonly state: RedirectState;
  readonly destination: string;
  /** Readers need not follow it. */
  readonly isWriterOnly: boolean;
  /** Applications, and the operations that they may still run on the source. */
  readonly rules: readonly { readonly appName: string | undefined; readonly operations: readonly string[] }[];
}

/**
 * One change to a table's definition. A `path` holds names, from a column down: those of a struct's members,
 * `element` for an array, and `key` or `value` for a map.
 */
export type Alteration =
  /**
   * The format gives the field and its members their ids. An empty `parent` adds a top-level column. Where their
   * names in files are random, one `seed` always gives the same, so that files can be written before the commit.
   */
  | {
      readonly kind: "add-column";
      readonly parent: readonly string[];
      readonly field: Field;
      readonly seed?: string;
    }
  | { readonly kind: "rename-column"; readonly path: readonly string[]; readonly name: string }
  | { readonly kind: "drop-column"; readonly path: readonly string[] }
  | { readonly kind: "widen-column"; readonly path: readonly string[]; readonly type: DataType }
  /** An empty `path` comments on the table. */
  | { readonly kind: "comment"; readonly path: readonly string[]; readonly comment: string }
  /** Null removes the property. */
  | { readonly kind: "property"; readonly key: string; readonly value: string | null }
  /** The caller has checked the rows against it. Null drops the constraint. */
  | { readonly kind: "constraint"; readonly name: string; readonly sql: string | null }
  /** Moves an identity column's mark on by `count` values. `column` is its physical name. */
  | { readonly kind: "take-identity"; readonly column: string; readonly count: number }
  /** The caller has checked that the move is legal. */
  | { readonly kind: "redirect"; readonly redirect: Redirect | undefined };

/** `parts` are the steps that lead into it, if it is an array or a map. */
export function notAStruct(path: readonly string[], parts: readonly string[]): LakegateError {
  const name = path.join(".");
  const hint = parts.length > 0 ? `; write ${parts.map((part) => `${name}.${part}`).join(" or ")}` : "";
  return new LakegateError("SCHEMA_MISMATCH", `${name} is not a struct${hint}`);
}

export function notAField(path: readonly string[], verb: string): LakegateError {
  return new LakegateError(
    "BAD_REQUEST",
    `cannot ${verb} ${path.join(".")}, which is a part of an array or a map`,
  );
}
