import type { Advance, Step } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { isBarrier } from "../rules/updates.ts";

const MAX_STEPS = 1_000;
/** Beyond the newest few, a step is kept for about as long as a transaction may still be on its way. */
export const RECENT_MS = 10 * 60_000;
const STEPS_OF_ANY_AGE = 100;
/** File changes across all steps, or as much memory. The newest step is kept whatever its size. */
const MAX_CHANGES = 200_000;

function weightOf({ commit, weight = 0 }: Step): number {
  return commit.changes.length + weight;
}

/** A table's newest known snapshot and the commits that led to it. */
export class Timeline {
  #head: Snapshot;
  /** Oldest first. `base` is the last snapshot that had the version before. */
  #recent: { readonly base: Snapshot; readonly step: Step }[] = [];
  #changes = 0;
  /** Counts the moves after which an earlier reading of a writer's decision may no longer hold. */
  barriers = 0;
  /** Every version from this one to the head has followed the one before, and none is another engine's restore. */
  unbrokenSince: bigint;

  constructor(head: Snapshot) {
    this.#head = head;
    this.unbrokenSince = head.version;
  }

  get head(): Snapshot {
    return this.#head;
  }

  advance(advance: Advance): void {
    const { snapshot, steps } = advance;
    if (isBarrier(this.#head, advance)) this.barriers++;
    if (!steps) {
      this.unbrokenSince = snapshot.version;
      this.#recent = [];
      this.#changes = 0;
    }
    for (const step of steps ?? []) {
      const { restored, version } = step.commit;
      if (restored || version !== this.#head.version + 1n) this.unbrokenSince = version;
      this.#recent.push({ base: this.#head, step });
      this.#changes += weightOf(step);
      this.#head = step.snapshot;
    }
    this.#head = snapshot;
    while (this.#holdsTooMuch()) {
      for (const { step } of this.#recent.splice(0, 1)) this.#changes -= weightOf(step);
    }
  }

  /** Lets go of the snapshots up to a version. */
  forgetThrough(version: bigint): void {
    for (const { step } of this.#recent.splice(
      0,
      this.#recent.findLastIndex(({ base }) => base.version <= version) + 1,
    ))
      this.#changes -= weightOf(step);
  }

  snapshotAt(version: bigint): Snapshot | undefined {
    return version === this.#head.version ? this.#head : this.#recent[this.#indexOf(version)]?.base;
  }

  /** Undefined if that version is not, or no longer, on this line. */
  stepsAfter(version: bigint): Step[] | undefined {
    if (version === this.#head.version) return [];
    const index = this.#indexOf(version);
    return index < 0 ? undefined : this.#recent.slice(index).map(({ step }) => step);
  }

  /** Undefined unless both are these very snapshots of this line, in this order. */
  stepsBetween(from: Snapshot, to: Snapshot): Step[] | undefined {
    const areOnLine =
      from.version <= to.version && [from, to].every((each) => this.snapshotAt(each.version) === each);
    return areOnLine
      ? this.stepsAfter(from.version)?.filter(({ commit }) => commit.version <= to.version)
      : undefined;
  }

  #holdsTooMuch(): boolean {
    const count = this.#recent.length;
    if (count > MAX_STEPS || (this.#changes > MAX_CHANGES && count > 1)) return true;
    const timeAt = (index: number): number => this.#recent.at(index)?.step.commit.timestampMs ?? 0;
    return count > STEPS_OF_ANY_AGE && timeAt(-1) - timeAt(0) > RECENT_MS;
  }

  #indexOf(version: bigint): number {
    return this.#recent.findLastIndex(({ base }) => base.version === version);
  }
}
