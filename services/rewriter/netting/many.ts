import type { Field } from "../../../lib/table/schema.ts";
import type { SignedRows } from "../../../lib/tasks/rows.ts";
import { tableByKey } from "../by-key.ts";
import { carriedColumns, carry } from "../carried.ts";
import { rowKey } from "../exact.ts";
import type { Workspace } from "../workspace.ts";

/** The origin of rows whose earlier file is not known. No file has this path. */
export const SOME_FILE = "";

/** What is left of each change when equal rows cancel. Each row of `table` has a `_weight`, and its change's index. */
export async function netMany(
  workspace: Workspace,
  fields: readonly Field[],
  table: string,
  changeCount: number,
): Promise<SignedRows[]> {
  const sums = await tableByKey(
    workspace,
    `SELECT _change, rowid AS _id, _weight, _row_id, ${rowKey(fields)} AS _key FROM ${table}`,
    (rows) => `
      SELECT _change AS _of, sum(_weight)::BIGINT AS _sum, min(_id) AS _sample, min(_row_id) FILTER (_weight > 0) AS _kept_id
      FROM ${rows} GROUP BY _change, _key HAVING sum(_weight) <> 0`,
  );
  const rowId = "(CASE WHEN _sum > 0 AND _copy = 0 THEN _kept_id END)";
  const side = (change: number, sign: "<" | ">") =>
    carry(
      workspace,
      `SELECT ${carriedColumns(fields, { origin: `'${SOME_FILE}'`, rowId })} FROM ${table} stored JOIN (
        SELECT unnest(range(abs(_sum))) AS _copy, * FROM ${sums} WHERE _of = ${change} AND _sum ${sign} 0
      ) ON stored.rowid = _sample WHERE _change = ${change}`,
      [SOME_FILE],
    );
  const changes = [];
  for (let change = 0; change < changeCount; change++)
    changes.push({ removed: await side(change, "<"), added: await side(change, ">") });
  return changes;
}
