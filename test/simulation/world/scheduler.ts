import { setImmediate as microtasksDone } from "node:timers/promises";

const START_MS = Date.UTC(2030, 0, 1);
/** Far more than any run needs. Work that passes it is going round in circles. */
const MAX_EVENTS = 300_000;

interface Event {
  readonly atMs: number;
  callback: (() => void) | undefined;
}

/** Simulated time. One event runs, with all that it sets off, before the next begins. */
export class Scheduler {
  nowMs = START_MS;
  readonly trace: string[] = [];
  /** Latest first. Events of one moment keep the order in which they were set. */
  readonly #events: Event[] = [];
  #holds = 0;
  #onReleased: (() => void) | undefined;

  note(text: string): void {
    this.trace.push(`${this.nowMs - START_MS} ${text}`);
  }

  after(delayMs: number, callback: () => void): () => void {
    const event: Event = { atMs: this.nowMs + Math.max(0, Math.ceil(delayMs)), callback };
    this.#events.splice(this.#events.findLastIndex(({ atMs }) => atMs > event.atMs) + 1, 0, event);
    return () => {
      event.callback = undefined;
    };
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  /** Stops time while real work goes on outside the event loop. */
  hold(): void {
    this.#holds++;
  }

  release(): void {
    if (--this.#holds === 0) this.#onReleased?.();
  }

  /** Runs events until `isDone`. False if that did not come about within `limitMs`. */
  async runUntil(isDone: () => boolean, limitMs: number): Promise<boolean> {
    const endMs = this.nowMs + limitMs;
    for (let count = 0; count < MAX_EVENTS; count++) {
      await this.#quiet();
      if (isDone()) return true;
      const event = this.#next();
      if (!event || event.atMs > endMs) return false;
      this.nowMs = event.atMs;
      event.callback?.();
    }
    return false;
  }

  #next(): Event | undefined {
    while (this.#events.length > 0 && !this.#events.at(-1)?.callback) this.#events.pop();
    return this.#events.pop();
  }

  async #quiet(): Promise<void> {
    await microtasksDone();
    while (this.#holds > 0) {
      await new Promise<void>((resolve) => {
        this.#onReleased = resolve;
      });
      await microtasksDone();
    }
  }
}
