import type { Environment } from "../../environment.ts";
import { LakegateError } from "../../errors.ts";
import { HttpClient } from "../http-client.ts";
import type { CatalogSettings } from "../settings.ts";

const API_PATH = "/api/2.1/unity-catalog";

/** Signs in as Databricks has it, unless the options say otherwise. */
export function unityClient(
  { name, url, options, headers }: CatalogSettings,
  environment: Environment,
): HttpClient {
  const given = url.replace(/\/+$/, "");
  const root = given.endsWith(API_PATH) ? given.slice(0, -API_PATH.length) : given;
  const {
    token,
    credential,
    scope = "all-apis",
    "oauth2-server-uri": tokenUri = `${root}/oidc/v1/token`,
  } = options;
  return new HttpClient(
    {
      label: `the Unity Catalog ${name}`,
      base: root + API_PATH,
      token,
      credential,
      tokenUri,
      scope,
      headers,
    },
    environment,
  );
}

export function levelsOf(name: string): [catalog: string, schema: string, table: string] {
  const [catalog, schema, table, ...more] = name.split(".");
  if (catalog && schema && table && more.length === 0) return [catalog, schema, table];
  throw new LakegateError(
    "BAD_REQUEST",
    `a table in Unity Catalog is NAME:catalog.schema.table, which ${name} is not`,
  );
}

export function tablePath(name: string): string {
  return `tables/${levelsOf(name).map(encodeURIComponent).join(".")}`;
}

/** In the API for Delta clients, which only newer servers have. */
export function deltaTablePath(name: string): string {
  const [catalog, schema, table] = levelsOf(name).map(encodeURIComponent);
  return `delta/v1/catalogs/${catalog}/schemas/${schema}/tables/${table}`;
}
