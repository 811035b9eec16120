import { z } from "zod";
import { LakegateError } from "../../../lib/errors.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";

/** While a table has this property, its next version is a part of the transaction that it names, or ends the lock. */
export const LOCK = "lakegate.lock";
export const LEASE_MS = { least: 5_000, most: 10 * 60_000 };

const lockSchema = z.object({
  formatVersion: z.literal(1),
  id: z.guid(),
  /** Whoever has waited this long may abort the transaction. */
  leaseMs: z.number().max(LEASE_MS.most),
  /** Where its decision is stored. */
  warehouse: z.string(),
});

export type Lock = z.infer<typeof lockSchema>;

export function lockOf({ properties }: Snapshot): Lock | undefined {
  const text = properties[LOCK];
  try {
    return text === undefined ? undefined : lockSchema.parse(JSON.parse(text));
  } catch {
    // Another engine's text under the same key locks nothing.
    return undefined;
  }
}

export function lockEnded(): LakegateError {
  return new LakegateError("CONCURRENT_TRANSACTION", "the transaction took so long that it was aborted", {
    metadata: { stage: "lock" },
  });
}
