import { hasReason } from "../../../../lib/errors.ts";
import type { Call } from "../../engine/context.ts";
import { counted } from "../../engine/requests.ts";
import { withJob } from "../../engine/table.ts";
import { Validation } from "../../engine/validation.ts";
import { loadTransaction } from "./epoch-operation.ts";
import type { Epoch, WriterRecord } from "./record.ts";
import { EPOCH_OPERATION, fenceHolder } from "./recovery.ts";
import { checkedEpoch } from "./requests.ts";
import { aborted, nextToCommit } from "./rules.ts";
import { settle, settledFor } from "./settle.ts";
import type { Writer } from "./writer.ts";

interface EpochCall {
  readonly fence: bigint;
  readonly epoch: bigint;
}

interface Reply {
  readonly version: bigint;
  readonly replayed: boolean;
}

export function commitPrepared(writer: Writer, request: EpochCall, call: Call): Promise<Reply> {
  return counted(writer.table, { requestId: "", writer: writer.name }, EPOCH_OPERATION, () =>
    decideAndSettle(writer, request.fence, checkedEpoch(request.epoch), call),
  );
}

async function decideAndSettle(writer: Writer, fence: bigint, number: number, call: Call): Promise<Reply> {
  const { table } = writer;
  for (;;) {
    const record = await settledFor(writer, fence, call);
    if (number <= record.position.epoch) return { version: versionHolding(record, number), replayed: true };
    await table.assertNotRedirected();
    const epoch = nextToCommit(record, number);
    const isUndecided = (each: WriterRecord): boolean => !each.decision && each.prepared[0]?.id === epoch.id;
    const conflict = await conflictOf(writer, epoch, call);
    const decision = {
      id: table.context.environment.uuid(),
      afterVersion: String(table.head.version),
      isWithdrawn: false,
    };
    const { before, after } = await writer.update((found) => {
      const current = writer.heldBy(found, fence);
      if (!isUndecided(current)) return current;
      if (conflict) throw conflict;
      return { ...current, decision };
    });
    if (before === after) continue;
    const settled = await settle(writer, call);
    const receipt = settled.record?.receipts.find(({ id }) => id === epoch.id);
    if (receipt) return { version: BigInt(receipt.version), replayed: false };
    if (hasReason(settled.refusal, "WRITER_FENCED"))
      await fenceHolder(writer, table.head.version, Number(fence));
    if (settled.refusal) throw settled.refusal;
  }
}

/** Looks for a conflict before anything is decided, since withdrawing a decision costs a version. */
async function conflictOf({ table, store }: Writer, epoch: Epoch, { signal }: Call): Promise<unknown> {
  const content = epoch.reservedUntilMs === undefined ? undefined : await store.readEpoch(epoch.id);
  if (!content?.transaction) return undefined;
  return withJob(table, signal, async (job) => {
    await new Validation(job, await loadTransaction(job, content, await table.sequencer.newest())).catchUp();
  }).catch((error: unknown) => error);
}

/** Past the receipts that are kept, the oldest of them stands in: its version holds the earlier epochs too. */
function versionHolding({ receipts }: WriterRecord, epoch: number): bigint {
  return BigInt(receipts.find((each) => each.epoch >= epoch)?.version ?? 0);
}

export async function abortPrepared(writer: Writer, request: EpochCall, call: Call): Promise<Reply> {
  const epoch = checkedEpoch(request.epoch);
  await writer.table.assertNotRedirected();
  for (;;) {
    await settledFor(writer, request.fence, call);
    const { before, after } = await writer.update((found) => {
      const record = writer.heldBy(found, request.fence);
      return record.decision ? record : aborted(record, epoch);
    });
    if (after.decision) continue;
    await writer.store.erase(after.aborted ?? []);
    return { version: (await writer.table.sequencer.newest()).version, replayed: before === after };
  }
}
