import { joinLocation } from "../../../lib/storage/location.ts";
import type { Context } from "../context.ts";

/** No request lasts this long, so whatever is older was left by a process that died. */
const STALE_MS = 24 * 60 * 60_000;

/** Never fails: what stays is removed at a later start. */
export async function removeStaleStaging(
  { storage, stagingFolder, environment, logger }: Context,
  signal: AbortSignal,
): Promise<void> {
  try {
    for (const { name, modifiedMs } of await storage.list(stagingFolder, { recursive: true })) {
      if (signal.aborted) return;
      if (environment.now() - modifiedMs > STALE_MS) await storage.delete(joinLocation(stagingFolder, name));
    }
  } catch (error) {
    logger.warn({ err: error }, "could not remove old staging files");
  }
}
