import { LakegateError } from "../errors.ts";
import { type Borrower, type CatalogParts, Catalogs, type OutsideCatalog } from "./catalogs.ts";
import { MetastoreCatalog } from "./metastore.ts";
import { RestCatalog } from "./rest.ts";
import type { CatalogSettings } from "./settings.ts";
import { UnityCatalog } from "./unity/catalog.ts";

/** Asks no catalog anything, so one that is away does not keep the server from its other tables. */
export async function openCatalogs(
  all: readonly CatalogSettings[],
  parts: CatalogParts,
  borrower?: Borrower,
): Promise<Catalogs> {
  const opened = new Map<string, OutsideCatalog>();
  for (const settings of all) {
    if (opened.has(settings.name))
      throw new LakegateError("BAD_REQUEST", `two catalogs are named ${settings.name}`);
    opened.set(settings.name, await open(settings, parts));
  }
  return new Catalogs(opened, borrower);
}

/** An SDK is slow to load, so only a catalog that needs one does. */
async function open(settings: CatalogSettings, parts: CatalogParts): Promise<OutsideCatalog> {
  switch (settings.kind) {
    case "glue":
      return new MetastoreCatalog(new (await import("./glue.ts")).Glue(settings, parts), parts);
    case "hive":
      return new MetastoreCatalog(
        new (await import("./hive/metastore.ts")).Hive(settings, parts.environment),
        parts,
      );
    case "rest": {
      const { sigv4, region } = settings.options;
      const sign = sigv4 ? (await import("./sigv4.ts")).signerFor(sigv4, region, parts.env) : undefined;
      return new RestCatalog(settings, parts, sign);
    }
    case "unity":
      return new UnityCatalog(settings, parts);
  }
}
