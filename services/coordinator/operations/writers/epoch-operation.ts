import { sumBy } from "../../../../lib/collections.ts";
import { present } from "../../../../lib/errors.ts";
import { TRUE } from "../../../../lib/expression/build.ts";
import type { DataFile, NewFile } from "../../../../lib/table/file.ts";
import { withTextsOf } from "../../../../lib/table/partition.ts";
import { parsePositions } from "../../../../lib/table/positions.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { loadFile, partitionText } from "../../../../lib/table/stored-file.ts";
import type { RowCheck } from "../../../../lib/tasks/rows.ts";
import type { Job } from "../../engine/table.ts";
import { checksOf } from "../../rules/constraints.ts";
import { assertAllowed, definitionConflict, isCompatible } from "../../rules/definition.ts";
import { mayDisturb } from "../../rules/scope.ts";
import { NO_FRAGMENTS, type Transaction, transactionOn } from "../../rules/transaction.ts";
import { coverOfKeys } from "../../rules/updates.ts";
import { Candidates } from "../../tables/candidates.ts";
import { keysRead } from "../input.ts";
import { evaluate, soleResult } from "../statements/evaluation.ts";
import { definitionOf, type EpochContent, type StoredKeys } from "./content.ts";
import { keyFieldsOf, takesEqualityDeletes } from "./keys.ts";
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
  if (content.transaction) return { ...(await loadTransaction(job, content, head)), ...stated };
  assertAllowed(head, false);
  const fragments = { ...NO_FRAGMENTS, added: await loadAdded(job, head, content, () => checksOf(head)) };
  const transaction = transactionOn(head, {
    ...stated,
    fragments,
    mode: head.policy("merge").mode,
    label: content.operation,
  });
  return content.keys ? deletingKeys(job, transaction, content.keys) : transaction;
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
    if (!isCompatible(committed, base)) throw definitionConflict(committed, base);
  }
  const definition = isCompatible(base, later) ? later : base;
  const live = (path: string): DataFile =>
    present(base.files.get(path), `the file ${path} in the read version`);
  const added = await loadAdded(job, definition, content, () => []);
  const thinned = stored.thinned.map(({ path, positions }) => ({
    file: live(path),
    positions: present(parsePositions(Buffer.from(positions, "base64")), "a bitmap of positions"),
  }));
  return transactionOn(base, {
    definition,
    followsCompatible: true,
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

/** Adds to the transaction the deletion of the epoch's keys from what the table holds. */
async function deletingKeys(job: Job, transaction: Transaction, stored: StoredKeys): Promise<Transaction> {
  const { base, updates, fragments } = transaction;
  const keys = keyFieldsOf(
    base.layout,
    stored.columns.map(({ name }) => name),
  );
  const files = stored.files.map((file) => loadFile(file, base.layout.spec));
  const fitsAsIs =
    stored.areEqualityDeletes && stored.columns.every(({ id }, index) => id === keys[index]?.id);
  // This also builds the index, in turns, that the sequencer will ask at once.
  const reached = await new Candidates(job, coverOfKeys(keys, files)).at(base);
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
  const rows = {
    parts: files.map(({ path }) => ({ kind: "table", table: base.layout.location, path }) as const),
    fields: keys,
    rowCount: sumBy(files, (file) => file.rowCount),
  };
  const source = await keysRead(
    job,
    keys.map((field) => [field]),
    rows,
    false,
  );
  const reads = [source];
  const statement = {
    source,
    clauses: [{ when: "matched", condition: TRUE, action: "delete", set: [] }],
  } as const;
  const plan = { label: "merge", policy: "merge", reads, statement, added: fragments.added } as const;
  const evaluation = await evaluate(job, base, [plan], await new Candidates(job, source.cover).at(base));
  soleResult(evaluation);
  return { ...transaction, reads, fragments: evaluation.fragments };
}
