import type { z } from "zod";
import type { loadedShape } from "../iceberg/catalog/rest-catalog.ts";
import type { LentKeys } from "../storage/loans.ts";

/** Iceberg's properties, by the variables that mean the same. Azure's end with their account. */
const VARIABLES: readonly (readonly [RegExp, string])[] = [
  [/^s3\.access-key-id$/, "AWS_ACCESS_KEY_ID"],
  [/^s3\.secret-access-key$/, "AWS_SECRET_ACCESS_KEY"],
  [/^s3\.session-token$/, "AWS_SESSION_TOKEN"],
  [/^adls\.sas-token(\.|$)/, "AZURE_STORAGE_SAS_TOKEN"],
  [/^gcs\.oauth2\.token$/, "GOOGLE_OAUTH_ACCESS_TOKEN"],
];
const REGION = /^(client|s3)\.region$/;
const EXPIRY =
  /^(s3\.session-token-expires-at-ms|adls\.sas-token-expires-at-ms(\..*)?|gcs\.oauth2\.token-expires-at|expiration-time)$/;

/** Those with the longest prefix of the table's location, or else those of its `config`. An endpoint is never taken. */
export function credentialsIn(loaded: z.output<typeof loadedShape>): LentKeys | undefined {
  const folder = `${loaded.metadata.location.replace(/\/+$/, "")}/`;
  const [best] = (loaded["storage-credentials"] ?? [])
    .filter(({ prefix }) => folder.startsWith(prefix))
    .sort((left, right) => right.prefix.length - left.prefix.length);
  const valueIn = (config: Record<string, string> | null | undefined, key: RegExp): string | undefined =>
    Object.entries(config ?? {}).find(([name]) => key.test(name))?.[1];
  const config = best?.config ?? loaded.config;
  const keys = VARIABLES.flatMap(([key, variable]) => {
    const value = valueIn(config, key);
    return value ? [[variable, value]] : [];
  });
  if (keys.length === 0) return undefined;
  const region = valueIn(config, REGION) ?? valueIn(loaded.config, REGION);
  return {
    variables: { ...Object.fromEntries(keys), ...(region && { AWS_REGION: region }) },
    expiresAtMs: Number(valueIn(config, EXPIRY)) || undefined,
  };
}
