import { groupBy } from "../../../lib/collections.ts";
import { LIMITS } from "../../../lib/config/limits.ts";
import { sqlString } from "../../../lib/duckdb/sql.ts";
import { LakegateError } from "../../../lib/errors.ts";
import { quoting } from "../../../lib/quoting.ts";
import { type Field, findField } from "../../../lib/table/schema.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { columnName, sourceName } from "../columns.ts";
import type { Workspace } from "../workspace.ts";

/** A column of the table that some change leaves as it is. */
export interface KeptColumn {
  readonly field: Field;
  /** Its namesake among the changes. */
  readonly source: Field | undefined;
  /** SQL that is true of a change that lists it. */
  readonly isListed: string;
  /** The column of `withEarlierValues` that is true where only the stored row has its value. */
  readonly flag: string;
}

/** The columns that `rows` list as unchanged. A delete's list is ignored, like its values. */
export async function keptColumns(
  workspace: Workspace,
  { layout, keyLayout, unchanged, rows: { fields } }: TaskInput<"foldChanges">,
  rows: string,
  operation: string,
): Promise<KeptColumn[]> {
  if (unchanged?.type.kind !== "array" || unchanged.type.element.type.kind !== "string") return [];
  const list = `CASE WHEN ${operation} <> 'd' THEN ${sourceName(unchanged)} END`;
  const found = await workspace.rows(`
    SELECT DISTINCT name FROM (SELECT unnest(${list}) AS name FROM ${rows})
    WHERE name IS NOT NULL ORDER BY name LIMIT ${LIMITS.fields + 1}`);
  if (found.length > LIMITS.fields)
    throw new LakegateError("LIMIT_EXCEEDED", `${unchanged.name} lists more than ${LIMITS.fields} names`);
  const fieldOf = (name: string): Field => {
    const field = findField(layout.fields, name);
    if (field && !keyLayout.fields.some(({ id }) => id === field.id)) return field;
    if (field)
      throw new LakegateError(
        "BAD_REQUEST",
        `${unchanged.name} lists the key column ${field.name}, which each row must give`,
      );
    const problem = "which is no column of the table";
    throw quoting(
      new LakegateError(
        "SCHEMA_MISMATCH",
        `${unchanged.name} lists ${JSON.stringify(name.slice(0, 200))}, ${problem}`,
      ),
      `${unchanged.name} lists a name ${problem}`,
    );
  };
  return [
    ...groupBy(
      found.map(([name]) => String(name)),
      fieldOf,
    ),
  ].map(([field, names]) => ({
    field,
    source: findField(fields, field.name),
    isListed: `coalesce(list_has_any(${list}, [${names.map(sqlString).join(", ")}]), false)`,
    flag: `_keeps_${columnName(field)}`,
  }));
}

/**
 * A query for the `last` changes, each with the values that the changes before it, among `all`, gave to its unchanged
 * columns. A delete leaves NULL.
 */
export function withEarlierValues(
  all: string,
  last: string,
  keyList: string,
  kept: readonly KeptColumn[],
): string {
  const given = kept.flatMap(({ source, isListed }) =>
    source ? { name: sourceName(source), isListed } : [],
  );
  const earlier = [
    ...kept.map(({ isListed, flag }) => `bool_and(${isListed}) AS _always${flag}`),
    ...given.map(
      ({ name, isListed }) =>
        `arg_max_null(CASE WHEN _operation <> 'd' THEN ${name} END, _position) FILTER (NOT ${isListed}) AS _earlier_${name}`,
    ),
  ];
  const replaced = given.map(
    ({ name, isListed }) => `CASE WHEN ${isListed} THEN _earlier_${name} ELSE ${name} END AS ${name}`,
  );
  const flags = kept.map(({ isListed, flag }) => `${isListed} AND _always${flag} AS ${flag}`);
  return `
    SELECT _last.* ${replaced.length > 0 ? `REPLACE (${replaced.join(", ")})` : ""}, ${flags.join(", ")}
    FROM ${last} _last LEFT JOIN (
      SELECT ${keyList}, ${earlier.join(", ")}
      FROM ${all} SEMI JOIN (SELECT ${keyList} FROM ${last} WHERE ${kept.map(({ isListed }) => isListed).join(" OR ")}) USING (${keyList})
      WHERE _position <= _last_delete GROUP BY ${keyList}
    ) USING (${keyList})`;
}
