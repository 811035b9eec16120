import { groupBy, runsOf, sumBy } from "../../../lib/collections.ts";
import { present } from "../../../lib/errors.ts";
import type { Field } from "../../../lib/table/schema.ts";
import { NO_ROWS, type SignedRows } from "../../../lib/tasks/rows.ts";
import type { NetChange, TaskInput } from "../../../lib/tasks/tasks.ts";
import { readCarried } from "../carried.ts";
import { columnList, perIndex } from "../columns.ts";
import { cancel, carryFew, readFew } from "../netting/few.ts";
import { netMany } from "../netting/many.ts";
import { slicesOf } from "../read/deletes.ts";
import { readMerged } from "../read/merged.ts";
import type { CountedTable, Workspace } from "../workspace.ts";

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
    const from = await readCarried(workspace, layout, { parts: carried.map(({ part }) => part) });
    sides.push(
      `SELECT ${perIndex("_part", carried, ({ change }) => change)}, 1, _row_id, ${columns} FROM ${from}`,
    );
  }
  const table = await workspace.countedTable(sides.join(" UNION ALL "));
  const changes = await netRows(workspace, fields, table, transactions.length);
  return transactions.map(({ added, rows }, index) => {
    const change = present(changes[index], "a change");
    const offered = sumBy(added, (file) => file.rowCount ?? 0) + rows.rowCount;
    return { ...change, cancelledRows: offered - change.added.rowCount };
  });
}

/** What is left of each change when equal rows cancel. The rows have `_change` (an index), `_weight` and `_row_id`. */
export async function netRows(
  workspace: Workspace,
  fields: readonly Field[],
  table: CountedTable,
  changeCount: number,
): Promise<SignedRows[]> {
  return (
    (await netFew(workspace, fields, table, changeCount)) ??
    netMany(workspace, fields, table.from, changeCount)
  );
}

async function netFew(
  workspace: Workspace,
  fields: readonly Field[],
  table: CountedTable,
  changeCount: number,
): Promise<SignedRows[] | undefined> {
  const rows = await readFew(workspace, fields, table, "_change, _weight");
  if (!rows) return undefined;
  const sides = groupBy(rows, ({ more }) => more.join());
  const sets = Array.from({ length: changeCount }, (_, change) =>
    cancel(sides.get(`${change},-1`) ?? [], sides.get(`${change},1`) ?? []),
  ).flat();
  const carried = await carryFew(workspace, fields, table.from, sets);
  return (
    carried && [...runsOf(carried, 2)].map(([removed = NO_ROWS, added = NO_ROWS]) => ({ removed, added }))
  );
}
