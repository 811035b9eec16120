import { callForEach } from "../../../../lib/storage/parallel.ts";
import { LostRequests } from "../../engine/lost-requests.ts";
import type { Catalog } from "../catalog.ts";
import { Copies } from "./copies.ts";
import { isBroken, verifyAcknowledged, WATCH_MS } from "./watch.ts";

/** Looks after the acknowledged versions of the tables that are not in memory. */
export async function visitWatched(catalog: Catalog, signal: AbortSignal): Promise<void> {
  const open = new Set(catalog.tables.all.map(({ name }) => name));
  for (const name of await catalog.watchList.names()) {
    if (signal.aborted || open.has(name)) continue;
    await visit(catalog, name, signal).catch((error: unknown) => {
      if (!signal.aborted)
        catalog.context.logger.warn({ err: error }, "acknowledged versions could not be checked");
    });
  }
}

/** Opens the table only if it needs a repair, or has losses to report. */
async function visit(catalog: Catalog, name: string, signal: AbortSignal): Promise<void> {
  const { context, registry, formats, locations, tables, watchList } = catalog;
  const entry = (await registry.lookUp(name))?.content.table;
  const overwrites = entry && formats[entry.format].open(entry).overwrites;
  if (!entry || !overwrites) return watchList.remove(name);
  const location = await locations.allow(entry.location);
  catalog.outside.lendKeys(entry);
  const [copies, lost] = [new Copies(context, location), new LostRequests(context, location)];
  const [listed] = await Promise.all([copies.list(), lost.read()]);
  const sinceMs = context.environment.now() - WATCH_MS;
  if (lost.recentCount > 0 || (await overwrites.fatesOf(listed)).some(isBroken))
    return tables.use({ table: name }, verifyAcknowledged);
  const old = listed.filter(({ writtenMs }) => writtenMs < sinceMs);
  await callForEach(old, signal, (each) => copies.remove(each));
  if (old.length === listed.length) await watchList.remove(name);
}
