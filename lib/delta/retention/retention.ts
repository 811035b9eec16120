import type { Database } from "../../duckdb/database.ts";
import type { Environment } from "../../environment.ts";
import { unsupported } from "../../errors.ts";
import { isAbsolute, relativeTo } from "../../storage/location.ts";
import type { Retention } from "../../table/format.ts";
import type { Snapshot } from "../../table/snapshot.ts";
import { CheckpointReader } from "../checkpoint/reader.ts";
import { deletesOf } from "../deletes/vector-descriptor.ts";
import type { Action } from "../log/actions.ts";
import type { Listing, LogFolder } from "../log/folder.ts";
import { commitsOf, fromListing, fromSegment } from "../log/loader.ts";
import { isTrue, parseIntervalMs } from "../protocol/properties.ts";
import { pathFromUri } from "../snapshot/paths.ts";
import { CHANGE_FOLDER } from "../snapshot/rules.ts";
import { asDelta } from "../snapshot/snapshot.ts";
import { cleanLog } from "./log-cleanup.ts";

/** How far two writers' clocks are taken to differ. S3 refuses a caller whose clock is further off. */
export const CLOCK_SKEW_MS = 15 * 60_000;

type Keep = (actions: readonly Action[]) => void;

export class DeltaRetention implements Retention {
  readonly #folder: LogFolder;
  readonly #database: Database;
  readonly #environment: Environment;

  constructor(folder: LogFolder, database: Database, environment: Environment) {
    this.#folder = folder;
    this.#database = database;
    this.#environment = environment;
  }

  durationMs(head: Snapshot): number {
    return intervalMs(head, "delta.deletedFileRetentionDuration", "1 week");
  }

  /** `metadata` is where UniForm keeps the table's Iceberg side. */
  isCollectable(path: string): boolean {
    if (isAbsolute(path) || path.startsWith("metadata/")) return false;
    const names = path.split("/");
    return names.every((name, index) => {
      if (!name.startsWith("_")) return name !== "" && !name.startsWith(".");
      return index < names.length - 1 && (name.includes("=") || (index === 0 && name === CHANGE_FOLDER));
    });
  }

  async neededPaths(head: Snapshot, sinceMs: number): Promise<Set<string>> {
    // A feature that Lakegate does not know may keep files alive in ways that it cannot see.
    head.assertWritable({ removesRows: false });
    const { table } = this.#folder;
    const paths = new Set<string>();
    const keep: Keep = (actions) => {
      for (const { add, remove, cdc } of actions) {
        const [file, vector] = [add ?? remove ?? cdc, (add ?? remove)?.deletionVector];
        if (file) paths.add(pathFromUri(table, file.path));
        const deletes = vector && deletesOf(table, vector);
        if (deletes && "path" in deletes) paths.add(deletes.path);
      }
    };
    for (const { add } of asDelta(head).state.entries.values()) keep([{ add }]);
    await this.#keepHistory(head.version, sinceMs, keep);
    await this.#keepTombstones(head.version, sinceMs, keep);
    return new Set((await this.#resolve(paths)).filter((path) => this.isCollectable(path)));
  }

  async expire(head: Snapshot, sinceMs: number, { dryRun }: { readonly dryRun: boolean }): Promise<number> {
    head.assertWritable({ removesRows: false });
    if (!isTrue(propertyOf(head, "delta.enableExpiredLogCleanup") ?? "true")) return 0;
    const nowMs = this.#environment.now();
    const cutoffMs = Math.min(sinceMs, nowMs - intervalMs(head, "delta.logRetentionDuration", "30 days"));
    return cleanLog({ folder: this.#folder, database: this.#database, head, cutoffMs, nowMs, dryRun });
  }

  /** Walks back to the version that was the newest at `sinceMs`. What later ones removed, an earlier one held. */
  async #keepHistory(newest: bigint, sinceMs: number, keep: Keep): Promise<void> {
    let next = newest;
    let recent: bigint | undefined;
    for await (const { version, actions, timestampMs } of this.#folder.commits(newest, 0n, -1n)) {
      if (timestampMs <= sinceMs && (recent === undefined || version < recent)) {
        recent = await this.#recentBefore(version, sinceMs);
        if (recent === undefined) return keep(actions.filter((action) => action.cdc));
      }
      keep(actions);
      next--;
    }
    if (next >= 0n) await fromListing(this.#folder, (listing) => this.#keepUndated(listing, next, keep));
  }

  /** Writers' clocks differ, so a recent version may lie behind one that looks old. That one is recent too. */
  async #recentBefore(version: bigint, sinceMs: number): Promise<bigint | undefined> {
    for await (const { summary } of this.#folder.outlines(version - 1n)) {
      if (summary.timestampMs > sinceMs) return summary.version;
      if (summary.timestampMs <= sinceMs - CLOCK_SKEW_MS) break;
    }
    return undefined;
  }

  /** A commit is missing, so nothing dates the versions up to it: whatever is left of them counts. */
  async #keepUndated({ commits, checkpoints }: Listing, missing: bigint, keep: Keep): Promise<void> {
    for (const version of commits.filter((each) => each < missing)) {
      keep((await this.#folder.readCommit(version))?.actions ?? []);
    }
    for (const checkpoint of checkpoints.filter(({ version }) => version <= missing + 1n)) {
      const reader = await CheckpointReader.open(this.#folder, this.#database, checkpoint);
      await reader.readFiles("add", keep);
      await reader.readFiles("remove", keep);
    }
  }

  /** A removal has a time of its own, which counts however old its commit looks. */
  #keepTombstones(version: bigint, sinceMs: number, keep: Keep): Promise<void> {
    const keepRecent: Keep = (actions) =>
      keep(actions.filter(({ remove }) => remove && (remove.deletionTimestamp ?? 0) > sinceMs));
    return fromSegment(this.#folder, version, async (segment) => {
      for await (const { actions } of commitsOf(this.#folder, segment)) keepRecent(actions);
      if (!segment.checkpoint) return;
      const reader = await CheckpointReader.open(this.#folder, this.#database, segment.checkpoint);
      await reader.readFiles("remove", keepRecent);
    });
  }

  /** An absolute path may reach the table by another spelling, through a link. */
  async #resolve(paths: ReadonlySet<string>): Promise<string[]> {
    const { storage, table } = this.#folder;
    const resolved = [...paths].filter((path) => !isAbsolute(path));
    if (!table.startsWith("/")) return resolved;
    const root = await storage.canonical(table);
    for (const path of paths) {
      const inside = path.startsWith("/") && relativeTo(root, await storage.canonical(path));
      if (inside) resolved.push(inside);
    }
    return resolved;
  }
}

/** A duration that cannot be read must not pass for a shorter one. */
function intervalMs(head: Snapshot, key: string, fallback: string): number {
  const text = propertyOf(head, key) ?? fallback;
  const durationMs = parseIntervalMs(text);
  if (durationMs === undefined) throw unsupported(`${key}=${text}`, "is not a supported interval");
  return durationMs;
}

/** Some writers store a key as their user spelled it. */
function propertyOf({ properties }: Snapshot, key: string): string | undefined {
  return (
    properties[key] ??
    Object.entries(properties).find(([each]) => each.toLowerCase() === key.toLowerCase())?.[1]
  );
}
