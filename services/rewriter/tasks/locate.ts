import { sumBy } from "../../../lib/collections.ts";
import { countOf } from "../../../lib/table/positions.ts";
import { holdsVariant } from "../../../lib/table/schema.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import type { Numbers } from "../../../lib/variant/identity.ts";
import { tableByKey } from "../by-key.ts";
import { readCarried } from "../carried.ts";
import { columnList } from "../columns.ts";
import { rowKey } from "../exact.ts";
import { slicesOf } from "../read/deletes.ts";
import { collectPositions } from "../read/positions.ts";
import { sieveOfRows, sift, sifted } from "../read/sieve.ts";
import type { Slice } from "../read/slice.ts";
import { readSlices } from "../read/slices.ts";
import type { Workspace } from "../workspace.ts";

/** Files that are no larger together take less time to read whole than a query takes to plan. */
const MAX_UNSIFTED_BYTES = 64 * 1024;

export async function locate(
  workspace: Workspace,
  input: TaskInput<"locate">,
): Promise<TaskOutput<"locate">> {
  const { layout, rows, files } = input;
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
  const found = await locateAmong(workspace, input, slices, "form");
  // Since the rows were read, a writer that shreds may have given their variants' numbers another scale.
  const mayBeRescaled = !found && layout.fields.some(({ type }) => holdsVariant(type));
  return mayBeRescaled ? locateAmong(workspace, input, slices, "amount") : found;
}

async function locateAmong(
  workspace: Workspace,
  { layout, rows, files }: TaskInput<"locate">,
  slices: readonly Slice[],
  numbers: Numbers,
): Promise<TaskOutput<"locate">> {
  const columns = columnList(layout.fields);
  // The wanted rows are those with no slice.
  const keyed = `
    SELECT _slice, _position, ${rowKey(layout.fields, numbers)} AS _key FROM (
      SELECT _slice, _position, ${columns} FROM ${await readSlices(workspace, layout, slices)}
      UNION ALL SELECT NULL, NULL, ${columns} FROM ${await readCarried(workspace, layout, rows)})`;
  const picked = await tableByKey(
    workspace,
    keyed,
    (all) => `
    SELECT _slice, _position FROM ${all} WINDOW same AS (PARTITION BY _key ORDER BY _slice NULLS LAST, _position)
    QUALIFY _slice IS NOT NULL AND row_number() OVER same <=
      count(*) FILTER (_slice IS NULL) OVER (same ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)`,
  );
  const found = await collectPositions(workspace, `FROM ${picked}`, files);
  return sumBy(found.values(), countOf) === rows.rowCount ? found : undefined;
}
