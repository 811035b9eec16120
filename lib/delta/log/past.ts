import { LakegateError } from "../../errors.ts";
import type { Past, Step, TableLog } from "../../table/format.ts";
import type { Layout, Snapshot } from "../../table/snapshot.ts";
import { CLOCK_SKEW_MS } from "../retention/retention.ts";
import { asDelta } from "../snapshot/snapshot.ts";
import type { LogFolder } from "./folder.ts";

/** Delta's history is one line, and every change of columns is a version in it. */
export class DeltaPast implements Past {
  readonly #folder: LogFolder;
  readonly #log: Pick<TableLog, "history" | "snapshotAt">;

  constructor(folder: LogFolder, log: Pick<TableLog, "history" | "snapshotAt">) {
    this.#folder = folder;
    this.#log = log;
  }

  async asCommitted(snapshot: Snapshot): Promise<Snapshot> {
    return snapshot;
  }

  async asOf(head: Snapshot, timeMs: number): Promise<Snapshot | undefined> {
    let found: bigint | undefined;
    // Another engine's clock may be slow, or it notes the time before it loses a race. So its version counts as no
    // older than those before it.
    for await (const { version, timestampMs, record } of this.#log.history(head)) {
      found = timestampMs > timeMs ? undefined : (found ?? version);
      if (found !== undefined && (record || timestampMs <= timeMs - CLOCK_SKEW_MS)) break;
    }
    if (found === undefined) return undefined;
    return found === head.version ? head : this.#log.snapshotAt(found);
  }

  winners(from: Snapshot, head: Snapshot): AsyncIterable<Step> {
    return this.succession(from, head);
  }

  before(_head: Snapshot, version: bigint): Promise<Snapshot> {
    return this.#log.snapshotAt(version - 1n);
  }

  async *succession(from: Snapshot, end: Snapshot): AsyncIterable<Step> {
    let snapshot = asDelta(from);
    const broken = (): LakegateError =>
      new LakegateError(
        "SNAPSHOT_TOO_OLD",
        `the table's history no longer leads from version ${snapshot.version} to ${end.version}`,
      );
    const { version, head } = snapshot.position;
    if (head !== undefined && (await this.#folder.startsWith(version, head)) === false) throw broken();
    for await (const file of this.#folder.commits(version + 1n, end.version)) {
      const step = snapshot.after(file);
      yield step;
      snapshot = step.snapshot;
    }
    const wanted = asDelta(end).position;
    const reached = snapshot.position;
    if (reached.version !== wanted.version || (wanted.head ?? reached.head) !== reached.head) throw broken();
  }

  layoutBefore(previous: Snapshot): Layout {
    return previous.layout;
  }
}
