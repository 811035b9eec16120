const START_MS = Date.UTC(2030, 0, 1);
/** Far more than any run needs. Work that passes it is going round in circles. */
const MAX_EVENTS = 300_000;
/** Node finishes all that one immediate sets off before it runs the next, so many can share a turn of its loop. */
const EVENTS_PER_TURN = 32;

interface Event {
  readonly atMs: number;
  callback: (() => void) | undefined;
}

/** Simulated time. One event runs, with all that it sets off, before the next begins. */
export class Scheduler {
  nowMs = START_MS;
  readonly #notes: { atMs: number; text: () => string }[] = [];
  /** Latest first. Events of one moment keep the order in which they were set. */
  readonly #events: Event[] = [];
  #holds = 0;
  #onReleased: (() => void) | undefined;

  /** Only a run that fails needs its trace, so the text is made when that is asked for. */
  note(text: () => string): void {
    this.#notes.push({ atMs: this.nowMs, text });
  }

  trace(): string[] {
    return this.#notes.map(({ atMs, text }) => `${atMs - START_MS} ${text()}`);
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
  runUntil(isDone: () => boolean, limitMs: number): Promise<boolean> {
    const endMs = this.nowMs + limitMs;
    let [count, queued, isOver] = [0, 0, false];
    return new Promise((resolve, reject) => {
      const refill = () => {
        this.#onReleased = undefined;
        for (; queued < EVENTS_PER_TURN; queued++) setImmediate(step);
      };
      const end = (settle: () => void) => {
        isOver = true;
        settle();
      };
      const step = () => {
        queued--;
        if (isOver || this.#onReleased) return;
        if (this.#holds > 0) {
          // By way of a promise, or later events would run in the async context of the work that releases.
          void new Promise<void>((released) => {
            this.#onReleased = released;
          }).then(refill);
          return;
        }
        if (isDone()) return end(() => resolve(true));
        const event = this.#next();
        if (!event || event.atMs > endMs || ++count > MAX_EVENTS) return end(() => resolve(false));
        if (queued === 0) refill();
        this.nowMs = event.atMs;
        try {
          event.callback?.();
        } catch (error) {
          end(() => reject(error));
        }
      };
      refill();
    });
  }

  #next(): Event | undefined {
    while (this.#events.length > 0 && !this.#events.at(-1)?.callback) this.#events.pop();
    return this.#events.pop();
  }
}
