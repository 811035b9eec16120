import { LakegateError, present } from "../../../lib/errors.ts";
import { type DataFile, referenceTo } from "../../../lib/table/file.ts";
import { countOf, intersection } from "../../../lib/table/positions.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { TableRows } from "../../../lib/tasks/rows.ts";
import { holds } from "./proposal.ts";
import { type Intent, type Job, NO_INTENT, type Transaction } from "./transaction.ts";
import type { Validation } from "./validation.ts";

/** The same change to rows, said in terms of the files that the validated snapshot holds. */
export async function rebase(job: Job, { intent }: Transaction, validation: Validation): Promise<Intent> {
  return (await byPosition(job, intent, validation.snapshot)) ?? byValue(job, intent, validation);
}

/** The live files that may hold a transaction's own rows. */
export function liveHomes({ claim, snapshot }: Validation): DataFile[] {
  return [...claim.homes].flatMap((path) => snapshot.files.get(path) ?? []);
}

/** Possible if only files' deletes have changed, and every position to delete is still live. */
async function byPosition(job: Job, intent: Intent, snapshot: Snapshot): Promise<Intent | undefined> {
  if (!intent.removed.every((file) => holds(snapshot, file))) return undefined;
  const thinned = intent.thinned.flatMap(({ file, positions }) => {
    const current = snapshot.files.get(file.path);
    return current ? [{ file: current, positions }] : [];
  });
  if (thinned.length < intent.thinned.length) return undefined;
  const files = thinned.map(({ file }) => referenceTo(file));
  const states = await job.table.context.tasks.run(
    "liveness",
    { layout: snapshot.layout, files },
    job.signal,
  );
  const areLive = thinned.every(
    ({ positions }, index) =>
      countOf(intersection(positions, present(states[index], "a state").deleted)) === 0,
  );
  return areLive ? { ...intent, thinned } : undefined;
}

/** Publishing the transaction's own rewrite beside the winner's would double the rows that both carried over. */
async function byValue(job: Job, intent: Intent, validation: Validation): Promise<Intent> {
  const { removed, added, cancelledRows } = await validation.ownChange();
  const thinned = await locateRows(job, validation.snapshot, removed, liveHomes(validation));
  return cancelledRows === 0 ? { ...intent, removed: [], thinned } : { ...NO_INTENT, thinned, rows: added };
}

/** The place of one live copy of each row. */
export async function locateRows(
  job: Job,
  { layout, version }: Snapshot,
  rows: TableRows,
  homes: readonly DataFile[],
): Promise<Intent["thinned"]> {
  const input = { layout, rows, files: homes.map(referenceTo) };
  const found =
    rows.rowCount === 0 ? new Map() : await job.table.context.tasks.run("locate", input, job.signal);
  if (!found) {
    throw new LakegateError(
      "CONCURRENT_DELETE_DELETE",
      `a row that this transaction deletes or changes is gone by version ${version}`,
      { metadata: { tier: "row", winningVersion: String(version) } },
    );
  }
  return homes
    .filter(({ path }) => found.has(path))
    .map((file) => ({ file, positions: found.get(file.path) }));
}
