import { groupBy } from "../../lib/collections.ts";
import { present } from "../../lib/errors.ts";
import { positionsOf } from "../../lib/table/positions.ts";
import type { Field } from "../../lib/table/schema.ts";
import { NO_ROWS } from "../../lib/tasks/rows.ts";
import { NO_COUNTS, type RowCounts } from "../../lib/tasks/statement.ts";
import type { TaskInput, TaskOutput } from "../../lib/tasks/tasks.ts";
import { carriedColumns, carry } from "./carried.ts";
import { cancel, carryFew, readFew } from "./netting/few.ts";
import { collectPositions } from "./read/positions.ts";
import { ACTIONS, type WorkingSet } from "./working-set.ts";
import type { Workspace } from "./workspace.ts";
import { originSql } from "./write/sources.ts";

type Input = Pick<TaskInput<"evaluate">, "layout" | "files">;

/** What the statements did to a working set. */
interface Outcome extends Omit<TaskOutput<"evaluate">, "results"> {
  /** By statement. One that changed nothing has no entry. */
  readonly counts: ReadonlyMap<number, RowCounts>;
}

/** Rows that one statement changed in one way. */
interface Changes {
  readonly statement: number;
  readonly action: number;
  /** Where their stored forms lie. Null for rows that had none. */
  readonly slice: number | null;
  readonly count: number;
  /** Some are new rows, which no later statement replaced. */
  readonly lasts: boolean;
}

const COUNTED = {
  [ACTIONS.insert]: "rowsInserted",
  [ACTIONS.update]: "rowsUpdated",
  [ACTIONS.delete]: "rowsDeleted",
} as Record<number, keyof RowCounts>;

/** Updates have set only the columns `updated`. A set without whole rows hands on no others. */
export async function outcomeOf(
  workspace: Workspace,
  input: Input,
  set: WorkingSet,
  updated: readonly Field[],
  hasWholeRows: boolean,
): Promise<Outcome> {
  if (set.changeCount === 0) {
    const change = { removed: NO_ROWS, added: NO_ROWS, cancelledRows: 0 };
    return { counts: new Map(), deleted: new Map(), rows: NO_ROWS, change };
  }
  const outcome =
    (hasWholeRows && (await ofFew(workspace, input, set))) ||
    (await ofMany(workspace, input, set, hasWholeRows ? input.layout.fields : updated));
  const formerRows = input.files.flatMap((file) => {
    const positions = outcome.deleted.get(file.path);
    return positions ? { file, positions } : [];
  });
  const known = { changedIds: updated.map(({ id }) => id), ...(!hasWholeRows && { formerRows }) };
  const parts = outcome.rows.parts.map((part) => ({ ...part, ...known }));
  return { ...outcome, rows: { ...outcome.rows, parts } };
}

/** One query reads the log, and another writes the new rows together with the net change. */
async function ofFew(
  workspace: Workspace,
  { layout, files }: Input,
  set: WorkingSet,
): Promise<Outcome | undefined> {
  const rows = await readFew(
    workspace,
    layout.fields,
    set.touched,
    "_replaces, _statement, _action, _slice, _position",
  );
  if (!rows) return undefined;
  const replaced = new Set(rows.flatMap(({ more: [id] }) => (id === null ? [] : Number(id))));
  const log = rows.map((row) => {
    const [, statement, action, slice, position] = row.more;
    const lasts = action !== ACTIONS.load && action !== ACTIONS.delete && !replaced.has(row.id);
    return {
      ...row,
      statement: Number(statement),
      action: Number(action),
      slice: slice === null ? null : Number(slice),
      position: Number(position),
      count: 1,
      lasts,
    };
  });
  const gone = log.filter(({ action, id }) => action === ACTIONS.load && replaced.has(id));
  const fresh = log.filter(({ lasts }) => lasts);
  const newRows = {
    picks: fresh.map(({ id }) => ({ id, keepsRowId: true })),
    origins: originsOf(files, fresh),
  };
  const places = { origin: originSql(files), position: "_position" };
  const carried = await carryFew(
    workspace,
    layout.fields,
    set.table,
    [newRows, ...cancel(gone, fresh)],
    places,
  );
  if (!carried) return undefined;
  const [written = NO_ROWS, removed = NO_ROWS, added = NO_ROWS] = carried;
  const byFile = groupBy(gone, ({ slice }) => present(files[slice ?? -1], "a file for each slice").path);
  return {
    counts: countsOf(log.filter(({ action }) => action !== ACTIONS.load)),
    deleted: new Map(
      [...byFile].map(([path, some]) => [path, positionsOf(some.map(({ position }) => position))]),
    ),
    rows: written,
    change: { removed, added, cancelledRows: written.rowCount - added.rowCount },
  };
}

async function ofMany(
  workspace: Workspace,
  { files }: Input,
  set: WorkingSet,
  fields: readonly Field[],
): Promise<Outcome> {
  const changes = (await workspace.rows(set.tally)).map(
    ([statement, action, slice, count, lasting]): Changes => ({
      statement: Number(statement),
      action: Number(action),
      slice: slice === null ? null : Number(slice),
      count: Number(count),
      lasts: action !== ACTIONS.delete && Number(lasting) > 0,
    }),
  );
  const origins = originsOf(files, changes);
  const columns = carriedColumns(fields, { origin: originSql(files), position: "_position" });
  // Sorted, so that each rewrite can skip the other files' row groups.
  const newRows = `SELECT ${columns} FROM (${set.newRows}) ORDER BY _slice, _position`;
  return {
    counts: countsOf(changes),
    deleted: await collectPositions(workspace, set.replacedRows, files),
    rows: origins.length > 0 ? await carry(workspace, newRows, origins) : NO_ROWS,
  };
}

function countsOf(changes: readonly Changes[]): Map<number, RowCounts> {
  const counts = new Map<number, RowCounts>();
  for (const { statement, action, count } of changes) {
    const [name, before] = [present(COUNTED[action], "an action"), counts.get(statement) ?? NO_COUNTS];
    counts.set(statement, { ...before, [name]: before[name] + count });
  }
  return counts;
}

function originsOf(files: Input["files"], changes: readonly Changes[]): (string | null)[] {
  const slices = new Set(changes.filter(({ lasts }) => lasts).map(({ slice }) => slice ?? -1));
  return [...slices].sort((left, right) => left - right).map((slice) => files[slice]?.path ?? null);
}
