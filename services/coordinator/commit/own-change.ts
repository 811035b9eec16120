import { asDataFile, referenceTo } from "../../../lib/table/file.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { NetChange, TaskInput } from "../../../lib/tasks/tasks.ts";
import type { Intent, Job, Transaction } from "./transaction.ts";

export type OwnChange = NetChange;

/** An intent as tasks take it. */
export function rowChange(layout: Layout, intent: Intent): TaskInput<"changeFeed"> {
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
  const { layout, ...own } = rowChange(base.layout, intent);
  const [change] = (await job.table.context.tasks.run(
    "net",
    { layout, transactions: [own] },
    job.signal,
  )) as [NetChange];
  job.litter.addParts([...change.removed.parts, ...change.added.parts]);
  return change;
}
