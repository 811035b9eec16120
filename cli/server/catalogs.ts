import type { Option } from "commander";
import { DEFAULT_CATALOG } from "../../lib/catalog/catalogs.ts";
import { type CatalogSettings, parseCatalog } from "../../lib/catalog/settings.ts";
import type { Variables } from "../../lib/storage/remote/store.ts";
import { UsageError } from "../failure.ts";
import { flag, list } from "./flags.ts";

export interface CatalogFlags {
  readonly catalog?: readonly string[];
  readonly restCatalogUri?: string;
  readonly restCatalogWarehouse?: string;
  readonly restCatalogToken?: string;
  readonly restCatalogCredential?: string;
  readonly restCatalogOauth2ServerUri?: string;
  readonly restCatalogScope?: string;
}

export function catalogFlags(): Option[] {
  return [
    flag("--catalog <name=url>", "a Glue, Hive, Unity or Iceberg REST catalog (repeatable)").argParser(list),
    flag("--rest-catalog-uri <url>", "an Iceberg REST catalog, in which new Iceberg tables are made too"),
    flag("--rest-catalog-warehouse <name>", "the catalog's name for the warehouse"),
    flag("--rest-catalog-token <token>", "a bearer token for the catalog"),
    flag("--rest-catalog-credential <id:secret>", "OAuth2 client credentials for the catalog"),
    flag("--rest-catalog-oauth2-server-uri <url>", "where they get a token (default: the catalog)"),
    flag("--rest-catalog-scope <scope>", "the scope of that token (default: catalog)"),
  ];
}

export function catalogSettingsOf(flags: CatalogFlags, env: Variables): CatalogSettings[] {
  return [...(flags.catalog ?? []).map((text) => parseCatalog(text, env)), ...restCatalogOf(flags)];
}

function restCatalogOf(flags: CatalogFlags): CatalogSettings[] {
  const uri = flags.restCatalogUri;
  const more = {
    warehouse: flags.restCatalogWarehouse || undefined,
    token: flags.restCatalogToken || undefined,
    credential: flags.restCatalogCredential || undefined,
    "oauth2-server-uri": flags.restCatalogOauth2ServerUri || undefined,
    scope: flags.restCatalogScope || undefined,
  };
  if (!uri) {
    if (Object.values(more).some(Boolean))
      throw new UsageError("the --rest-catalog flags need --rest-catalog-uri");
    return [];
  }
  assertHttp(uri, "--rest-catalog-uri");
  if (more["oauth2-server-uri"]) assertHttp(more["oauth2-server-uri"], "--rest-catalog-oauth2-server-uri");
  // Its tables are reached with the server's own keys.
  return [
    { name: DEFAULT_CATALOG, kind: "rest", url: uri, options: { ...more, "vended-credentials": "false" } },
  ];
}

/** A password in the URL would be repeated in errors, so it is refused. */
function assertHttp(text: string, name: string): void {
  if (/^https?:\/\/[^/@]+(\/|$)/.test(text) && URL.canParse(text)) return;
  throw new UsageError(`${name} must be an http or https URL, without a user or password`);
}
