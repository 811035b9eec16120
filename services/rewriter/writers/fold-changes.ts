import { LakegateError } from "../../../lib/errors.ts";
import { quoting } from "../../../lib/quoting.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { InputRows } from "../../../lib/tasks/rows.ts";
import { totalOf } from "../../../lib/tasks/statement.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { readInput } from "../carried.ts";
import { columnList, columnName, sourceName } from "../columns.ts";
import type { Workspace } from "../workspace.ts";
import { guard } from "../write/checks.ts";
import { writeDataFiles } from "../write/data-files.ts";
import { keepPending, valuesFor } from "./pending.ts";
import { keptColumns, withEarlierValues } from "./unchanged.ts";

type Input = TaskInput<"foldChanges">;

/** Rows of one Parquet file are told apart by this many bits of their position. */
const ROW_NUMBER_BITS = 40;

export async function foldChanges(workspace: Workspace, input: Input): Promise<TaskOutput<"foldChanges">> {
  const { layout, keyLayout, checks, operation, dedupInserts } = input;
  const valuesOf = (of: Layout): string => valuesFor(of, input.set).join(", ");
  const rows = await inOrder(workspace, input.rows);
  const operationSql = operation ? sourceName(operation) : "'c'";
  const kept = await keptColumns(workspace, input, rows, operationSql);
  const keepsAny = kept.map(({ isListed }) => isListed).join(" OR ") || "false";
  const items = [
    `${operationSql} AS _operation`,
    `(${dedupInserts} OR ${operationSql} <> 'c' OR ${keepsAny}) AS _deletes`,
    ...valuesFor(keyLayout, input.set),
  ];
  const changes = `(SELECT *, ${items.join(", ")} FROM ${rows})`;
  const { counts, deletesSkipped } = await countChanges(workspace, changes, keyLayout.fields);

  const keyList = columnList(keyLayout.fields);
  let deleted: string | undefined;
  let survivors = changes;
  if (deletesSkipped < totalOf(counts)) {
    deleted = await workspace.table(`
      SELECT ${keyList}, max(_position) AS _last_delete FROM ${changes} WHERE _deletes GROUP BY ALL`);
    const all = `(FROM ${changes} LEFT JOIN ${deleted} USING (${keyList}))`;
    const last = `(FROM ${all} WHERE _operation <> 'd' AND _position >= coalesce(_last_delete, 0))`;
    // Kept apart from the next query, so that no cast or constraint meets a row that is never stored.
    survivors = await workspace.table(
      kept.length > 0 ? withEarlierValues(all, last, keyList, kept) : `FROM ${last}`,
    );
  }
  const waits = input.pending?.takesAll ? "true" : kept.map(({ flag }) => flag).join(" OR ") || "false";
  const pending =
    waits === "false"
      ? undefined
      : await keepPending(workspace, input, `(FROM ${survivors} WHERE ${waits})`, kept);
  const sources = input.rows.fields.map(sourceName).join(", ");
  const whole = `(
    FROM (SELECT ${valuesOf(layout)} FROM (SELECT ${sources} FROM ${survivors} WHERE NOT (${waits})))
    WHERE ${guard(layout, checks, "true")})`;
  const options = { keepsLineage: false };
  const added = waits === "true" ? [] : await writeDataFiles(workspace, layout, whole, options);
  const keys = deleted ? await writeDataFiles(workspace, keyLayout, deleted, options) : [];
  return { added, keys, pending, counts, deletesSkipped };
}

/** A caller's rows with a `_position` that rises from each to the next, however they are scanned. */
function inOrder(workspace: Workspace, rows: InputRows): Promise<string> {
  return readInput(
    workspace,
    rows,
    `(file_index::BIGINT << ${ROW_NUMBER_BITS}) + file_row_number AS _position`,
  );
}

/** Refuses a change that has no key, or no known operation. */
async function countChanges(
  workspace: Workspace,
  changes: string,
  keys: readonly Field[],
): Promise<Pick<TaskOutput<"foldChanges">, "counts" | "deletesSkipped">> {
  const isUnknown = "(_operation IN ('c', 'u', 'r', 'd')) IS NOT TRUE";
  const [[inserts, updates, deletes, skipped, unknown, ...nulls] = []] = await workspace.rows(`
    SELECT count(*) FILTER (_operation IN ('c', 'r')), count(*) FILTER (_operation = 'u'),
      count(*) FILTER (_operation = 'd'), count(*) FILTER (NOT _deletes),
      min(coalesce(to_json(left(_operation, 50))::VARCHAR, 'NULL')) FILTER (${isUnknown}),
      ${keys.map((key) => `count(*) - count(${columnName(key)})`).join(", ")}
    FROM ${changes}`);
  if (unknown) {
    const rule = 'it must be "c", "u", "r" or "d"';
    throw quoting(
      new LakegateError("BAD_REQUEST", `a row has the operation ${unknown}; ${rule}`),
      `a row has an unknown operation; ${rule}`,
    );
  }
  const nullKey = keys.find((_, index) => Number(nulls[index]) > 0);
  if (nullKey) throw new LakegateError("BAD_REQUEST", `a row has NULL in the key column ${nullKey.name}`);
  const counts = {
    rowsInserted: Number(inserts),
    rowsUpdated: Number(updates),
    rowsDeleted: Number(deletes),
  };
  return { counts, deletesSkipped: Number(skipped) };
}
