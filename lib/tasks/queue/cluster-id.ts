import { createHash } from "node:crypto";
import { z } from "zod";
import type { Environment } from "../../environment.ts";
import { present } from "../../errors.ts";
import { joinLocation } from "../../storage/location.ts";
import { decodeRecord, encodeRecord } from "../../storage/record-chain.ts";
import type { Storage } from "../../storage/storage.ts";

const recordSchema = z.object({ formatVersion: z.literal(1), id: z.string() });

/**
 * Names the processes that share a warehouse. It is kept in the warehouse, so two that see different
 * storage under one path never trade work, and several clusters can share one Redis.
 */
export async function clusterIdOf(
  storage: Storage,
  warehouse: string,
  environment: Environment,
): Promise<string> {
  const location = joinLocation(warehouse, "_lakegate", "cluster.json");
  let bytes = await storage.read(location);
  if (!bytes) {
    const record = { formatVersion: 1, id: environment.uuid() };
    await storage.create(location, encodeRecord(record));
    bytes = present(await storage.read(location), "the cluster's record");
  }
  const { id } = decodeRecord(bytes, recordSchema, location);
  // A copy of a warehouse has the same record in another place.
  return createHash("sha256").update(`${id} ${warehouse}`).digest("hex").slice(0, 16);
}
