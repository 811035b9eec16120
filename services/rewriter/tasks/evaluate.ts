import { sumBy } from "../../../lib/collections.ts";
import { type ErrorData, LakegateError, toErrorData } from "../../../lib/errors.ts";
import { referencedFields } from "../../../lib/expression/inspect.ts";
import { countOf } from "../../../lib/table/positions.ts";
import { NO_ROWS } from "../../../lib/tasks/rows.ts";
import { NO_COUNTS, type RowStatement } from "../../../lib/tasks/statement.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { carriedColumns, carry, carryShared, inKeySet, shareOf } from "../carried.ts";
import { scanFilters } from "../columns.ts";
import { MAX_SMALL_ROWS } from "../netting.ts";
import { readLive } from "../read/deletes.ts";
import { collectPositions } from "../read/positions.ts";
import { explain } from "../sql-errors.ts";
import { type Numbered, wavesOf } from "../waves.ts";
import { type Tally, WorkingSet } from "../working-set.ts";
import type { Workspace } from "../workspace.ts";
import { originSql } from "../write/homes.ts";

type Input = TaskInput<"evaluate">;

const NO_CHANGE = { removed: NO_ROWS, added: NO_ROWS, cancelledRows: 0 };
const OVERTAKEN = toErrorData(
  new LakegateError("CONCURRENT_TRANSACTION", "a statement ahead of this one changed a row that it reads"),
);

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
  const failures = await applyAll(workspace, set, statements);
  if (set.changeCount === 0) {
    const results = statements.map((_, index) => failures.get(index) ?? NO_COUNTS);
    return { results, deleted: new Map(), rows: NO_ROWS, change: NO_CHANGE };
  }
  const tally = await set.tally();
  return {
    results: statements.map((_, index) => failures.get(index) ?? tally.counts.get(index) ?? NO_COUNTS),
    deleted: await collectPositions(workspace, set.replacedRows, files),
    ...(await handOn(workspace, input, set, tally)),
  };
}

/** Gives the error of each statement that failed. */
async function applyAll(
  workspace: Workspace,
  set: WorkingSet,
  statements: readonly RowStatement[],
): Promise<Map<number, ErrorData>> {
  const failures = new Map<number, ErrorData>();
  const pending = (some: readonly Numbered[]): Numbered[] => some.filter(({ index }) => !failures.has(index));
  /** Runs `step` for all at once. If the fault is a statement's, then for each alone. */
  const blaming = async (
    some: readonly Numbered[],
    step: (some: readonly Numbered[]) => Promise<void>,
    verdict?: ErrorData,
  ): Promise<void> => {
    try {
      if (some.length > 0) await step(some);
    } catch (error) {
      const failure = explain(error, workspace, "BAD_FILE");
      if (failure.status !== "INVALID_ARGUMENT") throw failure;
      if (some.length > 1) for (const statement of some) await blaming([statement], step, verdict);
      else for (const { index } of some) failures.set(index, verdict ?? toErrorData(failure));
    }
  };
  const refuseOvertaken = async (some: readonly Numbered[]): Promise<void> => {
    for (const { index } of await set.overtaken(some)) failures.set(index, OVERTAKEN);
  };
  const waves = wavesOf(statements);
  for (const [at, wave] of waves.entries()) {
    const failed = failures.size;
    // A read that fails on another statement's row leaves doubt, and doubt is a conflict.
    await blaming(pending(wave), refuseOvertaken, OVERTAKEN);
    // Where one is overtaken, many are: one query then settles them all.
    if (failures.size > failed)
      await blaming(pending(waves.slice(at + 1).flat()), refuseOvertaken, OVERTAKEN);
    await blaming(pending(wave), (some) => set.apply(some));
  }
  return failures;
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

/** The new rows and, if it is small, the net change, which then shares their file. */
async function handOn(
  workspace: Workspace,
  { layout, files }: Input,
  set: WorkingSet,
  { newRowCount, newRowSlices }: Tally,
): Promise<Pick<TaskOutput<"evaluate">, "rows" | "change">> {
  const origins = newRowSlices.map((slice) => (slice === null ? null : (files[slice]?.path ?? null)));
  const columns = carriedColumns(layout.fields, { origin: originSql(files), position: "_position" });
  const newRows = `SELECT ${columns} FROM (${set.newRows})`;
  const netting = set.changeCount <= MAX_SMALL_ROWS ? await set.net() : undefined;
  const shared = netting?.isSmall && (await carryShared(workspace, `${newRows} UNION ALL ${netting.rows}`));
  if (netting && shared) {
    const change = netting.within(shared, 0);
    return {
      rows: shareOf(shared, 0, newRowCount, origins),
      change: { ...change, cancelledRows: newRowCount - change.added.rowCount },
    };
  }
  // Sorted, so that each rewrite can skip the other files' row groups.
  return { rows: newRowCount > 0 ? await carry(workspace, `${newRows} ORDER BY _slice`, origins) : NO_ROWS };
}
