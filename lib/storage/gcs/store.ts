import type { Readable } from "node:stream";
import type { storage_v1 } from "@googleapis/storage";
import { gaxios } from "google-auth-library";
import type { LimitFunction } from "p-limit";
import { LakegateError, messageOf } from "../../errors.ts";
import { callForEach } from "../parallel.ts";
import { type Exchange, persistently, rangeHeader } from "../remote/requests.ts";
import { type ObjectHead, prefixOf, type Refusal, type RemoteStore } from "../remote/store.ts";
import type { ListOptions, ObjectInfo, Range } from "../storage.ts";

const LOCATION = /^gs:\/\/([a-z0-9][\w.-]*)(?:\/(.*))?$/s;
const CONTENT_TYPE = "application/octet-stream";
/** How a resumable upload says that it waits for more. */
const INCOMPLETE = 308;
const SECONDS_IN_A_DAY = 86_400;

/** Gives the headers that authorize a request now. */
export type Authorize = () => Promise<Record<string, string>>;

interface CallOptions {
  readonly rootUrl: string;
  readonly headers: Record<string, string>;
  readonly signal: AbortSignal;
  readonly retry: false;
}

/** Google Cloud Storage, through its JSON API. Locations are `gs://BUCKET/NAME`. An object's tag is its generation. */
export class GcsStore implements RemoteStore {
  readonly #api: storage_v1.Storage;
  readonly #endpoint: string;
  readonly #authorize: Authorize;

  constructor(api: storage_v1.Storage, endpoint: string, authorize: Authorize) {
    this.#api = api;
    this.#endpoint = endpoint.replace(/\/+$/, "");
    this.#authorize = authorize;
  }

  async head(location: string): Promise<ObjectHead | undefined> {
    const address = addressOf(location);
    if (address.object === "") return undefined;
    const reply = await this.#send((options) => this.#api.objects.get(address, options)).catch(
      this.#unlessMissing,
    );
    return reply && headOf(reply.data);
  }

  async get(location: string, range?: Range, tag?: string): Promise<Uint8Array | undefined> {
    const address = addressOf(location);
    if (address.object === "") return undefined;
    const request = { ...address, alt: "media", ...(tag && { ifGenerationMatch: tag }) };
    try {
      return await this.#send(async (options, { receive }) => {
        const headers = { ...options.headers, ...(range && { range: rangeHeader(range) }) };
        const { data, status } = await this.#api.objects.get(request, {
          ...options,
          headers,
          responseType: "stream",
        });
        const bytes = await receive(data as Readable);
        if (range && status !== 206 && bytes.length > 0 && (range.offset > 0 || bytes.length > range.length))
          throw new Error("the service ignores Range, as it does for an object that is stored with gzip");
        return bytes;
      });
    } catch (error) {
      if (tag && statusOf(error) === 412) return undefined;
      return statusOf(error) === 416 ? Buffer.alloc(0) : this.#unlessMissing(error);
    }
  }

  async *pages(folder: string, { prefix = "", after, recursive }: ListOptions): AsyncIterable<ObjectInfo[]> {
    const { bucket, object } = addressOf(folder);
    const start = prefixOf(object);
    const wanted = {
      bucket,
      prefix: start + prefix,
      fields: "items(name,size,generation,timeCreated),nextPageToken",
      ...(!recursive && { delimiter: "/" }),
      ...(after && { startOffset: start + after }),
    };
    let pageToken = "";
    do {
      const request = { ...wanted, ...(pageToken && { pageToken }) };
      const { data } = await this.#send((options) => this.#api.objects.list(request, options));
      if (typeof data !== "object") throw new Error("its listing is not JSON");
      yield (data.items ?? []).map((item) => {
        const { sizeBytes, modifiedMs } = headOf(item);
        return { name: (item.name ?? "").slice(start.length), sizeBytes, modifiedMs };
      });
      pageToken = data.nextPageToken ?? "";
    } while (pageToken);
  }

  async create(location: string, bytes: Uint8Array): Promise<"created" | "exists"> {
    try {
      await this.#insert(location, bytes, { ifGenerationMatch: "0" });
      return "created";
    } catch (error) {
      if (statusOf(error) === 412) return "exists";
      throw error;
    }
  }

  put(location: string, bytes: Uint8Array): Promise<string> {
    return this.#insert(location, bytes, {});
  }

  /** A resumable upload, which the generated client lacks. One that is left unfinished is not seen, and ends in a week. */
  async putParts(location: string, parts: AsyncIterable<Uint8Array>, inTurn: LimitFunction): Promise<string> {
    const { bucket, object: name } = addressOf(location);
    const { headers } = await this.#send((options) =>
      gaxios.request({
        ...options,
        method: "POST",
        url: `${this.#endpoint}/upload/storage/v1/b/${bucket}/o`,
        params: { uploadType: "resumable", name },
        data: { name, contentType: CONTENT_TYPE },
      }),
    );
    const session = headers.get("location");
    if (!session) throw new Error("the service started no upload");
    // Each part waits for the next, since the last must say that it is.
    let held: Uint8Array = new Uint8Array();
    let offset = 0;
    for await (const part of parts) {
      if (held.length > 0) await inTurn(() => this.#sendPart(session, held, offset, false));
      [held, offset] = [part, offset + held.length];
    }
    return headOf(await inTurn(() => this.#sendPart(session, held, offset, true))).tag;
  }

  async delete(location: string): Promise<void> {
    const address = addressOf(location);
    if (address.object === "") return;
    await this.#send((options) => this.#api.objects.delete(address, options)).catch(this.#unlessMissing);
  }

  async deleteFolder(folder: string): Promise<void> {
    for await (const page of this.pages(folder, { recursive: true }))
      await callForEach(page, undefined, ({ name }) => this.delete(prefixOf(folder) + name));
  }

  async keepsDeleted(location: string): Promise<string | undefined> {
    const { bucket } = addressOf(location);
    const { data } = await this.#send((options) => this.#api.buckets.get({ bucket }, options));
    const named = `the Google Cloud Storage bucket ${bucket}`;
    if (data.versioning?.enabled) return `${named} has versioning, so it keeps deleted and replaced objects`;
    const days = Math.ceil(Number(data.softDeletePolicy?.retentionDurationSeconds ?? 0) / SECONDS_IN_A_DAY);
    return days > 0 ? `${named} has soft delete, so it keeps deleted objects for ${days} days` : undefined;
  }

  explain(error: unknown): Refusal | undefined {
    const status = statusOf(error);
    return status ? { status, words: messageOf(error) } : undefined;
  }

  /** Only its words tell a missing object from a missing bucket, or from a proxy's 404. An emulator has its own. */
  readonly #unlessMissing = (error: unknown): undefined => {
    const words = this.#endpoint.startsWith("http:") ? /No such object|Not Found/ : /No such object/;
    if (statusOf(error) === 404 && words.test(messageOf(error))) return undefined;
    throw error;
  };

  async #insert(
    location: string,
    body: Uint8Array,
    condition: { ifGenerationMatch?: string },
  ): Promise<string> {
    const { bucket, object: name } = addressOf(location);
    const request = { bucket, name, ...condition, media: { mimeType: CONTENT_TYPE, body } };
    const { data } = await this.#send((options) => this.#api.objects.insert(request, options), body.length);
    return headOf(data).tag;
  }

  /** The service may keep only the start of what it is sent, and says how much. */
  async #sendPart(
    url: string,
    part: Uint8Array,
    offset: number,
    isLast: boolean,
  ): Promise<storage_v1.Schema$Object> {
    const end = offset + part.length;
    for (let from = offset; ; ) {
      const range = { "content-range": `bytes ${from}-${end - 1}/${isLast ? end : "*"}` };
      const { status, headers, data } = await this.#send(
        (options) =>
          gaxios.request<storage_v1.Schema$Object>({
            ...options,
            method: "PUT",
            url,
            headers: { ...options.headers, ...range, "content-type": CONTENT_TYPE },
            data: part.subarray(from - offset),
            redirect: "manual",
            validateStatus: (code) => code === INCOMPLETE || (isLast && code >= 200 && code < 300),
          }),
        end - from,
      );
      const kept = Number(/-(\d+)$/.exec(headers.get("range") ?? "")?.[1] ?? -1) + 1;
      if (status !== INCOMPLETE || (kept === end && !isLast)) return data;
      if (kept <= from || kept >= end)
        throw new Error(`the service has kept ${kept} bytes of an upload of ${end}`);
      from = kept;
    }
  }

  #send<Result>(
    request: (options: CallOptions, exchange: Exchange) => Promise<Result>,
    sentBytes = 0,
  ): Promise<Result> {
    const send = async (exchange: Exchange): Promise<Result> => {
      const headers = await this.#authorize();
      return request({ rootUrl: this.#endpoint, headers, signal: exchange.signal, retry: false }, exchange);
    };
    return persistently(statusOf, send, sentBytes);
  }
}

function addressOf(location: string): { bucket: string; object: string } {
  const [, bucket, object = ""] = LOCATION.exec(location) ?? [];
  if (bucket === undefined) throw new LakegateError("BAD_REQUEST", `${location} does not name a bucket`);
  return { bucket, object };
}

/** The time is that of the content: `updated` also moves with the metadata. */
function headOf({ generation, size, timeCreated }: storage_v1.Schema$Object): ObjectHead {
  if (!generation || !timeCreated) throw new Error("the service gave no generation or time of an object");
  return { tag: generation, sizeBytes: Number(size ?? 0), modifiedMs: Date.parse(timeCreated) };
}

function statusOf(error: unknown): number | undefined {
  return (error as gaxios.GaxiosError | undefined)?.response?.status;
}
