import { unsupported } from "../../errors.ts";
import type { RemoteStore, Variables } from "./store.ts";

export interface Service {
  /** As its users call it. */
  readonly name: string;
  /** In their normal spelling. */
  readonly schemes: readonly string[];
  /** What makes it keep an object that is there. */
  readonly condition: string;
  /** `roots` are the allowed locations on it. Its SDK is loaded only now: each is slow to load, and few are needed. */
  open(env: Variables, roots: readonly string[]): Promise<RemoteStore>;
  /** The same for one folder, with lent `keys` in place of the process's own. Undefined if none is for this service. */
  openWith?(keys: Variables, env: Variables, folder: string): Promise<RemoteStore | undefined>;
}

const SERVICES: readonly Service[] = [
  {
    name: "S3",
    schemes: ["s3"],
    condition: "If-None-Match",
    open: async (env) => (await import("../s3/client.ts")).openS3(env),
    openWith: async (keys, env) => (await import("../s3/client.ts")).openS3With(keys, env),
  },
  {
    name: "Azure Storage",
    schemes: ["az", "abfss"],
    condition: "If-None-Match",
    open: async (env, roots) => (await import("../azure/accounts.ts")).openAzure(env, roots),
    openWith: async (keys, env, folder) =>
      (await import("../azure/accounts.ts")).openAzureWith(keys, env, folder),
  },
  {
    name: "Google Cloud Storage",
    schemes: ["gs"],
    condition: "ifGenerationMatch",
    open: async (env) => (await import("../gcs/client.ts")).openGcs(env),
    openWith: async ({ GOOGLE_OAUTH_ACCESS_TOKEN: token }, env) =>
      token
        ? (await import("../gcs/client.ts")).openGcs(env, async () => ({ authorization: `Bearer ${token}` }))
        : undefined,
  },
  {
    name: "HDFS",
    schemes: ["hdfs", "webhdfs", "swebhdfs"],
    condition: "renameoptions",
    open: async (env, roots) => (await import("../hdfs/clusters.ts")).openHdfs(env, roots),
  },
];

const SECRET_VARIABLES = [
  "AWS_SECRET_ACCESS_KEY",
  "AWS_SESSION_TOKEN",
  "AZURE_STORAGE_CONNECTION_STRING",
  "AZURE_STORAGE_ACCOUNT_KEY",
  "AZURE_STORAGE_KEY",
  "AZURE_STORAGE_SAS_TOKEN",
  "AZURE_CLIENT_SECRET",
  "GOOGLE_OAUTH_ACCESS_TOKEN",
];

/** Undefined for a local path. The location is normal. */
export function serviceOf(location: string): Service | undefined {
  if (location.startsWith("/")) return undefined;
  const scheme = schemeOf(location);
  const service = SERVICES.find(({ schemes }) => schemes.includes(scheme));
  if (service) return service;
  const known = SERVICES.flatMap(({ schemes }) => schemes.map((each) => `${each}://`));
  throw unsupported(scheme, `storage is not supported: use a local path or ${known.join(", ")}`);
}

export function schemeOf(location: string): string {
  return location.slice(0, location.indexOf(":"));
}

export function secretsIn(env: Variables): string[] {
  const values = SECRET_VARIABLES.flatMap((name) => env[name]?.trim() || []);
  // A connection string and a SAS token hold theirs among other things.
  return values.flatMap((value) => [value, ...(value.match(/(?<=\b(AccountKey|sig)=)[^;&]+/g) ?? [])]);
}
