import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { LakegateError } from "../../../../lib/errors.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { encodeRecord, readRecord } from "../../../../lib/storage/record-chain.ts";
import type { Storage } from "../../../../lib/storage/storage.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";

/** In the destination. It says which move may write there, so that a resumed move knows its own files. */
export const MOVE_RECORD = "_lakegate/move.json";

const recordSchema = z.object({
  formatVersion: z.literal(1),
  tableId: z.string(),
  source: z.string(),
  frozenVersion: z.string(),
});

export async function assertEmpty(storage: Storage, destination: string): Promise<void> {
  if ((await storage.list(destination, { recursive: true })).length > 0) throw occupied(destination);
}

/** Takes an empty folder for the move that froze the table at this version, or finds it taken by that move. */
export async function markDestination(
  storage: Storage,
  destination: string,
  frozen: Snapshot,
): Promise<void> {
  const location = joinLocation(destination, MOVE_RECORD);
  const { tableId, layout, version } = frozen;
  const record = { formatVersion: 1, tableId, source: layout.location, frozenVersion: String(version) };
  if (!(await storage.stat(location))) {
    await assertEmpty(storage, destination);
    await storage.create(location, encodeRecord(record));
  }
  if (!isDeepStrictEqual(await readRecord(storage, location, recordSchema), record))
    throw occupied(destination);
}

function occupied(destination: string): LakegateError {
  return new LakegateError(
    "ALREADY_EXISTS",
    `${destination} holds other files: empty it, or choose another folder`,
  );
}
