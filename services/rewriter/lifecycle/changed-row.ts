import { positionsOf } from "../../../lib/table/positions.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { rankedTexts, rowText } from "../check/row-texts.ts";
import { readSlices } from "../read/slices.ts";
import type { Workspace } from "../workspace.ts";
import { changedRows } from "./changes.ts";

export async function changedRow(
  workspace: Workspace,
  { layout, pairs, at }: TaskInput<"changedRow">,
): Promise<string | undefined> {
  const first = async (query: string): Promise<string | undefined> => {
    const [found] = await workspace.rows(query);
    return found && String(found[0]);
  };
  if ("rank" in at) {
    const changed = `(FROM (${await changedRows(workspace, layout, { kind: "images", pairs })}) WHERE _type = '${at.isAdded ? "insert" : "delete"}')`;
    return first(
      `SELECT _text FROM ${rankedTexts(layout, changed)} WHERE _rank = ${at.rank} AND _of = ${at.of} LIMIT 1`,
    );
  }
  const slices = pairs
    .flatMap(({ before, after }) => before ?? after ?? [])
    .map((file) => ({ file, keep: "only", positions: positionsOf([at.position]) }) as const);
  return first(`SELECT ${rowText(layout)} FROM ${await readSlices(workspace, layout, slices)}`);
}
