import { LakegateError, present } from "../../../lib/errors.ts";
import { type DataFile, referenceTo } from "../../../lib/table/file.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { TableRows } from "../../../lib/tasks/rows.ts";
import { addedByValue, areLive, onSameFiles } from "../rules/rebase.ts";
import { liveFiles } from "../rules/tiers.ts";
import type { Fragments } from "../rules/transaction.ts";
import type { Job } from "./table.ts";
import { findChanges, type Validation } from "./validation.ts";

/** The same change to rows, said in terms of the files that the validated snapshot holds. */
export async function rebase(validation: Validation): Promise<Fragments> {
  const { job, transaction, snapshot, footprint } = validation;
  const { layout } = transaction.definition;
  const byPosition = onSameFiles(transaction.fragments, snapshot);
  if (byPosition) {
    const files = byPosition.thinned.map(({ file }) => referenceTo(file));
    const states = await job.table.context.tasks.run("liveness", { layout, files }, job.signal);
    if (
      areLive(
        byPosition,
        states.map(({ deleted }) => deleted),
      )
    )
      return byPosition;
  }
  const change = present((await findChanges(job, [validation]))[0], "a net change");
  const thinned = await locateRows(
    job,
    layout,
    snapshot.version,
    change.removed,
    liveFiles(footprint, snapshot),
  );
  return { ...addedByValue(transaction.fragments, change), thinned };
}

/** The place of one live copy of each row, among files of this version. */
export async function locateRows(
  { table, signal }: Job,
  layout: Layout,
  version: bigint,
  rows: TableRows,
  files: readonly DataFile[],
): Promise<Fragments["thinned"]> {
  const input = { layout, rows, files: files.map(referenceTo) };
  const found = rows.rowCount === 0 ? new Map() : await table.context.tasks.run("locate", input, signal);
  if (!found) {
    const detail = `a row that this transaction deletes or changes is gone by version ${version}`;
    throw new LakegateError("CONCURRENT_DELETE_DELETE", detail, {
      metadata: { tier: "row", winningVersion: String(version) },
    });
  }
  return files
    .filter(({ path }) => found.has(path))
    .map((file) => ({ file, positions: found.get(file.path) }));
}
