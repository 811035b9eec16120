import { runsOf } from "../../../../lib/collections.ts";
import { whereOf } from "../../../../lib/expression/selection.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { callForEach } from "../../../../lib/storage/parallel.ts";
import type { ObjectInfo } from "../../../../lib/storage/storage.ts";
import { NO_VERSION } from "../../../../lib/table/erasure.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import { assertAllowed } from "../../rules/definition.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";
import { Copies } from "../overwrites/copies.ts";
import { verifyAcknowledged } from "../overwrites/watch.ts";
import { finishTransactions } from "../transactions/patrol.ts";
import { collectableFiles } from "../vacuum/unused-files.ts";
import { assertVacuumable, committerOf, deleteListed, MAX_FILES_PER_VACUUM } from "../vacuum/vacuum.ts";
import { removeLeftovers, type Surroundings } from "./leftovers.ts";
import { planErasure } from "./plan.ts";
import { mark, purge } from "./purge.ts";
import type { ErasureRecord, ErasureRecords } from "./records.ts";
import { type Remaining, remainingElsewhere, summarized } from "./remaining.ts";
import { silenceRefusals } from "./rest-answers.ts";
import { Search } from "./search.ts";

/** Only writers that keep bringing such rows make more than one necessary. */
const MAX_PURGES = 4;
/** A checkpoint that another process writes meanwhile can keep the files for one more. */
const MAX_TRIES = 2;
const BROUGHT_BACK = "a writer has added such rows, or brought them back, during the erasure; erase again";
const OUT_OF_REACH = "it has such rows, or had, and lies behind a link; delete it yourself";

export interface Erased {
  readonly version: bigint;
  readonly rowsDeleted: bigint;
  readonly remaining: Remaining[];
  readonly versionsGivenUp: bigint;
  readonly lastVersionGivenUp?: bigint;
  readonly filesDeleted: bigint;
}

/** One erasure on one table. */
export interface Erasing {
  readonly catalog: Catalog;
  readonly table: OpenTable;
  readonly where: string;
  readonly call: Call;
}

/** Throws whatever would stop the erasure half way. Writes nothing. */
export async function newSearch({ catalog, table, where, call }: Erasing): Promise<Search> {
  await verifyAcknowledged(table);
  const head = await table.sequencer.newest();
  const condition = whereOf(head, where);
  assertVacuumable(head);
  assertAllowed(head, true);
  table.log.retention.durationMs(head);
  await collectableFiles(catalog, table, head, call.signal);
  return new Search(table, head.layout, condition, call.signal);
}

export async function rehearse({ catalog, table, call }: Erasing, search: Search): Promise<Erased> {
  const head = await table.sequencer.newest();
  await search.run(head);
  const wanted = reachesHead(search, head) ? head.version : search.through;
  const { through, paths, remaining } = await planErasure(catalog, table, head, search, wanted, call.signal);
  return {
    version: head.version,
    rowsDeleted: BigInt(await search.liveRows(head)),
    remaining: summarized([...remaining, ...(await remainingElsewhere(catalog, table, head))]),
    ...givenUp(search, through),
    filesDeleted: BigInt([...paths].filter((path) => search.objects.has(path)).length),
  };
}

/** Every step may be repeated. `record` is in storage, and has what an earlier try found. */
export async function erase(
  erasing: Erasing,
  search: Search,
  { records, record }: { records: ErasureRecords; record: ErasureRecord },
  surroundings: Surroundings,
): Promise<Erased> {
  const { catalog, table, call } = erasing;
  const { head, rowsDeleted } = await clearHead(erasing, search);
  const found = search.through < head.version ? search.through : head.version - 1n;
  const earlier = BigInt(record.found?.through ?? NO_VERSION);
  const plan = await planErasure(
    catalog,
    table,
    head,
    search,
    found > earlier ? found : earlier,
    call.signal,
  );
  const { through } = plan;
  const paths = new Set([...plan.paths, ...(record.found?.paths ?? [])]);
  await records.write({ ...record, found: { through: String(through), paths: [...paths] } });

  const { version, filesDeleted, spared } = await clearPast(erasing, search, through, paths);
  const remaining = [
    ...plan.remaining,
    ...plan.unexplained.map((what) => ({ what, why: BROUGHT_BACK })),
    ...spared.map((what) => ({ what, why: search.objects.has(what) ? BROUGHT_BACK : OUT_OF_REACH })),
    ...(await clearRecords(erasing, through, surroundings)),
    ...(await remainingElsewhere(catalog, table, head)),
    ...(await newcomers(table, search)).map((what) => ({ what, why: BROUGHT_BACK })),
  ];
  return {
    version,
    rowsDeleted,
    remaining: summarized(remaining),
    ...givenUp(search, through),
    filesDeleted,
  };
}

/** Commits until the newest version names no file with such rows. */
async function clearHead(
  { catalog, table, where, call }: Erasing,
  search: Search,
): Promise<{ head: Snapshot; rowsDeleted: bigint }> {
  let rowsDeleted = 0n;
  for (let purges = 0; ; purges++) {
    const head = await table.sequencer.newest();
    await search.run(head);
    if (!reachesHead(search, head) || purges === MAX_PURGES) return { head, rowsDeleted };
    rowsDeleted += BigInt(await purge(catalog, table, where, (path) => search.findings.has(path), call));
  }
}

/** The files with such rows that have come since the last search. */
async function newcomers(table: OpenTable, search: Search): Promise<string[]> {
  const before = new Map(search.findings);
  await search.run(await table.sequencer.newest());
  return [...search.findings].flatMap(([path, finding]) =>
    finding === "holds" && before.get(path) !== finding ? path : [],
  );
}

function reachesHead(search: Search, head: Snapshot): boolean {
  return search.through >= head.version || [...search.findings.keys()].some((path) => head.files.get(path));
}

/** Gives up the history, deletes the files, and marks that in a version. `spared` were found and are still there. */
async function clearPast(
  { table, call }: Erasing,
  search: Search,
  through: bigint,
  paths: ReadonlySet<string>,
): Promise<{ version: bigint; filesDeleted: bigint; spared: string[] }> {
  const { context, sequencer, log, location } = table;
  const { signal } = call;
  // What the history says of requests must be elsewhere first, and in place.
  await table.ledger.flush();
  await verifyAcknowledged(table);
  const forgetting = { through, paths, commit: committerOf(table, signal), signal };
  const objectsAt = (some: Iterable<string>): ObjectInfo[] =>
    [...some].flatMap((path) => search.objects.get(path) ?? []);
  // One that could not be read and has been committed since was being written, and is none of these rows'.
  const isFound = (path: string): boolean =>
    search.findings.get(path) === "holds" || (search.findings.has(path) && search.lastVersions.has(path));
  let [standing, filesDeleted] = [paths, 0];
  for (let tries = 0; tries === 0 || (tries < MAX_TRIES && [...standing].some(isFound)); tries++) {
    await log.erasure.forget(await sequencer.newest(), forgetting);
    // As vacuum does, so that no commit can bring one in meanwhile.
    for (const listed of runsOf(objectsAt(standing), MAX_FILES_PER_VACUUM))
      filesDeleted += (await deleteListed(table, listed, 0, call)).length;
    standing = await stillThere(table, standing, signal);
  }
  const gone = new Set([...paths].filter((path) => !standing.has(path)));
  // Hadoop keeps a checksum beside each file on a disk, which would keep a partition's folder.
  const checksums = objectsAt([...gone].map((path) => path.replace(/[^/]*$/, ".$&.crc")));
  await callForEach(checksums, signal, ({ name }) => context.storage.delete(joinLocation(location, name)));
  const { version } = await mark(
    table,
    call,
    [],
    through === NO_VERSION ? {} : { erasedThrough: String(through) },
  );
  await log.erasure.finish(await sequencer.newest(), { ...forgetting, paths: gone });
  return { version, filesDeleted: BigInt(filesDeleted), spared: [...standing].filter(isFound) };
}

/** Clears what Lakegate keeps for itself. Gives what it had to leave. */
async function clearRecords(
  { catalog, table, call }: Erasing,
  through: bigint,
  surroundings: Surroundings,
): Promise<Remaining[]> {
  const { context, location } = table;
  await new Copies(context, location).forget(through, call.signal);
  await table.sequencer.vacuumLists.conceal();
  await table.ledger.forgetPaths();
  await table.ledger.lost.forgetPaths();
  await silenceRefusals(context, catalog.locations.warehouse, call.signal);
  await finishTransactions(catalog, call.signal);
  const leftovers = await removeLeftovers(table, catalog.locations.warehouse, surroundings, call.signal);
  await context.storage.removeEmptyFolders?.(location, (path) => path.includes("="));
  const why = await surroundings.clearLocalFiles();
  table.activity.forgetValues();
  return why ? [...leftovers, { what: "the caches of other processes", why }] : leftovers;
}

async function stillThere(
  { context, location }: OpenTable,
  paths: ReadonlySet<string>,
  signal: AbortSignal,
): Promise<Set<string>> {
  const found = await callForEach(paths, signal, async (path) =>
    (await context.storage.stat(joinLocation(location, path))) ? [path] : [],
  );
  return new Set(found.flat());
}

function givenUp(
  { versions }: Search,
  through: bigint,
): Pick<Erased, "versionsGivenUp" | "lastVersionGivenUp"> {
  const count = [...versions].filter((version) => version <= through).length;
  return { versionsGivenUp: BigInt(count), ...(count > 0 && { lastVersionGivenUp: through }) };
}
