import { LakegateError } from "../../../../lib/errors.ts";
import type { TableState } from "../../../../lib/iceberg/catalog/catalog.ts";
import type { IcebergLog } from "../../../../lib/iceberg/log/log.ts";
import { asIceberg } from "../../../../lib/iceberg/snapshot/snapshot.ts";
import { isOnlyWrite, versionRolledBackTo } from "../../../../lib/iceberg/update/movement.ts";
import type { CommitRequest } from "../../../../lib/iceberg/update/request.ts";
import { assertPresent } from "../../../../lib/table/file-presence.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { counted, nameVersion } from "../../engine/requests.ts";
import { run } from "../../engine/run.ts";
import { type Job, newJob } from "../../engine/table.ts";
import { assertRollbackKeepsEpochs, excludePreparedEpochs } from "../../operations/writers/protection.ts";
import { isCompatible } from "../../rules/definition.ts";
import { type Transaction, transactionOn } from "../../rules/transaction.ts";
import type { Borrowers } from "../../tables/borrowers.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Caller } from "../auth/caller.ts";
import { checkPropertyChange } from "./client-rules.ts";

/** A client's commit is made for one state of the table, so each that another commit overtakes is read again. */
const MAX_PLANS = 20;

/** A client's commit to one table. */
export interface Change {
  readonly table: OpenTable;
  readonly log: IcebergLog;
  readonly request: CommitRequest;
}

/** Undefined if there is nothing to do. */
export async function planChange(
  job: Job,
  base: Snapshot,
  { table, log, request }: Change,
  caller: Caller,
  borrowers: Borrowers,
): Promise<Transaction | undefined> {
  const planned = await log.planUpdates(base, request);
  if (!planned) return undefined;
  const { after, changes, files } = planned;
  const [from, to] = [asIceberg(base).state.metadata, after.state.metadata];
  if (!isOnlyWrite(from, to)) caller.require("admin", table.name);
  checkPropertyChange(from.properties, to.properties);
  const kept = versionRolledBackTo(from, to, "main");
  if (kept !== undefined) await assertRollbackKeepsEpochs(table, kept);
  if (!isCompatible(base, after)) await excludePreparedEpochs(job, "altering the table");
  const paths = files.map(({ path }) => path);
  if (paths.length > 0) await table.sequencer.vacuumLists.assertUnlisted(paths);
  await assertPresent(table.context.storage, table.location, files);
  await borrowers.note(table.entry, paths);
  return transactionOn(base, {
    definition: after,
    updates: [{ kind: "catalog", request: planned.request, changes, files }],
    requirements: [{ kind: "head", snapshot: base }],
  });
}

export async function commitRequest(
  change: Change,
  caller: Caller,
  borrowers: Borrowers,
): Promise<TableState> {
  const { table, log } = change;
  const plan = (job: Job, base: Snapshot) => planChange(job, base, change, caller, borrowers);
  // Once it is sent, a commit goes on without its client, which asks again under its idempotency key.
  const job = newJob(table, new AbortController().signal);
  const commit = async () => ({ ...(await run(job, { plan, maxPlans: MAX_PLANS })), replayed: false });
  const outcome = await counted(
    table,
    { requestId: "", writer: "", principal: caller.principal },
    "rest",
    commit,
  ).catch((error: LakegateError) => {
    // A conflict tells the client to delete its files, while an earlier try of this commit may yet land.
    throw error.metadata.stage === "plan" ? new LakegateError("STORAGE_UNAVAILABLE", error.detail) : error;
  });
  const state = (outcome.state as TableState | undefined) ?? asIceberg(table.head).state;
  // It has landed, and nothing may make the client think otherwise. The next transaction would do this too.
  const named =
    outcome.state && table.head.version > 0n && log.past.isAmbiguous(table.head)
      ? await nameVersion(job).catch(() => undefined)
      : undefined;
  return named || state.metadataLocation === undefined ? log.state().catch(() => state) : state;
}
