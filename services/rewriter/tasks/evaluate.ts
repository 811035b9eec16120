import { sumBy } from "../../../lib/collections.ts";
import { sqlString } from "../../../lib/duckdb/sql.ts";
import { type ErrorData, toErrorData } from "../../../lib/errors.ts";
import { referencedFields } from "../../../lib/expression/inspect.ts";
import { countOf } from "../../../lib/table/positions.ts";
import { NO_ROWS, type TableRows } from "../../../lib/tasks/rows.ts";
import { NO_COUNTS, type RowStatement } from "../../../lib/tasks/statement.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { carry, inKeySet } from "../carried.ts";
import { scanFilters } from "../columns.ts";
import { readLive } from "../read/deletes.ts";
import { collectPositions } from "../read/positions.ts";
import { explain } from "../sql-errors.ts";
import { type Numbered, wavesOf } from "../waves.ts";
import { WorkingSet } from "../working-set.ts";
import type { Workspace } from "../workspace.ts";

type Input = TaskInput<"evaluate">;

export async function evaluate(workspace: Workspace, input: Input): Promise<TaskOutput<"evaluate">> {
  const { layout, files, statements } = input;
  const [clause, ...others] = statements.flatMap(({ clauses }) => clauses);
  if (clause?.action === "delete" && others.length === 0 && !statements[0]?.source) {
    // A lone delete needs no whole rows.
    const rows = await readLive(workspace, layout, files, referencedFields(clause.condition, "target"));
    const deleted = await collectPositions(
      workspace,
      `FROM ${rows} WHERE ${await reachOf(workspace, statements)}`,
      files,
    );
    return {
      results: [{ ...NO_COUNTS, rowsDeleted: sumBy(deleted.values(), countOf) }],
      deleted,
      rows: NO_ROWS,
    };
  }

  const reached = `FROM ${await readLive(workspace, layout, files)} WHERE ${await reachOf(workspace, statements)}`;
  const set = await WorkingSet.load(workspace, layout, input.checks, reached);
  const failures = new Map<number, ErrorData>();
  const apply = async (wave: readonly Numbered[]): Promise<void> => {
    try {
      await set.apply(wave);
    } catch (error) {
      const failure = explain(error, workspace, "BAD_FILE");
      if (failure.status !== "INVALID_ARGUMENT") throw failure;
      if (wave.length > 1) for (const statement of wave) await apply([statement]);
      else for (const { index } of wave) failures.set(index, toErrorData(failure));
    }
  };
  for (const wave of wavesOf(statements)) await apply(wave);
  const counts = await set.counts();
  return {
    results: statements.map((_, index) => failures.get(index) ?? counts.get(index) ?? NO_COUNTS),
    deleted: await collectPositions(workspace, set.replacedRows, files),
    rows: await newRows(workspace, input, set),
  };
}

/** A condition that holds for every stored row that the statements may meet. */
async function reachOf(workspace: Workspace, statements: readonly RowStatement[]): Promise<string> {
  const filters = scanFilters(
    statements.flatMap(({ source, clauses }) => [
      ...clauses.filter(({ when }) => when === "target-only").map(({ condition }) => condition),
      ...(source?.isListed ? [source.cover] : []),
    ]),
  );
  for (const { source } of statements)
    if (source && !source.isListed) filters.push(await inKeySet(workspace, source));
  return filters.join(" OR ");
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
