import { LakegateError } from "../../errors.ts";
import type { Storage } from "../../storage/storage.ts";
import type { PendingCommit, PublishOutcome, Step } from "../../table/format.ts";
import type { DeltaSnapshot } from "../snapshot/snapshot.ts";
import type { Action } from "./actions.ts";
import { encodeActions, headOf, statedTimeMs } from "./commit-file.ts";
import type { Continuity } from "./continuity.ts";
import { commitName, type LogFolder } from "./folder.ts";

/** Put-if-absent that knows its own echo. Gives whether the object now holds these bytes. */
export async function claim(storage: Storage, location: string, bytes: Uint8Array): Promise<boolean> {
  if ((await storage.create(location, bytes)) === "created") return true;
  const found = await storage.read(location);
  if (!found) throw new LakegateError("OUTCOME_UNKNOWN", `${location} was there, and now is not`);
  return Buffer.compare(found, bytes) === 0;
}

export class PendingDeltaCommit implements PendingCommit {
  readonly #folder: LogFolder;
  readonly #continuity: Continuity;
  readonly #base: DeltaSnapshot;
  readonly #bytes: Uint8Array;
  readonly #step: Step & { readonly snapshot: DeltaSnapshot };
  #sends = 0;
  #settled: PublishOutcome | undefined;

  /** Makes the next snapshot now, so that nothing is left to fail once the write has landed. */
  constructor(folder: LogFolder, continuity: Continuity, base: DeltaSnapshot, actions: readonly Action[]) {
    this.#folder = folder;
    this.#continuity = continuity;
    this.#base = base;
    this.#bytes = encodeActions(actions);
    const timestampMs = statedTimeMs(actions) ?? 0;
    this.#step = base.after({ version: base.version + 1n, actions, head: headOf(this.#bytes), timestampMs });
  }

  async publish(): Promise<PublishOutcome> {
    try {
      this.#settled ??= await this.#send();
      return this.#settled;
    } catch (cause) {
      return { kind: "unknown", cause };
    }
  }

  async #send(): Promise<PublishOutcome> {
    const [base, continuity] = [this.#base, this.#continuity];
    // After a pause, looking first turns what would be an unknown outcome and a stray file into a plain loss.
    const looksFirst = this.#sends > 0 || !continuity.wasSeenRecently(base);
    if (looksFirst && !(await continuity.holds(base))) return this.#sends > 0 ? this.#beyondKnowing() : LOST;
    this.#sends++;
    const location = this.#folder.locate(commitName(this.#step.snapshot.version));
    const isOurs = await claim(this.#folder.storage, location, this.#bytes);
    if (!isOurs && this.#sends === 1) return LOST;
    if (!(await continuity.holds(base))) {
      const cause = await continuity.breakAt(base);
      if (cause === undefined) return this.#beyondKnowing();
      if (!isOurs) return LOST;
      if (cause === "overwritten") return { kind: "committed", step: this.#step, isBaseOverwritten: true };
      // The folder was put back from a backup. No reader could get past the gap before this file.
      await this.#folder.storage.delete(location);
      return LOST;
    }
    if (!isOurs) return LOST;
    continuity.noteSeen(this.#step.snapshot);
    return { kind: "committed", step: this.#step };
  }

  /** The write landed either before the cleanup, and counts, or after it, and does not. Nothing tells which. */
  #beyondKnowing(): PublishOutcome {
    const { version } = this.#step.snapshot;
    const detail = `the log of ${this.#folder.table} was cleaned or replaced while version ${version} was written`;
    return {
      kind: "unknown",
      cause: new LakegateError("OUTCOME_UNKNOWN", detail),
      isFinal: true,
    };
  }
}

const LOST: PublishOutcome = { kind: "lost" };
