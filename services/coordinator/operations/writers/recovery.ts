import { LakegateError } from "../../../../lib/errors.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { entriesOf, epochIn, positionOf } from "../../rules/writer-property.ts";
import type { WriterRecord } from "./record.ts";
import { existing, fenced } from "./rules.ts";
import type { TableWriters } from "./table-writers.ts";
import type { Writer } from "./writer.ts";

// Where a writer's records and its table have come apart: the records were lost, or the table was turned back.

export const EPOCH_OPERATION = "epoch";

export type Standing = Pick<WriterRecord, "position" | "receipts" | "keyColumns">;

/** Where the table alone says that a writer stands. Undefined if it has no such writer. */
export async function standingInTable(
  { table, name }: Writer,
  head: Snapshot,
): Promise<Standing | undefined> {
  const entry = entriesOf(head).find((each) => each.name === name);
  if (!entry) return undefined;
  const epoch = epochIn(head, entry);
  const position = { ...positionOf(entry), epoch };
  let [version, keyColumns, reached] = [head.version, [] as string[], epoch + 1];
  const chunks: string[] = [];
  for await (const commit of table.log.history(head)) {
    const member = commit.record?.members.find(
      (each) => each.writer === name && each.operation === EPOCH_OPERATION,
    );
    if (!member) continue;
    const stated = member.position;
    if (stated?.generation !== entry.generation) break;
    if (stated.epoch !== reached - 1) continue;
    if (stated.epoch === epoch) {
      [version, keyColumns] = [commit.version, stated.keyColumns];
      position.state = stated.state ?? position.state;
    }
    reached = stated.epoch;
    if (reached > entry.epoch && stated.chunk !== undefined) chunks.unshift(stated.chunk);
    if (reached <= entry.epoch + 1 || entry.phase === "stream") break;
  }
  if (entry.epoch !== epoch && reached > epoch) {
    const detail =
      `the table holds epoch ${epoch} of ${name}, but neither its records nor the log has its state any more; ` +
      "put back the table's _lakegate folder, or drop the writer";
    throw new LakegateError("TABLE_CORRUPT", detail);
  }
  return {
    position: { ...position, chunks: [...position.chunks, ...chunks] },
    receipts: [{ epoch, id: "0-unknown", digest: "", version: String(version) }],
    keyColumns,
  };
}

/**
 * Fences the holder if a rollback, or another engine's restore, has undone the last epoch, and gives whether it did.
 * `head` was read after the record.
 */
export async function fenceIfUndone(writer: Writer, record: WriterRecord, head: Snapshot): Promise<boolean> {
  if (record.receipts.length === 0 || !(await isUndone(writer, record, head))) return false;
  if (writer.table.log.overwrites && (await hasComeBack(writer))) return false;
  writer.table.context.logger.warn(
    { table: writer.table.name, writer: writer.name, epoch: record.position.epoch },
    "the table was turned back past a committed epoch, so its writer is fenced",
  );
  await fenceHolder(writer, head.version, record.fence);
  return true;
}

/** An overwritten epoch is missing only until its repair, which a read waits for. */
async function hasComeBack(writer: Writer): Promise<boolean> {
  const { sequencer } = writer.table;
  await sequencer.newest();
  const record = await writer.read();
  const head = await sequencer.newest();
  if (record && !(await isUndone(writer, record, head))) return true;
  if (sequencer.repair)
    throw new LakegateError("STORAGE_UNAVAILABLE", "an overwritten version is being repaired");
  return false;
}

/** Takes the name from its holder: with `held`, only from the one of that fence. The position and prepared epochs stay. */
export async function fenceHolder(writer: Writer, version: bigint, held?: number): Promise<void> {
  const { before, after } = await writer.update((found) => {
    const record = existing(found, writer.name);
    return record.fence === (held ?? record.fence) ? fenced(record, version) : record;
  });
  await writer.store.discard(before, after);
}

/** What happened before the holder got its fence is not held against it. */
async function isUndone({ table }: Writer, record: WriterRecord, head: Snapshot): Promise<boolean> {
  const committed = BigInt(record.receipts.at(-1)?.version ?? 0);
  const isHolders = record.fencedAt?.epoch !== record.position.epoch;
  if (isHolders && head.appVersion && epochIn(head, record) < record.position.epoch) return true;
  const since = isHolders ? committed : BigInt(record.fencedAt?.version ?? 0);
  if (head.version < since) return head.version < committed;
  if (since >= table.sequencer.timeline.unbrokenSince) return false;
  for await (const { version, restored } of table.log.history(head)) {
    if (version <= since) return version < since && version < committed;
    if (restored && (restored.version ?? -1n) < committed) return true;
  }
  return false;
}

/** Tells writers where their overwritten epochs now are. With no version those are lost, and the writers fenced. */
export async function afterRedo(
  writers: TableWriters,
  members: readonly CommitMember[],
  version: bigint | undefined,
): Promise<void> {
  for (const { operation, writer: name, digest: id } of members) {
    const writer = operation === EPOCH_OPERATION && name !== undefined ? writers.named(name) : undefined;
    const found = await writer?.read();
    if (!writer || !found || found.isDropped) continue;
    if (version === undefined) {
      await fenceHolder(writer, writer.table.head.version);
      continue;
    }
    await writer.update((current) => {
      const record = existing(current, writer.name);
      return {
        ...record,
        receipts: record.receipts.map((each) =>
          each.id === id ? { ...each, version: String(version) } : each,
        ),
      };
    });
  }
}
