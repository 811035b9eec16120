import { sleep } from "../../../lib/environment.ts";
import { joinLocation } from "../../../lib/storage/location.ts";
import { encodeRecord } from "../../../lib/storage/record-chain.ts";
import type { OpenTable } from "../tables/open-table.ts";

// Work that a prepared epoch forbids writes a hold and then reads the writers. A Prepare writes its record and
// then reads the holds. So at least one of them sees the other, on any coordinator.

/** How long the hold of a process that died keeps a Prepare waiting. */
const HOLD_MS = 60_000;
const POLL_MS = 100;

function folderOf(table: OpenTable): string {
  return joinLocation(table.location, "_lakegate", "writer-holds");
}

/** Gives the means to release the hold. */
export async function takeHold(table: OpenTable, what: string): Promise<() => Promise<void>> {
  const { storage, environment } = table.context;
  const location = joinLocation(
    folderOf(table),
    `${Math.ceil(environment.now() + HOLD_MS)}-${environment.uuid()}.json`,
  );
  const release = (): Promise<void> => storage.delete(location).catch(() => {});
  const hold = { formatVersion: 1, what };
  await storage.put(location, encodeRecord(hold)).catch(async (error: unknown) => {
    await release();
    throw error;
  });
  return release;
}

export async function outwaitHolds(table: OpenTable, signal: AbortSignal): Promise<void> {
  const { storage, environment } = table.context;
  for (;;) {
    const names = (await storage.list(folderOf(table))).map(({ name }) => name);
    const lapsed = names.filter((name) => !(Number.parseInt(name, 10) > environment.now()));
    await Promise.allSettled(lapsed.map((name) => storage.delete(joinLocation(folderOf(table), name))));
    if (lapsed.length === names.length) return;
    signal.throwIfAborted();
    await sleep(environment, POLL_MS);
  }
}
