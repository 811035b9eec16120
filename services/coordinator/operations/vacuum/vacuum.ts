import type { Duration } from "@bufbuild/protobuf/wkt";
import { sumBy } from "../../../../lib/collections.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import type { VacuumRequest, VacuumResponse } from "../../../../lib/gen/lakegate/v1/maintenance_pb.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { callForEach } from "../../../../lib/storage/parallel.ts";
import type { ObjectInfo } from "../../../../lib/storage/storage.ts";
import type { ExpiryOptions } from "../../../../lib/table/format.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import { announcement } from "../../engine/operation.ts";
import { run } from "../../engine/run.ts";
import { type Job, newJob } from "../../engine/table.ts";
import { isEmptyList, isListedIn, VACUUM_OPERATION } from "../../engine/vacuum-lists.ts";
import { assertAllowed } from "../../rules/definition.ts";
import { type Transaction, transactionOn } from "../../rules/transaction.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";
import { verifyAcknowledged } from "../overwrites/watch.ts";
import { sweepStaging } from "./staging.ts";
import { collectableFiles, unneededOf } from "./unused-files.ts";

const HOUR_MS = 3_600_000;
/** Each coordinator that writes the table holds the list in memory. */
export const MAX_FILES_PER_VACUUM = 500_000;
const MAX_PATHS_IN_REPLY = 10_000;
/** A list outlives its files by this much, for the transactions that saw them before they went. */
const LIST_LIFETIME_MS = 24 * HOUR_MS;

/** `onListed` hears of all that the table's folder holds. */
export async function vacuum(
  catalog: Catalog,
  table: OpenTable,
  request: VacuumRequest,
  call: Call,
  onListed?: (objects: ObjectInfo[]) => void,
): Promise<Omit<VacuumResponse, "$typeName">> {
  const { context, sequencer } = table;
  const { dryRun } = request;
  await verifyAcknowledged(table);
  const head = await sequencer.newest();
  assertVacuumable(head);
  const sinceMs = context.environment.now() - retentionOf(table.log.retention.durationMs(head), request);
  const files = await collectableFiles(catalog, table, head, call.signal, onListed);
  const old = files.filter(({ modifiedMs }) => modifiedMs <= sinceMs);
  const unused = await unneededOf(table, old, sinceMs, call.signal);
  const listed = unused.slice(0, MAX_FILES_PER_VACUUM);
  const deleted = dryRun || listed.length === 0 ? listed : await deleteListed(table, listed, sinceMs, call);
  if (!dryRun) {
    const gone = new Set(deleted);
    await dropOldLists(
      table,
      files.filter((file) => !gone.has(file)),
    );
    // The request ids in the history that is about to go must be in the journal first.
    await table.ledger.flush();
  }
  const versionsExpired = await table.log.retention.expire(await sequencer.newest(), sinceMs, {
    dryRun,
    commit: committerOf(table, call.signal),
  });
  return {
    version: (await sequencer.newest()).version,
    filesDeleted: BigInt(deleted.length),
    bytesDeleted: BigInt(sumBy(deleted, (file) => file.sizeBytes)),
    paths: deleted.slice(0, MAX_PATHS_IN_REPLY).map(({ name }) => name),
    versionsExpired: BigInt(versionsExpired),
    stagingFilesDeleted: BigInt(await sweepStaging(context, dryRun, call.signal)),
    filesLeft: BigInt(unused.length - listed.length),
  };
}

/**
 * Once the list is announced, no commit can bring in a listed file. So whatever is still unneeded when the
 * table is read again stays unneeded, however long the deleting takes.
 */
export async function deleteListed(
  table: OpenTable,
  listed: readonly ObjectInfo[],
  sinceMs: number,
  { signal, principal, report }: Call,
): Promise<ObjectInfo[]> {
  const lists = table.sequencer.vacuumLists;
  const list = await lists.add(listed.map(({ name }) => name));
  const plan = (_job: Job, head: Snapshot): Transaction => {
    assertVacuumable(head);
    return transactionOn(head, { label: "vacuum", members: [{ operation: VACUUM_OPERATION, principal }] });
  };
  let unneeded: ObjectInfo[];
  try {
    await run(newJob(table, signal), { plan, isBlind: true });
    unneeded = await unneededOf(table, listed, sinceMs, signal);
    await lists.assertWhole(list);
    if (unneeded.length < listed.length)
      await lists.narrow(
        list,
        unneeded.map(({ name }) => name),
      );
  } catch (error) {
    // Nothing is deleted, and the list may name files that an epoch has been prepared with since.
    await lists.narrow(list, []).catch(() => {});
    throw error;
  }
  let done = 0;
  await callForEach(unneeded, signal, async ({ name }) => {
    await table.context.storage.delete(joinLocation(table.location, name));
    report?.({ done: ++done, total: unneeded.length, unit: "files deleted" });
  });
  return unneeded;
}

/** A list stays while it names a file that exists, since the vacuum that wrote it may only have stalled. */
async function dropOldLists(table: OpenTable, remaining: readonly ObjectInfo[]): Promise<void> {
  const lists = table.sequencer.vacuumLists;
  for (const list of await lists.read()) {
    const isOld = list.modifiedMs < table.context.environment.now() - LIST_LIFETIME_MS;
    if (isEmptyList(list) || (isOld && !remaining.some((file) => isListedIn(list, file.name))))
      await lists.narrow(list.name, []);
  }
}

/** For a format whose expiry is a commit. */
export function committerOf(table: OpenTable, signal: AbortSignal): ExpiryOptions["commit"] {
  return async (request) => {
    const updates = [{ kind: "catalog", request, changes: [], files: [] }] as const;
    return (await run(newJob(table, signal), announcement({ updates }))).state;
  };
}

export function assertVacuumable(head: Snapshot): void {
  if (head.redirect) {
    const { state, destination } = head.redirect;
    throw new LakegateError(
      state === "ready" ? "TABLE_REDIRECTED" : "REDIRECT_IN_PROGRESS",
      `the table cannot be vacuumed while it has a redirect to ${destination}`,
      { metadata: { destination } },
    );
  }
  assertAllowed(head, false);
}

function retentionOf(ownMs: number, { retention, force }: VacuumRequest): number {
  if (!retention) return ownMs;
  const wantedMs = toMilliseconds(retention);
  if (wantedMs < 0) throw new LakegateError("BAD_REQUEST", "the retention is negative");
  if (wantedMs >= ownMs || force) return wantedMs;
  const hours = (ms: number): string => `${Number((ms / HOUR_MS).toFixed(3))} hours`;
  throw new LakegateError(
    "BAD_REQUEST",
    `a retention of ${hours(wantedMs)} is under the table's own ${hours(ownMs)}, and could delete files that ` +
      "readers and other engines' writers are still using; set force to allow it",
  );
}

function toMilliseconds({ seconds, nanos }: Duration): number {
  return Number(seconds) * 1000 + Math.floor(nanos / 1e6);
}
