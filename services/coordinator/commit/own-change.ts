import { asDataFile, referenceTo } from "../../../lib/table/file.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import type { Intent, Job, Transaction } from "./transaction.ts";

export type OwnChange = TaskOutput<"net">;

/** An intent as tasks take it. */
export function rowChange(layout: Layout, intent: Intent): TaskInput<"net"> {
  const removed = [
    ...intent.removed.map((file) => ({ file: referenceTo(file) })),
    ...intent.thinned.map(({ file, positions }) => ({ file: referenceTo(file), positions })),
  ];
  return {
    layout,
    removed,
    added: intent.added.map((file) => referenceTo(asDataFile(file))),
    rows: intent.rows,
  };
}

/** A transaction's signed row change, netted over all its fragments. */
export async function netChange(
  job: Job,
  { base, intent }: Pick<Transaction, "base" | "intent">,
): Promise<OwnChange> {
  const change = await job.table.context.tasks.run("net", rowChange(base.layout, intent), job.signal);
  job.litter.addParts([...change.removed.parts, ...change.added.parts]);
  return change;
}
