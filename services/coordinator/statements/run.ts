import { hasReason, LakegateError } from "../../../lib/errors.ts";
import type { ReadSet } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { Isolation as IsolationName } from "../../../lib/gen/lakegate/v1/common_pb.ts";
import type { CommitMember } from "../../../lib/table/commit-record.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { RowCounts } from "../../../lib/tasks/statement.ts";
import { isolationOf } from "../commit/input.ts";
import type { Job, Transaction } from "../commit/transaction.ts";
import { type Outcome, type Reply, serveWrite, type WriteRequest } from "../commit/write-request.ts";
import { commitOrConfirm, readsOf } from "../commit/writer-commit.ts";
import type { Call } from "../context.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { batcherOf } from "./batcher.ts";
import { countsOf, evaluate } from "./evaluation.ts";
import { type Evolution, evolveSchema } from "./evolution.ts";
import type { Plan, Planner } from "./plan.ts";

const MAX_TRIES_PAST_VACUUM = 20;

export interface Statement {
  readonly request: WriteRequest & {
    readonly isolation: IsolationName;
    readonly readSet?: ReadSet | undefined;
  };
  readonly operation: string;
  readonly planner: Planner;
  readonly evolution?: Evolution | undefined;
  digest(): string;
}

export function runStatement(table: OpenTable, statement: Statement, call: Call): Promise<Reply> {
  const { request, operation, evolution, digest } = statement;
  return serveWrite(table, request, call, {
    operation,
    digest,
    async run(job, member) {
      isolationOf(request.isolation, "serializable");
      if (request.readSet && request.readVersion === undefined) {
        throw new LakegateError("BAD_REQUEST", "a read set needs a readVersion");
      }
      if (evolution) await evolveSchema(job, evolution, member, request.readVersion !== undefined);
      for (let tries = 1; ; tries++) {
        try {
          return await table.onVersion(request.readVersion, (base) => runOn(job, base, statement, member));
        } catch (error) {
          // A vacuum with a short retention took the statement's own new files for garbage.
          if (!hasReason(error, "FILE_VACUUMED") || tries === MAX_TRIES_PAST_VACUUM) throw error;
        }
      }
    },
  });
}

async function runOn(
  job: Job,
  base: Snapshot,
  { request, planner, operation }: Statement,
  member: CommitMember,
): Promise<Outcome> {
  const alsoRead = await readsOf(job, base, request.readSet, false);
  const isBatched = request.readVersion === undefined && operation !== "append";
  const batcher = isBatched ? batcherOf(job.table) : undefined;
  const planning = planner(job, base);
  const plan = await (batcher?.gathering.whilePlanning(planning) ?? planning);
  if (batcher) return batcher.run(job, plan, base, member);
  const { transaction, counts } = await toTransaction(job, base, plan, request.isolation, member);
  // Only an append that read nothing is blind.
  const label = request.readSet && plan.operation === "append" ? "merge" : plan.operation;
  const reads = [...transaction.reads, ...alsoRead];
  return { ...(await commitOrConfirm(job, { ...transaction, reads, operation: label })), ...counts };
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
