import { asDataFile, referenceTo } from "../../../lib/table/file.ts";
import type { TaskOutput } from "../../../lib/tasks/tasks.ts";
import type { Job, Transaction } from "./transaction.ts";

export type OwnChange = TaskOutput<"net">;

/** A transaction's signed row change, netted over all its fragments. */
export async function netChange(
  job: Job,
  { base, intent }: Pick<Transaction, "base" | "intent">,
): Promise<OwnChange> {
  const removed = [
    ...intent.removed.map((file) => ({ file: referenceTo(file) })),
    ...intent.thinned.map(({ file, positions }) => ({ file: referenceTo(file), positions })),
  ];
  const added = intent.added.map((file) => referenceTo(asDataFile(file)));
  const change = await job.table.context.tasks.run(
    "net",
    { layout: base.layout, removed, added, rows: intent.rows },
    job.signal,
  );
  job.litter.addParts([...change.removed.parts, ...change.added.parts]);
  return change;
}
