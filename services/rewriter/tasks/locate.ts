import { sumBy } from "../../../lib/collections.ts";
import { countOf } from "../../../lib/table/positions.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { readCarried } from "../carried.ts";
import { columnList } from "../columns.ts";
import { identityOf, sameRow } from "../exact.ts";
import { readLive } from "../read/deletes.ts";
import { collectPositions } from "../read/positions.ts";
import type { Workspace } from "../workspace.ts";

export async function locate(
  workspace: Workspace,
  { layout, rows, files }: TaskInput<"locate">,
): Promise<TaskOutput<"locate">> {
  const { fields } = layout;
  const wanted = `
    SELECT row_number() OVER () AS _value, count(*) AS _copies, ${columnList(fields)}
    FROM ${await readCarried(workspace, fields, rows)} GROUP BY ${identityOf(fields).join(", ")}`;
  const found = await collectPositions(
    workspace,
    `SELECT _slice, _position FROM ${await readLive(workspace, layout, files)} live
     JOIN (${wanted}) wanted ON ${sameRow(fields, "live", "wanted")}
     QUALIFY row_number() OVER (PARTITION BY _value ORDER BY _slice, _position) <= _copies`,
    files,
  );
  return sumBy(found.values(), countOf) === rows.rowCount ? found : undefined;
}
