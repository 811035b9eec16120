import { createHash, randomUUID } from "node:crypto";
import { type FileHandle, open, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import type { S3 } from "@aws-sdk/client-s3";
import pLimit from "p-limit";
import { sumBy } from "../../collections.ts";
import { compareScalars } from "../../table/value.ts";
import { attempt, describe, statusOf } from "../failure.ts";
import type { FileCache, ObjectVersion } from "../file-cache.ts";
import { bytesOf, localRangesOf, type ReadRange, rangesOf } from "../pieces.ts";
import type { ListOptions, LocalCopy, ObjectInfo, Piece, Storage } from "../storage.ts";
import { createClient, type Variables } from "./client.ts";
import { copiedBytesOf, partsOf } from "./parts.ts";
import { addressOf, getBytes, isMissing, rangeHeader, repeating } from "./requests.ts";
import { MAX_PARTS, PART_BYTES, Transfers } from "./transfers.ts";

/** Apart from the parts of transfers, so that a large rewrite does not hold up a commit. */
const REQUESTS_IN_FLIGHT = 256;
const FILE_CHUNK_BYTES = 2 ** 20;
/** How stores refuse to copy a part: as a bad request, a missing right, or something that they lack. */
const NO_COPYING = [400, 403, 405, 501];

/** Amazon S3, or any store with its API that honours `If-None-Match: *`. Locations are `s3://BUCKET/KEY`. */
export class S3Storage implements Storage {
  readonly #client: S3;
  readonly #cache: FileCache;
  readonly #transfers: Transfers;
  readonly #inTurn = pLimit(REQUESTS_IN_FLIGHT);

  constructor(env: Variables, cache: FileCache) {
    this.#client = createClient(env);
    this.#cache = cache;
    this.#transfers = new Transfers(this.#client);
  }

  async read(location: string, range?: { offset: number; length: number }): Promise<Uint8Array | undefined> {
    // HTTP cannot ask for no bytes.
    if (range && range.length <= 0) return (await this.stat(location)) && Buffer.alloc(0);
    return this.#request("read", location, async () => {
      const address = addressOf(location);
      if (address.Key === "") return undefined;
      try {
        const part = range && { Range: rangeHeader(range.offset, range.length) };
        return await getBytes(this.#client, { ...address, ...part });
      } catch (error) {
        if (isMissing(error)) return undefined;
        if (statusOf(error) === 416) return Buffer.alloc(0);
        throw error;
      }
    });
  }

  async stat(location: string): Promise<Omit<ObjectInfo, "name"> | undefined> {
    const head = await this.#request("stat", location, () => this.#head(location));
    return head && { sizeBytes: head.sizeBytes, modifiedMs: head.modifiedMs };
  }

  list(folder: string, options: ListOptions = {}): Promise<ObjectInfo[]> {
    return this.#request("list", folder, async () => {
      const objects: ObjectInfo[] = [];
      for await (const page of this.#pages(folder, options)) {
        // Consoles and Hadoop mark a folder with an empty object whose name ends in a slash.
        objects.push(...page.filter(({ name }) => name !== "" && !name.endsWith("/")));
      }
      return objects.sort((left, right) => compareScalars(left.name, right.name));
    });
  }

  create(location: string, bytes: Uint8Array): Promise<"created" | "exists"> {
    return this.#request("write", location, async () => {
      const request = { ...addressOf(location), Body: bytes, IfNoneMatch: "*" };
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
    });
  }

  async put(location: string, content: Uint8Array | AsyncIterable<Uint8Array>): Promise<void> {
    const address = addressOf(location);
    if (content instanceof Uint8Array && content.length < PART_BYTES) {
      await this.#request("write", location, () => this.#client.putObject({ ...address, Body: content }));
    } else {
      const chunks = content instanceof Uint8Array ? [content] : content;
      await attempt("write", location, () => this.#transfers.upload(address, chunks));
    }
    this.#cache.forget(location);
  }

  async delete(location: string): Promise<void> {
    this.#cache.forget(location);
    const address = addressOf(location);
    if (address.Key === "") return;
    await this.#request("delete", location, () =>
      this.#client.deleteObject(address).catch((error: unknown) => {
        if (!isMissing(error)) throw error;
      }),
    );
  }

  deleteFolder(folder: string): Promise<void> {
    return this.#request("delete", folder, async () => {
      const { Bucket, prefix } = prefixOf(folder);
      for await (const page of this.#pages(folder, { recursive: true })) {
        if (page.length === 0) continue;
        const Delete = { Objects: page.map(({ name }) => ({ Key: prefix + name })), Quiet: true };
        // The request succeeds even if its objects fail.
        const [failure] = (await this.#client.deleteObjects({ Bucket, Delete })).Errors ?? [];
        if (failure) throw new Error(`${failure.Key}: ${failure.Code}: ${failure.Message}`);
      }
    });
  }

  borrow(location: string): Promise<LocalCopy | undefined> {
    return this.#onVersion(location, (version) =>
      this.#cache.borrow(location, version, (path) =>
        this.#transfers.download(addressOf(location), version, path),
      ),
    );
  }

  async isDistant(location: string): Promise<boolean> {
    return !this.#cache.has(location);
  }

  borrowPieces(source: string, pieces: readonly Piece[]): Promise<LocalCopy | undefined> {
    const digest = createHash("sha256");
    for (const piece of pieces) digest.update(piece instanceof Uint8Array ? piece : JSON.stringify(piece));
    const [variant, sizeBytes] = [digest.digest("hex"), sumBy(pieces, ({ length }) => length)];
    return this.#onVersion(source, ({ tag }) => {
      const read: ReadRange = (offset, length) =>
        this.#inTurn(getBytes, this.#client, {
          ...addressOf(source),
          Range: rangeHeader(offset, length),
          IfMatch: tag,
        });
      return this.#cache.borrow(source, { tag, sizeBytes, variant }, (path) =>
        writeFile(path, bytesOf(pieces, read)),
      );
    });
  }

  async compose(source: string, pieces: readonly Piece[], location: string): Promise<void> {
    const copy = this.#cache.has(source) ? await this.borrow(source) : undefined;
    const read = copy ? localRangesOf(copy.path) : rangesOf(this, source);
    const path = join(this.#cache.folder, randomUUID());
    try {
      await attempt("write", location, async () => {
        if (await this.#copied(source, pieces, location, read)) return;
        await writeFile(path, bytesOf(pieces, read));
        await this.adopt(path, location);
      });
    } finally {
      copy?.release();
      await rm(path, { force: true });
    }
  }

  adopt(localPath: string, location: string): Promise<void> {
    return attempt("write", location, async () => {
      const file = await open(localPath);
      try {
        const { size: sizeBytes } = await file.stat();
        const tag = await this.#transfers.upload(addressOf(location), chunksOf(file), sizeBytes);
        // What was just written is the likeliest to be read next. If it cannot be kept, it is fetched.
        if (tag) {
          await this.#cache
            .borrow(location, { tag, sizeBytes }, (path) => rename(localPath, path))
            .then(
              (copy) => copy.release(),
              () => {},
            );
        }
      } finally {
        await file.close();
      }
      await rm(localPath, { force: true });
    });
  }

  async mayKeepDeleted(location: string): Promise<string | undefined> {
    const { Bucket } = addressOf(location);
    const bucket = `the S3 bucket ${Bucket}`;
    try {
      const { Status } = await this.#inTurn(() => this.#client.getBucketVersioning({ Bucket }));
      if (Status === "Suspended")
        return `versioning of ${bucket} is suspended, and it keeps the versions from before that`;
      return Status && `${bucket} has versioning, so it keeps deleted and replaced objects`;
    } catch (error) {
      return `it is unknown whether ${bucket} keeps deleted objects: GetBucketVersioning failed with ${describe(error)}`;
    }
  }

  async canonical(location: string): Promise<string> {
    return location;
  }

  close(): void {
    this.#client.destroy();
  }

  /** Has the store copy the source's ranges itself. False where that saves little, or the store will not. */
  async #copied(
    source: string,
    pieces: readonly Piece[],
    location: string,
    read: ReadRange,
  ): Promise<boolean> {
    const parts = partsOf(pieces);
    if (parts.length > MAX_PARTS || 2 * copiedBytesOf(parts) < sumBy(pieces, ({ length }) => length))
      return false;
    try {
      await this.#transfers.compose(addressOf(source), parts, addressOf(location), (some) =>
        buffer(bytesOf(some, read)),
      );
      return true;
    } catch (error) {
      if (NO_COPYING.includes(statusOf(error) ?? 0)) return false;
      throw error;
    }
  }

  /** Works on the object as it is now, and again if it changes meanwhile. */
  #onVersion<Result>(
    location: string,
    work: (version: ObjectVersion) => Promise<Result>,
  ): Promise<Result | undefined> {
    const hasChanged = (error: unknown): boolean => statusOf(error) === 412 || isMissing(error);
    return attempt("read", location, () =>
      repeating(hasChanged, async () => {
        // Asked every time, because anyone may have replaced or deleted the object.
        const version = await this.#inTurn(() => this.#head(location));
        if (!version) this.#cache.forget(location);
        return version && work(version);
      }),
    );
  }

  #request<Result>(verb: string, location: string, action: () => Promise<Result>): Promise<Result> {
    return attempt(verb, location, () => this.#inTurn(action));
  }

  async #head(location: string): Promise<{ tag: string; sizeBytes: number; modifiedMs: number } | undefined> {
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

  async *#pages(folder: string, options: ListOptions): AsyncIterable<ObjectInfo[]> {
    const { Bucket, prefix } = prefixOf(folder);
    let token: string | undefined;
    do {
      const page = await this.#client.listObjectsV2({
        Bucket,
        Prefix: prefix + (options.prefix ?? ""),
        Delimiter: options.recursive ? undefined : "/",
        StartAfter: options.after ? prefix + options.after : undefined,
        ContinuationToken: token,
        // XML cannot carry every character that a key can.
        EncodingType: "url",
      });
      yield (page.Contents ?? []).map(({ Key = "", Size = 0, LastModified }) => {
        if (!LastModified) throw new Error(`the store gave no time for ${Key}`);
        const key = page.EncodingType === "url" ? decodeURIComponent(Key.replaceAll("+", " ")) : Key;
        return { name: key.slice(prefix.length), sizeBytes: Size, modifiedMs: wholeSecondsMs(LastModified) };
      });
      token = page.IsTruncated ? page.NextContinuationToken : undefined;
      if (page.IsTruncated && !token) throw new Error("the store cut the listing short");
    } while (token);
  }
}

/** Some stores list milliseconds, but a HEAD carries only seconds, and the two must agree. */
function wholeSecondsMs(time: Date): number {
  return Math.floor(time.getTime() / 1000) * 1000;
}

function prefixOf(folder: string): { Bucket: string; prefix: string } {
  const { Bucket, Key } = addressOf(folder);
  return { Bucket, prefix: Key === "" || Key.endsWith("/") ? Key : `${Key}/` };
}

function chunksOf(file: FileHandle): AsyncIterable<Uint8Array> {
  return file.createReadStream({ highWaterMark: FILE_CHUNK_BYTES, autoClose: false });
}
