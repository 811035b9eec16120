import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError, present, unsupported } from "../../../lib/errors.ts";
import type { PreviewRequest, TransactionService } from "../../../lib/gen/lakegate/v1/transaction_pb.ts";
import type { Call } from "../engine/context.ts";
import { type Job, newJob } from "../engine/table.ts";
import type { Catalog } from "../operations/catalog.ts";
import { firstEntries, openScript, sweep, transact } from "../operations/transactions/transact.ts";
import { versionsOf } from "../operations/transactions/versions.ts";
import type { OpenTable } from "../tables/open-table.ts";
import type { Handlers, Rpc } from "./handlers.ts";
import { scanSnapshot } from "./scans.ts";

export function transactionService(catalog: Catalog): Handlers<typeof TransactionService> {
  return {
    async transact(request, call) {
      const { replayed, tables } = await transact(catalog, request, call);
      return {
        replayed,
        tables: tables.map(({ table, version, rowsInserted, rowsUpdated, rowsDeleted }) => ({
          table,
          version,
          rowsInserted: BigInt(rowsInserted),
          rowsUpdated: BigInt(rowsUpdated),
          rowsDeleted: BigInt(rowsDeleted),
        })),
      };
    },
    async getVersions({ tables: names }) {
      if (names.length === 0) throw new LakegateError("BAD_REQUEST", "the request names no table");
      assertWithin(names.length, LIMITS.versionTables, "tables");
      return catalog.tables.useAll(
        names.map((table) => ({ table })),
        async (tables) => {
          const versions = await versionsOf(tables);
          return {
            tables: tables.map(({ name, head }, index) => ({
              table: name,
              tableId: head.tableId,
              version: versions[index],
            })),
          };
        },
      );
    },
    async *preview(request, call) {
      // Steps write files, so the guard has asked for `write`.
      (call as Partial<Rpc>).caller?.require("read", request.table);
      const entries = firstEntries(request.tables);
      if (!entries.some(({ table }) => table === request.table))
        throw new LakegateError("BAD_REQUEST", "the table to scan is not among the transaction's");
      yield* catalog.tables.streamAll(entries, (tables) => preview(catalog, tables, request, call));
    },
  };
}

async function* preview(
  catalog: Catalog,
  tables: readonly OpenTable[],
  request: PreviewRequest,
  call: Call,
): AsyncIterable<{ parquet: Uint8Array }> {
  const jobs = tables.map((table): Job => ({ ...newJob(table, call.signal), deferred: [] }));
  try {
    const script = await openScript(catalog, tables, jobs, request.tables);
    const drafts = await script.draft(await script.placesOf(jobs));
    // A caller could store what it saw, and the commit would give the rows other values.
    if (jobs.some(({ deferred }) => deferred?.length))
      throw unsupported(
        "identityColumns",
        "get their values at the commit, so a transaction cannot be read after a step that generates any; pass them on with fromTable",
      );
    const draft = present(
      drafts.find(({ job }) => job.table.name === request.table),
      "a draft",
    );
    for await (const parquet of scanSnapshot(draft.job.table, await draft.view(), request, call))
      yield { parquet };
  } finally {
    await sweep(jobs);
  }
}
