import { z } from "zod";
import type { LentKeys } from "../../storage/loans.ts";
import type { HttpClient, HttpReply } from "../http-client.ts";
import { deltaTablePath } from "./api.ts";
import { type Entry, isCatalogManaged } from "./entry.ts";

const FORBIDDEN = 403;
/** What a server answers that has no keys to the table's store, or no such call. */
const VENDS_NONE = [400, 404, 501];
/** By their names in the reply for a managed table, and in that for an external one. */
const VARIABLES = [
  ["AWS_ACCESS_KEY_ID", "s3.access-key-id", "access_key_id"],
  ["AWS_SECRET_ACCESS_KEY", "s3.secret-access-key", "secret_access_key"],
  ["AWS_SESSION_TOKEN", "s3.session-token", "session_token"],
  ["AZURE_STORAGE_SAS_TOKEN", "azure.sas-token", "sas_token"],
  ["GOOGLE_OAUTH_ACCESS_TOKEN", "gcs.oauth-token", "oauth_token"],
] as const;

const keysShape = z.record(z.string(), z.string().nullable()).nullish();
const vendedShape = z.object({
  "storage-credentials": z
    .array(z.object({ prefix: z.string(), config: keysShape, "expiration-time-ms": z.number().nullish() }))
    .nullish(),
  aws_temp_credentials: keysShape,
  azure_user_delegation_sas: keysShape,
  gcp_oauth_token: keysShape,
  expiration_time: z.number().nullish(),
});

/** Keys that write, or else, for one who may only read the table, keys that read. */
export async function temporaryCredentials(
  client: HttpClient,
  table: string,
  entry: Entry,
): Promise<LentKeys | undefined> {
  const ask = (operation: string): Promise<HttpReply> =>
    isCatalogManaged(entry)
      ? client.send(`${deltaTablePath(table)}/credentials?operation=${operation}`)
      : client.send("temporary-table-credentials", {
          body: JSON.stringify({ table_id: entry.table_id, operation }),
        });
  let reply = await ask("READ_WRITE");
  if (reply.status === FORBIDDEN) reply = await ask("READ");
  if (VENDS_NONE.includes(reply.status)) return undefined;
  if (reply.status !== 200) throw client.failure(`vend credentials for ${table}`, reply);
  const vended = client.read(vendedShape, reply);
  const [best] = (vended["storage-credentials"] ?? [])
    .filter(({ prefix }) => `${entry.storage_location}/`.startsWith(prefix))
    .sort((left, right) => right.prefix.length - left.prefix.length);
  const keys = {
    ...vended.aws_temp_credentials,
    ...vended.azure_user_delegation_sas,
    ...vended.gcp_oauth_token,
  };
  const variables = VARIABLES.flatMap(([variable, managed, external]) => {
    const value = best?.config?.[managed] ?? keys[external];
    return value ? [[variable, value]] : [];
  });
  if (variables.length === 0) return undefined;
  const expiresAtMs = (best?.["expiration-time-ms"] ?? vended.expiration_time) || undefined;
  return { variables: Object.fromEntries(variables), expiresAtMs };
}
