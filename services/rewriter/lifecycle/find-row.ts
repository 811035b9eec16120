import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { rowJson, sqlOf } from "../columns.ts";
import { readLive } from "../read/deletes.ts";
import type { Workspace } from "../workspace.ts";

const MAX_ROW_CHARACTERS = 500;

export async function findRow(
  workspace: Workspace,
  { layout, files, where }: TaskInput<"findRow">,
): Promise<string | undefined> {
  const [found] = await workspace.rows(`
    SELECT left(${rowJson(layout.fields)}, ${MAX_ROW_CHARACTERS})
    FROM (FROM ${await readLive(workspace, layout, files)} WHERE ${sqlOf(where)} LIMIT 1)`);
  return found && String(found[0]);
}
