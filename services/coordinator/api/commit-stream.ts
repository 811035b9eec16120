import type { CommitService } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { Logger } from "../../../lib/telemetry/logger.ts";
import { mayResend } from "./bind.ts";
import { concurrently } from "./concurrently.ts";
import type { Handlers } from "./handlers.ts";
import { toStatus } from "./status.ts";

export type CommitHandlers = Handlers<typeof CommitService>;

/** A stream's further requests wait in the transport while this many are unanswered. */
const MAX_IN_FLIGHT_PER_STREAM = 1_024;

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
