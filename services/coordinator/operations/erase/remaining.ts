import { groupBy } from "../../../../lib/collections.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";

const MAX_NAMED_FOR_ONE_REASON = 100;

/** Something that may still hold the rows. */
export interface Remaining {
  readonly what: string;
  readonly why: string;
}

/** Each once, and of many for one reason only the first. */
export function summarized(all: readonly Remaining[]): Remaining[] {
  return [...groupBy(all, ({ why }) => why)].flatMap(([why, alike]) => {
    const names = [...new Set(alike.map(({ what }) => what))];
    const rest = names.splice(MAX_NAMED_FOR_ONE_REASON);
    return [...names, ...(rest.length > 0 ? [`${rest.length} more`] : [])].map((what) => ({ what, why }));
  });
}

/** The places outside the table's folder that Lakegate knows of and cannot clear. */
export async function remainingElsewhere(
  catalog: Catalog,
  table: OpenTable,
  head: Snapshot,
): Promise<Remaining[]> {
  const remaining: Remaining[] = [];
  for (const what of [table.location, table.context.stagingFolder]) {
    const why = await table.context.storage.mayKeepDeleted?.(what);
    if (why) remaining.push({ what, why });
  }
  for (const what of table.log.erasure.formerLocations?.(head) ?? [])
    remaining.push({ what, why: "the table was copied from there; delete that folder if it still exists" });
  for (const id of await catalog.decisions.unfinished()) {
    const parts = (await catalog.decisions.read(id))?.parts ?? [];
    if (!parts.some(({ tableId }) => tableId === head.tableId)) continue;
    const why =
      "it has the bounds of a transaction's files until all its tables have committed; erase again then";
    remaining.push({ what: catalog.decisions.locate(id), why });
  }
  return remaining;
}
