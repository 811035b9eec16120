import { sumBy } from "../../../lib/collections.ts";
import type { NetChange, TaskInput } from "../../../lib/tasks/tasks.ts";
import { carryShared, readCarried } from "../carried.ts";
import { columnList, perIndex } from "../columns.ts";
import { Netting } from "../netting.ts";
import { slicesOf } from "../read/deletes.ts";
import { readMerged } from "../read/merged.ts";
import type { Workspace } from "../workspace.ts";

export async function net(
  workspace: Workspace,
  { layout, transactions }: TaskInput<"net">,
): Promise<NetChange[]> {
  const { fields } = layout;
  const columns = columnList(fields);
  const stored = transactions.flatMap(({ removed, added }, change) => [
    ...removed.map((rows) => ({ ...rows, change, weight: -1 })),
    ...added.map((file) => ({ file, change, weight: 1 })),
  ]);
  const carried = transactions.flatMap(({ rows }, change) => rows.parts.map((part) => ({ part, change })));
  const sides = [
    `SELECT ${perIndex("_slice", stored, ({ change }) => change)} AS _change,
      ${perIndex("_slice", stored, ({ weight }) => weight)} AS _weight, _row_id, ${columns}
    FROM ${await readMerged(workspace, layout, await slicesOf(workspace, layout, stored))}`,
  ];
  if (carried.length > 0) {
    const from = await readCarried(workspace, fields, { parts: carried.map(({ part }) => part) });
    sides.push(
      `SELECT ${perIndex("_part", carried, ({ change }) => change)}, 1, _row_id, ${columns} FROM ${from}`,
    );
  }
  const table = await workspace.table(sides.join(" UNION ALL "));
  const netting = await Netting.of(workspace, fields, table, `SELECT rowid AS _id, * FROM ${table}`);
  const shared = netting.isSmall ? await carryShared(workspace, netting.rows) : undefined;
  const changes = [];
  for (const [index, { added, rows }] of transactions.entries()) {
    const change = shared ? netting.within(shared, index) : await netting.apart(index);
    const offered = sumBy(added, (file) => file.rowCount ?? 0) + rows.rowCount;
    changes.push({ ...change, cancelledRows: offered - change.added.rowCount });
  }
  return changes;
}
