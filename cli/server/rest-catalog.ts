import type { Option } from "commander";
import type { FormatOptions } from "../../services/coordinator/tables/formats.ts";
import { UsageError } from "../failure.ts";
import { flag } from "./flags.ts";

export interface RestCatalogFlags {
  readonly restCatalogUri?: string;
  readonly restCatalogWarehouse?: string;
  readonly restCatalogToken?: string;
  readonly restCatalogCredential?: string;
  readonly restCatalogOauth2ServerUri?: string;
  readonly restCatalogScope?: string;
}

export function restCatalogFlags(): Option[] {
  return [
    flag("--rest-catalog-uri <url>", "commit Iceberg tables through this catalog"),
    flag("--rest-catalog-warehouse <name>", "the catalog's name for the warehouse"),
    flag("--rest-catalog-token <token>", "a bearer token for the catalog"),
    flag("--rest-catalog-credential <id:secret>", "OAuth2 client credentials for the catalog"),
    flag("--rest-catalog-oauth2-server-uri <url>", "where they get a token (default: the catalog)"),
    flag("--rest-catalog-scope <scope>", "the scope of that token (default: catalog)"),
  ];
}

export function restCatalogOf(flags: RestCatalogFlags): FormatOptions["restCatalog"] {
  const uri = flags.restCatalogUri;
  const more = {
    warehouse: flags.restCatalogWarehouse || undefined,
    token: flags.restCatalogToken || undefined,
    credential: flags.restCatalogCredential || undefined,
    oauth2ServerUri: flags.restCatalogOauth2ServerUri || undefined,
    scope: flags.restCatalogScope || undefined,
  };
  if (!uri) {
    if (Object.values(more).some(Boolean))
      throw new UsageError("the --rest-catalog flags need --rest-catalog-uri");
    return undefined;
  }
  assertHttp(uri, "--rest-catalog-uri");
  if (more.oauth2ServerUri) assertHttp(more.oauth2ServerUri, "--rest-catalog-oauth2-server-uri");
  return { uri, ...more };
}

/** A password in the URL would be repeated in errors, so it is refused. */
function assertHttp(text: string, name: string): void {
  if (/^https?:\/\/[^/@]+(\/|$)/.test(text) && URL.canParse(text)) return;
  throw new UsageError(`${name} must be an http or https URL, without a user or password`);
}
