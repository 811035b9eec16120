import { referencedFields } from "../../../lib/expression/inspect.ts";
import { type Field, isPrimitive } from "../../../lib/table/schema.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { columnList, columnName, distinctFields, rowJson, sqlOf } from "../columns.ts";
import { readLive } from "../read/deletes.ts";
import { assertWorkable } from "../workable.ts";
import type { Workspace } from "../workspace.ts";

const MAX_CELL_CHARACTERS = 200;

export async function sample(
  workspace: Workspace,
  { layout, files, fields, where, limit }: TaskInput<"sample">,
): Promise<TaskOutput<"sample">> {
  const read = distinctFields([...fields, ...referencedFields(where, "target")]);
  for (const field of read) assertWorkable([field]);
  const from = await readLive(workspace, layout, files, read, where);
  const cells = fields.map((field) => `left(${textOf(field)}, ${MAX_CELL_CHARACTERS + 1})`);
  const rows = await workspace.rows(
    `SELECT ${cells.join(", ")} FROM (SELECT ${columnList(fields)} FROM ${from} WHERE ${sqlOf(where)} LIMIT ${limit})`,
  );
  return rows.map((row) => row.map((cell) => (cell === null ? null : cut([...String(cell)]))));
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
