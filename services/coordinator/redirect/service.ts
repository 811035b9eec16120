import type { TableService } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import type { Handlers } from "../api/handlers.ts";
import type { Catalog } from "../tables/catalog.ts";

export function redirectHandlers(_catalog: Catalog): Pick<Handlers<typeof TableService>, "setRedirect"> {
  return {} as never;
}
