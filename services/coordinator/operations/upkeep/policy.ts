import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { SETTINGS, settingOf } from "../../rules/settings.ts";
import type { TableEntry } from "../../tables/registry.ts";

const MINUTE_MS = 60_000;
/** No table waits longer for a visit, since other engines may write it unseen. */
export const MAX_PERIOD_MS = 24 * 60 * MINUTE_MS;
const MIN_PERIOD_MS = 1_000;
const VISITS_PER_RETENTION = 4;
/** A table that has just begun to take part is visited this soon. */
export const FIRST_VISIT_MS = MINUTE_MS;
/** A table counts as quiet after this long without a version, or after its period. */
const QUIET_MS = 10 * MINUTE_MS;
const RETRY_MS = { first: 10_000, most: 60 * MINUTE_MS };
/** A table rests this many times as long as it was worked on. */
export const REST_FACTOR = 3;

export interface Duties {
  /** Tiny files are merged, and deletes folded in, as they gather. */
  readonly compacts: boolean;
  /** It is visited now and then, written or not, and what has left its retention is deleted. */
  readonly isVisited: boolean;
}

export function isCreated(entry: TableEntry): boolean {
  return entry.isCreated ?? (entry.ownsFolder || entry.foundUntilMs !== undefined);
}

/** `byDefault` is the coordinator's `--upkeep`. */
export function dutiesOf(entry: TableEntry, head: Snapshot, byDefault: boolean): Duties {
  if (head.redirect || head.maintainedUnder) return { compacts: false, isVisited: false };
  // A word that another engine set and that makes no sense is no leave to delete.
  const isStated = SETTINGS.upkeep.key in head.properties;
  const isVisited = isStated ? settingOf(head, SETTINGS.upkeep) : byDefault && isCreated(entry);
  return { compacts: settingOf(head, SETTINGS.autoOptimize) ?? isVisited, isVisited };
}

/** The time between visits while a table is written. */
export function periodMs(retentionMs: number): number {
  return Math.min(Math.max(retentionMs / VISITS_PER_RETENTION, MIN_PERIOD_MS), MAX_PERIOD_MS);
}

export function isQuiet(idleMs: number, retentionMs: number): boolean {
  return idleMs >= Math.min(periodMs(retentionMs), QUIET_MS);
}

/**
 * Once its last version has left the retention, each wait is twice the one before. That meets whatever has a
 * longer life than data files, such as Delta's log or request ids, without knowing of it.
 */
export function waitMs(idleMs: number, retentionMs: number): number {
  return Math.min(Math.max(periodMs(retentionMs), idleMs - retentionMs), MAX_PERIOD_MS);
}

/** The work of a visit grows with the wait before it, so a rest without this bound could grow for ever. */
export function restMs(workedMs: number, retentionMs: number): number {
  return Math.min(REST_FACTOR * workedMs, periodMs(retentionMs));
}

export function retryMs(failures: number): number {
  return Math.min(RETRY_MS.first * 2 ** failures, RETRY_MS.most);
}
