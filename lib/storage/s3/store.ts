import { buffer } from "node:stream/consumers";
import type { PutObjectRequest, S3 } from "@aws-sdk/client-s3";
import type { LimitFunction } from "p-limit";
import { sumBy } from "../../collections.ts";
import { bytesOf, type ReadRange } from "../pieces.ts";
import { rangeHeader, repeating } from "../remote/requests.ts";
import {
  type ObjectHead,
  prefixOf,
  type Refusal,
  type RemoteStore,
  type Upload,
  wholeSecondsMs,
} from "../remote/store.ts";
import { MAX_PARTS, sendParts } from "../remote/transfers.ts";
import type { ListOptions, ObjectInfo, Piece, Range } from "../storage.ts";
import { copiedBytesOf, partsOf } from "./parts.ts";
import { type Address, addressOf, getBytes, isMissing, statusOf } from "./requests.ts";

/** How stores refuse to copy a part, or to list uploads: as a bad request, a missing right, or something that they lack. */
const NOT_OFFERED = [400, 403, 405, 501];

/** What each new object is asked to be encrypted with, instead of the bucket's default. */
export type Encryption = Pick<PutObjectRequest, "ServerSideEncryption" | "SSEKMSKeyId" | "BucketKeyEnabled">;

type PartRequest = Address & { UploadId: string | undefined; PartNumber: number };

/** Amazon S3, or any store with its API that honours `If-None-Match: *`. Locations are `s3://BUCKET/KEY`. */
export class S3Store implements RemoteStore {
  readonly #client: S3;
  readonly #encryption: Encryption;

  constructor(client: S3, encryption: Encryption) {
    this.#client = client;
    this.#encryption = encryption;
  }

  async head(location: string): Promise<ObjectHead | undefined> {
    const address = addressOf(location);
    if (address.Key === "") return undefined;
    try {
      const { ETag, ContentLength, LastModified } = await this.#client.headObject(address);
      if (!ETag || ContentLength === undefined || !LastModified)
        throw new Error("the store gave no ETag, Content-Length or Last-Modified");
      return { tag: ETag, sizeBytes: ContentLength, modifiedMs: wholeSecondsMs(LastModified) };
    } catch (error) {
      if (isMissing(error)) return undefined;
      throw error;
    }
  }

  async get(location: string, range?: Range, tag?: string): Promise<Uint8Array | undefined> {
    const address = addressOf(location);
    if (address.Key === "") return undefined;
    try {
      return await getBytes(this.#client, { ...address, Range: range && rangeHeader(range), IfMatch: tag });
    } catch (error) {
      if (isMissing(error) || (tag && statusOf(error) === 412)) return undefined;
      if (statusOf(error) === 416) return Buffer.alloc(0);
      throw error;
    }
  }

  async *pages(folder: string, options: ListOptions): AsyncIterable<ObjectInfo[]> {
    const { Bucket, Key: folderKey } = addressOf(folder);
    const prefix = prefixOf(folderKey);
    let token: string | undefined;
    do {
      const page = await this.#client.listObjectsV2({
        Bucket,
        Prefix: prefix + (options.prefix ?? ""),
        Delimiter: options.recursive ? undefined : "/",
        // Directory buckets cannot start at a name, and so are not supported.
        StartAfter: options.after ? prefix + options.after : undefined,
        ContinuationToken: token,
        // XML cannot carry every character that a key can.
        EncodingType: "url",
      });
      yield (page.Contents ?? []).map(({ Key = "", Size = 0, LastModified }) => {
        if (!LastModified) throw new Error(`the store gave no time for ${Key}`);
        const key = decoded(Key, page);
        return { name: key.slice(prefix.length), sizeBytes: Size, modifiedMs: wholeSecondsMs(LastModified) };
      });
      token = page.IsTruncated ? page.NextContinuationToken : undefined;
      if (page.IsTruncated && !token) throw new Error("the store cut the listing short");
    } while (token);
  }

  async uploads(folder: string): Promise<Upload[]> {
    const { Bucket, Key: folderKey } = addressOf(folder);
    const prefix = prefixOf(folderKey);
    try {
      const found = await this.#uploadsIn(Bucket, prefix);
      // MinIO takes a prefix for one whole key, and lists the others only when it is given none.
      const all =
        found.length > 0 || !this.#client.config.forcePathStyle ? found : await this.#uploadsIn(Bucket, "");
      return all.flatMap(({ name, ...upload }) =>
        name.startsWith(prefix) ? { ...upload, name: name.slice(prefix.length) } : [],
      );
    } catch (error) {
      if (NOT_OFFERED.includes(statusOf(error) ?? 0)) return [];
      throw error;
    }
  }

  async create(location: string, bytes: Uint8Array): Promise<"created" | "exists"> {
    const request = { ...addressOf(location), ...this.#encryption, Body: bytes, IfNoneMatch: "*" };
    try {
      // 409 says that another request on this key was in flight, and nothing about who won.
      await repeating(
        (error) => statusOf(error) === 409,
        () => this.#client.putObject(request),
      );
      return "created";
    } catch (error) {
      if (statusOf(error) === 412) return "exists";
      throw error;
    }
  }

  async put(location: string, Body: Uint8Array): Promise<string | undefined> {
    return (await this.#client.putObject({ ...addressOf(location), ...this.#encryption, Body })).ETag;
  }

  putParts(
    location: string,
    parts: AsyncIterable<Uint8Array>,
    inTurn: LimitFunction,
  ): Promise<string | undefined> {
    return this.#uploadParts(location, parts, inTurn, (part, request) => this.#send(part, request));
  }

  async compose(
    source: string,
    pieces: readonly Piece[],
    location: string,
    read: ReadRange,
    inTurn: LimitFunction,
  ): Promise<boolean> {
    const parts = partsOf(pieces);
    if (parts.length > MAX_PARTS || 2 * copiedBytesOf(parts) < sumBy(pieces, ({ length }) => length))
      return false;
    const { Bucket, Key } = addressOf(source);
    const CopySource = `${Bucket}/${Key}`.split("/").map(encodeURIComponent).join("/");
    try {
      await this.#uploadParts(location, parts, inTurn, async (part, request) => {
        if ("sent" in part) return this.#send(await buffer(bytesOf(part.sent, read)), request);
        const copy = { ...request, CopySource, CopySourceRange: rangeHeader(part.copied) };
        return (await this.#client.uploadPartCopy(copy)).CopyPartResult?.ETag;
      });
      return true;
    } catch (error) {
      if (NOT_OFFERED.includes(statusOf(error) ?? 0)) return false;
      throw error;
    }
  }

  async delete(location: string): Promise<void> {
    const address = addressOf(location);
    if (address.Key === "") return;
    await this.#client.deleteObject(address).catch((error: unknown) => {
      if (!isMissing(error)) throw error;
    });
  }

  async deleteFolder(folder: string): Promise<void> {
    const { Bucket, Key } = addressOf(folder);
    for await (const page of this.pages(folder, { recursive: true })) {
      if (page.length === 0) continue;
      const Delete = { Objects: page.map(({ name }) => ({ Key: prefixOf(Key) + name })), Quiet: true };
      // The request succeeds even if its objects fail.
      const [failure] = (await this.#client.deleteObjects({ Bucket, Delete })).Errors ?? [];
      if (failure) throw new Error(`${failure.Key}: ${failure.Code}: ${failure.Message}`);
    }
  }

  async keepsDeleted(location: string): Promise<string | undefined> {
    const { Bucket, Key } = addressOf(location);
    const { Status } = await this.#client.getBucketVersioning({ Bucket });
    if (Status === "Suspended")
      return `versioning of the S3 bucket ${Bucket} is suspended, and it keeps the versions from before that`;
    if (Status) return `the S3 bucket ${Bucket} has versioning, so it keeps deleted and replaced objects`;
    try {
      await this.#client.listMultipartUploads({ Bucket, Prefix: prefixOf(Key), MaxUploads: 1 });
      return undefined;
    } catch (error) {
      if (!NOT_OFFERED.includes(statusOf(error) ?? 0)) throw error;
      return `the S3 bucket ${Bucket} may keep unfinished uploads; to find them takes s3:ListBucketMultipartUploads`;
    }
  }

  explain(error: unknown): Refusal | undefined {
    const status = statusOf(error);
    return status && error instanceof Error
      ? { status, words: `${error.name}: ${error.message}` }
      : undefined;
  }

  close(): void {
    this.#client.destroy();
  }

  /** By their whole keys. */
  async #uploadsIn(Bucket: string, Prefix: string): Promise<Upload[]> {
    const uploads: Upload[] = [];
    for (let from = {}; ; ) {
      const page = await this.#client.listMultipartUploads({ Bucket, Prefix, EncodingType: "url", ...from });
      for (const { Key = "", UploadId, Initiated } of page.Uploads ?? []) {
        const name = decoded(Key, page);
        const abort = async (): Promise<void> => {
          await this.#client.abortMultipartUpload({ Bucket, Key: name, UploadId }).catch((error: unknown) => {
            if (!isMissing(error)) throw error;
          });
        };
        uploads.push({ name, sizeBytes: 0, modifiedMs: Initiated?.getTime() ?? Infinity, abort });
      }
      if (!page.IsTruncated) return uploads;
      if (!page.NextKeyMarker && !page.NextUploadIdMarker) throw new Error("the store cut the listing short");
      from = { KeyMarker: decoded(page.NextKeyMarker ?? "", page), UploadIdMarker: page.NextUploadIdMarker };
    }
  }

  async #send(Body: Uint8Array, request: PartRequest): Promise<string | undefined> {
    return (await this.#client.uploadPart({ ...request, Body })).ETag;
  }

  /** `send` gives a part's tag. */
  async #uploadParts<Part>(
    location: string,
    parts: Iterable<Part> | AsyncIterable<Part>,
    inTurn: LimitFunction,
    send: (part: Part, request: PartRequest) => Promise<string | undefined>,
  ): Promise<string | undefined> {
    const address = addressOf(location);
    const { UploadId } = await this.#client.createMultipartUpload({ ...address, ...this.#encryption });
    const upload = { ...address, UploadId };
    try {
      const Parts = await sendParts(parts, inTurn, async (part, index) => {
        const PartNumber = index + 1;
        return { PartNumber, ETag: await send(part, { ...upload, PartNumber }) };
      });
      return (await this.#client.completeMultipartUpload({ ...upload, MultipartUpload: { Parts } })).ETag;
    } catch (error) {
      await this.#client.abortMultipartUpload(upload).catch(() => {});
      throw error;
    }
  }
}

function decoded(key: string, { EncodingType }: { EncodingType?: string | undefined }): string {
  return EncodingType === "url" ? decodeURIComponent(key.replaceAll("+", " ")) : key;
}
