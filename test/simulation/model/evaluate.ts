import { LakegateError, toErrorData } from "../../../lib/errors.ts";
import { positionsOf } from "../../../lib/table/positions.ts";
import type { Clause, RowStatement } from "../../../lib/tasks/statement.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import type { Row } from "../checker/rows.ts";
import { assigned, compute, keysMatch, readBy, violationOf } from "./expressions.ts";
import type { ModelFiles, StoredRow } from "./files.ts";
import { type CarriedRow, netChange, pack, unpack } from "./parts.ts";

type WorkingRow = StoredRow | CarriedRow;

export async function evaluate(
  input: TaskInput<"evaluate">,
  files: ModelFiles,
): Promise<TaskOutput<"evaluate">> {
  const stored = await files.live(input.files);
  let rows: WorkingRow[] = stored;
  const changed: Row[] = [];
  const results = input.statements.map((statement) => {
    if (statement.unlessChanged?.some((read) => changed.some(readBy(read))))
      return toErrorData(
        new LakegateError("CONCURRENT_TRANSACTION", "a statement before it changed its rows"),
      );
    const applied = apply(statement, rows);
    const written = leftOut(applied.rows, rows);
    const violation = violationOf(input.checks, written);
    if (violation) return toErrorData(violation);
    changed.push(...leftOut(rows, applied.rows), ...written);
    rows = applied.rows;
    return applied.counts;
  });
  const [removed, added] = [leftOut(stored, rows), rows.filter((row) => !("path" in row))];
  // A real rewriter leaves out a large change, so the coordinator must do with it and without.
  const change = stored.length % 3 === 0 ? undefined : netChange(removed, added);
  return { results, deleted: byFile(removed), rows: pack(added), change };
}

function leftOut<Each extends Row>(rows: readonly Each[], others: readonly Row[]): Each[] {
  return rows.filter((row) => !others.includes(row));
}

export function byFile(rows: readonly StoredRow[]): TaskOutput<"evaluate">["deleted"] {
  const positionsIn = (path: string) =>
    positionsOf(rows.filter((row) => row.path === path).map((row) => row.position));
  return new Map([...new Set(rows.map(({ path }) => path))].map((path) => [path, positionsIn(path)]));
}

function apply({ source, clauses }: RowStatement, before: readonly WorkingRow[]) {
  const counts = { rowsInserted: 0, rowsUpdated: 0, rowsDeleted: 0 };
  const sources = source ? unpack(source.rows) : [];
  const matches = (target: Row, other: Row) => source !== undefined && keysMatch(source, target, other);
  const clauseFor = (when: Clause["when"], target?: Row, other?: Row) =>
    clauses.find((clause) => clause.when === when && compute(clause.condition, target, other) === true);

  const rows = before.flatMap((row): WorkingRow[] => {
    const other = sources.find((each) => matches(row, each));
    const clause = clauseFor(other ? "matched" : "target-only", row, other);
    if (!clause) return [row];
    counts[clause.action === "delete" ? "rowsDeleted" : "rowsUpdated"]++;
    const origin = "path" in row ? row.path : row.origin;
    return clause.action === "delete" ? [] : [{ ...assigned(clause.set, row, other), origin }];
  });
  for (const other of sources.filter((each) => !before.some((row) => matches(row, each)))) {
    const clause = clauseFor("source-only", undefined, other);
    if (!clause) continue;
    counts.rowsInserted++;
    rows.push({ ...assigned(clause.set, undefined, other), origin: null });
  }
  return { rows, counts };
}
