import { sumBy } from "../../../lib/collections.ts";
import { hasReason, invariant, toLakegateError } from "../../../lib/errors.ts";
import { parseColumnPath } from "../../../lib/expression/parse.ts";
import type { CommitMember } from "../../../lib/table/commit-record.ts";
import { type DataFile, liveRowCount, type NewFile, referenceTo } from "../../../lib/table/file.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { NO_ROWS } from "../../../lib/tasks/rows.ts";
import { commit } from "../commit/commit.ts";
import { Patience } from "../commit/patience.ts";
import { type Job, NO_INTENT, type Transaction } from "../commit/transaction.ts";
import { serveWrite, unchanged } from "../commit/write-request.ts";
import { Claim } from "../conflict/claim.ts";
import type { Call } from "../context.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { type Bin, isWorthPacking, piecesOf } from "./bins.ts";

/** Only writers that bypass this coordinator can keep changing a bin once it is reserved. */
const MAX_TRIES = 10;

export interface Plan {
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
  plan: Plan,
  bin: Bin,
  call: Call,
): Promise<RewrittenBin | undefined> {
  let rewritten: RewrittenBin | undefined;
  await serveWrite(table, { requestId: "", writer: "" }, call, {
    operation: "optimize",
    digest: () => "",
    async run(job, member) {
      rewritten = await rewriteUntilCommitted(job, plan, new Trail(table, plan.snapshot, bin), member);
      return unchanged(rewritten?.version ?? table.head.version);
    },
  });
  return rewritten;
}

/** The first try holds nothing up. Later ones reserve the files, so writers wait for at most one rewrite. */
async function rewriteUntilCommitted(
  job: Job,
  plan: Plan,
  trail: Trail,
  member: CommitMember,
): Promise<RewrittenBin | undefined> {
  const { sequencer, context } = job.table;
  const patience = new Patience(sequencer, context.environment);
  try {
    for (let tries = 1; ; tries++) {
      const { base, files } = trail.catchUp();
      if (plan.zorderBy.length > 0 ? files.length === 0 : !isWorthPacking(files)) return undefined;
      try {
        const added = await writeBin(job, plan, base, files);
        const transaction: Transaction = {
          base,
          reads: [],
          isolation: "snapshot",
          intent: { ...NO_INTENT, added, removed: files },
          mode: "copy-on-write",
          operation: "compact",
          members: [member],
        };
        // The commit path's own repair would lose the order and the target size.
        const { version } = await commit(job, transaction, { patience, refuseRebase: true });
        return { version, removed: files, added };
      } catch (error) {
        const isOutrun = toLakegateError(error).status === "ABORTED" || hasReason(error, "FILE_VACUUMED");
        if (!isOutrun || tries === MAX_TRIES) throw error;
      }
      await job.litter.sweep();
      await sequencer.newest();
      await patience.beforeRepair(
        trail.catchUp().files.map(({ path }) => path),
        job.signal,
      );
    }
  } finally {
    patience.release();
  }
}

async function writeBin(
  { table, signal, litter }: Job,
  plan: Plan,
  base: Snapshot,
  bin: Bin,
): Promise<NewFile[]> {
  const { tasks } = table.context;
  const layout = { ...base.layout, targetFileSizeBytes: plan.targetBytes };
  const files = bin.map(referenceTo);
  const columns = plan.zorderBy.map((name) => parseColumnPath(name, layout.fields));
  const added = await (columns.length > 0
    ? tasks.run("zorder", { layout, files, columns, pieces: piecesOf(bin, plan.targetBytes) }, signal)
    : tasks.run(
        "rewrite",
        { layout, files: files.map((file) => ({ file })), rows: NO_ROWS, origins: [] },
        signal,
      ));
  litter.addFiles(added);
  const liveRows = sumBy(bin, (file) => liveRowCount(file) ?? Number.NaN);
  invariant(
    Number.isNaN(liveRows) || liveRows === sumBy(added, (file) => file.rowCount),
    "a compaction writes as many rows as the table's metadata says that its files hold",
  );
  return added;
}

/** Follows a bin's rows through the commits that move them to other files. */
class Trail {
  readonly #table: OpenTable;
  readonly #claim: Claim;
  #version: bigint;

  constructor(table: OpenTable, { layout, version }: Snapshot, bin: Bin) {
    this.#table = table;
    this.#version = version;
    this.#claim = new Claim({
      layout,
      reads: [],
      isolation: "snapshot",
      ownFiles: bin,
      removesRows: false,
      deepestTier: "row",
    });
  }

  /** Any live files are safe to compact, so rows whose trail is lost are simply left to a later run. */
  catchUp(): { base: Snapshot; files: DataFile[] } {
    const { timeline } = this.#table.sequencer;
    const base = timeline.head;
    for (const { commit } of timeline.stepsAfter(this.#version) ?? []) {
      // What another compaction took needs no more work.
      if (!commit.record?.rowsUnchanged) this.#claim.follow(commit);
    }
    this.#version = base.version;
    return { base, files: [...this.#claim.homes].flatMap((path) => base.files.get(path) ?? []) };
  }
}
