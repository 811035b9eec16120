import { sumBy } from "../../../../lib/collections.ts";
import { invariant } from "../../../../lib/errors.ts";
import { parseColumnPath } from "../../../../lib/expression/parse.ts";
import { type Bin, isWorthPacking, piecesOf } from "../../../../lib/table/bins.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import { type DataFile, liveRowCount, type NewFile, referenceTo } from "../../../../lib/table/file.ts";
import { sharedPartition } from "../../../../lib/table/partition.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { NO_ROWS } from "../../../../lib/tasks/rows.ts";
import type { Call } from "../../engine/context.ts";
import { serveWrite } from "../../engine/requests.ts";
import { run } from "../../engine/run.ts";
import type { Job } from "../../engine/table.ts";
import { follow, footprintOf, liveFiles } from "../../rules/tiers.ts";
import { NO_FRAGMENTS, type Transaction, transactionOn } from "../../rules/transaction.ts";
import type { OpenTable } from "../../tables/open-table.ts";

/** Only writers that bypass this coordinator can keep changing a bin once it is reserved. */
const MAX_PLANS = 10;

export interface OptimizePlan {
  /** The snapshot whose files the bins hold. */
  readonly snapshot: Snapshot;
  readonly bins: readonly Bin[];
  readonly targetBytes: number;
  readonly zorderBy: readonly string[];
}

export interface RewrittenBin {
  readonly version: bigint;
  readonly removed: readonly DataFile[];
  readonly added: readonly NewFile[];
}

/** Rewrites a bin's rows, wherever writers have put them by now, and commits. Undefined if nothing is left to do. */
export async function rewriteBin(
  table: OpenTable,
  plan: OptimizePlan,
  bin: Bin,
  call: Call,
): Promise<RewrittenBin | undefined> {
  const compacting = (base: Snapshot, removed: Bin, added: NewFile[]): Transaction =>
    transactionOn(base, { label: "compact", fragments: { ...NO_FRAGMENTS, added, removed } });
  let footprint = footprintOf(compacting(plan.snapshot, bin, []));
  let last = compacting(plan.snapshot, [], []);
  // The engine's own rebase would lose the order and the target size, so the bin is planned again instead.
  const planBin = async (
    job: Job,
    base: Snapshot,
    member: CommitMember,
  ): Promise<Transaction | undefined> => {
    // Any live files are safe to compact, so rows whose trail is lost are simply left to a later run.
    for (const { commit } of table.sequencer.timeline.stepsAfter(last.base.version) ?? []) {
      // What another compaction took needs no more work.
      if (!commit.record?.rowsUnchanged) footprint = follow(footprint, commit);
    }
    const files = liveFiles(footprint, base);
    const orders = plan.zorderBy.length > 0 || base.ordering() !== undefined;
    if (orders ? files.length === 0 : !isWorthPacking(files)) return undefined;
    last = compacting(base, files, await writeBin(job, plan, base, files));
    return { ...last, members: [member] };
  };
  const { step, version } = await serveWrite(table, { requestId: "", writer: "" }, call, {
    operation: "optimize",
    run: (job, member) =>
      run(job, { maxPlans: MAX_PLANS, plan: (inner, base) => planBin(inner, base, member) }),
  });
  return step && { version, ...last.fragments };
}

async function writeBin(
  { table, signal, temporaryFiles }: Job,
  plan: OptimizePlan,
  base: Snapshot,
  bin: Bin,
): Promise<NewFile[]> {
  const { tasks } = table.context;
  const layout = { ...base.layout, targetFileSizeBytes: plan.targetBytes };
  const files = bin.map(referenceTo);
  const columns = plan.zorderBy.map((name) => parseColumnPath(name, layout.fields));
  const ordering = columns.length > 0 ? undefined : base.ordering();
  const order = columns.length > 0 ? ({ kind: "curve", columns } as const) : ordering?.order;
  const added = await (order
    ? tasks.run("reorder", { layout, files, order, pieces: piecesOf(bin, plan.targetBytes) }, signal)
    : tasks.run(
        "rewrite",
        { layout, files: files.map((file) => ({ file })), rows: NO_ROWS, origins: [] },
        signal,
      ));
  temporaryFiles.addFiles(added);
  const liveRows = sumBy(bin, (file) => liveRowCount(file) ?? Number.NaN);
  invariant(
    Number.isNaN(liveRows) || liveRows === sumBy(added, (file) => file.rowCount),
    "a compaction writes as many rows as the table's metadata says that its files hold",
  );
  // Rows that are dealt out to several of today's partitions lose their order on the way.
  if (!ordering || (layout.spec.fields.length > 0 && !sharedPartition(bin, layout.spec))) return added;
  const ordered = { by: ordering.name, run: table.context.environment.uuid() };
  return added.map((file) => ({ ...file, ordered }));
}
