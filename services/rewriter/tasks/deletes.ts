import { countOf, union } from "../../../lib/table/positions.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { DELETE_ENCODERS } from "../delete-encoders.ts";
import { deletedPositionsOf, physicalRowCount } from "../read/deletes.ts";
import type { Workspace } from "../workspace.ts";

export async function liveness(
  workspace: Workspace,
  { layout, files }: TaskInput<"liveness">,
): Promise<TaskOutput<"liveness">> {
  const deletedIn = await deletedPositionsOf(workspace, layout, files);
  const results = [];
  for (const file of files) {
    const rowCount = await physicalRowCount(workspace, layout, file);
    results.push({ rowCount, deleted: deletedIn(file) });
  }
  return results;
}

export async function mask(
  workspace: Workspace,
  { layout, files }: TaskInput<"mask">,
): Promise<TaskOutput<"mask">> {
  const deletedIn = await deletedPositionsOf(
    workspace,
    layout,
    files.map(({ file }) => file),
  );
  const masks = [];
  for (const { file, positions } of files) {
    const rowCount = await physicalRowCount(workspace, layout, file);
    masks.push({
      file,
      rowCount,
      positions: union(deletedIn(file), positions),
    });
  }
  const partial = masks.filter(({ rowCount, positions }) => countOf(positions) < rowCount);
  const written =
    partial.length > 0 ? await DELETE_ENCODERS[layout.deleteEncoding](workspace, layout, partial) : [];
  const deletesOf = new Map(partial.map((each, index) => [each, written[index]]));
  return masks.map((each) => ({ rowCount: each.rowCount, deletes: deletesOf.get(each) }));
}
