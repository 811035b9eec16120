import { Disk } from "./disk.ts";
import { type Fault, type FaultPlan, NO_FAULTS, type Operation } from "./faults.ts";
import type { Random } from "./random.ts";
import { Scheduler } from "./scheduler.ts";

/** The upper ends of stalls: within a commit, past many commits, past a reservation, past the row tier's time-out. */
const LONG_DELAYS_MS = [100, 100, 1_000, 1_000, 8_000, 70_000];
export const LONGEST_DELAY_MS = Math.max(...LONG_DELAYS_MS);

/** Everything outside the coordinators: time, the disk, and what goes wrong. */
export class World {
  readonly scheduler = new Scheduler();
  readonly disk = new Disk(() => this.scheduler.nowMs);
  readonly ids: Random;
  plan: FaultPlan = NO_FAULTS;
  /** Faults are being injected. */
  isStormy = false;
  /** No fault can still have an effect. */
  isCalm = true;
  /** How often each fault has been injected. */
  readonly injected = new Map<string, number>();
  /** Of those drawn so far. */
  longestDelayMs = 0;
  readonly #delays: Random;
  #fullUntilMs = 0;

  constructor(random: Random) {
    this.ids = random.fork();
    this.#delays = random.fork();
  }

  get isDiskFull(): boolean {
    return this.scheduler.nowMs < this.#fullUntilMs;
  }

  latency(): number {
    return this.#delays.chance(0.03) ? this.#delays.between(5, 60) : this.#delays.between(0, 3);
  }

  longDelay(): number {
    const delayMs = this.#delays.between(10, this.#delays.pick(LONG_DELAYS_MS));
    this.longestDelayMs = Math.max(this.longestDelayMs, delayMs);
    return delayMs;
  }

  faultFor(operation: Operation): Fault | undefined {
    const fault = this.plan(operation);
    if (fault) this.noteFault(fault);
    if (fault === "full-disk") this.#fullUntilMs = this.scheduler.nowMs + this.#delays.between(400, 1_500);
    return fault;
  }

  noteFault(name: string): void {
    this.injected.set(name, (this.injected.get(name) ?? 0) + 1);
  }
}
