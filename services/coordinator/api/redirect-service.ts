import { RedirectService } from "../../../lib/gen/lakegate/v1/redirect_pb.ts";
import type { TableService } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import type { Catalog } from "../operations/catalog.ts";
import { allowDestination, assertRedirectable } from "../operations/redirect/destination.ts";
import { moveTable } from "../operations/redirect/move.ts";
import { setRedirect } from "../operations/redirect/set-redirect.ts";
import { type Handlers, type ServiceBinding, serving } from "./handlers.ts";
import { readRules, readState } from "./redirect-messages.ts";
import { describeTable } from "./table-messages.ts";

export function redirectHandlers(catalog: Catalog): Pick<Handlers<typeof TableService>, "setRedirect"> {
  return {
    setRedirect: (request, call) =>
      catalog.tables.use(request, async (table) => {
        assertRedirectable(table);
        const transition = {
          state: readState(request.state),
          destination: request.destination
            ? await allowDestination(catalog, table, request.destination)
            : undefined,
          isWriterOnly: request.writerOnly,
          rules: readRules(request.rules),
        };
        const version = await setRedirect(catalog, table, transition, call);
        return { table: describeTable(table, await table.snapshotAt(version)) };
      }),
  };
}

export function redirectServices(catalog: Catalog): ServiceBinding[] {
  return [
    serving(RedirectService, {
      moveTable: (request, call) =>
        catalog.tables.stream(request, async function* (table) {
          assertRedirectable(table);
          const move = {
            destination: await allowDestination(catalog, table, request.destination),
            isWriterOnly: request.writerOnly,
            rules: readRules(request.rules),
          };
          yield* moveTable(catalog, table, move, call);
        }),
    }),
  ];
}
