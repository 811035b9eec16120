import { fromDuckDBValue } from "../../../lib/duckdb/values.ts";
import { and, column, compare, FALSE, isIn, isNull, literal, or } from "../../../lib/expression/build.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import { isPrimitive, leafOf } from "../../../lib/table/schema.ts";
import { isEmptyValue } from "../../../lib/table/value.ts";
import type { KeySet } from "../../../lib/tasks/rows.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { keySides, readInput } from "../carried.ts";
import { sqlOf } from "../columns.ts";
import type { Workspace } from "../workspace.ts";

/** A key column with more distinct values than this is covered by its range. */
const MAX_LISTED_VALUES = 1_000;

export async function cover(workspace: Workspace, input: TaskInput<"cover">): Promise<KeySet> {
  const from = await readInput(workspace, input.rows);
  const conditions: Expression[] = input.keys.length + input.rows.rowCount === 0 ? [FALSE] : [];
  let isListed = true;
  let isDistinct = false;
  for (const key of input.keys) {
    const [compared, source] = keySides(key, input.nullsMatch);
    const { type, isPadded, emptyIsNull } = leafOf(key.column);
    // Metadata says most about the bare column.
    const target = isPadded ? compared : column(key.column);
    const sql = sqlOf(source);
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
    let hasEmpty = values.some(isEmptyValue);
    if (values.length > MAX_LISTED_VALUES) {
      const [[min = null, max = null, anyNull] = []] = await workspace.rows(
        `SELECT min(${sql}), max(${sql}), bool_or(${sql} IS NULL) FROM ${from}`,
      );
      condition = and([
        compare(target, ">=", literal(fromDuckDBValue(min, type), type)),
        compare(target, "<=", literal(fromDuckDBValue(max, type), type)),
      ]);
      hasNull = anyNull === true;
      hasEmpty = isEmptyValue(fromDuckDBValue(min, type));
      isListed = false;
    }
    const meetsNull = (hasNull && (input.nullsMatch || key.isNullSafe)) || (hasEmpty && emptyIsNull);
    conditions.push(meetsNull ? or([condition, isNull(target)]) : condition);
  }
  return { ...input, cover: and(conditions), isListed, isDistinct };
}
