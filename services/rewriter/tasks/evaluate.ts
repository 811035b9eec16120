import { sumBy } from "../../../lib/collections.ts";
import { sqlString } from "../../../lib/duckdb/sql.ts";
import { type ErrorData, toErrorData } from "../../../lib/errors.ts";
import { referencedFields } from "../../../lib/expression/inspect.ts";
import { countOf } from "../../../lib/table/positions.ts";
import { NO_ROWS, type TableRows } from "../../../lib/tasks/rows.ts";
import { NO_COUNTS, type RowStatement } from "../../../lib/tasks/statement.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { carry, inKeySet } from "../carried.ts";
import { sqlOf } from "../columns.ts";
import { readLive } from "../read/deletes.ts";
import { collectPositions } from "../read/positions.ts";
import { explain } from "../sql-errors.ts";
import { WorkingSet } from "../working-set.ts";
import type { Workspace } from "../workspace.ts";

type Input = TaskInput<"evaluate">;

export async function evaluate(workspace: Workspace, input: Input): Promise<TaskOutput<"evaluate">> {
  const { layout, files, statements } = input;
  const [clause, ...others] = statements.flatMap(({ clauses }) => clauses);
  if (clause?.action === "delete" && others.length === 0 && !statements[0]?.source) {
    // A lone delete needs no whole rows.
    const rows = await readLive(workspace, layout, files, referencedFields(clause.condition, "target"));
    const deleted = await collectPositions(workspace, `FROM ${rows} WHERE ${sqlOf(clause.condition)}`, files);
    return {
      results: [{ ...NO_COUNTS, rowsDeleted: sumBy(deleted.values(), countOf) }],
      deleted,
      rows: NO_ROWS,
    };
  }

  const filters = [];
  for (const statement of statements) filters.push(...(await reachOf(workspace, statement)));
  const reached = `FROM ${await readLive(workspace, layout, files)} WHERE ${filters.join(" OR ")}`;
  const set = await WorkingSet.load(workspace, layout, input.checks, reached);
  const failures = new Map<number, ErrorData>();
  for (const [index, statement] of statements.entries()) {
    await set.apply(index, statement).catch((error: unknown) => {
      const failure = explain(error, workspace, "BAD_FILE");
      if (failure.status !== "INVALID_ARGUMENT") throw failure;
      failures.set(index, toErrorData(failure));
    });
  }
  const counts = await set.counts();
  return {
    results: statements.map((_, index) => failures.get(index) ?? counts.get(index) ?? NO_COUNTS),
    deleted: await collectPositions(workspace, set.replacedRows, files),
    rows: await newRows(workspace, input, set),
  };
}

/** Conditions that together hold for every stored row that the statement may meet. */
async function reachOf(workspace: Workspace, { source, clauses }: RowStatement): Promise<string[]> {
  const alone = clauses.filter(({ when }) => when === "target-only").map(({ condition }) => sqlOf(condition));
  if (!source) return alone;
  return [...alone, source.isListed ? sqlOf(source.cover) : await inKeySet(workspace, source)];
}

async function newRows(workspace: Workspace, { layout, files }: Input, set: WorkingSet): Promise<TableRows> {
  const slices = (await workspace.rows(`SELECT DISTINCT _slice FROM (${set.newRows})`)).map(
    ([slice]) => slice,
  );
  if (slices.length === 0) return NO_ROWS;
  const origins = slices.map((slice) => (slice === null ? null : (files[Number(slice)]?.path ?? null)));
  const pairs = origins.map(
    (path, index) => `(${slices[index]}::INTEGER, ${path === null ? "NULL" : sqlString(path)})`,
  );
  // Sorted, so that each rewrite can skip the other files' row groups.
  const query = `
    FROM (${set.newRows}) JOIN (VALUES ${pairs.join(", ")}) origins(_from, _origin)
    ON _slice IS NOT DISTINCT FROM _from ORDER BY _slice`;
  return carry(workspace, layout.fields, query, origins, "_position");
}
