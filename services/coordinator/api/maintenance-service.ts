import { present } from "../../../lib/errors.ts";
import type { MaintenanceService } from "../../../lib/gen/lakegate/v1/maintenance_pb.ts";
import type { Catalog } from "../operations/catalog.ts";
import type { Erasures } from "../operations/erase/erasures.ts";
import { optimize, type Progress } from "../operations/optimize/optimize.ts";
import { rehearseOptimize } from "../operations/optimize/rehearse.ts";
import { rehearseRestore, restore } from "../operations/restore.ts";
import { revert } from "../operations/revert/revert.ts";
import { vacuum } from "../operations/vacuum/vacuum.ts";
import type { Handlers } from "./handlers.ts";

export function maintenanceService(
  catalog: Catalog,
  erasures: Erasures,
): Handlers<typeof MaintenanceService> {
  const { tables } = catalog;
  return {
    optimize: (request, call) =>
      tables.use(request, async (table) => {
        if (request.dryRun) return rehearseOptimize(table, request, call);
        let last: Progress | undefined;
        for await (const progress of optimize(table, request, call)) last = progress;
        return present(last, "a report of progress");
      }),
    optimizeStream: (request, call) =>
      tables.stream(request, async function* (table) {
        for await (const progress of optimize(table, request, call)) yield { progress };
      }),
    vacuum: (request, call) => tables.use(request, (table) => vacuum(catalog, table, request, call)),
    restore: (request, call) =>
      tables.use(request, (table) => (request.dryRun ? rehearseRestore : restore)(table, request, call)),
    revert: (request, call) => tables.use(request, (table) => revert(table, request, call)),
    erase: (request, call) => erasures.serve(request, call),
  };
}
