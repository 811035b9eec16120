import { isAbsolute, joinLocation } from "../../../../lib/storage/location.ts";
import { NO_VERSION } from "../../../../lib/table/erasure.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { pathsOf } from "../../rules/updates.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";
import { collectableFiles } from "../vacuum/unused-files.ts";
import { untouchedOf, WRITTEN_BY_LAKEGATE } from "./leftovers.ts";
import { isNeededBy, preparedIn } from "./prepared.ts";
import type { Remaining } from "./remaining.ts";
import type { Search } from "./search.ts";

/** No engine takes longer from writing a file to committing it. */
const OPEN_WRITE_MS = 24 * 60 * 60_000;

const WHY = {
  kept: "its snapshot has such rows, or names a file that had; remove it, and erase again",
  prepared: "it is prepared, and has such rows or needs a file that has; commit or abort it, and erase again",
  reading:
    "it is prepared, and has its predicates and needs the history since it read; commit or abort it, and erase again",
  outside: "it lies outside the table's folder, where Lakegate deletes nothing",
  notOwn:
    "it may have such rows, but Lakegate cannot prove that it is this table's alone; delete it yourself",
  uncommitted:
    "it may have such rows, and an engine that bypasses Lakegate may be about to commit it; erase again in a day",
  unread: "it lies in the table's folder, and is of no kind that Lakegate can read; look at it yourself",
};

/** What goes, and what cannot. */
export interface Plan {
  /** The last version to give up. */
  readonly through: bigint;
  /** The files to delete, and those that are gone already. */
  readonly paths: ReadonlySet<string>;
  readonly remaining: readonly Remaining[];
  /** The files that the search found and that neither of those accounts for: a later version has them. */
  readonly unexplained: readonly string[];
}

/** `wanted` is the last version that names a file with such rows. If it is the head, those files count as replaced. */
export async function planErasure(
  catalog: Catalog,
  table: OpenTable,
  head: Snapshot,
  search: Search,
  wanted: bigint,
  signal: AbortSignal,
): Promise<Plan> {
  const { findings, keepers, objects } = search;
  const prepared = await preparedIn(table);
  const readers = prepared.filter(({ readVersion }) => readVersion !== undefined);
  const through = readers.reduce(
    (least, { readVersion = 0n }) => (readVersion <= least ? readVersion - 1n : least),
    wanted,
  );
  const own = new Set((await collectableFiles(catalog, table, head, signal)).map(({ name }) => name));
  const isUnfinished = await unfinishedAmong(table, search, own, signal);
  const mayBeBypassed = await isBypassed(table, head);
  const youngSinceMs = table.context.environment.now() - OPEN_WRITE_MS;

  const obstaclesTo = (path: string): Remaining[] => {
    const obstacles = [
      ...(keepers.get(path) ?? []).map((what) => ({ what, why: WHY.kept })),
      ...prepared
        .filter((each) => isNeededBy(each, path))
        .map(({ name }) => ({ what: name, why: WHY.prepared })),
    ];
    const object = objects.get(path);
    if (obstacles.length > 0 || path.startsWith("_lakegate/")) return obstacles;
    if (!object) return isAbsolute(path) ? [{ what: path, why: WHY.outside }] : [];
    if (!own.has(path)) return [{ what: path, why: WHY.notOwn }];
    const isOpen = search.versionOf(path) === NO_VERSION && object.modifiedMs > youngSinceMs;
    return isOpen && mayBeBypassed && !WRITTEN_BY_LAKEGATE.test(path)
      ? [{ what: path, why: WHY.uncommitted }]
      : [];
  };

  const paths = new Set<string>();
  const remaining = readers.map(({ name }) => ({ what: name, why: WHY.reading }));
  const unexplained: string[] = [];
  for (const path of findings.keys()) {
    const obstacles = obstaclesTo(path);
    const version = search.versionOf(path);
    remaining.push(...obstacles);
    if (obstacles.length > 0 || path.startsWith("_lakegate/") || isUnfinished(path)) continue;
    if (version <= through && (wanted === head.version || !head.files.get(path))) paths.add(path);
    else if (through === wanted) unexplained.push(path);
  }
  // An earlier form of a row need not match, so all that only the versions which go have needed goes with them.
  const live = new Set(through === NO_VERSION ? [] : Array.from(head.files.values(), pathsOf).flat());
  for (const [path, version] of search.lastVersions) {
    const isOld = version !== NO_VERSION && version <= through && !live.has(path);
    if (isOld && own.has(path) && obstaclesTo(path).length === 0) paths.add(path);
  }
  remaining.push(...search.unread.map((what) => ({ what, why: WHY.unread })));
  return { through, paths, remaining, unexplained };
}

/** A file that no version names and that cannot be read is a crash's, unless someone is still writing it. */
async function unfinishedAmong(
  { context, location }: OpenTable,
  search: Search,
  own: ReadonlySet<string>,
  signal: AbortSignal,
): Promise<(path: string) => boolean> {
  const isDoubtful = (path: string): boolean =>
    search.findings.get(path) === "may hold" && !search.lastVersions.has(path);
  const doubtful = [...search.findings.keys()].flatMap((path) => {
    const object = isDoubtful(path) && own.has(path) && search.objects.get(path);
    return object ? { ...object, name: joinLocation(location, path) } : [];
  });
  const untouched = new Set((await untouchedOf(context, doubtful, signal)).map(({ name }) => name));
  return (path) => isDoubtful(path) && !untouched.has(joinLocation(location, path));
}

/** Whether some engine may commit to the table without Lakegate's checks. */
async function isBypassed({ log, entry, context }: OpenTable, head: Snapshot): Promise<boolean> {
  if (log.whyShared(head) === undefined) return false;
  if (!(entry.isCreated ?? entry.ownsFolder)) return true;
  for await (const { version, timestampMs, record } of log.history(head)) {
    if (timestampMs < context.environment.now() - OPEN_WRITE_MS) break;
    if (!record && version > 0n) return true;
  }
  return false;
}
