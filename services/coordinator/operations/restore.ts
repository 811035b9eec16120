import { sumBy } from "../../../lib/collections.ts";
import { LakegateError } from "../../../lib/errors.ts";
import type { RestoreRequest, RestoreResponse } from "../../../lib/gen/lakegate/v1/maintenance_pb.ts";
import { confine } from "../../../lib/storage/location.ts";
import { callForEach } from "../../../lib/storage/parallel.ts";
import { type DataFile, type FileChange, liveRowCount } from "../../../lib/table/file.ts";
import { expectedSizesOf } from "../../../lib/table/file-presence.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Call } from "../engine/context.ts";
import { serveWrite } from "../engine/requests.ts";
import { run } from "../engine/run.ts";
import type { Job } from "../engine/table.ts";
import { fileVacuumed } from "../engine/vacuum-lists.ts";
import { assertAllowed } from "../rules/definition.ts";
import { type Transaction, transactionOn } from "../rules/transaction.ts";
import { changesBetween, pathsOf } from "../rules/updates.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { digestOf } from "./digest.ts";
import {
  assertNonePrepared,
  excludePreparedEpochs,
  fenceCrossedWriters,
  writersCrossed,
} from "./writers/protection.ts";

type Reply = Omit<RestoreResponse, "$typeName">;
type Reading = Pick<Job, "table" | "signal">;

const RESTORING = "restoring the table";

export async function restore(table: OpenTable, request: RestoreRequest, call: Call): Promise<Reply> {
  assertNamesVersion(request);
  let restoredVersion: bigint | undefined;
  const { version, replayed, step } = await serveWrite(table, request, call, {
    operation: "restore",
    digest: () => digestOf(request),
    async run(job, member) {
      const target = await targetOf(table, request);
      restoredVersion = target.version;
      const plan = async (inner: Job, base: Snapshot): Promise<Transaction> => {
        await checkedChanges(inner, base, target);
        await excludePreparedEpochs(inner, RESTORING);
        await fenceCrossedWriters(table, target, request.force);
        return transactionOn(base, {
          label: "restore",
          updates: [{ kind: "restore", target }],
          members: [member],
        });
      };
      return run(job, { plan });
    },
  });
  return {
    version,
    replayed,
    ...countsOf(step?.commit.changes ?? []),
    writersFenced: [],
    ...(!replayed && restoredVersion !== undefined && { restoredVersion }),
  };
}

/** Refuses what the restore would refuse, and writes nothing. */
export async function rehearseRestore(
  table: OpenTable,
  request: RestoreRequest,
  { signal }: Call,
): Promise<Reply> {
  assertNamesVersion(request);
  const target = await targetOf(table, request);
  const { head } = table;
  const changes = await checkedChanges({ table, signal }, head, target);
  await assertNonePrepared(table, RESTORING);
  const crossed = await writersCrossed(table, target, request.force);
  return {
    version: head.version,
    replayed: false,
    restoredVersion: target.version,
    ...countsOf(changes),
    writersFenced: crossed.names,
    rowsBefore: rowsOf(head),
    rowsAfter: rowsOf(target),
  };
}

function assertNamesVersion({ version, timestamp }: RestoreRequest): void {
  if (version === undefined && !timestamp)
    throw new LakegateError("BAD_REQUEST", "give the version or the timestamp to restore");
}

async function targetOf(table: OpenTable, request: RestoreRequest): Promise<Snapshot> {
  const found = await table.snapshotFor(request);
  // Another engine may have changed the newest version's columns since it was committed.
  return request.timestamp ? found : table.log.past.asCommitted(found);
}

async function checkedChanges(job: Reading, base: Snapshot, target: Snapshot): Promise<FileChange[]> {
  const changes = changesBetween(base, target);
  assertAllowed(
    base,
    changes.some(({ before }) => before),
  );
  await assertFilesExist(
    job,
    changes.flatMap(({ after }) => after ?? []),
  );
  return changes;
}

function countsOf(changes: readonly FileChange[]): Pick<Reply, "filesRestored" | "filesRemoved"> {
  const restored = changes.filter(({ after }) => after).length;
  return { filesRestored: BigInt(restored), filesRemoved: BigInt(changes.length - restored) };
}

function rowsOf({ files }: Snapshot): bigint | undefined {
  const rows = sumBy(files.values(), (file) => liveRowCount(file) ?? Number.NaN);
  return Number.isNaN(rows) ? undefined : BigInt(rows);
}

/** Another engine's vacuum leaves no list, and ours are dropped in time. */
async function assertFilesExist({ table, signal }: Reading, files: readonly DataFile[]): Promise<void> {
  const { storage } = table.context;
  await table.sequencer.vacuumLists.assertUnlisted(files.flatMap(pathsOf));
  await callForEach(expectedSizesOf(files), signal, async ([path, { least, most }]) => {
    const { location } = await confine(storage, table.location, path);
    const found = await storage.stat(location);
    if (!found) throw fileVacuumed(path, "no longer exists, so that version cannot come back");
    if (found.sizeBytes < least || found.sizeBytes > most) {
      const detail = `${path} has ${found.sizeBytes} bytes instead of ${least}, so that version cannot come back`;
      throw new LakegateError("BAD_FILE", detail, { metadata: { file: path } });
    }
  });
}
