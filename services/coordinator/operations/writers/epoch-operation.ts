import { present } from "../../../../lib/errors.ts";
import { TRUE } from "../../../../lib/expression/build.ts";
import type { DataFile, NewFile } from "../../../../lib/table/file.ts";
import { withTextsOf } from "../../../../lib/table/partition.ts";
import { parsePositions } from "../../../../lib/table/positions.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { loadFile, partitionText } from "../../../../lib/table/stored-file.ts";
import type { RowCheck } from "../../../../lib/tasks/rows.ts";
import type { Job } from "../../engine/table.ts";
import { historyMissing } from "../../rules/conflicts.ts";
import { checksOf } from "../../rules/constraints.ts";
import { assertAllowed, definitionConflict, isCompatible } from "../../rules/definition.ts";
import { mayDisturb } from "../../rules/scope.ts";
import { NO_FRAGMENTS, type Transaction, transactionOn } from "../../rules/transaction.ts";
import { coverOfKeys } from "../../rules/updates.ts";
import { Candidates } from "../../tables/candidates.ts";
import { evaluate, soleResult } from "../statements/evaluation.ts";
import { planDelete } from "../statements/planners.ts";
import { definitionOf, type EpochContent, type Growth } from "./content.ts";
import { stillNeeded } from "./growth.ts";
import { type EpochKeys, type KeysRead, loadKeys, readOfKeys, takesEqualityDeletes } from "./keys.ts";
import { completePending } from "./pending.ts";
import { loadReads } from "./stored-reads.ts";

/** What an epoch's version holds besides its rows, and what must hold for that. */
export type Stated = Pick<Transaction, "members" | "updates" | "requirements">;

/** An epoch as a transaction on `head`. One that read no row is resolved against whatever that holds. */
export async function planEpoch(
  job: Job,
  head: Snapshot,
  content: EpochContent,
  stated: Stated,
): Promise<Transaction> {
  if (content.transaction) {
    const transaction = await loadTransaction(job, content, head);
    return { ...transaction, ...stated, updates: [...transaction.updates, ...stated.updates] };
  }
  assertAllowed(head, false);
  const { definition, updates } = grown(
    job,
    head,
    stillNeeded(content.alterations ?? [], head.layout.fields),
  );
  const keys = content.keys && loadKeys(definition, content.keys);
  const added = await loadAdded(job, head, content, () => checksOf(head));
  const completed = await completePending(job, definition, content.pending, keys);
  const transaction = transactionOn(head, {
    ...stated,
    definition,
    updates: [...updates, ...stated.updates],
    reads: completed.read ? [completed.read] : [],
    fragments: { ...NO_FRAGMENTS, added: [...added, ...completed.added] },
    mode: head.policy("merge").mode,
    label: content.operation,
  });
  if (content.truncates) return truncating(job, transaction);
  return keys ? deletingKeys(job, transaction, keys, completed.read) : transaction;
}

function grown(
  { table }: Job,
  base: Snapshot,
  alterations: readonly Growth[],
): Pick<Transaction, "definition" | "updates"> {
  if (alterations.length === 0) return { definition: base, updates: [] };
  return { definition: table.log.altered(base, alterations), updates: [{ kind: "alter", alterations }] };
}

/** An epoch that read the table, as the transaction that Prepare validated, with the columns gained by `later`. */
export async function loadTransaction(
  job: Job,
  content: EpochContent,
  later: Snapshot,
): Promise<Transaction> {
  const stored = present(content.transaction, "a transaction in the epoch");
  const base = await job.table.snapshotAt(BigInt(stored.readVersion));
  if (content.definition !== definitionOf(base)) {
    // A change of columns that made no version shows in the read version too.
    const committed = await job.table.log.past.asCommitted(base);
    if (content.alterations || !isCompatible(committed, base))
      throw definitionConflict(committed, base) ?? historyMissing(base.version);
  }
  // The files of an epoch with new columns have the ids that those get right after `base`.
  const followsCompatible = !content.alterations;
  const written = followsCompatible && isCompatible(base, later) ? later : base;
  const { definition, updates } = grown(job, written, content.alterations ?? []);
  const live = (path: string): DataFile =>
    present(base.files.get(path), `the file ${path} in the read version`);
  const added = await loadAdded(job, written, content, () => []);
  const thinned = stored.thinned.map(({ path, positions }) => ({
    file: live(path),
    positions: present(parsePositions(Buffer.from(positions, "base64")), "a bitmap of positions"),
  }));
  return transactionOn(base, {
    definition,
    updates,
    followsCompatible,
    reads: await loadReads(job, definition, stored.reads, added),
    isolation: stored.isolation,
    fragments: { ...NO_FRAGMENTS, added, removed: stored.removed.map(live), thinned },
    mode: stored.mode,
    label: content.operation,
  });
}

/** If the table's definition has changed since Prepare, the files are looked at again. */
async function loadAdded(
  { table, signal }: Job,
  snapshot: Snapshot,
  content: EpochContent,
  checks: () => RowCheck[],
): Promise<NewFile[]> {
  const { layout } = snapshot;
  if (content.definition === definitionOf(snapshot))
    return content.added.map((file) => loadFile(file, layout.spec));
  const added = [];
  for (const file of content.added) {
    const input = {
      layout,
      checks: checks(),
      path: file.path,
      partitionValues: partitionText(file, layout.spec),
    };
    const inspected = await table.context.tasks.run("inspect", input, signal);
    const { partition } = loadFile(file, layout.spec);
    added.push(
      partition.texts
        ? { ...inspected, partition: withTextsOf(inspected.partition, [partition]) }
        : inspected,
    );
  }
  return added;
}

/** Adds to the transaction the deletion of all that the table holds. */
async function truncating(job: Job, transaction: Transaction): Promise<Transaction> {
  const { base, definition, fragments, members } = transaction;
  const plan = { ...(await planDelete({ where: "true" })(job, definition)), added: fragments.added };
  const evaluation = await evaluate(job, definition, [plan], await new Candidates(job, TRUE).at(base));
  const { rowsDeleted } = soleResult(evaluation);
  return {
    ...transaction,
    reads: plan.reads,
    fragments: evaluation.fragments,
    members: members.map((member) => ({ ...member, rowsDeleted: (member.rowsDeleted ?? 0) + rowsDeleted })),
  };
}

/** Adds to the transaction the deletion of the epoch's keys from what the table holds. `read` is of those, if at hand. */
async function deletingKeys(
  job: Job,
  transaction: Transaction,
  epochKeys: EpochKeys,
  read: KeysRead | undefined,
): Promise<Transaction> {
  const { base, definition, updates, fragments } = transaction;
  const { fields: keys, files, fitsAsIs } = epochKeys;
  // This also builds the index, in turns, that the sequencer will ask at once.
  const reached = await new Candidates(job, coverOfKeys(keys, files)).at(definition);
  // Only a change by position can be shown to leave a reservation's rows alone.
  const isReserved = job.table.sequencer.reservations.held.some(
    (each) =>
      each.kind === "prepared" &&
      mayDisturb(
        reached.map((before) => ({ before })),
        each,
      ),
  );
  if (fitsAsIs && takesEqualityDeletes(base) && !isReserved) {
    return { ...transaction, updates: [...updates, { kind: "equality-deletes", keys, files }] };
  }
  const source = read ?? (await readOfKeys(job, epochKeys));
  const reads = [source];
  const statement = {
    source,
    clauses: [{ when: "matched", condition: TRUE, action: "delete", set: [] }],
  } as const;
  const plan = { label: "merge", policy: "merge", reads, statement, added: fragments.added } as const;
  const evaluation = await evaluate(
    job,
    definition,
    [plan],
    await new Candidates(job, source.cover).at(definition),
  );
  soleResult(evaluation);
  return { ...transaction, reads, fragments: evaluation.fragments };
}
