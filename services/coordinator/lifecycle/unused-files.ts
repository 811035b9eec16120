import { unsupported } from "../../../lib/errors.ts";
import { isAbsolute, joinLocation, relativeTo } from "../../../lib/storage/location.ts";
import type { ObjectInfo } from "../../../lib/storage/storage.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { preparedPaths } from "../writers/protection.ts";
import { callForEach } from "./storage-calls.ts";

/** What gives away that a folder is a table of either format, or a warehouse. Each captures that folder. */
const DELTA_LOG = /^((?:[^/]+\/)*)_delta_log\//;
const ICEBERG_METADATA = /^((?:[^/]+\/)*)metadata\/[^/]*\.metadata\.json(?:\.gz)?$/;
const OWN_RECORDS = /^((?:[^/]+\/)*)_lakegate\//;

/** The files in the table's folder that vacuum may delete if nothing needs them, whatever their age. */
export async function collectableFiles(table: OpenTable): Promise<ObjectInfo[]> {
  const objects = await table.context.storage.list(table.location, { recursive: true });
  const [delta, iceberg, own] = [DELTA_LOG, ICEBERG_METADATA, OWN_RECORDS].map(
    (marker) => new Set(objects.flatMap(({ name }) => marker.exec(name)?.[1] ?? [])),
  ) as [Set<string>, Set<string>, Set<string>];
  if (delta.has("") && iceberg.has("")) {
    throw unsupported(
      "vacuum",
      "of a folder with both a Delta log and Iceberg metadata would delete the other's files",
    );
  }
  const nested = [...new Set([...delta, ...iceberg, ...own])].filter((folder) => folder !== "");
  return objects.filter(
    ({ name }) =>
      !OWN_RECORDS.test(name) &&
      table.log.retention.isCollectable(name) &&
      !nested.some((folder) => name.startsWith(folder)),
  );
}

/** Those of `files` that no retained version and no prepared epoch needs, as storage has them now. */
export async function unneededOf(
  table: OpenTable,
  files: readonly ObjectInfo[],
  sinceMs: number,
  signal: AbortSignal,
): Promise<ObjectInfo[]> {
  // In this order, since an epoch stops being prepared only after its version is published.
  const prepared = await preparedPaths(table);
  const retained = await table.log.retention.neededPaths(await table.sequencer.newest(), sinceMs);
  const needed = new Set([...prepared, ...retained]);
  const unnamed = files.filter(({ name }) => !needed.has(name));
  if (unnamed.length === 0) return [];
  // A version may reach a file through a link, under another name than the listing gives it.
  const reached = new Set(await truePaths(table, needed, signal));
  const found = await truePaths(
    table,
    unnamed.map(({ name }) => name),
    signal,
  );
  return unnamed.filter(({ name }, index) => found[index] === name && !reached.has(name));
}

/** Each path with its links followed. Undefined for one that leads out of the table. */
async function truePaths(
  table: OpenTable,
  paths: Iterable<string>,
  signal: AbortSignal,
): Promise<(string | undefined)[]> {
  const { storage } = table.context;
  const root = await storage.canonical(table.location);
  return callForEach(paths, signal, async (path) => {
    if (!isAbsolute(path)) return relativeTo(root, await storage.canonical(joinLocation(root, path)));
    const isOnSameDisk = path.startsWith("/") && root.startsWith("/");
    return relativeTo(root, isOnSameDisk ? await storage.canonical(path) : path);
  });
}
