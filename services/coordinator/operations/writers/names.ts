import { assertWithin } from "../../../../lib/config/limits.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import type { OpenWriterRequest } from "../../../../lib/gen/lakegate/v1/writer_pb.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import { announcement } from "../../engine/operation.ts";
import { run } from "../../engine/run.ts";
import { newJob } from "../../engine/table.ts";
import { assertAllowed } from "../../rules/definition.ts";
import { appIdOf, BARRIERS, entriesOf, entryOf, epochIn } from "../../rules/writer-property.ts";
import type { Updated } from "./chain.ts";
import { keyFieldsOf } from "./keys.ts";
import { START, WRITER_LIMITS, type WriterRecord } from "./record.ts";
import { type Standing, standingInTable } from "./recovery.ts";
import { existing, fenced, writerPrepared } from "./rules.ts";
import { commitBarrier, settle } from "./settle.ts";
import type { Writer } from "./writer.ts";

// Taking and giving up a writer's name.

/** Fences first, so that the earlier holder can decide nothing more, and then finishes what it has decided. */
export async function openWriter(
  writer: Writer,
  { keyColumns, insertsAreNew }: OpenWriterRequest,
  call: Call,
): Promise<{ fence: bigint; record: WriterRecord }> {
  const { table, store, name } = writer;
  let head = await table.sequencer.newest();
  assertAllowed(head, false);
  const keys = keyFieldsOf(head.layout, keyColumns).map((key) => key.name);
  const stored = await writer.read();
  const isLost = !stored && (writer.chain.hasExisted || entriesOf(head).some((entry) => entry.name === name));
  if (isLost) {
    // The lost records may have held a decision, which a coordinator that stalled could still publish.
    await commitBarrier(writer, call);
    head = await table.sequencer.newest();
  }
  const standing =
    isLost || (stored && !stored.isDropped && lags(stored, head))
      ? await standingInTable(writer, head)
      : undefined;
  const lostIds = new Set<string>();
  for (const { id } of stored?.prepared ?? []) if (!(await store.readEpoch(id))) lostIds.add(id);
  const { before, after } = await writer.chain.update((found) => {
    const own = writer.ofThisTable(found);
    const record = caughtUp(own && !own.isDropped ? own : newRecord(writer, head, found), head, standing);
    const prepared = record.prepared.filter(
      ({ id }, index) => !lostIds.has(id) || (index === 0 && record.decision),
    );
    return fenced(
      { ...record, prepared, insertsAreNew, keyColumns: keys.length > 0 ? keys : record.keyColumns },
      head.version,
    );
  });
  // Epochs that are dropped because the table holds them keep their files.
  if (before?.position.epoch === after.position.epoch) await store.discard(writer.ofThisTable(before), after);
  const record = existing(after.decision ? (await settle(writer, call)).record : after, name);
  await store.sweep(after);
  return { fence: BigInt(after.fence), record };
}

/** The writer's record or, if that is lost, the one that opening it would start from. */
export async function describeWriter(writer: Writer, call: Call): Promise<WriterRecord | undefined> {
  const { record } = await settle(writer, call);
  if (record) return record;
  const head = await writer.table.sequencer.newest();
  const standing = await standingInTable(writer, head);
  return standing && { ...newRecord(writer, head, undefined), ...standing };
}

/** `previous` is the chain's last record, whose fence the new one must pass. */
function newRecord(
  { table, name }: Writer,
  head: Snapshot,
  previous: WriterRecord | undefined,
): WriterRecord {
  const entries = entriesOf(head);
  const wasDropped = previous?.tableId === head.tableId;
  // A table that was copied without its records still knows the writer.
  const entry = wasDropped ? undefined : entries.find((each) => each.name === name);
  if (!entry) assertWithin(entries.length + 1, WRITER_LIMITS.writersPerTable, "writers of the table");
  let generation = entry?.generation ?? (wasDropped ? previous.generation + 1 : 1);
  while (!entry && head.appVersion?.(appIdOf({ name, generation })) !== undefined) generation++;
  return {
    formatVersion: 1,
    nonce: "",
    tableId: head.tableId,
    name,
    generation,
    // Records may have been lost, so the first fence is one that no earlier holder can have.
    fence: previous?.fence ?? Math.floor(table.context.environment.now()),
    isDropped: false,
    keyColumns: [],
    position: START,
    receipts: [],
    prepared: [],
    parts: [],
  };
}

/** Whether the table holds epochs that the record knows nothing of. `head` was read before the record. */
function lags(record: WriterRecord, head: Snapshot): boolean {
  return epochIn(head, record) > record.position.epoch + (record.decision ? 1 : 0);
}

function caughtUp(record: WriterRecord, head: Snapshot, standing: Standing | undefined): WriterRecord {
  if (!lags(record, head)) return record;
  if (!standing)
    throw new LakegateError(
      "STORAGE_UNAVAILABLE",
      `the records of ${record.name} vanished while it was opened`,
    );
  const keyColumns = record.keyColumns.length > 0 ? record.keyColumns : standing.keyColumns;
  return { ...record, ...standing, keyColumns, prepared: [], decision: undefined };
}

export async function dropWriter(writer: Writer, force: boolean, call: Call): Promise<void> {
  const { table, name, store } = writer;
  const { before, after } = await markDropped(writer, force, call);
  await store.discard(writer.ofThisTable(before), after);
  await store.sweep(after);
  if (!entryOf(await table.sequencer.newest(), after)) return;
  const members = [{ writer: name, principal: call.principal, operation: BARRIERS.drop }];
  await run(
    newJob(table, call.signal),
    announcement({ members, updates: [{ kind: "writer", writer: after, position: undefined }] }),
  );
}

async function markDropped(writer: Writer, force: boolean, call: Call): Promise<Updated> {
  const { table, name } = writer;
  for (;;) {
    await settle(writer, call);
    const head = await table.sequencer.newest();
    const isInTable = entriesOf(head).some((entry) => entry.name === name);
    if (isInTable) assertAllowed(head, false);
    const updated = await writer.chain.update((found) => {
      const record =
        writer.ofThisTable(found) ??
        existing(
          isInTable || (!found && writer.chain.hasExisted) ? newRecord(writer, head, found) : undefined,
          name,
        );
      if (record.isDropped || record.decision) return record;
      if (record.prepared.length > 0 && !force)
        throw writerPrepared(record, "dropping the writer without force");
      return {
        ...fenced(record, head.version),
        isDropped: true,
        position: START,
        receipts: [],
        prepared: [],
      };
    });
    if (updated.after.isDropped) return updated;
  }
}
