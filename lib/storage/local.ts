import { randomUUID } from "node:crypto";
import {
  close,
  closeSync,
  createReadStream,
  fstat,
  fstatSync,
  fsync,
  open,
  openSync,
  read,
  readSync,
  realpathSync,
  statSync,
  writeFile,
} from "node:fs";
import * as fs from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { runsOf } from "../collections.ts";
import { assertWithin } from "../config/limits.ts";
import { LakegateError } from "../errors.ts";
import { compareScalars } from "../table/value.ts";
import { BriefCalls } from "./brief-calls.ts";
import { attempt, codeOf } from "./failure.ts";
import { removeEmptyFoldersBelow, temporaryFilesBelow } from "./local-debris.ts";
import { TEMPORARY_PREFIX } from "./location.ts";
import { localBytesOf } from "./pieces.ts";
import type { AdoptOptions, ListOptions, LocalCopy, ObjectInfo, Piece, Storage } from "./storage.ts";

const MISSING = ["ENOENT", "ENOTDIR", "EISDIR", "ENAMETOOLONG"];
/** All file calls share one queue, so a long listing must leave room in it for commits. */
const STATS_IN_FLIGHT = 64;
const SMALL_READ_BYTES = 32 * 1024;
const MAX_LINKS = 40;
/** Each level of a path that does not exist takes two file calls to resolve. */
const MAX_MISSING_LEVELS = 128;

const [openFile, statFile, readFile] = [promisify(open), promisify(fstat), promisify(read)];
const [writeWhole, syncFile, closeFile] = [promisify(writeFile), promisify(fsync), promisify(close)];

/** A POSIX file system. An object is written aside and synced, then linked or renamed into place. */
export class LocalStorage implements Storage {
  readonly briefCalls = new BriefCalls();

  read(location: string, range?: { offset: number; length: number }): Promise<Uint8Array | undefined> {
    return unlessMissing("read", location, () => {
      if (!range)
        return this.briefCalls.run(
          location,
          () => readIfSmall(location),
          () => fs.readFile(location),
        );
      const pooled = (): Promise<Buffer> => readRange(location, range);
      if (range.length > SMALL_READ_BYTES) return pooled();
      return this.briefCalls.run(location, () => readRangeNow(location, range), pooled);
    });
  }

  stat(location: string): Promise<Omit<ObjectInfo, "name"> | undefined> {
    return unlessMissing("stat", location, async () => {
      const stats = await this.briefCalls.run(
        location,
        () => statSync(location),
        () => fs.stat(location),
      );
      return stats.isFile() ? { sizeBytes: stats.size, modifiedMs: Math.floor(stats.mtimeMs) } : undefined;
    });
  }

  async list(folder: string, options: ListOptions = {}): Promise<ObjectInfo[]> {
    const { after = "", prefix = "", recursive = false } = options;
    // A log's folder holds every version, and `>` is much faster. It is UTF-8 order if one side is ASCII.
    const isAfter = /^[ -~]*$/.test(after)
      ? (name: string) => name > after
      : (name: string) => compareScalars(name, after) > 0;
    const names = (await (recursive ? namesBelow(folder) : namesIn(folder)))
      .filter((name) => name.startsWith(prefix) && isAfter(name) && !name.startsWith(TEMPORARY_PREFIX))
      .sort(compareScalars);
    const objects: ObjectInfo[] = [];
    for (const run of runsOf(names, STATS_IN_FLIGHT)) {
      const stats = await Promise.all(run.map((name) => this.stat(`${folder}/${name}`)));
      objects.push(...run.flatMap((name, index) => (stats[index] ? [{ name, ...stats[index] }] : [])));
    }
    return objects;
  }

  create(location: string, bytes: Uint8Array): Promise<"created" | "exists"> {
    return attempt("write", location, async () => {
      const temporary = await writeAside(location, bytes);
      try {
        await fs.link(temporary, location);
      } catch (error) {
        await discard(temporary);
        if (codeOf(error) !== "EEXIST") throw error;
        // The object may be the caller's own, from a try that failed before its sync.
        await sync(dirname(location));
        return "exists";
      }
      await Promise.all([discard(temporary), sync(dirname(location))]);
      return "created";
    });
  }

  put(location: string, content: Uint8Array | AsyncIterable<Uint8Array>): Promise<void> {
    return attempt("write", location, async () => {
      const temporary = await writeAside(location, content);
      try {
        await fs.rename(temporary, location);
      } catch (error) {
        await discard(temporary);
        throw error;
      }
      await sync(dirname(location));
    });
  }

  compose(source: string, pieces: readonly Piece[], location: string): Promise<void> {
    return this.put(location, localBytesOf(pieces, source));
  }

  async delete(location: string): Promise<void> {
    await unlessMissing("delete", location, () => fs.unlink(location));
  }

  deleteFolder(folder: string): Promise<void> {
    return attempt("delete", folder, () => fs.rm(folder, { recursive: true, force: true }));
  }

  async borrow(location: string): Promise<LocalCopy | undefined> {
    return (await this.stat(location)) && { path: location, release: () => {} };
  }

  adopt(localPath: string, location: string, options: AdoptOptions = {}): Promise<void> {
    return attempt("write", location, async () => {
      if (options.isTransient) return inFolder(dirname(location), () => move(localPath, location));
      // Before it has its name, or a power cut could leave half a checkpoint under that name.
      await sync(localPath);
      try {
        await inFolder(dirname(location), () => fs.rename(localPath, location));
        await sync(dirname(location));
      } catch (error) {
        if (codeOf(error) !== "EXDEV") throw error;
        await this.put(location, chunksOf(localPath));
        await fs.unlink(localPath);
      }
    });
  }

  listUnfinished(folder: string): Promise<ObjectInfo[]> {
    return temporaryFilesBelow(folder);
  }

  removeEmptyFolders(folder: string, isWanted: (path: string) => boolean): Promise<void> {
    return removeEmptyFoldersBelow(folder, isWanted);
  }

  canonical(location: string): Promise<string> {
    const realPathOf = (path: string): Promise<string> =>
      this.briefCalls.run(
        path,
        () => realpathSync.native(path),
        () => fs.realpath(path),
      );
    return followLinks(location, realPathOf, { links: 0, missing: 0 });
  }
}

/** It makes as few trips to the thread pool as it can. Closing a reader never waits. */
async function readRange(
  path: string,
  { offset, length }: { offset: number; length: number },
): Promise<Buffer> {
  const file = await openFile(path, "r");
  try {
    const available = length > SMALL_READ_BYTES ? (await statFile(file)).size - offset : length;
    // At least one byte, since only a read tells a folder from a file.
    const buffer = Buffer.alloc(Math.max(1, Math.min(length, available)));
    const { bytesRead } = await readFile(file, buffer, 0, buffer.length, offset);
    return buffer.subarray(0, Math.min(bytesRead, length));
  } finally {
    closeSync(file);
  }
}

function readIfSmall(path: string): Buffer | undefined {
  const file = openWithoutWaiting(path);
  try {
    const stats = fstatSync(file);
    if (!stats.isFile() || stats.size > SMALL_READ_BYTES) return undefined;
    // Not a part of Node's shared buffer, which whoever keeps the bytes would keep whole.
    const buffer = Buffer.allocUnsafeSlow(stats.size);
    return readSync(file, buffer, 0, stats.size, 0) === stats.size ? buffer : undefined;
  } finally {
    closeSync(file);
  }
}

/** A named pipe would hold the event loop until someone wrote to it. */
function openWithoutWaiting(path: string): number {
  return openSync(path, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
}

function readRangeNow(path: string, { offset, length }: { offset: number; length: number }): Buffer {
  const file = openWithoutWaiting(path);
  try {
    const buffer = Buffer.alloc(Math.max(1, length));
    return buffer.subarray(0, Math.min(readSync(file, buffer, 0, buffer.length, offset), length));
  } finally {
    closeSync(file);
  }
}

async function move(from: string, to: string): Promise<void> {
  try {
    await fs.rename(from, to);
  } catch (error) {
    if (codeOf(error) !== "EXDEV") throw error;
    await fs.copyFile(from, to, fs.constants.COPYFILE_EXCL);
    await fs.unlink(from);
  }
}

/** Opens the file only when it is read, so that a write that fails first leaves nothing open. */
async function* chunksOf(path: string): AsyncIterable<Uint8Array> {
  yield* createReadStream(path, { highWaterMark: 2 ** 20 });
}

async function followLinks(
  location: string,
  realPathOf: (path: string) => Promise<string>,
  followed: { links: number; missing: number },
): Promise<string> {
  const real = await unlessMissing("resolve", location, () => realPathOf(location));
  if (real !== undefined) return real;
  assertWithin(++followed.missing, MAX_MISSING_LEVELS, "or more levels of a path that do not exist");
  const [parent, target] = await Promise.all([
    followLinks(dirname(location), realPathOf, followed),
    // A link whose target does not exist yet still decides where the path leads.
    fs.readlink(location).catch(() => undefined),
  ]);
  if (target === undefined) return join(parent, basename(location));
  if (++followed.links > MAX_LINKS) throw new LakegateError("BAD_FILE", `${location} is a loop of links`);
  return followLinks(resolve(parent, target), realPathOf, followed);
}

async function namesIn(folder: string): Promise<string[]> {
  return (await unlessMissing("list", folder, () => fs.readdir(folder))) ?? [];
}

/** Folder by folder, so that one that is removed meanwhile takes only its own names out of the listing. */
async function namesBelow(folder: string): Promise<string[]> {
  const names: string[] = [];
  const prefixes = [""];
  for (const prefix of prefixes) {
    const path = `${folder}/${prefix}`;
    const entries = await unlessMissing("list", path, () => fs.readdir(path, { withFileTypes: true }));
    for (const entry of entries ?? []) {
      if (entry.isDirectory()) prefixes.push(`${prefix}${entry.name}/`);
      else if (!entry.name.startsWith(TEMPORARY_PREFIX)) names.push(prefix + entry.name);
    }
  }
  return names;
}

async function writeAside(
  location: string,
  content: Uint8Array | AsyncIterable<Uint8Array>,
): Promise<string> {
  const temporary = join(dirname(location), `${TEMPORARY_PREFIX}${randomUUID()}`);
  const file = await inFolder(dirname(location), () => openFile(temporary, "wx"));
  try {
    for await (const chunk of content instanceof Uint8Array ? [content] : content)
      await writeWhole(file, chunk);
    await syncFile(file);
  } catch (error) {
    await Promise.allSettled([discard(temporary), closeFile(file)]);
    throw error;
  }
  // Once it is synced, closing has nothing to wait for.
  closeSync(file);
  return temporary;
}

/** A temporary file that cannot be removed must not hide the write's own outcome. */
function discard(temporary: string): Promise<void> {
  return fs.unlink(temporary).catch(() => {});
}

/** Runs `action`, and once more after making the folder durably if it was missing. */
async function inFolder<Result>(folder: string, action: () => Promise<Result>): Promise<Result> {
  try {
    return await action();
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
    await inFolder(dirname(folder), () =>
      fs.mkdir(folder).catch((failure: unknown) => {
        if (codeOf(failure) !== "EEXIST") throw failure;
      }),
    );
    await sync(dirname(folder));
    return action();
  }
}

async function sync(path: string): Promise<void> {
  const file = await openFile(path, "r");
  try {
    await syncFile(file);
  } finally {
    closeSync(file);
  }
}

function unlessMissing<Result>(
  verb: string,
  location: string,
  action: () => Promise<Result>,
): Promise<Result | undefined> {
  return attempt(verb, location, () =>
    action().catch((error: unknown) => {
      if (MISSING.includes(codeOf(error) ?? "")) return undefined;
      throw error;
    }),
  );
}
