import { sqlIdentifier, sqlString } from "../../../lib/duckdb/sql.ts";
import { present } from "../../../lib/errors.ts";
import { referencedFields } from "../../../lib/expression/inspect.ts";
import type { NewFile } from "../../../lib/table/file.ts";
import { type Field, findField, leafOf, withTypes } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Assignment } from "../../../lib/tasks/statement.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { CHANGE_COLUMNS, type PendingRows } from "../../../lib/tasks/writer-tasks.ts";
import { keysEqual, readInput } from "../carried.ts";
import { columnList, columnName, distinctFields, memberOf, sourceName } from "../columns.ts";
import { readLive } from "../read/deletes.ts";
import type { Workspace } from "../workspace.ts";
import { assigned, guard, insertDefault } from "../write/checks.ts";
import { writeDataFiles } from "../write/data-files.ts";
import type { KeptColumn } from "./unchanged.ts";

// Rows that wait in their epoch's folder, from Prepare to the commit.

/** The select items that make a row of the table. */
export function valuesFor(layout: Layout, set: readonly Assignment[]): string[] {
  return layout.fields.map(
    (field) => `${assigned(layout, field, set, insertDefault(field))} AS ${columnName(field)}`,
  );
}

/** Stores `changes`, once they have passed every check that needs no stored value. */
export async function keepPending(
  workspace: Workspace,
  input: TaskInput<"foldChanges">,
  changes: string,
  kept: readonly KeptColumn[],
): Promise<PendingRows | undefined> {
  const { layout, set, donors, rows } = input;
  const { folder, inherits, columns } = present(input.pending, "a folder for pending rows");
  const flags = kept.map(({ flag }) => flag);
  const stored = withTypes(distinctFields([...columns, ...kept.map(({ field }) => field)]));
  const items = [
    ...stored.map((field) => `${columnName(field)} AS ${sqlIdentifier(field.name)}`),
    ...flags.map((flag, index) => `${flag} AS ${CHANGE_COLUMNS.keeps(index)}`),
    ...(donors ? [`${sourceName(donors)} AS ${CHANGE_COLUMNS.donors}`] : []),
    ...(inherits ? [`_deletes AS ${CHANGE_COLUMNS.replaces}`] : []),
  ];
  const local = workspace.scratchPath(".parquet");
  const [[rowCount] = []] = await workspace.rows(`
    COPY (
      SELECT ${items.join(", ")} FROM (
        SELECT *, ${valuesFor(layout, set).join(", ")}
        FROM (SELECT ${[...rows.fields.map(sourceName), ...flags, "_deletes"].join(", ")} FROM ${changes}))
      WHERE ${earlyGuards(input, kept).join(" AND ")}
    ) TO ${sqlString(local)} (FORMAT parquet, ROW_GROUP_SIZE_BYTES '8MB', WRITE_BLOOM_FILTER false)`);
  if (!rowCount) return undefined;
  const path = `${folder}/${workspace.facilities.environment.uuid()}.rows`;
  await workspace.store(layout.location, path, local);
  return { path, rowCount: Number(rowCount), unchanged: kept.map(({ field }) => field.name) };
}

/** The table's rules, each for the rows that have all that it reads. */
function earlyGuards({ layout, checks }: TaskInput<"foldChanges">, kept: readonly KeptColumn[]): string[] {
  const flags = new Map(kept.map(({ field, flag }) => [field.id, flag]));
  const lacksAny = (fields: readonly Field[]): string[] =>
    fields.flatMap(({ id, generatedSql }) =>
      generatedSql === undefined ? (flags.get(id) ?? []) : [...flags.values()],
    );
  const unless = (lacking: readonly string[], sql: string): string =>
    lacking.length > 0 ? `CASE WHEN ${lacking.join(" OR ")} THEN true ELSE ${sql} END` : sql;
  const known = layout.fields.filter((field) => lacksAny([field]).length === 0);
  const others = layout.fields.filter((field) => lacksAny([field]).length > 0);
  // A guard names the row by its fields, and tests those too.
  const named = { ...layout, fields: known.slice(0, 1) };
  return [
    guard({ ...layout, fields: known }, [], "true"),
    ...others.map((field) =>
      unless(lacksAny([field]), guard({ ...layout, fields: [...named.fields, field] }, [], "true")),
    ),
    ...checks.map((check) => {
      const read = referencedFields(check.condition, "target");
      return unless(
        lacksAny(read),
        guard({ ...layout, fields: distinctFields([...named.fields, ...read]) }, [check], "true"),
      );
    }),
  ];
}

export async function completeChanges(
  workspace: Workspace,
  { layout, checks, rows, set, keys, inherited, files }: TaskInput<"completeChanges">,
): Promise<NewFile[]> {
  const changes = await readInput(workspace, rows, "file_row_number AS _change");
  const ownKeys = keys.flatMap(({ value }) => referencedFields(value, "source"));
  const donors = findField(rows.fields, CHANGE_COLUMNS.donors);
  const own = `SELECT _change, 1 AS _rank, ${ownKeys.map(sourceName).join(", ")} FROM ${changes}`;
  const giving = donors
    ? `SELECT _change, _rank, ${ownKeys.map((key) => `${memberOf("_donor", key.name)} AS ${sourceName(key)}`).join(", ")}
       FROM (SELECT _change, unnest(${sourceName(donors)}) AS _donor, generate_subscripts(${sourceName(donors)}, 1) AS _rank FROM ${changes})`
    : own;
  /** Gives each change these columns of the first stored row that has one of its `wanted` keys. */
  const joining = async (fields: readonly Field[], wanted: string): Promise<string> => {
    const read = distinctFields([...keys.map(({ column }) => leafOf(column)), ...fields]);
    const found = await workspace.table(`
      SELECT _change, _rank, ${columnList(fields)}
      FROM ${await readLive(workspace, layout, files, read)} JOIN (${wanted}) ON ${keysEqual({ keys, nullsMatch: false })}`);
    const best = `FROM ${found} WHERE rowid IN (SELECT arg_min(rowid, _rank) FROM ${found} GROUP BY _change)`;
    return `LEFT JOIN (SELECT * EXCLUDE (_rank) ${best}) USING (_change)`;
  };
  const kept = distinctFields(set.flatMap(({ value }) => referencedFields(value, "target"))).filter(
    ({ id }) => !inherited.some((field) => field.id === id),
  );
  const joins = kept.length > 0 ? [await joining(kept, giving)] : [];
  if (inherited.length > 0) {
    const replaces = present(findField(rows.fields, CHANGE_COLUMNS.replaces), "a flag for rows that replace");
    joins.push(await joining(inherited, `${own} WHERE ${sourceName(replaces)}`));
  }
  const whole = `(
    FROM (SELECT ${valuesFor(layout, set).join(", ")} FROM ${changes} ${joins.join(" ")})
    WHERE ${guard(layout, checks, "true")})`;
  return writeDataFiles(workspace, layout, whole, { keepsLineage: false });
}
