import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import * as fs from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import { LakegateError, messageOf } from "../errors.ts";
import { compareScalars } from "../table/value.ts";
import type { LocalCopy, ObjectInfo, Storage } from "./storage.ts";

const TEMPORARY_PREFIX = ".lakegate-tmp-";
const MISSING = ["ENOENT", "ENOTDIR", "EISDIR", "ENAMETOOLONG"];

/** A POSIX file system. An object is written aside and synced, then linked or renamed into place. */
export class LocalStorage implements Storage {
  read(location: string, range?: { offset: number; length: number }): Promise<Uint8Array | undefined> {
    return unlessMissing("read", location, async () => {
      if (!range) return fs.readFile(location);
      const file = await fs.open(location);
      try {
        const buffer = Buffer.alloc(
          Math.max(0, Math.min(range.length, (await file.stat()).size - range.offset)),
        );
        const { bytesRead } = await file.read(buffer, 0, buffer.length, range.offset);
        return buffer.subarray(0, bytesRead);
      } finally {
        await file.close();
      }
    });
  }

  stat(location: string): Promise<Omit<ObjectInfo, "name"> | undefined> {
    return unlessMissing("stat", location, async () => {
      const stats = await fs.stat(location);
      return stats.isFile() ? { sizeBytes: stats.size, modifiedMs: Math.floor(stats.mtimeMs) } : undefined;
    });
  }

  async list(folder: string, options: { after?: string; recursive?: boolean } = {}): Promise<ObjectInfo[]> {
    const entries = await unlessMissing("list", folder, () =>
      fs.readdir(folder, { withFileTypes: true, recursive: options.recursive ?? false }),
    );
    const names = (entries ?? [])
      .filter((entry) => !entry.isDirectory() && !entry.name.startsWith(TEMPORARY_PREFIX))
      .map((entry) => (options.recursive ? relative(folder, join(entry.parentPath, entry.name)) : entry.name))
      .filter((name) => compareScalars(name, options.after ?? "") > 0)
      .sort(compareScalars);
    const stats = await Promise.all(names.map((name) => this.stat(join(folder, name))));
    return names.flatMap((name, index) => (stats[index] ? [{ name, ...stats[index] }] : []));
  }

  create(location: string, bytes: Uint8Array): Promise<"created" | "exists"> {
    return attempt("write", location, async () => {
      const temporary = await writeAside(location, bytes);
      try {
        await fs.link(temporary, location);
        return "created";
      } catch (error) {
        if (codeOf(error) !== "EEXIST") throw error;
        return "exists";
      } finally {
        // After `exists` too: the object may be the caller's own, from a try that failed before this sync.
        await Promise.all([fs.unlink(temporary), sync(dirname(location))]);
      }
    });
  }

  put(location: string, content: Uint8Array | AsyncIterable<Uint8Array>): Promise<void> {
    return attempt("write", location, async () => {
      await fs.rename(await writeAside(location, content), location);
      await sync(dirname(location));
    });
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

  adopt(localPath: string, location: string): Promise<void> {
    return attempt("write", location, async () => {
      try {
        await inFolder(dirname(location), () => fs.rename(localPath, location));
        await Promise.all([sync(location), sync(dirname(location))]);
      } catch (error) {
        if (codeOf(error) !== "EXDEV") throw error;
        await this.put(location, createReadStream(localPath, { highWaterMark: 1 << 20 }));
        await fs.unlink(localPath);
      }
    });
  }

  async canonical(location: string): Promise<string> {
    const real = await unlessMissing("resolve", location, () => fs.realpath(location));
    if (real !== undefined) return real;
    const parent = await this.canonical(dirname(location));
    // A link whose target does not exist yet still decides where the path leads.
    const target = await fs.readlink(location).catch(() => undefined);
    return target === undefined ? join(parent, basename(location)) : this.canonical(resolve(parent, target));
  }
}

async function writeAside(
  location: string,
  content: Uint8Array | AsyncIterable<Uint8Array>,
): Promise<string> {
  const temporary = join(dirname(location), `${TEMPORARY_PREFIX}${randomUUID()}`);
  const file = await inFolder(dirname(location), () => fs.open(temporary, "wx"));
  try {
    await fs.writeFile(file, content);
    await file.sync();
    return temporary;
  } catch (error) {
    await fs.rm(temporary, { force: true });
    throw error;
  } finally {
    await file.close();
  }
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
  const handle = await fs.open(path);
  try {
    await handle.sync();
  } finally {
    await handle.close();
  }
}

function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

async function attempt<Result>(
  verb: string,
  location: string,
  action: () => Promise<Result>,
): Promise<Result> {
  try {
    return await action();
  } catch (error) {
    if (error instanceof LakegateError) throw error;
    const reason = codeOf(error) === "ELOOP" ? "BAD_FILE" : "STORAGE_UNAVAILABLE";
    throw new LakegateError(reason, `could not ${verb} ${location}: ${messageOf(error)}`, { cause: error });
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
