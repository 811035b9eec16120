import { LakegateError } from "../../../../lib/errors.ts";
import type { Alteration } from "../../../../lib/table/alteration.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Job, Table } from "../../engine/table.ts";
import { definitionConflict, isCompatible, sparesFiles } from "../../rules/definition.ts";
import { entriesOf, epochIn } from "../../rules/writer-property.ts";
import { neededPaths } from "./content.ts";
import { clash } from "./growth.ts";
import { takeHold } from "./holds.ts";
import type { WriterRecord } from "./record.ts";
import { fenceHolder } from "./recovery.ts";
import { writerPrepared } from "./rules.ts";
import { writersOf } from "./table-writers.ts";
import type { Writer } from "./writer.ts";

// What vacuum, restore, alter, redirect and drop owe to a table's writers.

/** The paths that prepared epochs and their parts need, read from storage. One stays until a version holds it. */
export async function preparedPaths(table: Table): Promise<Set<string>> {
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
  // What the same record names and storage lacks is lost, and can never commit.
  if (newer.nonce !== record.nonce) await collectPaths(writer, newer, paths);
}

/**
 * Throws `WRITER_PREPARED` if an epoch is prepared or decided. A Prepare that comes before the job has ended is
 * answered only afterwards, and by what the table is then. `what` starts the message: "dropping the table".
 */
export async function excludePreparedEpochs(
  { table, temporaryFiles }: Job,
  what: string,
  { mayBeReadOnly = false, ...which }: Exclusion & { mayBeReadOnly?: boolean } = {},
): Promise<void> {
  const writers = writersOf(table);
  const release = await takeHold(table, what).catch(async (error: unknown) => {
    // A table in storage that Lakegate may only read has no writers, and can still be dropped.
    if (!mayBeReadOnly || (await writers.all()).length > 0) throw error;
  });
  if (release) temporaryFiles.onSweep(release);
  await assertNonePrepared(table, what, which);
}

interface Exclusion {
  readonly onlyReading?: boolean;
  readonly exceptId?: string;
}

/** The same as of now, for a dry run: it keeps no Prepare waiting. */
export async function assertNonePrepared(
  table: Table,
  what: string,
  { onlyReading = false, exceptId = "" }: Exclusion = {},
): Promise<void> {
  const all = await writersOf(table).all();
  const head = all.some(({ record }) => record.decision) ? await table.sequencer.newest() : table.head;
  for (const { record } of all) {
    const prepared = record.prepared.filter(
      ({ id, epoch, reservedUntilMs }) =>
        id !== exceptId && epoch > epochIn(head, record) && (!onlyReading || reservedUntilMs !== undefined),
    );
    if (prepared.length > 0) throw writerPrepared({ ...record, prepared }, what);
  }
}

/** `base` as the alterations would make it. Only those that could harm a prepared epoch must wait for it. */
export async function alteredSafely(
  job: Job,
  base: Snapshot,
  alterations: readonly Alteration[],
  what: string,
): Promise<Snapshot> {
  const altered = job.table.log.altered(base, alterations);
  if (!isCompatible(base, altered))
    await excludePreparedEpochs(job, what, { onlyReading: sparesFiles(base, altered) });
  if (definitionConflict(base, altered)) await assertSparesNewColumns(job.table, alterations, what);
  return altered;
}

/**
 * Throws `WRITER_PREPARED` if a prepared epoch adds one of the same columns with another type, or has written files
 * for its new columns, which then fit no other definition. With `hasFiles`, that holds of these alterations too.
 */
export async function assertSparesNewColumns(
  table: Table,
  alterations: readonly Alteration[],
  what: string,
  { hasFiles = false } = {},
): Promise<void> {
  for (const { writer, record } of await writersOf(table).all()) {
    for (const epoch of record.prepared) {
      if (!epoch.evolves || epoch.epoch <= epochIn(table.head, record)) continue;
      const content = await writer.store.readEpoch(epoch.id);
      if (content && (hasFiles || content.transaction || clash(content.alterations ?? [], alterations)))
        throw writerPrepared({ ...record, prepared: [epoch] }, what);
    }
  }
}

/**
 * Before a restore to `target`: refuses to undo a committed epoch, or with `force` fences its writer. The writer's
 * position stays. Call it after `excludePreparedEpochs`.
 */
export async function fenceCrossedWriters(table: Table, target: Snapshot, force: boolean): Promise<void> {
  const { writers, head } = await writersCrossed(table, target, force);
  for (const writer of writers) await fenceHolder(writer, head.version);
}

/** Those whom a restore to `target` would fence. `names` has those whose records are lost, too. */
export async function writersCrossed(
  table: Table,
  target: Snapshot,
  force: boolean,
): Promise<{ names: string[]; writers: Writer[]; head: Snapshot }> {
  const all = await writersOf(table).all();
  const head = await table.sequencer.newest();
  const crossed = crossedBy(target.version, all, head);
  if (!force)
    assertNoneCrossed(
      crossed,
      `restoring version ${target.version}`,
      "with force, it does so and fences the writer",
    );
  const names = crossed.map(({ name }) => name);
  return { names, writers: all.flatMap(({ writer }) => (names.includes(writer.name) ? writer : [])), head };
}

/** Refuses a rollback to `version` that would undo a committed epoch. */
export async function assertRollbackKeepsEpochs(table: Table, version: bigint): Promise<void> {
  const crossed = crossedBy(version, await writersOf(table).all(), table.head);
  assertNoneCrossed(
    crossed,
    `rolling back to version ${version}`,
    "a forced restore does so and fences the writer",
  );
}

interface Crossed {
  readonly name: string;
  readonly epoch: number;
}

/** The writers whose last epoch is not known to be in `version`. */
function crossedBy(version: bigint, all: readonly { record: WriterRecord }[], head: Snapshot): Crossed[] {
  const recorded = all.flatMap(({ record }) => {
    const epoch = Math.max(record.position.epoch, epochIn(head, record));
    const receipt = record.receipts.find((each) => each.epoch === epoch);
    return epoch === 0 || (receipt && BigInt(receipt.version) <= version) ? [] : { name: record.name, epoch };
  });
  const lost = entriesOf(head).filter(
    ({ name }) => version < head.version && !all.some(({ record }) => record.name === name),
  );
  return [...recorded, ...lost.map((entry) => ({ name: entry.name, epoch: epochIn(head, entry) }))];
}

function assertNoneCrossed([first]: readonly Crossed[], what: string, remedy: string): void {
  if (!first) return;
  const detail = `${what} would undo epoch ${first.epoch} of the writer ${first.name}, which will not be sent again; ${remedy}`;
  throw new LakegateError("INVALID_TRANSITION", detail, { metadata: { writer: first.name } });
}
