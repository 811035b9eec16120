import { assertWithin } from "../../../lib/config/limits.ts";
import { LakegateError } from "../../../lib/errors.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { announce } from "../commit/announce.ts";
import { assertAllowed } from "../commit/commit.ts";
import type { Call } from "../context.ts";
import type { Updated } from "./chain.ts";
import { keyFieldsOf } from "./keys.ts";
import { appIdOf, entriesOf, entryOf, epochIn, positionOf, removing } from "./property.ts";
import { START, WRITER_LIMITS, type WriterRecord } from "./record.ts";
import { existing, fenced, writerPrepared } from "./rules.ts";
import { settle } from "./settle.ts";
import { BARRIERS } from "./table-writers.ts";
import type { Writer } from "./writer.ts";

// Taking and giving up a writer's name.

/** Fences first, so that the earlier holder can decide nothing more, and then finishes what it has decided. */
export async function openWriter(
  writer: Writer,
  keyColumns: readonly string[],
  call: Call,
): Promise<{ fence: bigint; record: WriterRecord }> {
  const head = await writer.table.sequencer.newest();
  assertAllowed(head, false);
  const keys = keyFieldsOf(head.layout, keyColumns).map(({ name }) => name);
  const { before, after } = await writer.chain.update((found) => {
    const own = writer.ofThisTable(found);
    const record = caughtUp(own && !own.isDropped ? own : newRecord(head, writer.name, found), head);
    return fenced({ ...record, keyColumns: keys.length > 0 ? keys : record.keyColumns });
  });
  // Epochs that are dropped because the table holds them keep their files.
  if (before?.position.epoch === after.position.epoch)
    await writer.store.discard(writer.ofThisTable(before), after);
  const record = existing(after.decision ? (await settle(writer, call)).record : after, writer.name);
  await writer.store.sweep(after);
  return { fence: BigInt(after.fence), record };
}

/** `previous` is the chain's last record, whose fence the new one must pass. */
function newRecord(head: Snapshot, name: string, previous: WriterRecord | undefined): WriterRecord {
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
    fence: previous?.fence ?? 0,
    isDropped: false,
    keyColumns: [],
    position: START,
    receipts: [],
    prepared: [],
    parts: [],
  };
}

/** Takes the position from the table if the records lag behind it. `head` was read before the record. */
function caughtUp(record: WriterRecord, head: Snapshot): WriterRecord {
  const epoch = epochIn(head, record);
  if (epoch <= record.position.epoch + (record.decision ? 1 : 0)) return record;
  const entry = entryOf(head, record);
  if (entry?.epoch !== epoch) {
    const detail =
      `the table holds epoch ${epoch} of ${record.name}, but the record with its state is missing; ` +
      "put back the table's _lakegate folder, or drop the writer";
    throw new LakegateError("TABLE_CORRUPT", detail);
  }
  const receipts = [{ epoch, id: "0-unknown", digest: "", version: String(head.version) }];
  return { ...record, position: positionOf(entry), receipts, prepared: [], decision: undefined };
}

export async function dropWriter(writer: Writer, force: boolean, call: Call): Promise<void> {
  const { table, name, store } = writer;
  const { before, after } = await markDropped(writer, force, call);
  await store.discard(writer.ofThisTable(before), after);
  await store.sweep(after);
  if (!entryOf(await table.sequencer.newest(), after)) return;
  const members = [{ writer: name, principal: call.principal, operation: BARRIERS.drop }];
  await announce(table, { operation: "empty", members, amend: (head) => removing(head, after) }, call.signal);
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
        writer.ofThisTable(found) ?? existing(isInTable ? newRecord(head, name, found) : undefined, name);
      if (record.isDropped || record.decision) return record;
      if (record.prepared.length > 0 && !force)
        throw writerPrepared(record, "dropping the writer without force");
      return { ...fenced(record), isDropped: true, position: START, receipts: [], prepared: [] };
    });
    if (updated.after.isDropped) return updated;
  }
}
