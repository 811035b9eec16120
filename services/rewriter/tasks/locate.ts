import { sumBy } from "../../../lib/collections.ts";
import { countOf } from "../../../lib/table/positions.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { readCarried } from "../carried.ts";
import { rowKey } from "../exact.ts";
import { slicesOf } from "../read/deletes.ts";
import { collectPositions } from "../read/positions.ts";
import { sieveOfRows, sift, sifted } from "../read/sieve.ts";
import { readSlices } from "../read/slices.ts";
import type { Workspace } from "../workspace.ts";

/** Files that are no larger together take less time to read whole than a query takes to plan. */
const MAX_UNSIFTED_BYTES = 64 * 1024;

export async function locate(
  workspace: Workspace,
  { layout, rows, files }: TaskInput<"locate">,
): Promise<TaskOutput<"locate">> {
  if (rows.rowCount === 0) return new Map();
  let slices = await slicesOf(
    workspace,
    layout,
    files.map((file) => ({ file })),
  );
  if (sumBy(files, ({ sizeBytes }) => sizeBytes) > MAX_UNSIFTED_BYTES) {
    const sieve = await sieveOfRows(workspace, layout, rows, slices);
    slices = sifted(slices, await sift(workspace, layout, slices, [sieve]));
  }
  const key = rowKey(layout.fields);
  const wanted = `
    SELECT ${key} AS _key, row_number() OVER () AS _value, count(*) AS _copies
    FROM ${await readCarried(workspace, layout.fields, rows)} GROUP BY 1`;
  const found = await collectPositions(
    workspace,
    `SELECT _slice, _position FROM (SELECT _slice, _position, ${key} AS _key FROM ${await readSlices(workspace, layout, slices)})
     JOIN (${wanted}) USING (_key)
     QUALIFY row_number() OVER (PARTITION BY _value ORDER BY _slice, _position) <= _copies`,
    files,
  );
  return sumBy(found.values(), countOf) === rows.rowCount ? found : undefined;
}
