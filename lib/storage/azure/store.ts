import { randomUUID } from "node:crypto";
import {
  type BlobGetPropertiesResponse,
  type BlobItem,
  type BlobRequestConditions,
  type BlobServiceClient,
  type BlockBlobClient,
  type ContainerClient,
  RestError,
} from "@azure/storage-blob";
import type { LimitFunction } from "p-limit";
import { groupBy } from "../../collections.ts";
import { LakegateError, messageOf, present } from "../../errors.ts";
import { callForEach } from "../parallel.ts";
import { type Exchange, persistently } from "../remote/requests.ts";
import {
  type ObjectHead,
  prefixOf,
  type Refusal,
  type RemoteStore,
  wholeSecondsMs,
} from "../remote/store.ts";
import { sendParts } from "../remote/transfers.ts";
import type { ListOptions, ObjectInfo, Range } from "../storage.ts";
import { addressOf } from "./address.ts";

/**
 * Azure Blob Storage, with or without ADLS's hierarchical namespace, through the Blob API. In that namespace, and where
 * Hadoop has written, a folder shows as an empty blob with a mark.
 */
export class AzureStore implements RemoteStore {
  readonly #clients: ReadonlyMap<string, BlobServiceClient>;
  readonly #defaultHost: string | undefined;

  /** `clients` are by `ACCOUNT.dfs.SUFFIX`, each with its own credential. `az://` means `defaultHost`. */
  constructor(clients: ReadonlyMap<string, BlobServiceClient>, defaultHost: string | undefined) {
    this.#clients = clients;
    this.#defaultHost = defaultHost;
  }

  async head(location: string): Promise<ObjectHead | undefined> {
    const found = await this.#properties(location);
    if (!found || isFolder(found)) return undefined;
    const { etag, contentLength, lastModified } = found;
    if (!etag || contentLength === undefined || !lastModified)
      throw new Error("the service gave no ETag, Content-Length or Last-Modified");
    return { tag: etag, sizeBytes: contentLength, modifiedMs: wholeSecondsMs(lastModified) };
  }

  async get(location: string, range?: Range, tag?: string): Promise<Uint8Array | undefined> {
    if (addressOf(location).name === "") return undefined;
    const conditions = tag ? { ifMatch: tag } : {};
    try {
      return await send(async ({ signal, receive }) => {
        const options = { abortSignal: signal, conditions, maxRetryRequests: 0 };
        const reply = await this.#blob(location).download(range?.offset, range?.length, options);
        const bytes = await receive(present(reply.readableStreamBody, "a body")).catch((error: unknown) => {
          throw Object.assign(new Error(`the reply broke off: ${messageOf(error)}`), { code: "ECONNRESET" });
        });
        return isFolder(reply) ? undefined : bytes;
      });
    } catch (error) {
      if (isMissing(error) || (tag && statusOf(error) === 412)) return undefined;
      if (statusOf(error) === 416) return (await this.head(location)) && Buffer.alloc(0);
      throw error;
    }
  }

  async *pages(folder: string, options: ListOptions): AsyncIterable<ObjectInfo[]> {
    const start = prefixOf(addressOf(folder).name).length;
    for await (const blobs of this.#blobsIn(folder, options)) {
      yield blobs
        .filter((blob) => !isFolder(blob) && (options.recursive || !blob.name.includes("/", start)))
        .map((blob) => entryOf(blob, start));
    }
  }

  async *entries(folder: string): AsyncIterable<ObjectInfo[]> {
    const start = prefixOf(addressOf(folder).name).length;
    for await (const blobs of this.#blobsIn(folder, { recursive: true }))
      yield blobs.map((blob) => entryOf(blob, start));
  }

  /** Without the namespace, a blob of the folder's name may be a file, beside a mark that ends in a slash. */
  async deleteEmptyFolder(location: string): Promise<void> {
    const bare = location.replace(/\/$/, "");
    const found = await this.#properties(bare);
    await this.delete(found && isFolder(found) ? bare : location);
  }

  async create(location: string, bytes: Uint8Array): Promise<"created" | "exists"> {
    try {
      await this.#upload(location, bytes, { ifNoneMatch: "*" });
      return "created";
    } catch (error) {
      // A lost race is mostly 409. Other conflicts, such as a container that is being deleted, say nothing of the blob.
      if (["BlobAlreadyExists", "ConditionNotMet"].includes(errorCodeOf(error))) return "exists";
      throw error;
    }
  }

  put(location: string, bytes: Uint8Array): Promise<string | undefined> {
    return this.#upload(location, bytes, {});
  }

  /** Blocks that are never committed are not seen, and Azure drops them after a week. */
  async putParts(
    location: string,
    parts: AsyncIterable<Uint8Array>,
    inTurn: LimitFunction,
  ): Promise<string | undefined> {
    const blob = this.#blob(location);
    const ids = await sendParts(parts, inTurn, async (part) => {
      const id = btoa(randomUUID());
      await send(
        ({ signal }) => blob.stageBlock(id, part, part.length, { abortSignal: signal }),
        part.length,
      );
      return id;
    });
    return (await send(({ signal }) => blob.commitBlockList(ids, { abortSignal: signal }))).etag;
  }

  delete(location: string): Promise<void> {
    const { name } = addressOf(location);
    return name === "" ? Promise.resolve() : this.#delete(this.#container(location), name);
  }

  async deleteFolder(folder: string): Promise<void> {
    const container = this.#container(folder);
    const deleteAll = (blobs: readonly { name: string }[]): Promise<unknown> =>
      callForEach(blobs, undefined, ({ name }) => this.#delete(container, name));
    const folders: BlobItem[] = [];
    for await (const blobs of this.#blobsIn(folder, { recursive: true })) {
      folders.push(...blobs.filter(isFolder));
      await deleteAll(blobs.filter((blob) => !isFolder(blob)));
    }
    // Only an empty folder can be deleted, so the deepest go first.
    const levels = [...groupBy(folders, ({ name }) => name.split("/").length)];
    for (const [, level] of levels.sort(([left], [right]) => right - left)) await deleteAll(level);
    const own = await this.#properties(folder);
    if (own && isFolder(own)) await this.delete(folder);
  }

  /** Only the management API tells whether versioning is on, so it is told by the blobs that are there. */
  async keepsDeleted(location: string): Promise<string | undefined> {
    const [client, prefix] = [this.#client(location), prefixOf(addressOf(location).name)];
    const container = `the Azure container ${addressOf(location).container}`;
    const { value: page } = await send(({ signal }) =>
      this.#container(location)
        .listBlobsFlat({ prefix, includeDeleted: true, abortSignal: signal })
        .byPage()
        .next(),
    );
    const blobs: BlobItem[] = page?.segment.blobItems ?? [];
    const live = blobs.find((blob) => !blob.deleted && !isFolder(blob));
    const sample = live && (await this.#properties(`${location}/${live.name.slice(prefix.length)}`));
    if (sample?.versionId) return `${container} has blob versioning, so it keeps deleted and replaced blobs`;
    if (blobs.some(({ deleted }) => deleted)) return `${container} holds soft-deleted blobs`;
    const { deleteRetentionPolicy: policy } = await send(({ signal }) =>
      client.getProperties({ abortSignal: signal }),
    );
    return policy?.enabled
      ? `${container} has soft delete, so it keeps deleted blobs for ${policy.days} days`
      : undefined;
  }

  canonical(location: string): string {
    const host = this.#defaultHost;
    return host
      ? location.replace(/^az:\/\/([^/@]+)(?=\/|$)/, (_, container) => `abfss://${container}@${host}`)
      : location;
  }

  explain(error: unknown): Refusal | undefined {
    if (!(error instanceof RestError) || error.statusCode === undefined) return undefined;
    // The lines after the first are the request's id and time.
    const words = `${errorCodeOf(error)}: ${error.message.split("\n", 1)[0]}`;
    const expiry = new URL(error.request?.url ?? "about:").searchParams.get("se");
    const hasExpired = expiry && Date.parse(expiry) < Date.parse(error.response?.headers.get("date") ?? "");
    return {
      status: error.statusCode,
      words: hasExpired ? `${words} The SAS token expired at ${expiry}.` : words,
    };
  }

  #client(location: string): BlobServiceClient {
    const client = this.#clients.get(addressOf(location).host ?? this.#defaultHost ?? "");
    if (client) return client;
    throw new LakegateError(
      "LOCATION_NOT_ALLOWED",
      `${location} is in an Azure account that no allowed location is in`,
    );
  }

  #container(location: string): ContainerClient {
    return this.#client(location).getContainerClient(addressOf(location).container);
  }

  #blob(location: string): BlockBlobClient {
    return this.#container(location).getBlockBlobClient(addressOf(location).name);
  }

  async #properties(location: string): Promise<BlobGetPropertiesResponse | undefined> {
    if (addressOf(location).name === "") return undefined;
    try {
      return await send(({ signal }) => this.#blob(location).getProperties({ abortSignal: signal }));
    } catch (error) {
      if (isMissing(error)) return undefined;
      throw error;
    }
  }

  async #upload(
    location: string,
    bytes: Uint8Array,
    conditions: BlobRequestConditions,
  ): Promise<string | undefined> {
    const blob = this.#blob(location);
    const upload = ({ signal }: Exchange) =>
      blob.upload(bytes, bytes.length, { conditions, abortSignal: signal });
    return (await send(upload, bytes.length)).etag;
  }

  async #delete(container: ContainerClient, name: string): Promise<void> {
    await send(({ signal }) => container.deleteBlob(name, { abortSignal: signal })).catch(
      (error: unknown) => {
        if (!isMissing(error) && errorCodeOf(error) !== "DirectoryIsNotEmpty") throw error;
      },
    );
  }

  async *#blobsIn(folder: string, { prefix = "", after, recursive }: ListOptions): AsyncIterable<BlobItem[]> {
    const container = this.#container(folder);
    const { name, host = this.#defaultHost } = addressOf(folder);
    // Only a flat listing takes a whole name to start from, and OneLake's then comes back empty. A hierarchical
    // namespace has its own order for what lies in subfolders, so a recursive listing starts at the beginning.
    const startsLate = after && !recursive && host?.includes(".dfs.core.");
    const wanted = {
      prefix: prefixOf(name) + prefix,
      includeMetadata: true,
      ...(startsLate && { startFrom: prefixOf(name) + after }),
    };
    let continuationToken = "";
    do {
      const { value: page } = await send<IteratorResult<ListPage, undefined>>(({ signal }) => {
        const options = { ...wanted, abortSignal: signal };
        const listing =
          recursive || startsLate
            ? container.listBlobsFlat(options)
            : container.listBlobsByHierarchy("/", options);
        return listing.byPage(continuationToken ? { continuationToken } : {}).next();
      });
      if (!page) throw new Error("the service cut the listing short");
      yield page.segment.blobItems;
      continuationToken = page.continuationToken ?? "";
    } while (continuationToken);
  }
}

interface ListPage {
  readonly segment: { readonly blobItems: BlobItem[] };
  readonly continuationToken?: string;
}

function send<Result>(request: (exchange: Exchange) => Promise<Result>, sentBytes = 0): Promise<Result> {
  return persistently(statusOf, request, sentBytes);
}

function entryOf(blob: BlobItem, start: number): ObjectInfo {
  const { name, properties } = blob;
  return {
    name: (isFolder(blob) ? prefixOf(name) : name).slice(start),
    sizeBytes: properties.contentLength ?? 0,
    modifiedMs: wholeSecondsMs(properties.lastModified),
  };
}

function isFolder({ metadata = {} }: { metadata?: Record<string, string> | undefined }): boolean {
  return Object.entries(metadata).some(([key, value]) => /^hdi_isfolder=true$/i.test(`${key}=${value}`));
}

function statusOf(error: unknown): number | undefined {
  return error instanceof RestError ? error.statusCode : undefined;
}

/** From the header, which a refused HEAD has too. */
function errorCodeOf(error: unknown): string {
  return (error instanceof RestError && (error.response?.headers.get("x-ms-error-code") ?? error.code)) || "";
}

function isMissing(error: unknown): boolean {
  return errorCodeOf(error) === "BlobNotFound";
}
