import { toLakegateError } from "../../../../lib/errors.ts";
import type { TableState } from "../../../../lib/iceberg/catalog/catalog.ts";
import type { Admission, IcebergLog } from "../../../../lib/iceberg/log/log.ts";
import type { CommitRequest } from "../../../../lib/iceberg/update/request.ts";
import { assertPresent } from "../../../../lib/table/file-presence.ts";
import { assertNotVacuumed } from "../../lifecycle/vacuum-lists.ts";
import type { Borrowers } from "../../tables/borrowers.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { assertRollbackKeepsEpochs, withoutPreparedEpochs } from "../../writers/protection.ts";
import type { Caller } from "../auth/caller.ts";
import { checkPropertyChange, isOnlyWrite } from "./client-rules.ts";
import { versionRolledBackTo } from "./movement.ts";

/** A prepared epoch's files were written for the definition that these would change. */
const REDEFINING = ["set-current-schema", "set-default-spec", "upgrade-format-version"];

export async function commitRequest(
  table: OpenTable,
  log: IcebergLog,
  request: CommitRequest,
  caller: Caller,
  borrowers: Borrowers,
): Promise<TableState> {
  const commit = () => commitInTurn(table, log, request, caller, borrowers);
  const count = (outcome: string) => table.context.metrics.commits.inc({ table: table.label, outcome });
  const redefines = request.updates.some(({ action }) => REDEFINING.includes(action));
  try {
    const state = await (redefines ? withoutPreparedEpochs(table, "altering the table", commit) : commit());
    count("committed");
    return state;
  } catch (error) {
    const { status, reason } = toLakegateError(error);
    count(status === "ABORTED" ? "conflict" : reason === "OUTCOME_UNKNOWN" ? "unknown" : "failed");
    throw error;
  }
}

/** Commits between two of the sequencer's rounds, so that every transaction after it finds it as a winner. */
async function commitInTurn(
  table: OpenTable,
  log: IcebergLog,
  request: CommitRequest,
  caller: Caller,
  borrowers: Borrowers,
): Promise<TableState> {
  const { logger } = table.context;

  // Once it has landed, nothing may make the client think otherwise.
  const warn = (error: unknown) =>
    logger.warn({ err: error, table: table.name }, "upkeep after a REST commit failed");
  const state = await table.sequencer.takeTurn(async (publisher) => {
    const admit: Admission = async (before, after, files) => {
      if (!isOnlyWrite(before, after)) caller.require("admin", table.name);
      checkPropertyChange(before.properties, after.properties);
      const kept = versionRolledBackTo(before, after, "main");
      if (kept !== undefined) await publisher.catchUp().then(() => assertRollbackKeepsEpochs(table, kept));
      if (files.length === 0) return;
      const paths = files.map(({ path }) => path);
      await assertNotVacuumed(table, paths);
      await assertPresent(table.context.storage, table.location, files);
      await borrowers.note(table.entry, paths);
    };
    const committed = await log.commitUpdates(request, admit);
    await publisher.catchUp().catch(warn);
    return committed;
  });
  await log.maintain(table.head).catch(warn);
  return state.metadataLocation === undefined ? log.state().catch(() => state) : state;
}
