import { LakegateError, present } from "../../../../lib/errors.ts";
import type { Alteration } from "../../../../lib/table/alteration.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import type { DataFile } from "../../../../lib/table/file.ts";
import type { Isolation, Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Read } from "../../../../lib/tasks/rows.ts";
import { totalOf } from "../../../../lib/tasks/statement.ts";
import type { Combination } from "../../engine/operation.ts";
import type { Job } from "../../engine/table.ts";
import { judge, screenAll, type Validation } from "../../engine/validation.ts";
import { definitionConflict } from "../../rules/definition.ts";
import { commonLabel } from "../../rules/group.ts";
import { hasFragments, holds, ownFiles, type Transaction, transactionOn } from "../../rules/transaction.ts";
import type { Candidates } from "../../tables/candidates.ts";
import { evaluate } from "./evaluation.ts";
import type { Plan } from "./planners.ts";

/** A statement checked against one definition. It holds for every snapshot that has that. */
export interface Checked {
  readonly against: Snapshot;
  readonly alterations: readonly Alteration[];
  readonly plan: Plan;
  /** Its own, and those that its caller adds. */
  readonly reads: readonly Read[];
  readonly files: Candidates;
}

/** A statement as a batch takes it. */
export interface Batched {
  readonly member: CommitMember;
  readonly checked: Checked;
  readonly earlierReads: Validation | undefined;
  readonly isolation: Isolation;
  /** Once a batch that it was in has been split: its part. It runs only with others of that. */
  part: object | undefined;
}

type Share = Combination["shares"][number];

/** Runs statements in order on one working set, and gives their net change as one transaction. */
export async function planBatch(job: Job, party: readonly Batched[]): Promise<Combination> {
  const { head, shares } = await admit(job, party);
  const batch = party.filter((each) => !shares.has(each));
  const answer = (transaction?: Transaction): Combination => ({
    transaction,
    shares: party.map((each) => shares.get(each) ?? "again"),
  });
  if (batch.length === 0) return answer();

  const files = new Map<string, DataFile>();
  for (const { checked } of batch)
    for (const file of await checked.files.at(head)) files.set(file.path, file);
  const plans = batch.map(({ earlierReads, checked: { plan, reads } }) =>
    earlierReads && plan.statement
      ? { ...plan, statement: { ...plan.statement, unlessChanged: reads } }
      : plan,
  );
  const { fragments, change, results } = await evaluate(job, head, plans, [...files.values()]);
  const effective = batch.flatMap((statement, index) => {
    const result = present(results[index], "a result");
    return result instanceof LakegateError || totalOf(result) === 0 ? [] : [{ statement, counts: result }];
  });
  // Other engines' streams skip a version that removes rows, or stop at it. So those that only add rows go apart.
  const adding = effective
    .filter(({ counts }) => totalOf(counts) === counts.rowsInserted)
    .map(({ statement }) => statement);
  if (adding.length > 0 && adding.length < batch.length && ownFiles(fragments).length > 0) {
    for (const each of batch) each.part = adding.includes(each) ? adding : batch;
    return answer();
  }

  for (const [index, each] of batch.entries()) {
    const result = present(results[index], "a result");
    const read = each.earlierReads;
    const rebased =
      read !== undefined && !ownFiles(fragments).every((file) => holds(read.transaction.base, file));
    if (result instanceof LakegateError)
      shares.set(each, result.reason === "CONCURRENT_TRANSACTION" ? "again" : result);
    else
      shares.set(each, {
        ...result,
        isIdle: totalOf(result) === 0,
        rebased,
        tier: read?.tier,
        ...(effective.length === 0 && { version: head.version }),
      });
  }
  const [first] = effective;
  if (!first) return answer();
  return answer(
    transactionOn(head, {
      reads: batch.flatMap(({ checked }) => checked.reads),
      fragments,
      change,
      mode: head.policy(first.statement.checked.plan.policy).mode,
      // Their request ids need a version, even if they cancel each other out.
      label: hasFragments(fragments)
        ? commonLabel(effective.map(({ statement }) => statement.checked.plan.label))
        : "empty",
      members: effective.map(({ statement, counts }) => ({ ...statement.member, ...counts })),
    }),
  );
}

/** The snapshot for the batch, and the shares of those who cannot run on it. */
async function admit(
  job: Job,
  party: readonly Batched[],
): Promise<{ head: Snapshot; shares: Map<Batched, Share> }> {
  const { head, errors } = await screenAll(
    job,
    party.flatMap(({ earlierReads }) => earlierReads ?? []),
  );
  const shares = new Map<Batched, Share>();
  for (const each of party) {
    const { checked, member, earlierReads } = each;
    const obstacle = definitionConflict(checked.against, head) ?? job.table.ledger.obstacleTo([member]);
    if (obstacle || (earlierReads && errors.has(earlierReads))) shares.set(each, "alone");
  }
  const readers = party.filter((each) => each.earlierReads && !shares.has(each));
  const verdicts = await judge(
    job,
    readers.map(({ earlierReads }) => earlierReads as Validation),
  );
  for (const [index, each] of readers.entries()) {
    const verdict = verdicts[index];
    if (verdict instanceof LakegateError)
      shares.set(each, isFinal(each, verdict) ? asOwnRow(verdict) : "alone");
  }
  return { head, shares };
}

/** A delete or an update changes just the rows that it reads, so running it would tell no more about its conflict. */
function isFinal({ isolation, checked }: Batched, { reason, metadata }: LakegateError): boolean {
  const isPlain = checked.reads.length === 1 && !checked.plan.statement?.source;
  const binds =
    isolation === "serializable" ||
    (isolation === "write-serializable" && reason === "CONCURRENT_DELETE_READ");
  return isPlain && binds && metadata.tier === "row";
}

function asOwnRow(conflict: LakegateError): LakegateError {
  const { reason, detail, metadata } = conflict;
  return reason === "CONCURRENT_DELETE_READ"
    ? new LakegateError("CONCURRENT_DELETE_DELETE", detail, { metadata: { ...metadata } })
    : conflict;
}
