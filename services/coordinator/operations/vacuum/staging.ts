import { joinLocation } from "../../../../lib/storage/location.ts";
import { callForEach } from "../../../../lib/storage/parallel.ts";
import type { Context } from "../../engine/context.ts";

/** No request lasts this long, so whatever is older was left by a process that died. */
const LIFETIME_MS = 24 * 60 * 60_000;

/**
 * Deletes the abandoned files in the folder that all tables share, and gives how many there were. Lakegate
 * makes no folder in it, so what lies in one is not its own.
 */
export async function sweepStaging(
  { storage, stagingFolder, environment }: Context,
  dryRun: boolean,
  signal: AbortSignal,
): Promise<number> {
  const beforeMs = environment.now() - LIFETIME_MS;
  const abandoned = (await storage.list(stagingFolder)).filter(({ modifiedMs }) => modifiedMs < beforeMs);
  if (!dryRun)
    await callForEach(abandoned, signal, ({ name }) => storage.delete(joinLocation(stagingFolder, name)));
  return abandoned.length;
}
