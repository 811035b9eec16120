import { LakegateError } from "../../../../lib/errors.ts";
import { TRUE } from "../../../../lib/expression/build.ts";
import { isAbsolute, joinLocation, normalizeLocation, relativeTo } from "../../../../lib/storage/location.ts";
import { callForEach } from "../../../../lib/storage/parallel.ts";
import type { ObjectInfo } from "../../../../lib/storage/storage.ts";
import type { DataFile } from "../../../../lib/table/file.ts";
import type { AvroRows } from "../../../../lib/table/format.ts";
import { nestedTables } from "../../../../lib/table/nested-tables.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { pathsOf } from "../../rules/updates.ts";
import { assertUnusedFromAbove } from "../../tables/neighbours.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";
import { preparedPaths } from "../writers/protection.ts";

/** What writers leave behind. A file of another name is the table's only if a version has held it. */
const DATA_FILE = /\.(parquet|parq|orc|bin|puffin)$/i;

/** The files in the table's folder that vacuum may delete if nothing needs them, whatever their age. */
export async function collectableFiles(
  catalog: Catalog,
  table: OpenTable,
  head: Snapshot,
  signal: AbortSignal,
  onListed?: (objects: ObjectInfo[]) => void,
): Promise<ObjectInfo[]> {
  const { entry, log, location } = table;
  await assertUnusedFromAbove(catalog, location, "vacuum");
  const objects = await table.context.storage.list(location, { recursive: true });
  onListed?.(objects);
  const nested = ["_lakegate/", ...nestedTables(objects, entry.format, "vacuum")];
  await assertListed(table, head, objects, signal);
  const lent = await catalog.borrowers.filesIn(location);
  const files = objects.filter(
    ({ name }) =>
      log.retention.isCollectable(name) &&
      !lent.has(name) &&
      !nested.some((folder) => name.startsWith(folder)),
  );
  const isNew = ({ modifiedMs }: ObjectInfo): boolean => modifiedMs > (entry.foundUntilMs ?? -Infinity);
  const mayBeOrphan = (file: ObjectInfo): boolean => DATA_FILE.test(file.name) && isNew(file);
  if (files.every(mayBeOrphan)) return files;
  const committed = await log.retention.neededPaths(head, 0);
  // Not every release has counted Avro files among those that a given folder held.
  const isGiven = !entry.ownsFolder && entry.isCreated !== false;
  const sinceMs = isGiven ? (entry.namedMs ?? Infinity) : -Infinity;
  const strays = files.filter(
    (file) => isNew(file) && file.modifiedMs > sinceMs && !committed.has(file.name),
  );
  const avro = await avroDataAmong(table, strays, signal);
  return files.filter(
    (file) => mayBeOrphan(file) || committed.has(file.name) || avro.get(file.name) === "a table's",
  );
}

/** The Avro files that hold rows, by path. A name cannot tell one from a manifest. */
export async function avroDataAmong(
  { log }: OpenTable,
  objects: readonly ObjectInfo[],
  signal: AbortSignal,
): Promise<Map<string, AvroRows>> {
  const paths = objects.flatMap(({ name }) => (/\.avro$/i.test(name) ? name : []));
  const rows = await callForEach(paths, signal, async (path) => log.retention.avroRows?.(path));
  return new Map(paths.flatMap((path, index) => (rows[index] ? [[path, rows[index]]] : [])));
}

/**
 * A live file that the listing lacks is gone, or lies there under another spelling and would pass for unused.
 * `head` was read before the listing.
 */
async function assertListed(
  table: OpenTable,
  head: Snapshot,
  objects: readonly ObjectInfo[],
  signal: AbortSignal,
): Promise<void> {
  const listed = new Set(objects.map(({ name }) => name));
  const unlistedOf = (file: DataFile): string[] => pathsOf(file).filter((path) => !listed.has(path));
  const lacking = await head.files.listInTurns(
    TRUE,
    table.context.environment,
    signal,
    (file) => unlistedOf(file).length > 0,
  );
  const unlisted = new Set(lacking.flatMap(unlistedOf));
  const found = await truePaths(table, unlisted, signal);
  const missing = new Set(
    [...unlisted].filter((_, index) => found[index] !== undefined && !listed.has(found[index])),
  );
  if (missing.size === 0) return;
  // Another vacuum may have taken files that have left the table since.
  for (const file of (await table.sequencer.newest()).files.values()) {
    const path = pathsOf(file).find((each) => missing.has(each));
    if (path === undefined) continue;
    const detail = `the table needs ${path}, but its folder lists no such file; vacuum has deleted nothing`;
    throw new LakegateError("TABLE_CORRUPT", detail, { metadata: { file: path } });
  }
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
  // And Hadoop's S3 client drops the doubled slashes that others keep.
  const reached = new Set(
    await truePaths(table, [...needed, ...[...needed].filter(isAbsolute).map(normalizeLocation)], signal),
  );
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
