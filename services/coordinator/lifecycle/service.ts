import type { TableService } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import type { Handlers, ServiceBinding } from "../api/handlers.ts";
import type { Catalog } from "../tables/catalog.ts";

export function lifecycleServices(_catalog: Catalog): ServiceBinding[] {
  return [];
}

export function lifecycleTableHandlers(
  _catalog: Catalog,
): Pick<Handlers<typeof TableService>, "alterTable" | "readChanges"> {
  return {} as never;
}
