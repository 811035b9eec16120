import { rest } from "../../../lib/deferred.ts";
import type { Catalog } from "./catalog.ts";
import type { Erasures } from "./erase/erasures.ts";
import { visitWatched } from "./overwrites/patrol.ts";
import { WATCH_MS } from "./overwrites/watch.ts";
import { finishTransactions } from "./transactions/patrol.ts";

const INTERVAL_MS = WATCH_MS / 2;

/** Does what no request may come to ask for, now and then until `signal` fires. */
export async function patrol(catalog: Catalog, erasures: Erasures, signal: AbortSignal): Promise<void> {
  const { environment, logger } = catalog.context;
  while (!signal.aborted) {
    for (const duty of [finishTransactions, visitWatched, () => erasures.resume(signal)]) {
      await duty(catalog, signal).catch((error: unknown) => {
        if (!signal.aborted) logger.warn({ err: error }, "the warehouse could not be looked after");
      });
    }
    await rest(environment, INTERVAL_MS, signal);
  }
}
