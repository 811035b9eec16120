import { LIMITS } from "../config/limits.ts";
import { type DataType, isFloating, isPrimitive, leafOf } from "../table/schema.ts";
import type { Key } from "../tasks/rows.ts";
import type { Join } from "../tasks/statement.ts";
import { and, call } from "./build.ts";
import { cast } from "./cast.ts";
import { operandsOf, referencedFields } from "./inspect.ts";
import type { Expression, Side } from "./tree.ts";
import { asDecimal, isExact, isTemporal } from "./types.ts";

/** A double holds every integer of this many digits. */
const DOUBLE_DIGITS = 15;

/** A condition on a table row and a source row, with what follows from it for the table rows that can match. */
export interface SplitJoin {
  readonly join: Join;
  /** Each such row has these keys of some source row. */
  readonly keys: Key[];
  /** Each such row matches this. */
  readonly within: Expression | undefined;
}

export function splitJoin(condition: Expression): SplitJoin {
  const conjuncts = condition.kind === "and" ? condition.operands : [condition];
  const keys: Key[] = [];
  const equalities: Expression[] = [];
  for (const conjunct of conjuncts) {
    if (conjunct.kind !== "compare") continue;
    const { operator, left, right } = conjunct;
    const [stored, given] = readsOnly(left, "target") ? [left, right] : [right, left];
    if (operator !== "=" && operator !== "is not distinct from") continue;
    if (!readsOnly(stored, "target") || !readsOnly(given, "source")) continue;
    const key = keys.length < LIMITS.keyColumns ? keyOf(stored, given) : undefined;
    if (key) keys.push({ ...key, isNullSafe: operator !== "=" });
    else equalities.push(conjunct);
  }
  const own = conjuncts.filter((conjunct) => !reads(conjunct, "source"));
  return { join: { condition, equalities }, keys, within: own.length > 0 ? and(own) : undefined };
}

function reads(expression: Expression, side: Side): boolean {
  return referencedFields(expression, side).length > 0;
}

function readsOnly(expression: Expression, side: Side): boolean {
  return reads(expression, side) && !reads(expression, side === "source" ? "target" : "source");
}

/** The column and the value that it must have, if `stored` is a column as a comparison reads one. */
function keyOf(stored: Expression, given: Expression): Key | undefined {
  if (!isPrimitive(stored.type)) return undefined;
  if (stored.kind === "column") return { column: stored.path, value: given };
  const inner = operandsOf(stored)[0];
  if (inner?.kind !== "column") return undefined;
  if (stored.kind === "call") {
    return stored.name === "rtrim" && leafOf(inner.path).isPadded
      ? { column: inner.path, value: given }
      : undefined;
  }
  if (stored.kind !== "cast" || !keepsApart(inner.type, stored.type)) return undefined;
  // A value that the column cannot hold matches no row, and is no error.
  const value = isTemporal(inner.type) ? cast(given, inner.type) : call("try_cast", [given], inner.type);
  return { column: inner.path, value };
}

/** Whether a cast back gives each value again. */
function keepsApart(from: DataType, to: DataType): boolean {
  if (isTemporal(from) && isTemporal(to))
    return to.kind !== "date" && (!from.kind.endsWith("_ns") || to.kind.endsWith("_ns"));
  if (isExact(from) && isExact(to)) return asDecimal(to).scale >= asDecimal(from).scale;
  if (to.kind !== "double") return false;
  return (
    isFloating(from) ||
    (isExact(from) && asDecimal(from).scale === 0 && asDecimal(from).precision <= DOUBLE_DIGITS)
  );
}
