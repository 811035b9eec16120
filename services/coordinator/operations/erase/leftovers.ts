import { sleep } from "../../../../lib/environment.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { callForEach } from "../../../../lib/storage/parallel.ts";
import type { ObjectInfo } from "../../../../lib/storage/storage.ts";
import type { Context } from "../../engine/context.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { isNeededBy, preparedIn } from "./prepared.ts";
import type { Remaining } from "./remaining.ts";

/** A file that nobody has touched or taken away in this time is not being written. */
const QUIET_MS = 2_000;
/** A store's clock may be behind ours, and count whole seconds. */
const CLOCK_MARGIN_MS = 2_000;
/** Other coordinators' requests are out of sight. Hardly any lasts this long, and one that does is sent again. */
const UNSEEN_REQUEST_MS = 60 * 60_000;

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
  const located = (folder: string, objects: readonly ObjectInfo[] = []): ObjectInfo[] =>
    objects.map((object) => ({ ...object, name: joinLocation(folder, object.name) }));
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
  const unfinished: ObjectInfo[] = [];
  for (const folder of [location, joinLocation(warehouse, "_lakegate")])
    unfinished.push(...located(folder, await storage.listUnfinished?.(folder)));
  const all = [...ofRequests, ...unfinished];
  if (all.length === 0) return [];

  const busySinceMs = Math.min(
    await outlastCalls(),
    ifOwner ? environment.now() - UNSEEN_REQUEST_MS : Infinity,
  );
  const untouched = await unprepared(await untouchedOf(context, all, signal));
  const mayBeInUse = ({ modifiedMs }: ObjectInfo): boolean => modifiedMs > busySinceMs - CLOCK_MARGIN_MS;
  await callForEach(
    untouched.filter((object) => !mayBeInUse(object)),
    signal,
    ({ name }) => storage.delete(name),
  );
  const why = "a request that is still running may need it; erase again once that has ended";
  return untouched.filter(mayBeInUse).map(({ name }) => ({ what: name, why }));
}
