import type { Database } from "../../duckdb/database.ts";
import type { Environment } from "../../environment.ts";
import { CheckpointReader } from "../checkpoint/reader.ts";
import type { DeltaSnapshot } from "../snapshot/snapshot.ts";
import { stateOf } from "../snapshot/state.ts";
import type { LogFolder } from "./folder.ts";
import { loadSnapshot } from "./loader.ts";

/** Long enough for one round of commits to follow another. */
const FRESH_MS = 5;
/** Long enough for a commit to be sent after it was prepared. */
const RECENT_MS = 1000;

/**
 * Tells whether the names after a snapshot's version still mean what they did. Cleanup frees old names, and so
 * does replacing the table; a write to a freed name succeeds and is never read. Cleanup goes oldest first, so
 * while the snapshot's own commit is in place, no later name has been freed. That proves something only about
 * calls that finished before the check began.
 */
export class Continuity {
  readonly #folder: LogFolder;
  readonly #database: Database;
  readonly #environment: Environment;
  readonly #seenMs = new WeakMap<DeltaSnapshot, number>();

  constructor(folder: LogFolder, database: Database, environment: Environment) {
    this.#folder = folder;
    this.#database = database;
    this.#environment = environment;
  }

  /** One small read, unless the commit is gone. */
  async holds(snapshot: DeltaSnapshot): Promise<boolean> {
    const { version, head } = snapshot.position;
    const isInPlace = head ? await this.#folder.startsWith(version, head) : undefined;
    const holds = isInPlace ?? (await this.#isNewestCheckpoint(snapshot));
    if (holds) this.noteSeen(snapshot);
    else this.#seenMs.delete(snapshot);
    return holds;
  }

  /** Why it does not hold: another engine has overwritten the version, the log ends before it, or neither. */
  async breakAt({ version, tableId }: DeltaSnapshot): Promise<"overwritten" | "shortened" | undefined> {
    const { commits, checkpoints } = await this.#folder.list(version);
    if (commits[0] !== version)
      return checkpoints.length === 0 && commits.length <= 1 ? "shortened" : undefined;
    if ((await this.#folder.head(version)) === undefined) return undefined;
    return (await loadSnapshot(this.#folder, this.#database, version)).tableId === tableId
      ? "overwritten"
      : undefined;
  }

  noteSeen(snapshot: DeltaSnapshot): void {
    this.#seenMs.set(snapshot, this.#environment.now());
  }

  /** Only ever saves a check that safety does not need. */
  wasSeenRecently(snapshot: DeltaSnapshot, withinMs = RECENT_MS): boolean {
    return this.#environment.now() - (this.#seenMs.get(snapshot) ?? -Infinity) < withinMs;
  }

  /** Looks while a commit is prepared, beside its other checks, so that it seldom builds on an overwritten version. */
  async lookAhead(snapshot: DeltaSnapshot): Promise<void> {
    if (!this.wasSeenRecently(snapshot, FRESH_MS)) await this.holds(snapshot);
  }

  /** Cleanup never passes the newest checkpoint. */
  async #isNewestCheckpoint({ version, tableId }: DeltaSnapshot): Promise<boolean> {
    const [newest] = (await this.#folder.list(version)).checkpoints;
    if (newest?.version !== version) return false;
    const reader = await CheckpointReader.open(this.#folder, this.#database, newest);
    return reader.applyHeader(stateOf()).metadata?.id === tableId;
  }
}
