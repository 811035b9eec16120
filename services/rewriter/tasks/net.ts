import { sumBy } from "../../../lib/collections.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { NetChange, RowChange, TaskInput } from "../../../lib/tasks/tasks.ts";
import { carry, readCarried } from "../carried.ts";
import { columnList } from "../columns.ts";
import { identityOf } from "../exact.ts";
import { readLive, readRows } from "../read/deletes.ts";
import type { Workspace } from "../workspace.ts";

/** The origin of rows whose earlier file is not known. No file has this path. */
const SOME_FILE = "";

export async function net(
  workspace: Workspace,
  { layout, transactions }: TaskInput<"net">,
): Promise<NetChange[]> {
  const changes = [];
  for (const transaction of transactions) changes.push(await netOf(workspace, layout, transaction));
  return changes;
}

async function netOf(workspace: Workspace, layout: Layout, input: RowChange): Promise<NetChange> {
  const { fields } = layout;
  const columns = columnList(fields);
  const sides = [
    `SELECT -1 AS _weight, NULL::BIGINT AS _row_id, ${columns} FROM ${await readRows(workspace, layout, input.removed)}`,
    `SELECT 1, _row_id, ${columns} FROM ${await readLive(workspace, layout, input.added)}`,
  ];
  if (input.rows.rowCount > 0) {
    sides.push(`SELECT 1, _row_id, ${columns} FROM ${await readCarried(workspace, fields, input.rows)}`);
  }
  const sums = await workspace.table(`
    SELECT sum(_weight)::BIGINT AS _sum, min(_row_id) AS _id, ${columns} FROM (${sides.join(" UNION ALL ")})
    GROUP BY ${identityOf(fields).join(", ")} HAVING _sum <> 0`);
  const copies = (sign: string): string => `
    SELECT '${SOME_FILE}' AS _origin, CASE WHEN _copy = 0 THEN _id END AS _row_id, ${columns}
    FROM (SELECT unnest(range(abs(_sum))) AS _copy, * FROM ${sums} WHERE _sum ${sign} 0)`;
  const added = await carry(workspace, fields, copies(">"), [SOME_FILE]);
  const offered = sumBy(input.added, (file) => file.rowCount ?? 0) + input.rows.rowCount;
  return {
    removed: await carry(workspace, fields, copies("<"), [SOME_FILE]),
    added,
    cancelledRows: offered - added.rowCount,
  };
}
