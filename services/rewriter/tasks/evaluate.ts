import { sumBy } from "../../../lib/collections.ts";
import { type ErrorData, LakegateError, toErrorData } from "../../../lib/errors.ts";
import { countOf } from "../../../lib/table/positions.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { NO_ROWS, type Read } from "../../../lib/tasks/rows.ts";
import { NO_COUNTS, type RowStatement } from "../../../lib/tasks/statement.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { narrowedFields, updatedFields } from "../narrowing.ts";
import { outcomeOf } from "../outcome.ts";
import { slicesOf } from "../read/deletes.ts";
import { type Sieve, sieveOfReads, sift, sifted } from "../read/sieve.ts";
import type { Slice } from "../read/slice.ts";
import { readSlices } from "../read/slices.ts";
import { explain } from "../sql-errors.ts";
import { type Numbered, wavesOf } from "../waves.ts";
import { WorkingSet } from "../working-set.ts";
import type { Workspace } from "../workspace.ts";

type Input = TaskInput<"evaluate">;

/** Below either of these, a second query costs more than the columns that it spares. */
const MIN_COLUMNS_PER_TESTED = 4;
const MIN_SIFTED_BYTES = 4 * 2 ** 20;
/** More rows than this are quicker to test again than to pick by position. */
const MAX_PICKED_ROWS = 1_000_000;

const OVERTAKEN = toErrorData(
  new LakegateError("CONCURRENT_TRANSACTION", "a statement ahead of this one changed a row that it reads"),
);

export async function evaluate(workspace: Workspace, input: Input): Promise<TaskOutput<"evaluate">> {
  const { layout, files, statements } = input;
  const slices = await slicesOf(
    workspace,
    layout,
    files.map((file) => ({ file })),
  );
  const reach = reachOf(workspace, statements);
  const [clause, ...others] = statements.flatMap(({ clauses }) => clauses);
  if (clause?.action === "delete" && others.length === 0 && !statements[0]?.source) {
    // A lone delete needs no whole rows.
    const deleted = await sift(workspace, layout, slices, [reach]);
    return {
      results: [{ ...NO_COUNTS, rowsDeleted: sumBy(deleted.values(), countOf) }],
      deleted,
      rows: NO_ROWS,
    };
  }

  const narrowed = await narrowedFields(workspace, input);
  const fields = narrowed ?? layout.fields;
  const rows = await reached(workspace, layout, slices, reach, fields);
  const set = await WorkingSet.load(workspace, { ...layout, fields }, input.checks, rows);
  const failures = await applyAll(workspace, set, statements);
  const { counts, ...outcome } = await outcomeOf(workspace, input, set, updatedFields(statements), !narrowed);
  return {
    ...outcome,
    results: statements.map((_, index) => failures.get(index) ?? counts.get(index) ?? NO_COUNTS),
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

/** Lets through every stored row that the statements may meet. */
function reachOf(workspace: Workspace, statements: readonly RowStatement[]): Sieve {
  const reads = statements.flatMap(({ source, clauses }): Read[] => [
    ...clauses
      .filter(({ when }) => when === "target-only")
      .map(({ condition }) => ({ kind: "predicate", label: "", cover: condition }) as const),
    ...(source ? [{ kind: "keys", label: "", ...source } as const] : []),
  ]);
  return sieveOfReads(workspace, reads);
}

/** A query for the rows within reach. DuckDB alone would decode nearly every column of every row to find them. */
async function reached(
  workspace: Workspace,
  layout: Layout,
  slices: readonly Slice[],
  reach: Sieve,
  fields: readonly Field[],
): Promise<string> {
  const isWide = fields.length >= MIN_COLUMNS_PER_TESTED * Math.max(1, reach.fields.length);
  if (isWide && sumBy(slices, ({ file }) => file.sizeBytes) >= MIN_SIFTED_BYTES) {
    const passed = await sift(workspace, layout, slices, [reach]);
    if (sumBy(passed.values(), countOf) <= MAX_PICKED_ROWS)
      return `FROM ${await readSlices(workspace, layout, sifted(slices, passed), fields)}`;
  }
  return `FROM ${await readSlices(workspace, layout, slices, fields, reach.cover)} WHERE ${await reach.sql()}`;
}
