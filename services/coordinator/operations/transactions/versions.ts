import { hasReason } from "../../../../lib/errors.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { inTable } from "./errors.ts";

/** How often a rollback may come between the two looks. */
const MAX_TRIES = 5;

type Link = NonNullable<CommitMember["partOf"]>;

/**
 * A version of each table, such that every transaction is in all or in none. A transaction in any first look was decided
 * by then, so every second look holds it. Only those between the looks can be there by half, and they are left out.
 */
export async function versionsOf(tables: readonly OpenTable[]): Promise<bigint[]> {
  const look = (): Promise<Snapshot[]> => Promise.all(tables.map(newestOf));
  for (let tries = 1; ; tries++) {
    const [first, second] = [await look(), await look()];
    try {
      const links = await Promise.all(
        tables.map((table, index) => linksAfter(table, first[index] as Snapshot)),
      );
      return withoutHalves(second, links.flat());
    } catch (error) {
      if (tries === MAX_TRIES || !hasReason(error, "SNAPSHOT_TOO_OLD")) throw error;
    }
  }
}

export function newestOf(table: OpenTable): Promise<Snapshot> {
  return table.snapshotFor({}).catch((error: unknown) => Promise.reject(inTable(error, table.name)));
}

async function linksAfter(table: OpenTable, from: Snapshot): Promise<Link[]> {
  const links: Link[] = [];
  for await (const { steps } of table.runsAfter(from))
    for (const { commit } of steps)
      for (const { partOf } of commit.record?.members ?? []) if (partOf) links.push(partOf);
  return links;
}

function withoutHalves(
  heads: readonly Pick<Snapshot, "tableId" | "version">[],
  links: readonly Link[],
): bigint[] {
  const cut = heads.map(({ tableId, version }) => ({ tableId, version }));
  for (let hasMoved = true; hasMoved; ) {
    hasMoved = false;
    for (const { after } of links) {
      const parts = cut.flatMap((each) => {
        const before = after[each.tableId];
        return before === undefined ? [] : { each, before: BigInt(before) };
      });
      const held = parts.filter(({ each, before }) => each.version > before);
      if (held.length === parts.length) continue;
      for (const { each, before } of held) each.version = before;
      hasMoved ||= held.length > 0;
    }
  }
  return cut.map(({ version }) => version);
}
