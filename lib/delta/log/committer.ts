import {
  type CommitOutcome,
  type Committer,
  LOST,
  type PendingWrite,
  settleOnce,
} from "../../catalog/committer.ts";
import { LakegateError } from "../../errors.ts";
import type { NewVersion } from "../../table/format.ts";
import type { DeltaSnapshot } from "../snapshot/snapshot.ts";
import type { Action } from "./actions.ts";
import { encodeActions, headOf, statedTimeMs } from "./commit-file.ts";
import type { Continuity } from "./continuity.ts";
import { commitName, type LogFolder } from "./folder.ts";

/** What makes a version of a Delta table current. */
export type DeltaCommitter = Committer<DeltaSnapshot, readonly Action[], NewVersion>;

/** The next snapshot is made now, so that nothing is left to fail once the write has landed. */
export function encodeVersion(
  base: DeltaSnapshot,
  actions: readonly Action[],
): { version: bigint; bytes: Buffer; step: ReturnType<DeltaSnapshot["after"]> } {
  const [version, bytes] = [base.version + 1n, encodeActions(actions)];
  const step = base.after({ version, actions, head: headOf(bytes), timestampMs: statedTimeMs(actions) ?? 0 });
  return { version, bytes, step };
}

/** Whoever creates a version's file in `_delta_log` has committed. */
export class LogCommitter implements DeltaCommitter {
  readonly #folder: LogFolder;
  readonly #continuity: Continuity;

  constructor(folder: LogFolder, continuity: Continuity) {
    this.#folder = folder;
    this.#continuity = continuity;
  }

  propose(base: DeltaSnapshot, actions: readonly Action[]): PendingWrite<NewVersion> {
    const [folder, continuity] = [this.#folder, this.#continuity];
    const { version, bytes, step } = encodeVersion(base, actions);
    let writes = 0;
    return settleOnce<NewVersion>(async () => {
      // After a pause, looking first turns what would be an unknown outcome and a stray file into a plain loss.
      const looksFirst = writes > 0 || !continuity.wasSeenRecently(base);
      if (looksFirst && !(await continuity.holds(base)))
        return writes > 0 ? this.#beyondKnowing(version) : LOST;
      writes++;
      const isOurs = await folder.createCommit(version, bytes);
      if (!isOurs && writes === 1) return LOST;
      if (!(await continuity.holds(base))) {
        const cause = await continuity.breakAt(base);
        if (cause === undefined) return this.#beyondKnowing(version);
        if (!isOurs) return LOST;
        if (cause === "overwritten") return { kind: "committed", step, isBaseOverwritten: true };
        // The folder was put back from a backup. No reader could get past the gap before this file.
        await folder.storage.delete(folder.locate(commitName(version)));
        return LOST;
      }
      if (!isOurs) return LOST;
      continuity.noteSeen(step.snapshot);
      return { kind: "committed", step };
    });
  }

  /** The write landed either before the cleanup, and counts, or after it, and does not. Nothing tells which. */
  #beyondKnowing(version: bigint): CommitOutcome<NewVersion> {
    const detail = `the log of ${this.#folder.table} was cleaned or replaced while version ${version} was written`;
    return { kind: "unknown", cause: new LakegateError("OUTCOME_UNKNOWN", detail), isFinal: true };
  }
}
