import { z } from "zod";
import { traceSchema } from "../rules/conflicts.ts";

export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;
/** Counts are kept by the minute for this long, and then by the hour. */
export const BY_MINUTE_MS = 25 * HOUR_MS;
export const COUNTS_KEPT_MS = 30 * 24 * HOUR_MS;
export const MAX_CONFLICTS = 1_000;

const version = z.string().regex(/^-?\d+$/);

/** Who lost to whom, when and why. It holds no value of a row: no literal, no path and no message. */
const conflictSchema = traceSchema.extend({
  id: z.string(),
  timeMs: z.number(),
  reason: z.string(),
  operation: z.string(),
  requestId: z.string(),
  writer: z.string(),
  principal: z.string().optional(),
  readVersion: version,
  winningVersion: version.optional(),
  winningWriter: z.string().optional(),
  tier: z.string(),
  fallback: z.string().optional(),
});

const periodSchema = z.object({
  startMs: z.number(),
  commits: z.number(),
  conflicts: z.number(),
  avoided: z.number(),
});

/** Both lists are oldest first. */
export const activitySchema = z.object({
  conflicts: z.array(conflictSchema),
  periods: z.array(periodSchema),
});

export type KeptConflict = z.infer<typeof conflictSchema>;
export type Period = z.infer<typeof periodSchema>;
export type Activity = z.infer<typeof activitySchema>;

export function emptyPeriod(startMs: number): Period {
  return { startMs, commits: 0, conflicts: 0, avoided: 0 };
}

export function roundDown(timeMs: number, lengthMs: number): number {
  return Math.floor(timeMs / lengthMs) * lengthMs;
}

/** The counts added up under the start that `startOf` gives each. */
export function regrouped(
  periods: readonly Period[],
  startOf: (startMs: number) => number,
): Map<number, Period> {
  const sums = new Map<number, Period>();
  for (const period of periods) {
    const startMs = startOf(period.startMs);
    const sum = sums.get(startMs) ?? emptyPeriod(startMs);
    sum.commits += period.commits;
    sum.conflicts += period.conflicts;
    sum.avoided += period.avoided;
    sums.set(startMs, sum);
  }
  return sums;
}

/** All of them as one, within the bounds. */
export function merged(parts: readonly Activity[], nowMs: number): Activity {
  const kept = parts
    .flatMap(({ periods }) => periods)
    .filter(({ startMs }) => startMs > nowMs - COUNTS_KEPT_MS - HOUR_MS);
  const periods = regrouped(kept, (startMs) =>
    startMs < nowMs - BY_MINUTE_MS ? roundDown(startMs, HOUR_MS) : startMs,
  );
  return {
    conflicts: parts
      .flatMap(({ conflicts }) => conflicts)
      .sort((left, right) => left.timeMs - right.timeMs)
      .slice(-MAX_CONFLICTS),
    periods: [...periods.values()].sort((left, right) => left.startMs - right.startMs),
  };
}
