import type { Amendment } from "../../table/change.ts";
import { type Action, type ApplicationTransaction, toLong } from "../log/actions.ts";
import { type Properties, parseIntervalMs } from "../protocol/properties.ts";

const RETENTION = "delta.setTransactionRetentionDuration";
/** Lakegate's own applications point to records that must never be forgotten. */
const OWN_PREFIX = "lakegate.";
const END_OF_TIME_MS = Date.UTC(9999, 11, 31);

/** One `txn` an application; the last version given wins. */
export function applicationActions(versions: NonNullable<Amendment["appVersions"]>, nowMs: number): Action[] {
  const latest = new Map(versions.map(({ appId, version }) => [appId, version]));
  return Array.from(latest, ([appId, version]) => {
    // Other engines' checkpoints expire an entry by this time, and Spark's also one that has none.
    const lastUpdated = appId.startsWith(OWN_PREFIX) ? END_OF_TIME_MS : nowMs;
    return { txn: { appId, version: toLong(version), lastUpdated } };
  });
}

/** Whether a checkpoint that is written now leaves the entry out. */
export function hasExpired(txn: ApplicationTransaction, properties: Properties, nowMs: number): boolean {
  const retentionMs = parseIntervalMs(properties[RETENTION]) ?? Infinity;
  return !txn.appId.startsWith(OWN_PREFIX) && (txn.lastUpdated ?? Infinity) <= nowMs - retentionMs;
}
