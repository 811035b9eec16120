import { LakegateError, unsupported } from "../../../lib/errors.ts";
import { relativeTo } from "../../../lib/storage/location.ts";
import type { TableLog } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { NO_EDITS } from "../commit/proposal.ts";
import type { Catalog } from "../tables/catalog.ts";
import type { OpenTable } from "../tables/open-table.ts";

export function assertRedirectable({ entry }: OpenTable): void {
  if (entry.format !== "delta") throw unsupported("redirect", "is a feature of Delta tables only");
}

/** The canonical location. One folder inside the other would be at the mercy of the other's vacuum. */
export async function allowDestination(catalog: Catalog, table: OpenTable, given: string): Promise<string> {
  const destination = await catalog.locations.allow(given);
  const source = await catalog.context.storage.canonical(table.location);
  if ((relativeTo(source, destination) ?? relativeTo(destination, source)) !== undefined) {
    throw new LakegateError("BAD_REQUEST", `the destination ${given} overlaps the table's own folder`);
  }
  return destination;
}

/** Makes sure that requests which follow a redirect to `location` find a table that takes them. */
export async function readyDestination(catalog: Catalog, table: OpenTable, location: string): Promise<void> {
  const log = catalog.formats.delta.open({ location: await allowDestination(catalog, table, location) });
  for (;;) {
    const snapshot = await log.latest();
    const { redirect, layout } = snapshot;
    if (!redirect) return;
    if (redirect.destination !== layout.location) {
      const detail = `${location} has a redirect of its own, to ${redirect.destination}, and only one is followed`;
      throw new LakegateError("BAD_REQUEST", detail);
    }
    await thaw(catalog, log, snapshot);
  }
}

/** A plain copy of a frozen table is frozen too. It has no name here, and so no sequencer. */
async function thaw({ context }: Catalog, log: TableLog, frozen: Snapshot): Promise<void> {
  const pending = await log.prepare(frozen, {
    ...NO_EDITS,
    operation: "alter",
    dataChange: false,
    alterations: [{ kind: "redirect", redirect: undefined }],
    record: { formatVersion: 1, commitId: context.environment.uuid(), blindAppend: false, members: [] },
  });
  const outcome = await pending.publish();
  if (outcome.kind === "unknown") throw outcome.cause;
}
