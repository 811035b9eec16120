import { fromDuckDBValue } from "../../../lib/duckdb/values.ts";
import { and, column, compare, isIn, isNull, literal, or } from "../../../lib/expression/build.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import { isPrimitive } from "../../../lib/table/schema.ts";
import type { KeySet } from "../../../lib/tasks/rows.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { readInput } from "../carried.ts";
import { sqlOf } from "../columns.ts";
import type { Workspace } from "../workspace.ts";

/** A key column with more distinct values than this is covered by its range. */
const MAX_LISTED_VALUES = 1_000;

export async function cover(workspace: Workspace, input: TaskInput<"cover">): Promise<KeySet> {
  const from = await readInput(workspace, input.rows);
  const conditions: Expression[] = [];
  let isListed = true;
  let isDistinct = false;
  for (const key of input.keys) {
    const target = column(key.column);
    const { type } = target;
    const sql = sqlOf(key.value);
    if (!isPrimitive(type)) {
      isListed = false;
      continue;
    }
    const distinct = await workspace.rows(
      `SELECT DISTINCT ${sql} FROM ${from} LIMIT ${MAX_LISTED_VALUES + 1}`,
    );
    const values = distinct.map(([value = null]) => fromDuckDBValue(value, type));
    isDistinct ||= values.length === input.rows.rowCount;
    let condition = isIn(
      target,
      values.filter((value) => value !== null),
    );
    let hasNull = values.includes(null);
    if (values.length > MAX_LISTED_VALUES) {
      const [[min = null, max = null, anyNull] = []] = await workspace.rows(
        `SELECT min(${sql}), max(${sql}), bool_or(${sql} IS NULL) FROM ${from}`,
      );
      condition = and([
        compare(target, ">=", literal(fromDuckDBValue(min, type), type)),
        compare(target, "<=", literal(fromDuckDBValue(max, type), type)),
      ]);
      hasNull = anyNull === true;
      isListed = false;
    }
    conditions.push(hasNull && input.nullsMatch ? or([condition, isNull(target)]) : condition);
  }
  return { ...input, cover: and(conditions), isListed, isDistinct };
}
