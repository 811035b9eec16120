import { LakegateError, present } from "../../../../lib/errors.ts";
import type { Alteration } from "../../../../lib/table/alteration.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import { asDataFile, type DataFile, type NewFile, referenceTo } from "../../../../lib/table/file.ts";
import { difference } from "../../../../lib/table/positions.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { loadFile } from "../../../../lib/table/stored-file.ts";
import { NO_COUNTS } from "../../../../lib/tasks/statement.ts";
import { compact } from "../../engine/materialize.ts";
import { run } from "../../engine/run.ts";
import type { Job } from "../../engine/table.ts";
import {
  changesNothing,
  type Fragments,
  NO_FRAGMENTS,
  type Transaction,
  transactionOn,
} from "../../rules/transaction.ts";
import { PROPERTY } from "../../rules/writer-property.ts";
import { alterationsOf, type CopiedTransaction, readsOf } from "./copies.ts";
import { netEdits, type Redo } from "./plan.ts";

/** The request id under which a transaction commits again, at most once whoever tries. */
export function requestIdOf({ name }: Redo): string {
  return `lakegate.redo/${name}`;
}

/** Commits a group as one transaction that read `base`, and gives its version. Throws if it now conflicts. */
export async function redo(
  job: Job,
  base: Snapshot,
  group: readonly Redo[],
  orderedThrough: bigint,
): Promise<bigint> {
  const first = present(group[0], "a transaction in the group");
  // Each of these was decided on the whole of a table that is no longer there.
  if (
    group.some(
      (each) => each.operation === "restore" || alterationsOf(each).some(({ kind }) => kind === "redirect"),
    )
  ) {
    throw new LakegateError("CONCURRENT_TRANSACTION", "a restore or a redirect cannot be committed again");
  }
  const members = group.flatMap((each): CommitMember[] =>
    [...each.members, { requestId: requestIdOf(each), operation: "redo", ...NO_COUNTS }].map((member) => ({
      ...member,
      redoOf: String(each.version),
    })),
  );
  const alterations = group.flatMap(alterationsOf);
  const definition = alterations.some(({ kind }) => kind.endsWith("-column"))
    ? job.table.log.altered(base, alterations)
    : base;
  const transaction = transactionOn(base, {
    definition,
    reads: group.flatMap(readsOf),
    isolation: group.length === 1 ? first.isolation : "serializable",
    fragments: await fragmentsOf(job, definition, group),
    mode: base.policy("delete").mode,
    label: group.length === 1 ? first.operation : "merge",
    members,
    orderedThrough,
  });
  const plan = (): Transaction => {
    const planned = { ...transaction, ...updatesOf(group, base, job.table.head) };
    // Its request id needs a version, even if the group has cancelled itself out.
    return changesNothing(planned) ? { ...planned, label: "empty" } : planned;
  };
  return (await run(job, { base, plan })).version;
}

async function fragmentsOf(job: Job, base: Snapshot, group: readonly Redo[]): Promise<Fragments> {
  const { layout } = base;
  const edits = netEdits(group);
  const stored = (path: string): DataFile => present(base.files.get(path), `the file ${path} in the base`);
  const added = new Map<string, NewFile>(edits.added.map((file) => [file.path, loadFile(file, layout.spec)]));
  const thinned = [];
  for (const { path, deletes } of edits.masked) {
    const own = added.get(path);
    if (own) {
      // A file enters a table whole, so one that had lost rows by then is written again without them.
      added.delete(path);
      const survivors = await compact(job, layout, [{ ...asDataFile(own), deletes: [vectorOf(deletes)] }]);
      for (const file of survivors.edits.added) added.set(file.path, file);
      continue;
    }
    const file = stored(path);
    const files = [referenceTo(file), { ...referenceTo(file), deletes: [vectorOf(deletes)] }];
    const [before, after] = await job.table.context.tasks.run("liveness", { layout, files }, job.signal);
    thinned.push({
      file,
      positions: difference(present(after, "a state").deleted, present(before, "a state").deleted),
    });
  }
  return { ...NO_FRAGMENTS, added: [...added.values()], removed: edits.removed.map(stored), thinned };
}

function vectorOf({
  path,
  rowCount,
  vector,
}: CopiedTransaction["masked"][number]["deletes"]): DataFile["deletes"][number] {
  const place = present(vector, "a deletion vector");
  return { kind: "vector", id: `${path}@${place.offset}`, path, rowCount, ...place };
}

/** A writer's later epochs may be in the table already, and must not be turned back. */
function updatesOf(
  group: readonly Redo[],
  base: Snapshot,
  head: Snapshot,
): Pick<Transaction, "updates" | "requirements"> {
  const value = head.properties[PROPERTY];
  const isOfWriters = (each: Alteration): boolean => each.kind === "property" && each.key === PROPERTY;
  const alterations = group
    .flatMap(alterationsOf)
    .filter((each) => value === base.properties[PROPERTY] || !isOfWriters(each));
  const appVersions = group.flatMap((each) => each.appVersions ?? []);
  return {
    updates: [
      ...(alterations.length > 0 ? [{ kind: "alter", alterations } as const] : []),
      ...appVersions.map(
        ({ appId, version }) => ({ kind: "app-version", appId, version: BigInt(version) }) as const,
      ),
    ],
    requirements: alterations.some(isOfWriters) ? [{ kind: "property", key: PROPERTY, value }] : [],
  };
}
