import { deferred, watching } from "../../../../lib/deferred.ts";
import { callForEach } from "../../../../lib/storage/parallel.ts";
import { LostRequests } from "../../engine/lost-requests.ts";
import type { Catalog } from "../catalog.ts";
import { Copies } from "./copies.ts";
import { isBroken, verifyAcknowledged, WATCH_MS } from "./watch.ts";

const INTERVAL_MS = WATCH_MS / 2;

/** Looks after the acknowledged versions of the tables that are not in memory, now and then until `signal` fires. */
export async function patrol(catalog: Catalog, signal: AbortSignal): Promise<void> {
  const { environment, logger } = catalog.context;
  const warn = (error: unknown): undefined => {
    if (!signal.aborted) logger.warn({ err: error }, "acknowledged versions could not be checked");
  };
  while (!signal.aborted) {
    const open = new Set(catalog.tables.all.map(({ name }) => name));
    for (const name of (await catalog.watchList.names().catch(warn)) ?? []) {
      if (!signal.aborted && !open.has(name)) await visit(catalog, name, signal).catch(warn);
    }
    const rested = deferred();
    await watching(signal, rested.promise, rested.resolve).finally(
      environment.after(INTERVAL_MS, rested.resolve),
    );
  }
}

/** Opens the table only if it needs a repair, or has losses to report. */
async function visit(catalog: Catalog, name: string, signal: AbortSignal): Promise<void> {
  const { context, registry, formats, locations, tables, watchList } = catalog;
  const entry = (await registry.lookUp(name))?.content.table;
  const overwrites = entry && formats[entry.format].open(entry).overwrites;
  if (!entry || !overwrites) return watchList.remove(name);
  const location = await locations.allow(entry.location);
  const [copies, lost] = [new Copies(context, location), new LostRequests(context, location)];
  const [listed] = await Promise.all([copies.list(), lost.read()]);
  const sinceMs = context.environment.now() - WATCH_MS;
  if (lost.recentCount > 0 || (await overwrites.fatesOf(listed)).some(isBroken))
    return tables.use({ table: name }, verifyAcknowledged);
  const old = listed.filter(({ writtenMs }) => writtenMs < sinceMs);
  await callForEach(old, signal, (each) => copies.remove(each));
  if (old.length === listed.length) await watchList.remove(name);
}
