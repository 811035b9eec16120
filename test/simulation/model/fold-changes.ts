import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import type { Row } from "../checker/rows.ts";
import { assigned, checked, valueIn } from "./expressions.ts";
import type { ModelFiles } from "./files.ts";
import { unpack } from "./parts.ts";

export async function foldChanges(
  input: TaskInput<"foldChanges">,
  files: ModelFiles,
): Promise<TaskOutput<"foldChanges">> {
  const changes = unpack(input.rows) as (Row & { op: string })[];
  const keyOf = (row: Row) => String(input.keyLayout.fields.map((field) => valueIn(row, [field])));
  const deleting = changes.filter(({ op }) => input.dedupInserts || op !== "c");
  const survivors = changes.filter(
    (change, index) =>
      change.op !== "d" &&
      !changes.slice(index + 1).some((later) => keyOf(later) === keyOf(change) && deleting.includes(later)),
  );
  const keys = [...new Map(deleting.map((row) => [keyOf(row), row])).values()];
  const count = (op: string) => changes.filter((change) => change.op === op).length;
  return {
    added: await files.write(
      checked(
        input.checks,
        survivors.map((row) => assigned(input.set, undefined, row)),
      ),
    ),
    keys: await files.laidOut(input.keyLayout).write(keys),
    counts: { rowsInserted: count("c") + count("r"), rowsUpdated: count("u"), rowsDeleted: count("d") },
    deletesSkipped: changes.length - deleting.length,
  };
}
