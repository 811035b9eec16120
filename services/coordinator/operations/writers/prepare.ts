import { hasReason, LakegateError, present, toLakegateError } from "../../../../lib/errors.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Operation } from "../../engine/operation.ts";
import { nameVersion, readSnapshot } from "../../engine/requests.ts";
import type { Reservation } from "../../engine/reservations.ts";
import { run } from "../../engine/run.ts";
import { type Job, newJob, withJob } from "../../engine/table.ts";
import { Validation } from "../../engine/validation.ts";
import { assertAllowed, definitionConflict, isCompatible } from "../../rules/definition.ts";
import type { Transaction } from "../../rules/transaction.ts";
import { definitionOf, type EpochContent, newPaths, withFormatVersion } from "./content.ts";
import { planEpoch } from "./epoch-operation.ts";
import { outwaitHolds } from "./holds.ts";
import { assertDoublesNoKey } from "./keys.ts";
import { partsNamed } from "./parts.ts";
import type { Epoch, WriterRecord } from "./record.ts";
import { checkedPrepare, holdsChanges, reservationMsOf } from "./requests.ts";
import { preparedWork } from "./reserved-epochs.ts";
import {
  admit,
  type EpochRequest,
  existing,
  repeated,
  withEpoch,
  withoutEpoch,
  withReplayed,
} from "./rules.ts";
import { isPassing, settledFor } from "./settle.ts";
import { type PrepareCall, type Staged, type Staging, stage } from "./stage.ts";
import { writersOf } from "./table-writers.ts";

/** How often Prepare starts over when the table changes under it. */
const MAX_PLANS = 20;

export interface Prepared {
  readonly replayed: boolean;
  readonly epoch: Epoch | "committed";
}

/** An epoch whose files and content are written. */
interface Draft extends Staging, Staged {
  readonly base: Snapshot;
  /** From then on its files and its reservation are the epoch's, and no longer the call's. */
  mayBeRecorded: boolean;
}

export function prepare(given: PrepareCall): Promise<Prepared> {
  const { table, writer, request, upload } = given;
  const wanted = checkedPrepare(request, upload?.hash);
  const readVersion = request.statement.value ? request.statement.value.readVersion : request.readVersion;
  // A resend would otherwise do the work twice, and queue behind its own reservation.
  return writer.preparing.run(wanted.epoch, () =>
    prepareOnce(given, wanted, readVersion).catch(async (thrown: unknown) => {
      const error = toLakegateError(thrown);
      // Whoever takes a writer over removes the files that its last holder was still staging.
      if (error.metadata.missing !== undefined) writer.heldBy(await writer.read(), request.fence);
      if (error.status === "ABORTED")
        table.activity.recordConflict(
          { operation: "prepare", requestId: "", writer: writer.name, readVersion },
          error,
        );
      throw error;
    }),
  );
}

async function prepareOnce(
  given: PrepareCall,
  wanted: EpochRequest,
  readVersion: bigint | undefined,
): Promise<Prepared> {
  const { table, writer, request, call } = given;
  const { reservations } = table.sequencer;
  const settled = () => settledFor(writer, request.fence, call, { mayOverlap: holdsChanges(request) });
  await table.assertNotRedirected();
  let unused: WriterRecord | undefined = await settled();
  const earlier = repeated(unused, wanted);
  if (earlier) return replay(given, earlier);

  await writersOf(table).ready();
  const reservation = reservations.create();
  let draft: Draft | undefined;
  let prepared: Prepared | undefined;
  const keep = async (job: Job): Promise<void> => {
    prepared = await record(job, present(draft, "a draft"), wanted, reservation);
  };
  const plan = async (job: Job, base: Snapshot): Promise<Transaction | undefined> => {
    const found = unused ?? (await settled());
    unused = undefined;
    const twin = repeated(found, wanted);
    prepared = twin && (await replay(given, twin));
    if (twin) return undefined;
    // A record is as good as prepared, so what can be refused is refused before there is one.
    assertFollows(base, readVersion === undefined ? base : await table.sequencer.newest());
    const id = writer.store.newId(request.fence);
    const staging = { ...given, id, record: found, ...admit(found, wanted) };
    job.temporaryFiles.onSweep(async () =>
      draft?.id === id && draft.mayBeRecorded ? undefined : writer.store.remove(id),
    );
    draft = { ...staging, ...(await stage(job, base, staging)), base, mayBeRecorded: false };
    if (!draft.transaction) await keep(job);
    return draft.transaction;
  };
  const job = newJob(table, call.signal);
  // After a restart, an epoch finds the columns that it read through the number of a version.
  const isUnclear = async (snapshot: Snapshot): Promise<boolean> =>
    table.log.past.isAmbiguous?.(snapshot) ||
    !isCompatible(await table.log.past.asCommitted(snapshot), snapshot);
  if (
    request.statement.case &&
    readVersion === undefined &&
    (await isUnclear(await table.sequencer.newest()))
  )
    await nameVersion(job, isUnclear);
  const operation: Operation = {
    base: await readSnapshot(job, readVersion, isUnclear),
    maxPlans: MAX_PLANS,
    plan,
    // What the caller did not tie to a version, or to files of its own, can be done again.
    recovers: (error) =>
      hasReason(error, "FILE_VACUUMED")
        ? request.fragments.length + request.parts.length === 0
        : toLakegateError(error).status === "ABORTED" && readVersion === undefined,
    preparation: {
      durationMs: reservationMsOf(request),
      prepared: () => preparedWork(present(draft, "a draft").content),
      record: keep,
      abandon: () => void (draft?.mayBeRecorded || reservations.release(reservation)),
    },
  };
  await run(job, operation, reservation);
  if (!draft?.mayBeRecorded) reservations.release(reservation);
  return present(prepared, "a prepared epoch");
}

/** Makes the epoch durable, unless the same one is there already. */
async function record(
  job: Job,
  draft: Draft,
  wanted: EpochRequest,
  reservation: Reservation,
): Promise<Prepared> {
  const { table, writer, id, content, transaction, record: earlier } = draft;
  if (transaction && draft.dedupInserts && earlier.keyColumns.length > 0)
    await assertDoublesNoKey(job, transaction, earlier.keyColumns);
  await table.sequencer.vacuumLists.assertUnlisted(newPaths(content));
  await writer.store.write(id, withFormatVersion(content));
  const epoch = toEpoch(draft, wanted);
  const handOver = (): void => {
    draft.mayBeRecorded = true;
    job.temporaryFiles.keepPaths(content.ownPaths);
    if (reservation.kind !== "prepared") return;
    table.sequencer.reservations.prolong(
      reservation,
      (epoch.reservedUntilMs ?? 0) - table.context.environment.now(),
    );
    writersOf(table).reserved.assign(reservation, writer, id);
  };
  const { before, after } = await writer
    .update((current) => recording(draft, current, epoch))
    .catch((error: unknown) => {
      if (isPassing(error)) handOver();
      throw error;
    });
  const twin = before === after ? repeated(after, wanted) : undefined;
  if (twin) return replay(draft, twin);
  handOver();
  await confirmOrTakeBack(draft, epoch);
  await writer.store.discard(before, after);
  return { replayed: false, epoch };
}

function toEpoch({ writer, request, id, content }: Draft, wanted: EpochRequest): Epoch {
  const preparedMs = writer.table.context.environment.now();
  const reservedUntilMs = content.transaction && preparedMs + reservationMsOf(request);
  return {
    ...wanted,
    id,
    state: request.state,
    preparedMs,
    reservedUntilMs,
    evolves: content.alterations && true,
  };
}

function recording(staging: Staging, current: WriterRecord | undefined, epoch: Epoch): WriterRecord {
  const { writer, request } = staging;
  const record = writer.heldBy(current, request.fence);
  if (repeated(record, epoch)) return record;
  const partIds = (each: WriterRecord): string =>
    String(partsNamed(each, epoch.epoch, request.parts).map(({ id }) => id));
  if (
    admit(record, epoch).dedupInserts !== staging.dedupInserts ||
    partIds(record) !== partIds(staging.record)
  ) {
    throw new LakegateError(
      "CONCURRENT_TRANSACTION",
      `an abort has changed what epoch ${epoch.epoch} builds on`,
    );
  }
  return withEpoch(record, epoch);
}

/** The first try may have ended before it had checked what `confirm` does. */
async function replay(given: PrepareCall, epoch: Epoch | "committed"): Promise<Prepared> {
  if (epoch === "committed") return { replayed: true, epoch };
  const { writer, request } = given;
  const content = await writer.store.readEpoch(epoch.id);
  const newest = content && (await confirm(given, content));
  if (newest) assertAllowed(newest, false);
  if (newest && (content.transaction || content.definition !== definitionOf(newest))) {
    const stated = { members: [], updates: [], requirements: [] };
    await assertCrossesNoChange(given, (job) => planEpoch(job, newest, content, stated));
  }
  const { after } = await writer.update((found) => withReplayed(writer.heldBy(found, request.fence), epoch));
  const still = repeated(after, epoch);
  if (still) return { replayed: true, epoch: still };
  throw new LakegateError(
    "OUTCOME_UNKNOWN",
    `an earlier try has taken epoch ${epoch.epoch} back; send it again`,
  );
}

/** Vacuum, alter, restore, redirect, drop and a transaction across tables each see the durable record, or are seen here. */
async function confirm({ table, call, assertNamed }: PrepareCall, content: EpochContent): Promise<Snapshot> {
  await outwaitHolds(table, call.signal);
  // An alteration whose outcome is unknown has given up its hold, and may yet land.
  if (!table.sequencer.isSettled) await table.sequencer.betweenRounds(async () => {});
  await assertNamed();
  await table.sequencer.vacuumLists.assertUnlisted(newPaths(content));
  return table.sequencer.outwaitLock(call.signal);
}

/** An epoch that read rows cannot commit across a change of definition, even one that has been undone. */
function assertCrossesNoChange(
  { table, call }: PrepareCall,
  plan: (job: Job) => Promise<Transaction>,
): Promise<void> {
  return withJob(table, call.signal, async (job) => new Validation(job, await plan(job)).screenNew());
}

/** A transaction across tables may have run on another coordinator, before there was a record to see. */
function assertStillValid({ table, call }: PrepareCall, transaction: Transaction): Promise<void> {
  return withJob(table, call.signal, async (job) => {
    const validation = new Validation(job, transaction);
    await validation.screenNew();
    if (validation.suspects.some(({ winner }) => winner.record?.members.some(({ partOf }) => partOf)))
      await validation.judgeSuspects();
  });
}

function assertFollows(base: Snapshot, newest: Snapshot): void {
  assertAllowed(newest, false);
  if (!isCompatible(base, newest)) throw definitionConflict(base, newest);
}

/** A Prepare that is cut short here can leave an epoch that its commit refuses. Only one that succeeded is a promise. */
async function confirmOrTakeBack(draft: Draft, epoch: Epoch): Promise<void> {
  const { writer, base, content, transaction } = draft;
  try {
    assertFollows(base, await confirm(draft, content));
    if (transaction)
      await assertStillValid(draft, { ...transaction, followsCompatible: !content.alterations });
  } catch (error) {
    if (isPassing(error)) throw error;
    const { before, after } = await writer.update((found) => {
      const record = existing(found, writer.name);
      // A later holder has been told of the epoch, and decides on it.
      return BigInt(record.fence) === draft.request.fence ? withoutEpoch(record, epoch) : record;
    });
    await writer.store.discard(before, after);
    throw error;
  }
}
