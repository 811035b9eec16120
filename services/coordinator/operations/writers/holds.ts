import { sleep } from "../../../../lib/environment.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { encodeRecord } from "../../../../lib/storage/record-chain.ts";
import { repeat } from "../../../../lib/tasks/queue/repeat.ts";
import type { Table } from "../../engine/table.ts";

// Work that a prepared epoch forbids writes a hold and then reads the writers. A Prepare writes its record and
// then reads the holds. So at least one of them sees the other, on any coordinator.

/** How long the hold of a process that died keeps a Prepare waiting. */
const HOLD_MS = 60_000;
const RENEWAL_MS = HOLD_MS / 4;
const POLL_MS = 100;

function folderOf(table: Table): string {
  return joinLocation(table.location, "_lakegate", "writer-holds");
}

/** Gives the means to release the hold. Until then it is renewed, under a new name each time. */
export async function takeHold(table: Table, what: string): Promise<() => Promise<void>> {
  const { storage, environment, logger } = table.context;
  const warn = (error: unknown): void =>
    logger.warn({ err: error, table: table.name }, "a hold on the table's writers could not be updated");
  const locations: string[] = [];
  const dropAllBut = async (kept: number): Promise<void> => {
    for (const location of locations.splice(0, locations.length - kept))
      await storage.delete(location).catch(warn);
  };
  const write = async (): Promise<void> => {
    const location = joinLocation(
      folderOf(table),
      `${Math.ceil(environment.now() + HOLD_MS)}-${environment.uuid()}.json`,
    );
    const hold = { formatVersion: 1, what };
    locations.push(location);
    await storage.put(location, encodeRecord(hold));
    await dropAllBut(1);
  };
  await write().catch(async (error: unknown) => {
    await dropAllBut(0);
    throw error;
  });
  const stopRenewing = repeat(environment, RENEWAL_MS, () => write().catch(warn));
  return () => stopRenewing().then(() => dropAllBut(0));
}

export async function outwaitHolds(table: Table, signal: AbortSignal): Promise<void> {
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
