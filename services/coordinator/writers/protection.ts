import { LakegateError } from "../../../lib/errors.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { neededPaths } from "./content.ts";
import { idsOf } from "./epoch-store.ts";
import { takeHold } from "./holds.ts";
import { epochIn } from "./property.ts";
import type { WriterRecord } from "./record.ts";
import { existing, fenced, writerPrepared } from "./rules.ts";
import { writersOf } from "./table-writers.ts";
import type { Writer } from "./writer.ts";

// What vacuum, restore, alter, redirect and drop owe to a table's writers. None of these calls may be made from
// inside the sequencer.

/** The paths that prepared epochs and their parts need, read from storage. One stays until a version holds it. */
export async function preparedPaths(table: OpenTable): Promise<Set<string>> {
  const paths = new Set<string>();
  for (const { writer, record } of await writersOf(table).all()) await collectPaths(writer, record, paths);
  return paths;
}

async function collectPaths(writer: Writer, record: WriterRecord, paths: Set<string>): Promise<void> {
  const missing = [];
  for (const { id } of record.prepared) {
    const content = await writer.store.readEpoch(id);
    if (!content) missing.push(id);
    else for (const path of neededPaths(content)) paths.add(path);
  }
  for (const { id } of record.parts) {
    const part = await writer.store.readPart(id);
    if (!part) missing.push(id);
    else for (const path of part.paths) paths.add(path);
  }
  // A part that has gone meanwhile may have become part of an epoch.
  const newer = missing.length > 0 ? await writer.read() : undefined;
  if (!newer) return;
  if (missing.some((id) => idsOf(newer).has(id))) {
    throw new LakegateError(
      "TABLE_CORRUPT",
      `the content of an epoch of ${writer.name} is missing; abort the epoch`,
    );
  }
  await collectPaths(writer, newer, paths);
}

/**
 * Runs `work`, or throws `WRITER_PREPARED` if an epoch is prepared or decided. A Prepare that comes meanwhile is
 * answered only afterwards, and by what the table is then. `what` starts the message: "dropping the table".
 */
export async function withoutPreparedEpochs<Result>(
  table: OpenTable,
  what: string,
  work: () => Promise<Result>,
): Promise<Result> {
  const writers = writersOf(table);
  const release = await takeHold(table, what).catch(async (error: unknown) => {
    // A table in storage that Lakegate may only read has no writers, and can still be dropped.
    if ((await writers.all()).length > 0) throw error;
  });
  try {
    const all = await writers.all();
    const head = all.some(({ record }) => record.decision) ? await table.sequencer.newest() : table.head;
    for (const { record } of all) {
      const prepared = record.prepared.filter(({ epoch }) => epoch > epochIn(head, record));
      if (prepared.length > 0) throw writerPrepared({ ...record, prepared }, what);
    }
    return await work();
  } finally {
    await release?.();
  }
}

/**
 * Before a restore to `target`: refuses to undo a committed epoch, or with `force` fences its writer. The writer's
 * position stays. Call it inside `withoutPreparedEpochs`.
 */
export async function fenceCrossedWriters(table: OpenTable, target: Snapshot, force: boolean): Promise<void> {
  const all = await writersOf(table).all();
  const head = all.length > 0 ? await table.sequencer.newest() : table.head;
  for (const { writer, record } of all) {
    const epoch = Math.max(record.position.epoch, epochIn(head, record));
    const receipt = record.receipts.find((each) => each.epoch === epoch);
    if (epoch === 0 || (receipt && BigInt(receipt.version) <= target.version)) continue;
    if (!force) {
      const detail =
        `restoring version ${target.version} would undo epoch ${epoch} of the writer ${writer.name}, ` +
        "which will not be sent again; with force, it does so and fences the writer";
      throw new LakegateError("INVALID_TRANSITION", detail, { metadata: { writer: writer.name } });
    }
    const { before, after } = await writer.update((current) => fenced(existing(current, writer.name)));
    await writer.store.discard(before, after);
  }
}
