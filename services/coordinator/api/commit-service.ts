import type { CommitService } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { Logger } from "../../../lib/telemetry/logger.ts";
import { commitFragments } from "../operations/fragments/commit.ts";
import type { OpenTables } from "../tables/open-tables.ts";
import { commitStream } from "./commit-stream.ts";
import type { Handlers } from "./handlers.ts";
import { toResponse } from "./replies.ts";
import { requestStatus } from "./request-status.ts";

export function commitService(tables: OpenTables, logger: Logger): Handlers<typeof CommitService> {
  const commit: Handlers<typeof CommitService>["commit"] = (request, call) =>
    tables.use(request, async (table) => toResponse(await commitFragments(table, request, call)));

  return {
    commit,
    commitStream: commitStream(commit, logger),
    getCommitStatus: (request) => tables.use(request, (table) => requestStatus(table, request)),
    listConflicts: (request) =>
      tables.use(request, async (table) => ({ conflicts: table.conflicts.latest(request.limit) })),
  };
}
