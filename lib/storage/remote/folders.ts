import { posix } from "node:path";
import { groupBy } from "../../collections.ts";
import type { ObjectInfo } from "../storage.ts";

/** How a folder's own entry ends: with a slash, or as EMR and Hadoop's first S3 client mark it. */
export const FOLDER_END = /(\/|_\$folder\$)$/;

/** The entries of the wanted folders that hold nothing but each other, in levels from the deepest up. */
export function emptyFoldersAmong(
  entries: readonly ObjectInfo[],
  isWanted: (path: string) => boolean,
): string[][] {
  const folders: { name: string; path: string }[] = [];
  const occupied = new Set<string>();
  for (const { name, sizeBytes } of entries) {
    const path = name.replace(FOLDER_END, "");
    if (path !== name && path !== "" && sizeBytes === 0 && isWanted(path)) {
      folders.push({ name, path });
      continue;
    }
    for (let above = posix.dirname(name); !occupied.has(above); above = posix.dirname(above))
      occupied.add(above);
  }
  const empty = folders.filter(({ path }) => !occupied.has(path));
  return [...groupBy(empty, ({ path }) => path.split("/").length)]
    .sort(([left], [right]) => right - left)
    .map(([, level]) => level.map(({ name }) => name));
}
