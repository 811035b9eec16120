import { groupBy } from "../collections.ts";
import { type ColumnPath, isFloating, isPrimitive, leafOf } from "../table/schema.ts";
import type { Value } from "../table/value.ts";
import { column, isIn } from "./build.ts";
import type { Expression } from "./tree.ts";

/** A condition is true only for rows that hold one of these values in this column. */
export interface Listed {
  readonly path: ColumnPath;
  readonly values: readonly Value[];
  /** It is true for all such rows. */
  readonly isExact: boolean;
}

/** Floating columns have no list, since −0.0 equals 0.0 and is another value. */
export function listedBy(condition: Expression): Listed | undefined {
  switch (condition.kind) {
    case "in":
      return listOf(condition.operand, condition.values);
    case "compare": {
      const { operator, left, right } = condition;
      if (operator !== "=") return undefined;
      if (right.kind === "literal") return listOf(left, [right.value]);
      return left.kind === "literal" ? listOf(right, [left.value]) : undefined;
    }
    case "and": {
      const lists = condition.operands.flatMap((operand) => listedBy(operand) ?? []);
      return lists[0] && { ...lists[0], isExact: false };
    }
    default:
      return undefined;
  }
}

function listOf(operand: Expression, values: readonly Value[]): Listed | undefined {
  if (operand.kind !== "column" || operand.side !== "target") return undefined;
  if (!isPrimitive(operand.type) || isFloating(operand.type)) return undefined;
  return { path: operand.path, values: values.filter((value) => value !== null), isExact: true };
}

/** Conditions of which one is true for just the same rows, with all the lists of a column made into one. */
export function joinLists(conditions: readonly Expression[]): Expression[] {
  const lists: Listed[] = [];
  const others: Expression[] = [];
  for (const condition of conditions) {
    const listed = conditions.length > 1 ? listedBy(condition) : undefined;
    if (listed?.isExact) lists.push(listed);
    else others.push(condition);
  }
  const joined = [...groupBy(lists, ({ path }) => leafOf(path).id).values()].map((same) =>
    isIn(
      column((same[0] as Listed).path),
      same.flatMap(({ values }) => values),
    ),
  );
  return [...joined, ...others];
}
