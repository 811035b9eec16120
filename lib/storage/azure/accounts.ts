import type { DefaultAzureCredential } from "@azure/identity";
import {
  BlobServiceClient,
  type StoragePipelineOptions,
  StorageSharedKeyCredential,
} from "@azure/storage-blob";
import { LakegateError, messageOf } from "../../errors.ts";
import { httpUrlOf } from "../remote/requests.ts";
import type { Variables } from "../remote/store.ts";
import { AZURE_PUBLIC_SUFFIX } from "../spellings.ts";
import { addressOf } from "./address.ts";
import { AzureStore } from "./store.ts";

/** The store repeats requests itself, since the SDK would not repeat a body that breaks off. */
const OPTIONS: StoragePipelineOptions = { retryOptions: { maxTries: 1 } };
const CONNECTION_STRING = "AZURE_STORAGE_CONNECTION_STRING";

/**
 * A client for each account that `roots` name, and for no other, so that no table can draw a credential elsewhere.
 * The variables set up one account. The others use Azure's default credentials.
 */
export function openAzure(env: Variables, roots: readonly string[]): AzureStore {
  const hosts = [...new Set(roots.flatMap((root) => addressOf(root).host ?? []))];
  const identity = defaultIdentity();
  const own = ownAccountOf(env, hosts, identity);
  const short = roots.find((root) => addressOf(root).host === undefined);
  if (short && !own) {
    throw refusal(
      `${short} names no account: set AZURE_STORAGE_ACCOUNT_NAME or ${CONNECTION_STRING}, ` +
        "or write abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH",
    );
  }
  const clients = new Map(hosts.map((host) => [host, new BlobServiceClient(urlOf(host), identity, OPTIONS)]));
  if (!own) return new AzureStore(clients, undefined);
  const ownHost = hostOf(own.account, hosts, own.client.url);
  return new AzureStore(clients.set(ownHost, own.client), ownHost);
}

/** `folder` is canonical. The token goes to the address that the process has for that account. */
export function openAzureWith(keys: Variables, env: Variables, folder: string): AzureStore | undefined {
  const [token, { host }] = [keys.AZURE_STORAGE_SAS_TOKEN?.replace(/^\?/, ""), addressOf(folder)];
  if (!token || !host) return undefined;
  const own = ownAccountOf(env, [host], defaultIdentity());
  const [url] = (own && host.startsWith(`${own.account}.`) ? own.client.url : urlOf(host)).split("?");
  return new AzureStore(
    new Map([[host, new BlobServiceClient(`${url}?${token}`, undefined, OPTIONS)]]),
    host,
  );
}

function ownAccountOf(
  env: Variables,
  hosts: readonly string[],
  identity: TokenSource,
): OwnAccount | undefined {
  const text = env[CONNECTION_STRING];
  return text ? fromConnectionString(text) : fromVariables(env, hosts, identity);
}

interface OwnAccount {
  readonly account: string;
  readonly client: BlobServiceClient;
}

function fromConnectionString(text: string): OwnAccount {
  let client: BlobServiceClient;
  try {
    client = BlobServiceClient.fromConnectionString(text.trim(), { ...OPTIONS });
  } catch (error) {
    const cause = error instanceof TypeError ? "it gives no valid address" : messageOf(error);
    throw refusal(`${CONNECTION_STRING} cannot be read: ${cause}`);
  }
  const account = /(?:^|;)\s*AccountName=([^;\s]+)/.exec(text)?.[1] ?? client.accountName;
  if (!account) throw refusal(`${CONNECTION_STRING} names no account: add AccountName=NAME`);
  return { account: account.toLowerCase(), client };
}

function fromVariables(
  env: Variables,
  hosts: readonly string[],
  identity: TokenSource,
): OwnAccount | undefined {
  const named = (env.AZURE_STORAGE_ACCOUNT_NAME || env.AZURE_STORAGE_ACCOUNT)?.trim().toLowerCase();
  const key = (env.AZURE_STORAGE_ACCOUNT_KEY || env.AZURE_STORAGE_KEY)?.trim();
  const token = env.AZURE_STORAGE_SAS_TOKEN?.trim().replace(/^\?/, "");
  const endpoint = env.AZURE_STORAGE_ENDPOINT;
  if (key && token) throw refusal("set AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN, not both");
  if (!named && hosts.length > 1 && (key || token || endpoint))
    throw refusal(
      "the locations name several accounts: set AZURE_STORAGE_ACCOUNT_NAME to the one that the other variables are for",
    );
  const account =
    named || (hosts.length === 1 && (key || token || endpoint) ? hosts[0]?.split(".")[0] : undefined);
  if (!account) return undefined;
  if (!/^[a-z0-9]+$/.test(account)) throw refusal("AZURE_STORAGE_ACCOUNT_NAME is not the name of an account");
  const url = endpoint ? httpUrlOf("AZURE_STORAGE_ENDPOINT", endpoint) : urlOf(hostOf(account, hosts));
  if (token) return { account, client: new BlobServiceClient(`${url}?${token}`, undefined, OPTIONS) };
  const credential = key ? new StorageSharedKeyCredential(account, key) : identity;
  return { account, client: new BlobServiceClient(url, credential, OPTIONS) };
}

type TokenSource = Pick<DefaultAzureCredential, "getToken">;

/** Loaded at the first request that needs it. */
function defaultIdentity(): TokenSource {
  let chain: Promise<TokenSource> | undefined;
  return {
    async getToken(scopes, options) {
      try {
        chain ??= import("@azure/identity").then(
          ({ DefaultAzureCredential }) => new DefaultAzureCredential(),
        );
        return await (await chain).getToken(scopes, options);
      } catch (error) {
        // Without its status, which is not the storage service's.
        throw new Error(`Azure's default credentials gave no token: ${messageOf(error)}`);
      }
    },
  };
}

/** How locations spell an account: as a root does, or else in the cloud that its address is in. */
function hostOf(account: string, hosts: readonly string[], url = ""): string {
  const suffix = /^https?:\/\/[^/?]+\.blob\.(core\.[^/:?]+)/.exec(url)?.[1] ?? AZURE_PUBLIC_SUFFIX;
  return hosts.find((host) => host.startsWith(`${account}.`)) ?? `${account}.dfs.${suffix}`;
}

function urlOf(host: string): string {
  return `https://${host.replace(".dfs.", ".blob.")}`;
}

function refusal(detail: string): LakegateError {
  return new LakegateError("BAD_REQUEST", detail);
}
