import { readdir, rmdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { attempt } from "./failure.ts";
import { TEMPORARY_PREFIX } from "./location.ts";
import type { ObjectInfo } from "./storage.ts";

// What a file system holds besides objects.

export async function temporaryFilesBelow(folder: string): Promise<ObjectInfo[]> {
  const found: ObjectInfo[] = [];
  for await (const { path, files } of foldersBelow(folder)) {
    for (const name of files.filter((each) => each.startsWith(TEMPORARY_PREFIX))) {
      const stats = await stat(join(folder, path, name)).catch(() => undefined);
      if (stats)
        found.push({ name: join(path, name), sizeBytes: stats.size, modifiedMs: Math.floor(stats.mtimeMs) });
    }
  }
  return found;
}

/** The file system refuses to remove a folder that someone has just put a file in. */
export async function removeEmptyFoldersBelow(
  folder: string,
  isWanted: (path: string) => boolean,
): Promise<void> {
  for await (const { path, files } of foldersBelow(folder))
    if (path !== "" && files.length === 0 && isWanted(path)) await rmdir(join(folder, path)).catch(() => {});
}

/** Each comes after those inside it. Links are not followed. */
async function* foldersBelow(root: string, path = ""): AsyncGenerator<{ path: string; files: string[] }> {
  const entries = await attempt("list", join(root, path), () =>
    readdir(join(root, path), { withFileTypes: true }).catch((error: NodeJS.ErrnoException) => {
      if (error.code === "ENOENT") return [];
      throw error;
    }),
  );
  for (const entry of entries) if (entry.isDirectory()) yield* foldersBelow(root, join(path, entry.name));
  yield { path, files: entries.filter((entry) => !entry.isDirectory()).map(({ name }) => name) };
}
