import type { DuckDBBlobValue, DuckDBValue } from "@duckdb/node-api";
import { groupBy } from "../../../lib/collections.ts";
import { sqlIntegers } from "../../../lib/duckdb/sql.ts";
import type { Field } from "../../../lib/table/schema.ts";
import { NO_ROWS, type TableRows } from "../../../lib/tasks/rows.ts";
import { carriedColumns, carryShared } from "../carried.ts";
import { rowKey } from "../exact.ts";
import type { CountedTable, Workspace } from "../workspace.ts";
import { SOME_FILE } from "./many.ts";

// Few rows are netted here, and handed on in one file: to plan the queries for it would take longer than they run.

export const MAX_FEW_ROWS = 10_000;
const MAX_KEYS_BYTES = 16 * 2 ** 20;

/** A row of a temporary table. */
export interface KeyedRow {
  /** Its `rowid` there. */
  readonly id: number;
  readonly key: string;
  /** Its id in the table's row lineage. */
  readonly rowId: bigint | null;
  readonly more: readonly DuckDBValue[];
}

/** A row to hand on. */
interface Picked {
  readonly id: number;
  readonly keepsRowId: boolean;
}

export interface FewRows {
  readonly picks: readonly Picked[];
  readonly origins: TableRows["origins"];
}

/** Reads at most `rowCount` rows, with the columns `more`. Undefined if they are too many, or too long. */
export async function readFew(
  workspace: Workspace,
  fields: readonly Field[],
  { from, rowCount }: CountedTable,
  more: string,
): Promise<KeyedRow[] | undefined> {
  if (rowCount > MAX_FEW_ROWS) return undefined;
  const rows = await workspace.rows(`
    SELECT _id, CASE WHEN octet_length(_key) * ${rowCount} <= ${MAX_KEYS_BYTES} THEN _key END, _row_id, ${more}
    FROM (SELECT rowid AS _id, ${rowKey(fields)} AS _key, _row_id, ${more} FROM ${from})`);
  if (rows.some(([, key]) => key === null)) return undefined;
  return rows.map(([id, key, rowId, ...others]) => ({
    id: Number(id),
    key: Buffer.from((key as DuckDBBlobValue).bytes).toString("latin1"),
    rowId: rowId as bigint | null,
    more: others,
  }));
}

/** What is left of each side when equal rows cancel. Of equal new rows, one keeps the lowest of their row ids. */
export function cancel(
  removed: readonly KeyedRow[],
  added: readonly KeyedRow[],
): [removed: FewRows, added: FewRows] {
  const [gone, fresh] = [groupBy(removed, ({ key }) => key), groupBy(added, ({ key }) => key)];
  const left = (side: typeof gone, other: typeof gone): FewRows => ({
    origins: [SOME_FILE],
    picks: [...side].flatMap(([key, same]) => {
      const { id } = same.reduce((best, row) =>
        row.rowId !== null && row.rowId < (best.rowId ?? Infinity) ? row : best,
      );
      const length = Math.max(0, same.length - (other.get(key)?.length ?? 0));
      return Array.from({ length }, (_, copy) => ({ id, keepsRowId: side === fresh && copy === 0 }));
    }),
  });
  return [left(gone, fresh), left(fresh, gone)];
}

/**
 * Hands on sets of a table's rows. `places` is SQL for where a row lay, if the first set is to tell that.
 * Undefined if they do not fit a message.
 */
export async function carryFew(
  workspace: Workspace,
  fields: readonly Field[],
  table: string,
  sets: readonly FewRows[],
  places?: { origin: string; position: string },
): Promise<TableRows[] | undefined> {
  const picks = sets.flatMap((set, share) => set.picks.map((pick) => ({ ...pick, share })));
  if (picks.length === 0) return sets.map(() => NO_ROWS);
  const columns = carriedColumns(fields, {
    share: "_set",
    origin: places ? `(CASE WHEN _set = 0 THEN ${places.origin} ELSE '${SOME_FILE}' END)` : `'${SOME_FILE}'`,
    position: places ? `(CASE WHEN _set = 0 THEN ${places.position} END)` : "NULL",
    rowId: "(CASE WHEN _keeps = 1 THEN _row_id END)",
  });
  const part = await carryShared(
    workspace,
    `SELECT ${columns} FROM ${table} stored JOIN (
      SELECT ${sqlIntegers(picks.map(({ id }) => id))} AS _picked, ${sqlIntegers(picks.map(({ share }) => share))} AS _set,
        ${sqlIntegers(picks.map(({ keepsRowId }) => Number(keepsRowId)))} AS _keeps
    ) ON stored.rowid = _picked`,
  );
  return (
    part &&
    sets.map(({ picks: { length }, origins }, share) =>
      length > 0 ? { parts: [{ ...part, share }], rowCount: length, origins } : NO_ROWS,
    )
  );
}
