import { timestampMs } from "@bufbuild/protobuf/wkt";
import { LakegateError } from "../../../lib/errors.ts";
import { CommitState, type GetCommitStatusRequest } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { OpenTable } from "../tables/open-table.ts";

export async function requestStatus(
  { sequencer, ledger, inFlight }: OpenTable,
  { requestId, firstSentAt }: GetCommitStatusRequest,
): Promise<{ state: CommitState; version?: bigint; reason?: string }> {
  if (requestId === "") throw new LakegateError("BAD_REQUEST", "the request id is empty");
  // If the write stays in doubt, that is the answer.
  if (!sequencer.isSettled) await sequencer.betweenRounds(async () => {}).catch(() => {});
  await sequencer.newest();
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
