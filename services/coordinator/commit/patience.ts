import type { Environment } from "../../../lib/environment.ts";
import type { Reservation, Scope } from "./reservations.ts";
import type { Sequencer } from "./sequencer.ts";

/** A transaction reserves what it read once it has been overtaken this often. */
const SETBACKS_BEFORE_RESERVING = 2;
const MIN_RESERVATION_MS = 5_000;
const MAX_RESERVATION_MS = 5 * 60_000;
/** A reservation lasts this many times as long as the work has taken so far. */
const TIME_FACTOR = 3;

/** Decides when one piece of work, across all its tries, takes a reservation. */
export class Patience {
  readonly #sequencer: Sequencer;
  readonly #environment: Environment;
  readonly #startedMs: number;
  #setbacks = 0;
  #reservation: Reservation | undefined;

  constructor(sequencer: Sequencer, environment: Environment, reservation?: Reservation) {
    this.#sequencer = sequencer;
    this.#environment = environment;
    this.#startedMs = environment.now();
    this.#reservation = reservation;
  }

  get reservation(): Reservation | undefined {
    return this.#reservation;
  }

  /** Whether another transaction has reserved any of these files, so that a rewrite of them now would be wasted. */
  mustQueue(paths: Iterable<string>): boolean {
    return !this.#reservation?.isHeld && this.#sequencer.reservations.covers(paths);
  }

  /** Repairs of one file take turns, since all but one of them would otherwise be wasted. */
  async beforeRepair(paths: Iterable<string>, signal: AbortSignal): Promise<void> {
    if (!this.#reservation?.isHeld) await this.#reserve({ paths, reads: [] }, signal);
  }

  async afterSetback(scope: Scope, signal: AbortSignal): Promise<void> {
    if (++this.#setbacks >= SETBACKS_BEFORE_RESERVING) await this.#reserve(scope, signal);
  }

  release(): void {
    this.#reservation?.release();
  }

  async #reserve(scope: Scope, signal: AbortSignal): Promise<void> {
    const wanted = TIME_FACTOR * (this.#environment.now() - this.#startedMs);
    const durationMs = Math.min(Math.max(wanted, MIN_RESERVATION_MS), MAX_RESERVATION_MS);
    if (this.#reservation?.isHeld) this.#reservation.extend(scope, durationMs);
    else this.#reservation = await this.#sequencer.reservations.acquire(scope, durationMs, signal);
    // A version that was on its way out before the reservation may still change what it covers.
    await this.#sequencer.currentRound();
  }
}
