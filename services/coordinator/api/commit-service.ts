import type { CommitService } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { Logger } from "../../../lib/telemetry/logger.ts";
import { requestStatus } from "../commit/request-status.ts";
import { commitFragments } from "../commit/writer-commit.ts";
import type { OpenTables } from "../tables/open-tables.ts";
import { mayResend } from "./bind.ts";
import { concurrently } from "./concurrently.ts";
import type { Handlers } from "./handlers.ts";
import { toResponse } from "./replies.ts";
import { toStatus } from "./status.ts";

/** A stream's further requests wait in the transport while this many are unanswered. */
const MAX_IN_FLIGHT_PER_STREAM = 1_024;

export function commitService(tables: OpenTables, logger: Logger): Handlers<typeof CommitService> {
  const commit: Handlers<typeof CommitService>["commit"] = (request, call) =>
    tables.use(request, async (table) => toResponse(await commitFragments(table, request, call)));

  return {
    commit,
    commitStream: (requests, call) =>
      concurrently(requests, MAX_IN_FLIGHT_PER_STREAM, async (request, index) => ({
        requestId: request.requestId,
        index: BigInt(index),
        outcome: await commit(request, call).then(
          (value) => ({ case: "result", value }) as const,
          (error: unknown) =>
            ({ case: "status", value: toStatus(error, mayResend(request), logger) }) as const,
        ),
      })),
    getCommitStatus: (request) => tables.use(request, (table) => requestStatus(table, request)),
    listConflicts: (request) =>
      tables.use(request, async (table) => ({ conflicts: table.conflicts.latest(request.limit) })),
  };
}
