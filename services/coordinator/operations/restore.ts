import { LakegateError } from "../../../lib/errors.ts";
import type { RestoreRequest, RestoreResponse } from "../../../lib/gen/lakegate/v1/maintenance_pb.ts";
import { confine } from "../../../lib/storage/location.ts";
import { callForEach } from "../../../lib/storage/parallel.ts";
import type { DataFile } from "../../../lib/table/file.ts";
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
import { excludePreparedEpochs, fenceCrossedWriters } from "./writers/protection.ts";

type Reply = Omit<RestoreResponse, "$typeName">;

export async function restore(table: OpenTable, request: RestoreRequest, call: Call): Promise<Reply> {
  if (request.version === undefined && !request.timestamp) {
    throw new LakegateError("BAD_REQUEST", "give the version or the timestamp to restore");
  }
  let restoredVersion: bigint | undefined;
  const { version, replayed, step } = await serveWrite(table, request, call, {
    operation: "restore",
    digest: () => digestOf(request),
    async run(job, member) {
      const found = await table.snapshotFor(request);
      // Another engine may have changed the newest version's columns since it was committed.
      const target = request.timestamp ? found : await table.log.past.asCommitted(found);
      restoredVersion = target.version;
      const plan = async (inner: Job, base: Snapshot): Promise<Transaction> => {
        const changes = changesBetween(base, target);
        const removesRows = changes.some(({ before }) => before);
        const restored = changes.flatMap(({ after }) => after ?? []);
        assertAllowed(base, removesRows);
        await assertFilesExist(inner, restored);
        await excludePreparedEpochs(inner, "restoring the table");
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
  const changes = step?.commit.changes ?? [];
  const restored = changes.filter(({ after }) => after).length;
  const counts = { filesRestored: BigInt(restored), filesRemoved: BigInt(changes.length - restored) };
  return {
    version,
    replayed,
    ...counts,
    ...(!replayed && restoredVersion !== undefined && { restoredVersion }),
  };
}

/** Another engine's vacuum leaves no list, and ours are dropped in time. */
async function assertFilesExist({ table, signal }: Job, files: readonly DataFile[]): Promise<void> {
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
