import { OneAtATime } from "../../../../lib/deferred.ts";
import { hasReason, LakegateError, toLakegateError } from "../../../../lib/errors.ts";
import type { EraseRequest } from "../../../../lib/gen/lakegate/v1/maintenance_pb.ts";
import type { Call } from "../../engine/context.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";
import { type Erased, erase, newSearch, rehearse } from "./erase.ts";
import type { Surroundings } from "./leftovers.ts";
import { type ErasureRecord, ErasureRecords } from "./records.ts";

/** Statuses that no later try would escape. */
const FINAL = new Set(["INVALID_ARGUMENT", "FAILED_PRECONDITION", "PERMISSION_DENIED"]);

/** Runs a coordinator's erasures, one at a time on each table, and finishes those that were cut short. */
export class Erasures {
  readonly #catalog: Catalog;
  readonly #surroundings: Surroundings;
  readonly #records: ErasureRecords;
  /** By table id. */
  readonly #running = new OneAtATime<string>();

  constructor(catalog: Catalog, surroundings: Surroundings) {
    this.#catalog = catalog;
    this.#surroundings = surroundings;
    this.#records = new ErasureRecords(catalog.context, catalog.locations.warehouse);
  }

  async serve(request: EraseRequest, call: Call): Promise<Erased> {
    const { where, dryRun } = request;
    if (where.trim() === "")
      throw new LakegateError("BAD_REQUEST", "an erasure needs a predicate in `where`");
    return this.#catalog.tables.use(request, async (table) => {
      if (!dryRun) return this.#running.run(table.head.tableId, () => this.#erase(table, where, call));
      const erasing = { catalog: this.#catalog, table, where, call };
      return rehearse(erasing, await newSearch(erasing));
    });
  }

  /** For the patrol. */
  async resume(signal: AbortSignal): Promise<void> {
    const { ifOwner = (_table, work) => work() } = this.#surroundings;
    for await (const record of this.#records.all()) {
      if (signal.aborted || this.#running.has(record.tableId)) continue;
      const table = await this.#nameOf(record);
      await ifOwner(table, () =>
        this.#running.run(record.tableId, () => this.#finish({ ...record, table }, signal)),
      );
    }
  }

  /** The table may have been renamed since. */
  async #nameOf({ table, tableId }: ErasureRecord): Promise<string> {
    const { registry } = this.#catalog;
    const binding = await registry.lookUp(table).catch(() => undefined);
    if (binding?.content.table?.tableId === tableId) return table;
    const all = await registry.list({ limit: Infinity });
    return all.find(([, entry]) => entry.tableId === tableId)?.[0] ?? table;
  }

  async #finish(record: ErasureRecord, signal: AbortSignal): Promise<void> {
    const { tables, context } = this.#catalog;
    const { table: name, where, principal } = record;
    // A repeat may have ended it meanwhile, and rows that have come since are not its to take.
    if (!(await this.#records.read(record))) return;
    try {
      const { remaining } = await tables.use(record, (table) =>
        this.#erase(table, where, { signal, principal }).catch((error: unknown) => {
          if (!record.found || !hasReason(error, "BAD_EXPRESSION")) throw error;
          // Its columns have changed since. What it had found needs no predicate.
          return this.#erase(table, where, { signal, principal }, "FALSE");
        }),
      );
      context.logger.warn(
        { table: name, remaining: remaining.length },
        "an erasure that was cut short has been finished",
      );
    } catch (error) {
      if (signal.aborted) return;
      // The error's own text may quote the predicate.
      context.logger.error(
        { table: name, reason: toLakegateError(error).reason },
        "an erasure is unfinished; send it again",
      );
      if (hasReason(error, "TABLE_NOT_FOUND", "TABLE_REPLACED", "BAD_EXPRESSION"))
        await this.#records.remove(record);
    }
  }

  async #erase(table: OpenTable, where: string, call: Call, sought = where): Promise<Erased> {
    const [records, { tableId }] = [this.#records, table.head];
    const erasing = { catalog: this.#catalog, table, where: sought, call };
    const search = await newSearch(erasing);
    const begun = { formatVersion: 1, table: table.name, tableId, where, principal: call.principal } as const;
    const record = { ...(await records.read(begun)), ...begun };
    await records.write(record);
    try {
      const erased = await erase(erasing, search, { records, record }, this.#surroundings);
      await records.remove(record);
      return erased;
    } catch (error) {
      if (FINAL.has(toLakegateError(error).status) && !(await records.read(record))?.found)
        await records.remove(record);
      throw error;
    }
  }
}
