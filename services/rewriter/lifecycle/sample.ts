import { referencedFields } from "../../../lib/expression/inspect.ts";
import { type Field, isPrimitive } from "../../../lib/table/schema.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { columnName, distinctFields, rowJson, sqlOf } from "../columns.ts";
import { readLive } from "../read/deletes.ts";
import { assertWorkable } from "../workable.ts";
import type { Workspace } from "../workspace.ts";
import { changedRows } from "./changes.ts";

const MAX_CELL_CHARACTERS = 200;

export async function sample(
  workspace: Workspace,
  { layout, source, fieldIds, limit }: TaskInput<"sample">,
): Promise<TaskOutput<"sample">> {
  const byId = new Map(layout.fields.map((field) => [field.id, field]));
  const fields = fieldIds.map((id) => byId.get(id));
  let query: string;
  if (source.kind === "live") {
    const { files, where } = source;
    const read = distinctFields([
      ...fields.flatMap((field) => field ?? []),
      ...referencedFields(where, "target"),
    ]);
    for (const field of read) assertWorkable([field]);
    query = `SELECT '' AS _type, * FROM ${await readLive(workspace, layout, files, read, where)} WHERE ${sqlOf(where)}`;
  } else query = await changedRows(workspace, layout, source);
  const texts = fields.map((field) =>
    field ? `left(${textOf(field)}, ${MAX_CELL_CHARACTERS + 1})` : "NULL",
  );
  const rows = await workspace.rows(
    `SELECT _type, ${texts.join(", ")} FROM (FROM (${query}) LIMIT ${limit})`,
  );
  return rows.map(([type, ...cells]) => ({
    changeType: String(type),
    cells: cells.map((cell) => (cell === null ? null : cut([...String(cell)]))),
  }));
}

function textOf(field: Field): string {
  if (isPrimitive(field.type)) return `CAST(${columnName(field)} AS VARCHAR)`;
  // Taking the value out of `{"v":...}` as text keeps every digit.
  return `CASE WHEN ${columnName(field)} IS NOT NULL THEN ${rowJson([{ ...field, name: "v" }])}[6:-2] END`;
}

function cut(characters: readonly string[]): string {
  return (
    characters.slice(0, MAX_CELL_CHARACTERS).join("") + (characters.length > MAX_CELL_CHARACTERS ? "..." : "")
  );
}
