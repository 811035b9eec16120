import { sleep } from "../../../../lib/environment.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { callForEach } from "../../../../lib/storage/parallel.ts";
import { isUpload, type Upload } from "../../../../lib/storage/remote/store.ts";
import type { ObjectInfo } from "../../../../lib/storage/storage.ts";
import type { Context } from "../../engine/context.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { foldersOfHolders, isNeededBy, preparedIn } from "./prepared.ts";
import type { Remaining } from "./remaining.ts";

/** A file that nobody has touched or taken away in this time is not being written. */
const QUIET_MS = 2_000;
/** A store's clock may be behind ours, and count whole seconds. */
const CLOCK_MARGIN_MS = 2_000;
/** Other coordinators' requests are out of sight. Hardly any lasts this long, and one that does is sent again. */
const UNSEEN_REQUEST_MS = 60 * 60_000;
/** Its commit would pass through Lakegate, which refuses a file that is gone. */
export const WRITTEN_BY_LAKEGATE = /(^|\/)part-[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}[^/]*$/;

const WHY = {
  inUse: "a request that is still running may need it; erase again once that has ended",
  foreign:
    "it is an unfinished upload, whose parts cannot be read; abort it, or erase again once it has ended",
};

/** What an erasure needs of the process that it runs in. */
export interface Surroundings {
  /** Set in a cluster. It runs the work only on the table's owner. */
  readonly ifOwner?: ((table: string, work: () => Promise<void>) => Promise<unknown>) | undefined;
  /** Gives the calls that are running a little time to end. Gives when the oldest of them that is left began. */
  outlastCalls(): Promise<number>;
  /** Empties the caches of every process, and removes the scratch files of dead ones. Gives why not, if it cannot. */
  clearLocalFiles(): Promise<string | undefined>;
}

/** Those of the objects, named by their locations, that are the same a moment later. */
export async function untouchedOf(
  { storage, environment }: Context,
  objects: readonly ObjectInfo[],
  signal: AbortSignal,
): Promise<ObjectInfo[]> {
  if (objects.length === 0) return [];
  await sleep(environment, QUIET_MS);
  const later = await callForEach(objects, signal, ({ name }) => storage.stat(name));
  return objects.filter(
    ({ sizeBytes, modifiedMs }, index) =>
      later[index]?.sizeBytes === sizeBytes && later[index].modifiedMs === modifiedMs,
  );
}

/**
 * Deletes what requests that died have left, whatever it holds: staged rows, epochs that were never prepared, and
 * unfinished writes. Gives what it had to leave.
 */
export async function removeLeftovers(
  table: OpenTable,
  warehouse: string,
  { ifOwner, outlastCalls }: Surroundings,
  signal: AbortSignal,
): Promise<Remaining[]> {
  const { context, location } = table;
  const { storage, stagingFolder, environment } = context;
  const unprepared = async (objects: readonly ObjectInfo[]): Promise<ObjectInfo[]> => {
    const prepared = await preparedIn(table);
    return objects.filter(
      ({ name }) => !prepared.some((each) => isNeededBy(each, name.slice(location.length + 1))),
    );
  };
  const epochs = joinLocation(location, "_lakegate", "epochs");
  const ofRequests = [
    ...located(stagingFolder, await storage.list(stagingFolder)),
    ...(await unprepared(located(epochs, await storage.list(epochs, { recursive: true })))),
  ];
  const folders = [location, joinLocation(warehouse, "_lakegate")];
  const unfinished = await unfinishedIn(context, folders);
  const uploads = unfinished.filter(isUpload);
  const all = [...ofRequests, ...unfinished.filter((each) => !isUpload(each))];
  if (all.length + uploads.length === 0) return [];

  const unseenSinceMs = environment.now() - UNSEEN_REQUEST_MS;
  const busySinceMs = Math.min(await outlastCalls(), ifOwner ? unseenSinceMs : Infinity) - CLOCK_MARGIN_MS;
  const untouched = await unprepared(await untouchedOf(context, all, signal));
  // Outside a cluster too, another coordinator may be preparing an epoch, and would acknowledge it without its files.
  const held = (await foldersOfHolders(table)).map((folder) => joinLocation(location, folder));
  const mayBeInUse = ({ name, modifiedMs }: ObjectInfo): boolean =>
    modifiedMs > busySinceMs ||
    (modifiedMs > unseenSinceMs && held.some((folder) => name.startsWith(folder)));
  await callForEach(
    untouched.filter((object) => !mayBeInUse(object)),
    signal,
    ({ name }) => storage.delete(name),
  );
  return [
    ...untouched.filter(mayBeInUse).map(({ name }) => ({ what: name, why: WHY.inUse })),
    ...(await abortUploads(context, folders, uploads, busySinceMs, signal)),
  ];
}

function located(folder: string, objects: readonly ObjectInfo[] = []): ObjectInfo[] {
  return objects.map((object) => ({ ...object, name: joinLocation(folder, object.name) }));
}

async function unfinishedIn({ storage }: Context, folders: readonly string[]): Promise<ObjectInfo[]> {
  const listings = await callForEach(folders, undefined, async (folder) =>
    located(folder, await storage.listUnfinished?.(folder)),
  );
  return listings.flat();
}

/**
 * Aborts those of Lakegate's own that are still open a moment later, and gives the others. Nothing can read their parts,
 * and some engines keep a whole job's files as uploads until it commits.
 */
async function abortUploads(
  context: Context,
  folders: readonly string[],
  earlier: readonly Upload[],
  busySinceMs: number,
  signal: AbortSignal,
): Promise<Remaining[]> {
  if (earlier.length === 0) return [];
  await sleep(context.environment, QUIET_MS);
  const names = new Set(earlier.map(({ name }) => name));
  const open = (await unfinishedIn(context, folders)).filter(isUpload).filter(({ name }) => names.has(name));
  const left = await callForEach(open, signal, async ({ name, modifiedMs, abort }) => {
    if (!WRITTEN_BY_LAKEGATE.test(name) && !name.includes("/_lakegate/"))
      return [{ what: name, why: WHY.foreign }];
    if (modifiedMs > busySinceMs) return [{ what: name, why: WHY.inUse }];
    await abort();
    return [];
  });
  return left.flat();
}
