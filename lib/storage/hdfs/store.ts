import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import type { LimitFunction } from "p-limit";
import { z } from "zod";
import { LakegateError } from "../../errors.ts";
import { codeOf } from "../failure.ts";
import { TEMPORARY_PREFIX } from "../location.ts";
import { callForEach } from "../parallel.ts";
import { mayPass, repeating } from "../remote/requests.ts";
import type { ObjectHead, Refusal, RemoteStore } from "../remote/store.ts";
import { originOf } from "../spellings.ts";
import type { ListOptions, ObjectInfo, Range } from "../storage.ts";
import { HdfsRefusal, statusOf, type WebHdfs } from "./webhdfs.ts";

const ASCII = /^[ -~]*$/;

const fileStatus = z.object({
  pathSuffix: z.string(),
  type: z.string(),
  length: z.number(),
  modificationTime: z.number(),
  fileId: z.number(),
  snapshotEnabled: z.boolean().optional(),
});
type FileStatus = z.infer<typeof fileStatus>;

const statusAnswer = z.object({ FileStatus: fileStatus });
const listingAnswer = z.object({
  DirectoryListing: z.object({
    partialListing: z.object({ FileStatuses: z.object({ FileStatus: z.array(fileStatus) }) }),
    remainingEntries: z.number(),
  }),
});
const booleanAnswer = z.object({ boolean: z.boolean() });

/**
 * HDFS, through WebHDFS. A file shows while it is written, so each is written under a temporary name and renamed.
 * That is atomic, and refuses a name that is taken unless it is told otherwise.
 */
export class HdfsStore implements RemoteStore {
  readonly hasTemporaryFiles = true;
  readonly #clusters: ReadonlyMap<string, WebHdfs>;

  /** `clusters` are by the scheme and authority of their locations, each with its own login. */
  constructor(clusters: ReadonlyMap<string, WebHdfs>) {
    this.#clusters = clusters;
  }

  async head(location: string): Promise<ObjectHead | undefined> {
    const status = await this.#status(location);
    return status?.type === "FILE" ? headOf(status) : undefined;
  }

  async get(location: string, range?: Range, tag?: string): Promise<Uint8Array | undefined> {
    const [cluster, path] = this.#place(location);
    const bytes = await cluster.read(path, { ...range }).catch(async (error: unknown) => {
      if (isMissing(error)) return undefined;
      // A range from the end on is refused, in words that differ between releases.
      const head =
        range && error instanceof HdfsRefusal && error.exception ? await this.head(location) : undefined;
      if (range && head && range.offset >= head.sizeBytes) return Buffer.alloc(0);
      throw error;
    });
    // A read takes no condition, but a tag never comes back.
    return tag && (await this.head(location))?.tag !== tag ? undefined : bytes;
  }

  async *pages(folder: string, options: ListOptions): AsyncIterable<ObjectInfo[]> {
    for await (const page of this.entries(folder, options))
      yield page.filter(
        ({ name }) => !name.endsWith("/") && !posix.basename(name).startsWith(TEMPORARY_PREFIX),
      );
  }

  async *entries(
    folder: string,
    { after = "", recursive }: ListOptions = { recursive: true },
  ): AsyncIterable<ObjectInfo[]> {
    for (let level = [""]; level.length > 0; ) {
      const listings = await callForEach(level, undefined, async (below) =>
        (await this.#children(`${folder}/${below}`, recursive ? "" : after))
          .filter(({ type }) => type === "FILE" || type === "DIRECTORY")
          .map(({ pathSuffix, type, length, modificationTime }) => ({
            name: below + pathSuffix + (type === "FILE" ? "" : "/"),
            sizeBytes: length,
            modifiedMs: modificationTime,
          })),
      );
      const found = listings.flat();
      yield found;
      level = recursive ? found.map(({ name }) => name).filter((name) => name.endsWith("/")) : [];
    }
  }

  async create(location: string, bytes: Uint8Array): Promise<"created" | "exists"> {
    const temporary = await this.#writeBeside(location, [bytes]);
    try {
      await this.#rename(temporary, location, "NONE");
      return "created";
    } catch (error) {
      await this.#discard(temporary);
      // A rename that is sent again no longer finds its source.
      if (
        isException(error, "FileAlreadyExistsException") ||
        (isMissing(error) && (await this.head(location)))
      )
        return "exists";
      throw error;
    }
  }

  async put(location: string, bytes: Uint8Array): Promise<string> {
    return this.#replace(await this.#writeBeside(location, [bytes]), location);
  }

  async putParts(location: string, parts: AsyncIterable<Uint8Array>, inTurn: LimitFunction): Promise<string> {
    return this.#replace(await this.#writeBeside(location, parts, inTurn), location);
  }

  /** It takes an empty folder too. The NameNode refuses one that holds anything. */
  delete(location: string): Promise<void> {
    return this.#delete(location, false);
  }

  async deleteFolder(folder: string): Promise<void> {
    if ((await this.#status(folder))?.type === "DIRECTORY") await this.#delete(folder, true);
  }

  async keepsDeleted(location: string): Promise<string | undefined> {
    const [, path] = this.#place(location);
    const folders = path
      .split("/")
      .map((_, index, names) => originOf(location) + names.slice(0, index + 1).join("/"));
    // The root always says that it allows snapshots, so they are looked for.
    const hasSnapshots = await callForEach(
      folders,
      undefined,
      async (folder) =>
        (await this.#status(folder))?.snapshotEnabled &&
        (await this.#children(`${folder}/.snapshot`, "")).length > 0,
    );
    const folder = folders.find((_, index) => hasSnapshots[index]);
    return folder && `${folder} has HDFS snapshots, which keep deleted and replaced files`;
  }

  canonical(location: string): string {
    const [only, another] = this.#clusters.keys();
    return only && !another && location.startsWith("hdfs:///")
      ? only + location.slice("hdfs://".length)
      : location;
  }

  explain(error: unknown): Refusal | undefined {
    if (codeOf(error)?.startsWith("HPE_"))
      return {
        status: undefined,
        words: "its answer is not HTTP: the NameNode's web port is needed, not its RPC port",
      };
    return error instanceof HdfsRefusal ? { status: error.status, words: error.message } : undefined;
  }

  #place(location: string): [cluster: WebHdfs, path: string] {
    const complete = this.canonical(location);
    const origin = originOf(complete);
    const cluster = this.#clusters.get(origin);
    if (cluster) return [cluster, complete.slice(origin.length).replace(/\/$/, "")];
    throw new LakegateError(
      "LOCATION_NOT_ALLOWED",
      `${location} is in an HDFS cluster that no allowed location is in`,
    );
  }

  async #status(location: string): Promise<FileStatus | undefined> {
    const [cluster, path] = this.#place(location);
    return (await cluster.call("GET", path, { op: "GETFILESTATUS" }, statusAnswer).catch(unlessMissing))
      ?.FileStatus;
  }

  /** HDFS sorts what is beyond ASCII first, so the first page is always read, and names are skipped only after it. */
  async #children(folder: string, after: string): Promise<FileStatus[]> {
    const [cluster, path] = this.#place(folder);
    const children: FileStatus[] = [];
    for (let startAfter = ""; ; ) {
      const query = { op: "LISTSTATUS_BATCH", ...(startAfter && { startAfter }) };
      const answer = await cluster.call("GET", path, query, listingAnswer).catch(unlessMissing);
      const page = answer?.DirectoryListing.partialListing.FileStatuses.FileStatus ?? [];
      // A file lists itself, without a name.
      children.push(...page.filter(({ pathSuffix }) => pathSuffix !== ""));
      const last = page.at(-1)?.pathSuffix;
      if (!last || !answer?.DirectoryListing.remainingEntries) return children;
      startAfter = ASCII.test(last + after) && after > last ? after : last;
    }
  }

  /** Gives the temporary file's location. Parts that can be had again are sent again if a DataNode fails. */
  #writeBeside(
    location: string,
    parts: AsyncIterable<Uint8Array> | Uint8Array[],
    inTurn?: LimitFunction,
  ): Promise<string> {
    let wasSending = false;
    const isPassing = (error: unknown): boolean =>
      wasSending && Array.isArray(parts) && mayPass(error, statusOf(error));
    return repeating(isPassing, async () => {
      wasSending = false;
      const temporary = `${posix.dirname(location)}/${TEMPORARY_PREFIX}${randomUUID()}`;
      const [cluster, path] = this.#place(temporary);
      const url = await cluster.place(path);
      wasSending = true;
      await cluster.write(url, parts, inTurn).catch(async (error: unknown) => {
        await this.#discard(temporary);
        throw error;
      });
      return temporary;
    });
  }

  /** Gives the tag, which a rename keeps. */
  async #replace(temporary: string, location: string): Promise<string> {
    try {
      const written = await this.head(temporary);
      if (!written) throw new Error("its temporary file is gone");
      await this.#rename(temporary, location, "OVERWRITE").catch(async (error: unknown) => {
        // A rename that is sent again no longer finds its source.
        if (!isMissing(error) || (await this.head(location))?.tag !== written.tag) throw error;
      });
      return written.tag;
    } catch (error) {
      await this.#discard(temporary);
      throw error;
    }
  }

  /** Without the option, a rename answers `false` for every failure, and moves a file into a folder of that name. */
  async #rename(temporary: string, location: string, renameoptions: "NONE" | "OVERWRITE"): Promise<void> {
    const [[cluster, path], [, destination]] = [this.#place(temporary), this.#place(location)];
    if (
      await cluster.call("PUT", path, { op: "RENAME", destination, renameoptions }, booleanAnswer.optional())
    )
      throw new Error(
        "it ignores renameoptions, as an HttpFS gateway does: give the NameNodes' own addresses",
      );
  }

  async #delete(location: string, isRecursive: boolean): Promise<void> {
    const [cluster, path] = this.#place(location);
    await cluster
      .call("DELETE", path, { op: "DELETE", recursive: String(isRecursive) }, booleanAnswer)
      .catch((error: unknown) => {
        if (!isException(error, "PathIsNotEmptyDirectoryException")) unlessMissing(error);
      });
  }

  /** One that stays is never listed. */
  #discard(temporary: string): Promise<void> {
    return this.delete(temporary).catch(() => {});
  }
}

/** The id is new with each file, and the rest changes with an append. */
function headOf({ fileId, length, modificationTime }: FileStatus): ObjectHead {
  return { tag: `${fileId}-${length}-${modificationTime}`, sizeBytes: length, modifiedMs: modificationTime };
}

function isException(error: unknown, name: string): error is HdfsRefusal {
  return error instanceof HdfsRefusal && error.exception === name;
}

/** A path through a file is refused as if a right were missing. */
function isMissing(error: unknown): boolean {
  if (isException(error, "AccessControlException")) return /is not a directory\)?\.?$/.test(error.message);
  return isException(error, "FileNotFoundException") || isException(error, "ParentNotDirectoryException");
}

function unlessMissing(error: unknown): undefined {
  if (isMissing(error)) return undefined;
  throw error;
}
