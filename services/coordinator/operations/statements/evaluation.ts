import { sumBy } from "../../../../lib/collections.ts";
import { fromErrorData, LakegateError, present } from "../../../../lib/errors.ts";
import { mustMatch } from "../../../../lib/expression/prune.ts";
import type { Expression } from "../../../../lib/expression/tree.ts";
import { type DataFile, liveRowCount, referenceTo } from "../../../../lib/table/file.ts";
import { filesWhere, isQuickToTest } from "../../../../lib/table/file-search.ts";
import { countOf } from "../../../../lib/table/positions.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { NO_ROWS } from "../../../../lib/tasks/rows.ts";
import { NO_COUNTS, type RowCounts } from "../../../../lib/tasks/statement.ts";
import type { NetChange, TaskOutput } from "../../../../lib/tasks/tasks.ts";
import type { Job } from "../../engine/table.ts";
import { checksOf } from "../../rules/constraints.ts";
import type { Fragments } from "../../rules/transaction.ts";
import { livenessOf } from "../../tables/task-results.ts";
import { completeStatement } from "./derived.ts";
import type { Plan } from "./planners.ts";

export interface Evaluation {
  readonly fragments: Fragments;
  readonly change: NetChange | undefined;
  /** For each plan. */
  readonly results: readonly (RowCounts | LakegateError)[];
}

/** The condition of a plan that only deletes by it. */
function deleteCondition({ statement }: Plan): Expression | undefined {
  const [clause] = statement?.clauses ?? [];
  return !statement?.source && clause?.action === "delete" ? clause.condition : undefined;
}

/** Whether the plan would lose something by sharing a working set: files that it drops unopened, its own, or its snapshot. */
export function runsAlone(plan: Plan, files: readonly DataFile[]): boolean {
  if (plan.label === "overwrite" || plan.sourceRead) return true;
  const condition = deleteCondition(plan);
  if (!condition) return false;
  return (
    !isQuickToTest(condition, files.length) ||
    files.some((file) => mustMatch(condition, file) && file.rowCount !== 1)
  );
}

/** What the plans, run in order, do to a snapshot. `reached` are the files that may hold a row which they read. */
export async function evaluate(
  job: Job,
  snapshot: Snapshot,
  plans: readonly Plan[],
  reached: readonly DataFile[],
  needsWholeRows = false,
): Promise<Evaluation> {
  const { layout } = snapshot;
  const statements = plans.flatMap(({ statement }) =>
    statement ? completeStatement(statement, layout.fields) : [],
  );
  const condition = plans.length === 1 ? deleteCondition(present(plans[0], "a plan")) : undefined;
  const { table, signal } = job;
  const whole = new Set(
    condition &&
      (await filesWhere(
        table.context.environment,
        reached,
        condition,
        (file) => mustMatch(condition, file),
        signal,
      )),
  );
  const [removed, opened] = [[...whole], reached.filter((file) => !whole.has(file))];

  const writesRows = statements.some(({ clauses }) => clauses.some(({ action }) => action !== "delete"));
  const input = {
    layout,
    checks: writesRows ? checksOf(snapshot) : [],
    files: opened.map(referenceTo),
    statements,
    needsWholeRows:
      needsWholeRows ||
      layout.changeFolder !== undefined ||
      plans.some(({ policy }) => snapshot.policy(policy).mode !== "copy-on-write"),
  };
  const { results, deleted, rows, change }: TaskOutput<"evaluate"> =
    opened.length > 0 || statements.some(({ source }) => source)
      ? await table.context.tasks.run("evaluate", input, signal)
      : { results: plans.map(() => NO_COUNTS), deleted: new Map(), rows: NO_ROWS };
  job.temporaryFiles.addParts(rows.parts);

  const thinned = opened.flatMap((file) => {
    const positions = deleted.get(file.path);
    return positions ? { file, positions } : [];
  });
  const rowsRemoved = await liveRows(job, snapshot, removed);
  const added = plans.flatMap((plan) => plan.added);
  return {
    fragments: { added, removed, thinned, rows },
    change: added.length + removed.length === 0 ? change : undefined,
    results: results.map((result, index) => {
      if ("reason" in result) return fromErrorData(result);
      const rowsAdded = sumBy(plans[index]?.added ?? [], (file) => file.rowCount);
      return {
        ...result,
        rowsInserted: result.rowsInserted + rowsAdded,
        rowsDeleted: result.rowsDeleted + rowsRemoved,
      };
    }),
  };
}

async function liveRows(job: Job, { layout }: Snapshot, files: readonly DataFile[]): Promise<number> {
  const unknown = files.filter((file) => liveRowCount(file) === undefined).map(referenceTo);
  const states = await livenessOf(job, layout, unknown);
  return (
    sumBy(files, (file) => liveRowCount(file) ?? 0) +
    sumBy(states.values(), (state) => state.rowCount - countOf(state.deleted))
  );
}

/** The counts of a statement that ran alone. */
export function soleResult({ results: [result] }: Evaluation): RowCounts {
  if (result instanceof LakegateError) throw result;
  return present(result, "a result");
}
