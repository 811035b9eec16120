import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import type { Row } from "../checker/rows.ts";
import { assigned } from "./expressions.ts";
import type { ModelFiles } from "./files.ts";
import { unpack } from "./parts.ts";

/** The key is always `id`. */
export async function foldChanges(
  input: TaskInput<"foldChanges">,
  files: ModelFiles,
): Promise<TaskOutput<"foldChanges">> {
  const changes = unpack(input.rows) as (Row & { op: string })[];
  const deleting = changes.filter(({ op }) => input.dedupInserts || op !== "c");
  const survivors = changes.filter(
    (change, index) =>
      change.op !== "d" &&
      !changes.slice(index + 1).some((later) => later.id === change.id && deleting.includes(later)),
  );
  const keys = [...new Set(deleting.map(({ id }) => id))].map((id) => ({ id, p: null, v: null }));
  const count = (op: string) => changes.filter((change) => change.op === op).length;
  return {
    added: await files.write(survivors.map((row) => assigned(input.set, undefined, row))),
    keys: await files.laidOut(input.keyLayout).write(keys),
    counts: { rowsInserted: count("c"), rowsUpdated: count("u"), rowsDeleted: count("d") },
  };
}
