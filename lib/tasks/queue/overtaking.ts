import type { Request } from "../turns.ts";

/** How many tasks in a row may go to the head of a queue before one that waited in line must have ended. */
const MAX_PASSES = 4;

/**
 * Redis's queue is first in, first out. This lets the only task of a request pass a request that has many there,
 * but not so often that those never run.
 */
export class Overtaking {
  readonly #offered = new Map<Request, number>();
  #offeredCount = 0;
  #passesLeft = MAX_PASSES;

  /** `offer` is told whether its task goes to the head of the queue. */
  async during<Result>(request: Request, offer: (goesFirst: boolean) => Promise<Result>): Promise<Result> {
    const someHasMany = this.#offeredCount > this.#offered.size;
    const goesFirst = someHasMany && !this.#offered.has(request) && this.#passesLeft > 0;
    if (goesFirst) this.#passesLeft--;
    this.#count(request, 1);
    try {
      return await offer(goesFirst);
    } finally {
      this.#count(request, -1);
      if (!goesFirst) this.#passesLeft = Math.min(MAX_PASSES, this.#passesLeft + 1);
    }
  }

  #count(request: Request, change: number): void {
    const count = (this.#offered.get(request) ?? 0) + change;
    if (count > 0) this.#offered.set(request, count);
    else this.#offered.delete(request);
    this.#offeredCount += change;
  }
}
