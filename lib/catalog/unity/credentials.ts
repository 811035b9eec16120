import { z } from "zod";
import type { VendedCredentials } from "../catalogs.ts";
import type { HttpClient, HttpReply } from "../http-client.ts";
import type { Entry } from "./entry.ts";

const FORBIDDEN = 403;
/** What a server answers that has no keys to the table's store, or no such call. */
const VENDS_NONE = [400, 404, 501];

const keysShape = z.record(z.string(), z.string().nullable()).nullish();
const vendedShape = z.object({
  aws_temp_credentials: keysShape,
  azure_user_delegation_sas: keysShape,
  gcp_oauth_token: keysShape,
  expiration_time: z.number().nullish(),
});

/** Keys that write, or else, for one who may only read the table, keys that read. */
export async function temporaryCredentials(
  client: HttpClient,
  table: string,
  { table_id }: Entry,
): Promise<VendedCredentials | undefined> {
  const ask = (operation: string): Promise<HttpReply> =>
    client.send("temporary-table-credentials", { body: JSON.stringify({ table_id, operation }) });
  let reply = await ask("READ_WRITE");
  if (reply.status === FORBIDDEN) reply = await ask("READ");
  if (VENDS_NONE.includes(reply.status)) return undefined;
  if (reply.status !== 200) throw client.failure(`vend credentials for ${table}`, reply);
  const vended = client.read(vendedShape, reply);
  const variables = Object.entries({
    AWS_ACCESS_KEY_ID: vended.aws_temp_credentials?.access_key_id,
    AWS_SECRET_ACCESS_KEY: vended.aws_temp_credentials?.secret_access_key,
    AWS_SESSION_TOKEN: vended.aws_temp_credentials?.session_token,
    AZURE_STORAGE_SAS_TOKEN: vended.azure_user_delegation_sas?.sas_token,
    GOOGLE_OAUTH_ACCESS_TOKEN: vended.gcp_oauth_token?.oauth_token,
  }).filter((pair): pair is [string, string] => Boolean(pair[1]));
  if (variables.length === 0) return undefined;
  return { variables: Object.fromEntries(variables), expiresAtMs: vended.expiration_time || undefined };
}
