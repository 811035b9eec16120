import { deferred, watching } from "../deferred.ts";
import { present } from "../errors.ts";

/** A request is known by the signal that its work shares. Several may count as one, under a symbol. */
export type Request = AbortSignal | symbol;

/**
 * Shares places among requests, which take turns. A request with nothing running does not wait for others that hold
 * several places each, so up to `2 * places - 1` pieces of work run for a while.
 */
export class Turns {
  readonly #places: number;
  /** In the order of their next turns. */
  readonly #waiting = new Map<Request, Set<() => void>>();
  readonly #running = new Map<Request, number>();
  #runningCount = 0;
  #waitingCount = 0;

  constructor(places: number) {
    this.#places = places;
  }

  get waitingCount(): number {
    return this.#waitingCount;
  }

  /** Work that waits leaves as soon as `signal` fires. Work that runs is left to end by itself. */
  async run<Result>(
    signal: AbortSignal,
    work: () => Promise<Result>,
    request: Request = signal,
  ): Promise<Result> {
    signal.throwIfAborted();
    const turn = deferred();
    this.#waiting.set(request, (this.#waiting.get(request) ?? new Set()).add(turn.resolve));
    this.#waitingCount++;
    this.#startNext();
    await watching(signal, turn.promise, () => {
      if (this.#remove(request, turn.resolve)) turn.reject(signal.reason);
    });
    try {
      signal.throwIfAborted();
      return await work();
    } finally {
      this.#count(request, -1);
      this.#startNext();
    }
  }

  #startNext(): void {
    for (const [request, starts] of this.#waiting) {
      if (this.#runningCount >= this.#places) {
        if (this.#running.size >= this.#places) return;
        if (this.#running.has(request)) continue;
      }
      const start = present(starts.values().next().value, "work that waits");
      this.#remove(request, start);
      // To the end of the line, where this loop may meet it again.
      if (this.#waiting.delete(request)) this.#waiting.set(request, starts);
      this.#count(request, 1);
      start();
    }
  }

  #remove(request: Request, start: () => void): boolean {
    const starts = this.#waiting.get(request);
    if (!starts?.delete(start)) return false;
    if (starts.size === 0) this.#waiting.delete(request);
    this.#waitingCount--;
    return true;
  }

  #count(request: Request, change: number): void {
    const count = (this.#running.get(request) ?? 0) + change;
    if (count > 0) this.#running.set(request, count);
    else this.#running.delete(request);
    this.#runningCount += change;
  }
}
