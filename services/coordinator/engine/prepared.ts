import { sumBy } from "../../../lib/collections.ts";
import { toLakegateError } from "../../../lib/errors.ts";
import { asDataFile, type FileChange } from "../../../lib/table/file.ts";
import { countOf } from "../../../lib/table/positions.ts";
import { NO_ROWS } from "../../../lib/tasks/rows.ts";
import { mayDisturb } from "../rules/scope.ts";
import { isBlind, screen } from "../rules/tiers.ts";
import { ownFiles, type Transaction } from "../rules/transaction.ts";
import type { Attempt } from "./attempt.ts";
import { PreparedWork } from "./operation.ts";
import type { Reservation } from "./reservations.ts";
import { askRowTier, imagePairs } from "./row-tier.ts";
import { withJob } from "./table.ts";
import { findChanges, Validation } from "./validation.ts";

// A prepared transaction may stay reserved for minutes, and can be rebased. So where metadata cannot tell whether a
// commit would disturb it, the row tier is asked before anyone waits.

/** A commit that deletes more rows than this by position waits without asking. */
const MAX_ROWS = 100_000;

/** What its fragments do to files, as far as is known before they are written. */
export function changesOf({ fragments }: Transaction): FileChange[] {
  return [
    ...fragments.added.map((file) => ({ after: asDataFile(file) })),
    ...ownFiles(fragments).map((before) => ({ before })),
  ];
}

/** Whether the attempt may commit in spite of a reservation. `updated` is what its updates do to files. */
export function passes(
  attempt: Attempt,
  blocker: Reservation,
  updated: readonly FileChange[],
): Promise<boolean> {
  return isSpared(attempt, blocker, (holder) => disturbs(attempt, holder, updated));
}

/** The prepared transaction whose commit would refuse the attempt, if there is one. If not, `reserve` is called at once. */
export async function threatTo(attempt: Attempt, reserve: () => void): Promise<Reservation | undefined> {
  const { reservations } = attempt.job.table.sequencer;
  const checked = new Set<unknown>();
  const isUnchecked = ({ kind, work }: Reservation): boolean => {
    const known = work instanceof PreparedWork ? work.known : undefined;
    return (
      kind === "prepared" && !checked.has(work) && (!known || mayDisturb(changesOf(known), attempt.footprint))
    );
  };
  for (let other = reservations.held.find(isUnchecked); other; other = reservations.held.find(isUnchecked)) {
    checked.add(other.work);
    if (!(await isSpared(attempt, other, (writer) => disturbs(writer, attempt, [])))) return other;
  }
  reserve();
  return undefined;
}

async function isSpared(
  { job, transaction }: Attempt,
  reservation: Reservation,
  meets: (prepared: Validation) => Promise<boolean>,
): Promise<boolean> {
  const { work } = reservation;
  if (!(work instanceof PreparedWork)) return false;
  const loadAndAsk = withJob(job.table, job.signal, async (inner) => {
    const prepared = new Validation(inner, await work.load(inner, transaction.definition));
    await prepared.screenNew();
    if (!work.known && reservation.work === work) {
      work.known = prepared.transaction;
      Object.assign(reservation, {
        paths: new Set(prepared.footprint.paths),
        reads: prepared.footprint.reads,
      });
    }
    return !(await meets(prepared));
  });
  // One that can no longer commit needs no protection. If it cannot be loaded, it is about to end, or in doubt.
  return loadAndAsk.catch((error: unknown) => toLakegateError(error).status === "ABORTED");
}

async function disturbs(
  writer: Validation,
  holder: Validation,
  updated: readonly FileChange[],
): Promise<boolean> {
  const { fragments, label, updates, definition } = writer.transaction;
  const { footprint } = holder;
  const changes = [...changesOf(writer.transaction), ...updated];
  const blindAppend = isBlind(writer.footprint) && label === "append";
  const screening = screen(footprint, {
    changes,
    blindAppend,
    record: { rowsUnchanged: label === "compact" },
  });
  // Metadata knows nothing of rows that are in no file yet, nor of where a stale file's rows have gone.
  const isByFiles = ownFiles(fragments).length + fragments.rows.rowCount === 0;
  const isTold = fragments.rows.rowCount === 0 && writer.footprint.paths.size === ownFiles(fragments).length;
  if (screening.kind === "harmless" && (isTold || label === "compact")) return false;
  const isLarge = sumBy(fragments.thinned, ({ positions }) => countOf(positions)) > MAX_ROWS;
  if (isLarge || updates.some(({ kind }) => kind === "equality-deletes")) return true;

  const answer = await askRowTier(writer.job, definition, async (limited) => {
    const [own] = footprint.paths.size > 0 ? await findChanges(limited, [holder]) : [];
    const [known] = isByFiles ? [] : await findChanges(limited, [writer]);
    const checksReads = screening.kind === "suspect" ? screening.checksReads : footprint.reads.length > 0;
    return {
      winners: [{ changes: known ? [] : imagePairs(changes), known }],
      transactions: [
        { reads: footprint.reads, ownRows: own?.removed ?? NO_ROWS, winners: [{ index: 0, checksReads }] },
      ],
    };
  });
  return typeof answer === "string" || answer[0] !== undefined;
}
