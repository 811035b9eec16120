import { timestampMs } from "@bufbuild/protobuf/wkt";
import { concurrently } from "../../../lib/concurrently.ts";
import { LakegateError } from "../../../lib/errors.ts";
import {
  type CommitService,
  CommitState,
  type GetCommitStatusRequest,
} from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { Logger } from "../../../lib/telemetry/logger.ts";
import type { Call } from "../engine/context.ts";
import { commitFragments } from "../operations/fragments/commit.ts";
import { listConflicts } from "../operations/insight/conflicts.ts";
import { sourceTablesOf } from "../operations/source-tables.ts";
import type { OpenTable } from "../tables/open-table.ts";
import type { OpenTables } from "../tables/open-tables.ts";
import { mayResend } from "./bind.ts";
import type { Handlers } from "./handlers.ts";
import { toResponse } from "./replies.ts";
import { toStatus } from "./status.ts";

export type CommitHandlers = Handlers<typeof CommitService>;

/** A stream's further requests wait in the transport while this many are unanswered. */
const MAX_IN_FLIGHT_PER_STREAM = 1_024;

export function commitService(tables: OpenTables, logger: Logger): CommitHandlers {
  const commit: CommitHandlers["commit"] = (request, call) =>
    tables.use(request, async (table) =>
      toResponse(await commitFragments(table, request, call, sourceTablesOf(tables))),
    );

  return {
    commit,
    commitStream: commitStream(commit, logger),
    getCommitStatus: (request, call) => tables.use(request, (table) => requestStatus(table, request, call)),
    listConflicts: (request) =>
      tables.use(request, async (table) => ({ conflicts: await listConflicts(table, request) })),
  };
}

/** Treats each message as a `Commit` of its own, whose failure does not end the stream. */
export function commitStream(
  commit: CommitHandlers["commit"],
  logger: Logger,
): CommitHandlers["commitStream"] {
  return (requests, call) =>
    concurrently(requests, MAX_IN_FLIGHT_PER_STREAM, async (request, index) => ({
      requestId: request.requestId,
      index: BigInt(index),
      outcome: await commit(request, call).then(
        (value) => ({ case: "result", value }) as const,
        (error: unknown) => ({ case: "status", value: toStatus(error, mayResend(request), logger) }) as const,
      ),
    }));
}

async function requestStatus(
  { sequencer, ledger, inFlight }: OpenTable,
  { requestId, firstSentAt }: GetCommitStatusRequest,
  { signal }: Call,
): Promise<{ state: CommitState; version?: bigint; reason?: string }> {
  if (requestId === "") throw new LakegateError("BAD_REQUEST", "the request id is empty");
  // If the write stays in doubt, that is the answer.
  if (!sequencer.isSettled) await sequencer.betweenRounds(async () => {}).catch(() => {});
  // A lock may be that of the very request, whose decision can yet be written.
  await (inFlight.has(requestId) ? sequencer.newest() : sequencer.outwaitLock(signal));
  await ledger.ready();
  // Until a repair has ended, the ledger may name a version that another engine has overwritten.
  if (sequencer.repair) return { state: CommitState.UNKNOWN };
  const receipt = ledger.find(requestId);
  if (receipt) return { state: CommitState.COMMITTED, version: receipt.version };
  if (inFlight.has(requestId)) return { state: CommitState.PENDING };
  const loss = ledger.lost.of(requestId).at(-1);
  if (loss) return { state: CommitState.LOST, version: BigInt(loss.version), reason: loss.reason };
  const isCertain = sequencer.isSettled && (!firstSentAt || ledger.wouldRemember(timestampMs(firstSentAt)));
  return { state: isCertain ? CommitState.NOT_COMMITTED : CommitState.UNKNOWN };
}
