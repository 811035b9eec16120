import { present } from "../../../lib/errors.ts";
import { MaintenanceService } from "../../../lib/gen/lakegate/v1/maintenance_pb.ts";
import type { TableService } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { alterTable } from "../operations/alter/alter.ts";
import type { Catalog } from "../operations/catalog.ts";
import { optimize, type Progress } from "../operations/optimize/optimize.ts";
import { restore } from "../operations/restore.ts";
import { vacuum } from "../operations/vacuum/vacuum.ts";
import { readChanges } from "../tables/changes/changes.ts";
import { type Handlers, type ServiceBinding, serving } from "./handlers.ts";
import { describeTable } from "./table-messages.ts";

export function lifecycleServices(catalog: Catalog): ServiceBinding[] {
  const { tables } = catalog;
  const handlers: Handlers<typeof MaintenanceService> = {
    optimize: (request, call) =>
      tables.use(request, async (table) => {
        let last: Progress | undefined;
        for await (const progress of optimize(table, request, call)) last = progress;
        return present(last, "a report of progress");
      }),
    optimizeStream: (request, call) =>
      tables.stream(request, async function* (table) {
        for await (const progress of optimize(table, request, call)) yield { progress };
      }),
    vacuum: (request, call) => tables.use(request, (table) => vacuum(catalog, table, request, call)),
    restore: (request, call) => tables.use(request, (table) => restore(table, request, call)),
  };
  return [serving(MaintenanceService, handlers)];
}

export function lifecycleTableHandlers({
  tables,
}: Catalog): Pick<Handlers<typeof TableService>, "alterTable" | "readChanges"> {
  return {
    alterTable: (request, call) =>
      tables.use(request, async (table) => ({
        table: describeTable(table, await alterTable(table, request, call)),
      })),
    readChanges: (request, call) => tables.stream(request, (table) => readChanges(table, request, call)),
  };
}
