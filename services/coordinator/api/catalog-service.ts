import pLimit from "p-limit";
import type { CatalogPlace } from "../../../lib/catalog/catalogs.ts";
import { allFinished } from "../../../lib/collections.ts";
import { LakegateError, toLakegateError } from "../../../lib/errors.ts";
import type { CatalogService } from "../../../lib/gen/lakegate/v1/catalog_pb.ts";
import type { Catalog } from "../operations/catalog.ts";
import { validName } from "../tables/registry.ts";
import type { Handlers } from "./handlers.ts";

/** Each opens its table. */
const REGISTRATIONS_IN_FLIGHT = 4;

export function catalogService(catalog: Catalog): Handlers<typeof CatalogService> {
  const { outside, registry } = catalog;
  const placeOf = (location: string): CatalogPlace => outside.at(location) ?? outside.place(location, "");

  /** A name that already stands for that very table counts. */
  async function register(table: string, { catalogName, name }: CatalogPlace): Promise<void> {
    const entry = (await registry.lookUp(table))?.content.table;
    const known = entry?.options?.catalogTable === name ? outside.of(entry) : undefined;
    if (known?.catalogName !== catalogName) await catalog.register(table, `${catalogName}:${name}`);
  }

  return {
    listCatalogs: async () => ({ catalogs: [...outside.all.keys()].sort() }),
    async listCatalog({ location }) {
      const { catalog: listed, name } = placeOf(location);
      const tables = name === "" ? [] : await listed.tables(name);
      return { namespaces: await listed.namespaces(name || undefined), tables };
    },
    async registerNamespace({ location, namespace }, { signal }) {
      const place = placeOf(location);
      if (place.name === "") throw new LakegateError("BAD_REQUEST", "the location must be CATALOG:namespace");
      const target = validName((namespace || place.name).split("."), "namespace");
      const tryOne = async (each: string): Promise<{ table: string; reason?: string; message?: string }> => {
        signal.throwIfAborted();
        const table = `${target}.${each}`;
        try {
          await register(validName([...target.split("."), each], "table"), {
            ...place,
            name: `${place.name}.${each}`,
          });
          return { table };
        } catch (error) {
          const { reason, detail: message } = toLakegateError(error);
          return { table, reason, message };
        }
      };
      const inTurn = pLimit(REGISTRATIONS_IN_FLIGHT);
      const outcomes = await allFinished(
        (await place.catalog.tables(place.name)).map((each) => inTurn(tryOne, each)),
      );
      return {
        registered: outcomes.flatMap(({ table, reason }) => (reason ? [] : table)),
        skipped: outcomes.filter(({ reason }) => reason),
      };
    },
  };
}
