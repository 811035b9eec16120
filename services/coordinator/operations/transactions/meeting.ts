import { deferred } from "../../../../lib/deferred.ts";

/** A point that a number of parties must reach, after which one piece of work is done for all. */
export class Meeting<Gift = undefined> {
  readonly #came = new Map<object, Gift>();
  readonly #size: number;
  readonly #work: (gifts: Gift[]) => Promise<void>;
  readonly #ended = deferred();
  #isOpen = true;

  constructor(size: number, work: (gifts: Gift[]) => Promise<void> = async () => {}) {
    this.#size = size;
    this.#work = work;
    // It may be called off before anyone has come.
    this.ended.catch(() => {});
  }

  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  /** A party may come again. */
  join(party: object, gift: Gift): Promise<void> {
    if (this.#isOpen && this.#came.set(party, gift).size === this.#size) {
      this.#isOpen = false;
      this.#work([...this.#came.values()]).then(this.#ended.resolve, this.#ended.reject);
    }
    return this.ended;
  }

  /** Does nothing once all have come. */
  callOff(error: unknown): void {
    if (this.#isOpen) this.#ended.reject(error);
    this.#isOpen = false;
  }
}
