import { parseJson } from "../../../lib/iceberg/metadata/json.ts";
import { ANYONE } from "../../../services/coordinator/api/auth/caller.ts";
import { toRestError } from "../../../services/coordinator/api/iceberg-rest/errors.ts";
import { tableRoutes } from "../../../services/coordinator/api/iceberg-rest/table-routes.ts";
import { Namespaces } from "../../../services/coordinator/api/namespaces.ts";
import type { Catalog } from "../../../services/coordinator/operations/catalog.ts";

/** The REST catalog's routes for one table, without HTTP. Bodies and replies are JSON text. */
export type RestMethods = Record<string, (request: { table?: string; text?: string }) => Promise<object>>;

export function restMethods(catalog: Catalog): RestMethods {
  const routes = tableRoutes(catalog, new Namespaces(catalog));
  const serve =
    (verb: string): RestMethods[string] =>
    async ({ table = "", text }) => {
      const route = routes.find(({ method, path }) => method === verb && path.endsWith("/{table}"));
      if (!route) throw new Error(`no route takes ${verb} for a table`);
      const identifier = table.split(".");
      const body = text && parseJson(text, "BAD_REQUEST", "the request");
      const levels = identifier.slice(0, -1);
      return route.handle({ caller: ANYONE, levels, identifier, query: {}, body, knownTag: undefined });
    };
  return { restLoad: serve("GET"), restCommit: serve("POST") };
}

export function httpStatusOf(thrown: unknown): number {
  return toRestError(thrown).code;
}
