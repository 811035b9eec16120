import { sleep } from "../../../../lib/environment.ts";
import { hasReason, type LakegateError, present, toLakegateError } from "../../../../lib/errors.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import { announcement, type Operation } from "../../engine/operation.ts";
import { run } from "../../engine/run.ts";
import { newJob } from "../../engine/table.ts";
import { isCompatible } from "../../rules/definition.ts";
import type { Requirement } from "../../rules/transaction.ts";
import { areMet } from "../../rules/updates.ts";
import { BARRIERS, entryOf, epochIn, generationIn } from "../../rules/writer-property.ts";
import { planEpoch, type Stated } from "./epoch-operation.ts";
import { excludePreparedEpochs } from "./protection.ts";
import type { Decision, Epoch, WriterRecord } from "./record.ts";
import { EPOCH_OPERATION, fenceIfUndone } from "./recovery.ts";
import { committed, positionAfter, writerFenced } from "./rules.ts";
import { writersOf } from "./table-writers.ts";
import type { Writer } from "./writer.ts";

/** A vacuum that raced with Prepare lists the epoch's files until it has seen that they are prepared. */
const VACUUM_WAITS_MS = [50, 250, 1_000, 4_000];

export interface Settled {
  /** It holds no decision. */
  readonly record: WriterRecord | undefined;
  /** Why the table refused the decided epoch, which is merely prepared again. */
  readonly refusal: LakegateError | undefined;
}

/** A decision as one reading of the writer's chain gave it. */
interface Decided {
  readonly writer: Writer;
  readonly record: WriterRecord;
  readonly decision: Decision;
  readonly epoch: Epoch;
  readonly call: Call;
  /** For that reading to hold still. */
  readonly requirements: readonly Requirement[];
}

/** Whether the same call may well succeed later, so that nothing is to be given up because of it. */
export function isPassing(error: unknown): boolean {
  const { status, reason } = toLakegateError(error);
  return status === "UNAVAILABLE" || status === "CANCELLED" || reason === "QUEUE_FULL";
}

/** The holder's record, settled. With `mayOverlap`, a commit that this process is working on is not waited for. */
export async function settledFor(
  writer: Writer,
  fence: bigint,
  call: Call,
  { mayOverlap = false } = {},
): Promise<WriterRecord> {
  const record = writer.heldBy(await writer.read(), fence);
  if (
    record.receipts.length > 0 &&
    (await fenceIfUndone(writer, record, await writer.table.sequencer.newest()))
  ) {
    throw writerFenced(
      writer.name,
      `is fenced, since the table was turned back past its epoch ${record.position.epoch}`,
    );
  }
  if (!record.decision || (mayOverlap && writer.settling.activeCount > 0)) return record;
  return writer.heldBy((await settle(writer, call)).record, fence);
}

/** Finishes the writer's decision, if it has one: the epoch is published or, if the table refuses it, withdrawn. */
export function settle(writer: Writer, call: Call): Promise<Settled> {
  return writer.settling(async () => {
    let refusal: LakegateError | undefined;
    for (;;) {
      const { record, decided } = await readDecision(writer, call);
      if (!decided) return { record, refusal };
      call.signal.throwIfAborted();
      if (decided.decision.isWithdrawn) await completeWithdrawal(decided);
      else refusal = await carryOut(decided);
    }
  });
}

/**
 * A version holds the epoch only if the version before it does not, and no barrier has come since the decision was
 * read. The conditional write makes that true however long this coordinator stalls.
 */
async function readDecision(
  writer: Writer,
  call: Call,
): Promise<{ record: WriterRecord | undefined; decided?: Decided }> {
  const { head, barriers } = writer.table.sequencer.timeline;
  const record = await writer.read();
  if (!record?.decision) return { record };
  const epoch = present(record.prepared[0], "a decided epoch");
  const requirements = [
    { kind: "barriers", count: barriers },
    { kind: "epoch", writer: record, epoch: epoch.epoch, generation: generationIn(head, writer.name) },
  ] as const;
  return { record, decided: { writer, record, decision: record.decision, epoch, call, requirements } };
}

/** Moves the decision one step on, and gives the refusal if that step is to withdraw it. */
async function carryOut(decided: Decided): Promise<LakegateError | undefined> {
  const { writer, decision } = decided;
  if (await finishIfPublished(decided)) return undefined;
  // The decision stands, but once it is published nothing would show that the epoch before was undone.
  if (await fenceIfUndone(writer, decided.record, writer.table.head)) return undefined;
  try {
    await publish(decided);
    return undefined;
  } catch (error) {
    if (isPassing(error)) throw error;
    // What refused it may be the same epoch, published by another coordinator.
    if (await finishIfPublished(decided)) return undefined;
    await change(decided, (record) =>
      record.decision?.id === decision.id
        ? { ...record, decision: { ...decision, isWithdrawn: true } }
        : record,
    );
    return toLakegateError(error);
  }
}

/** Does nothing once the reading of the decision no longer holds. */
async function publish(decided: Decided): Promise<void> {
  const { writer, record, epoch, call, requirements } = decided;
  const { table, name } = writer;
  const content = await writer.store.readEpoch(epoch.id);
  if (!content)
    throw writerFenced(
      name,
      `is fenced, since the content of its epoch ${epoch.epoch} is lost; open it again`,
    );
  const position = positionAfter(record.position, epoch);
  const member = {
    writer: name,
    principal: call.principal,
    operation: EPOCH_OPERATION,
    digest: epoch.id,
    position: {
      generation: record.generation,
      epoch: epoch.epoch,
      ...(table.head.appVersion && { state: position.state }),
      chunk: epoch.chunk,
      keyColumns: record.keyColumns,
    },
    ...content.counts,
  };
  const stated: Stated = {
    members: [member],
    updates: [{ kind: "writer", writer: record, position }],
    requirements,
  };
  const waitsMs = [...VACUUM_WAITS_MS];
  const operation: Operation = {
    base: content.transaction && (await table.snapshotAt(BigInt(content.transaction.readVersion))),
    isBlind: true,
    async plan(job) {
      if (!areMet(requirements, table.sequencer.timeline)) return undefined;
      const transaction = await planEpoch(job, table.head, content, stated);
      // Files stay good under a wider schema, but what an epoch has read does not.
      if (content.alterations && !isCompatible(transaction.base, transaction.definition))
        await excludePreparedEpochs(job, "schema evolution", { onlyReading: true, exceptId: epoch.id });
      return transaction;
    },
    async recovers(error) {
      const waitMs = hasReason(error, "FILE_VACUUMED") ? waitsMs.shift() : undefined;
      if (waitMs !== undefined) await sleep(table.context.environment, waitMs);
      return waitMs !== undefined;
    },
  };
  // Its reservation may still be on its way back, and the epoch would then wait for it.
  await writersOf(table).ready();
  const { step, version, newFiles } = await run(
    newJob(table, call.signal),
    operation,
    writersOf(table).reserved.of(epoch.id),
  );
  if (!step) return;
  table.context.metrics.deletesSkipped.inc({ table: table.label }, content.deletesSkipped);
  const used = new Set(newFiles);
  await finish(
    decided,
    version,
    content.ownPaths.filter((path) => !used.has(path)),
  );
}

async function finishIfPublished(decided: Decided): Promise<boolean> {
  const { writer, record, epoch } = decided;
  const head = await writer.table.sequencer.newest();
  const isStated = epochIn(head, record) >= epoch.epoch;
  // A property that was damaged no longer tells, and history must.
  const isSilent = !head.appVersion && record.position.epoch > 0 && !entryOf(head, record);
  if (!isStated && !isSilent) return false;
  const { version, isFound } = await versionOf(decided, head);
  if (!isStated && !isFound) return false;
  await finish(decided, version, []);
  return true;
}

async function finish(decided: Decided, version: bigint, unusedFiles: readonly string[]): Promise<void> {
  const { writer, epoch } = decided;
  await change(decided, (record) =>
    committed(record, epoch.id, version, writer.table.context.environment.now()),
  );
  await writer.table.sequencer.guarded();
  await writer.store.remove(epoch.id, unusedFiles);
}

/** The version that brought the epoch. If history no longer tells, the oldest that it has. */
async function versionOf(
  { writer, epoch, decision }: Decided,
  head: Snapshot,
): Promise<{ version: bigint; isFound: boolean }> {
  let oldest = head.version;
  for await (const { version, record } of writer.table.log.history(head)) {
    if (version <= BigInt(decision.afterVersion)) return { version: head.version, isFound: false };
    if (record?.members.some(({ digest }) => digest === epoch.id)) return { version, isFound: true };
    oldest = version;
  }
  return { version: oldest, isFound: false };
}

/** An empty version takes the place that a stalled coordinator may be about to write to, and makes it look again. */
export async function commitBarrier({ table, name }: Writer, { signal }: Call): Promise<void> {
  await run(
    newJob(table, signal),
    announcement({ members: [{ writer: name, operation: BARRIERS.withdraw }] }),
  );
}

async function completeWithdrawal(decided: Decided): Promise<void> {
  const { writer, decision, call } = decided;
  if (takesCommits(await writer.table.sequencer.newest())) await commitBarrier(writer, call);
  if (await finishIfPublished(decided)) return;
  await change(decided, (record) =>
    record.decision?.id === decision.id ? { ...record, decision: undefined } : record,
  );
}

function takesCommits(head: Snapshot): boolean {
  try {
    head.assertWritable({ removesRows: false });
    return true;
  } catch {
    return false;
  }
}

async function change({ writer }: Decided, next: (record: WriterRecord) => WriterRecord): Promise<void> {
  await writer.update((record) => next(present(record, "a record of the writer")));
}
