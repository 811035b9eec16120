import { sleep } from "../../../../lib/environment.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { encodeRecord } from "../../../../lib/storage/record-chain.ts";
import type { Reservation } from "../../engine/reservations.ts";
import type { Table } from "../../engine/table.ts";
import { LEASE_MS, LOCK, lockOf } from "../../rules/lock.ts";

/** A waiter needs about as long to notice the end of a lock, and again to commit, as the lock lasted. */
const GAP_FACTOR = 2;
const GAP_MS = { least: 50, most: 2_000 };
const LOOKS_IN_A_GAP = 5;

/** A place in the queue. */
export interface Place {
  readonly reservation: Reservation;
  readonly sinceMs: number;
  /** Whether another coordinator waits, once that has been asked. */
  isWanted?: Promise<boolean>;
}

/**
 * Lets this coordinator's transactions lock a table one after another. No other coordinator could win the version
 * between two such locks, so one that waits leaves a mark, and is given a gap. Safety rests on none of this.
 */
export class LockQueue {
  readonly #table: Table;
  readonly #mark: string;
  readonly #gaps = new Set<Promise<void>>();

  constructor(table: Table) {
    this.#table = table;
    this.#mark = joinLocation(table.location, "_lakegate", "lock-wanted.json");
  }

  async enter(signal: AbortSignal): Promise<Place> {
    const { sequencer, context } = this.#table;
    const reservation = sequencer.reservations.create();
    await sequencer.reservations.take(
      reservation,
      "turn",
      { paths: new Set([LOCK]), reads: [] },
      LEASE_MS.most,
      signal,
    );
    return { reservation, sinceMs: context.environment.now() };
  }

  /** Ahead of `leave`, so that the answer costs no time. */
  lookForMark(place: Place): Promise<boolean> {
    place.isWanted ??= this.#table.context.storage.stat(this.#mark).then(Boolean, () => false);
    return place.isWanted;
  }

  leave(place: Place): void {
    const { sequencer, context } = this.#table;
    const heldMs = context.environment.now() - place.sinceMs;
    const gap = this.lookForMark(place)
      .then((isWanted) => (isWanted ? this.#giveWay(heldMs) : undefined))
      .catch(() => {})
      .then(() => {
        sequencer.reservations.release(place.reservation);
        this.#gaps.delete(gap);
      });
    this.#gaps.add(gap);
  }

  /** For one that waits for another coordinator's lock. */
  async askForGap(): Promise<void> {
    await this.#table.context.storage.put(this.#mark, encodeRecord({ formatVersion: 1 })).catch(() => {});
  }

  async close(): Promise<void> {
    await Promise.all(this.#gaps);
  }

  async #giveWay(heldMs: number): Promise<void> {
    const { sequencer, context } = this.#table;
    const { othersVersions } = sequencer;
    const gapMs = Math.min(Math.max(GAP_FACTOR * heldMs, GAP_MS.least), GAP_MS.most);
    await context.storage.delete(this.#mark);
    for (let looks = 0; looks < LOOKS_IN_A_GAP; looks++) {
      await sleep(context.environment, gapMs / LOOKS_IN_A_GAP);
      if (lockOf(await sequencer.newest()) || sequencer.othersVersions !== othersVersions) return;
    }
  }
}
