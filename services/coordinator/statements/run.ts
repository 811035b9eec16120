import type { Isolation as IsolationName } from "../../../lib/gen/lakegate/v1/common_pb.ts";
import type { CommitMember } from "../../../lib/table/commit-record.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { RowCounts } from "../../../lib/tasks/statement.ts";
import { isolationOf } from "../commit/input.ts";
import type { Job, Transaction } from "../commit/transaction.ts";
import { type Reply, serveWrite, type WriteRequest } from "../commit/write-request.ts";
import { commitOrConfirm } from "../commit/writer-commit.ts";
import type { Call } from "../context.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { batcherOf } from "./batcher.ts";
import { countsOf, evaluate } from "./evaluation.ts";
import type { Plan, Planner } from "./plan.ts";

export interface Statement {
  readonly request: WriteRequest & { readonly isolation: IsolationName };
  readonly operation: string;
  readonly planner: Planner;
  digest(): string;
}

export function runStatement(
  table: OpenTable,
  { request, operation, planner, digest }: Statement,
  call: Call,
): Promise<Reply> {
  return serveWrite(table, request, call, {
    operation,
    digest,
    run: (job, member) =>
      table.onVersion(request.readVersion, async (base) => {
        isolationOf(request.isolation, "serializable");
        const plan = await planner(job, base);
        if (plan.statement && request.readVersion === undefined)
          return batcherOf(table).run(job, plan, base, member);
        const { transaction, counts } = await toTransaction(job, base, plan, request.isolation, member);
        return { ...(await commitOrConfirm(job, transaction)), ...counts };
      }),
  });
}

/** A statement as a transaction that read `base`. */
export async function toTransaction(
  job: Job,
  base: Snapshot,
  plan: Plan,
  requested: IsolationName,
  member: CommitMember,
): Promise<{ transaction: Transaction; counts: RowCounts }> {
  const { mode, isolation } = base.policy(plan.policy);
  const evaluation = await evaluate(job, base, [plan]);
  const counts = countsOf(evaluation);
  const transaction = {
    base,
    reads: plan.reads,
    isolation: isolationOf(requested, isolation),
    intent: evaluation.intent,
    mode,
    operation: plan.operation,
    members: [{ ...member, ...counts }],
  };
  return { transaction, counts };
}
