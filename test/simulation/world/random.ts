const HEX_BYTES = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));

/** A small seeded generator (a Weyl sequence through a 32-bit mixer). */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = mix(seed);
  }

  /** A generator of its own, so that one more draw in one place leaves the others as they were. */
  fork(): Random {
    return new Random(this.#word());
  }

  below(bound: number): number {
    return Math.floor((this.#word() / 2 ** 32) * bound);
  }

  /** Both ends are included. */
  between(low: number, high: number): number {
    return low + this.below(high - low + 1);
  }

  chance(probability: number): boolean {
    return this.#word() / 2 ** 32 < probability;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)];
  }

  some<Item>(items: readonly Item[], probability: number): Item[] {
    return items.filter(() => this.chance(probability));
  }

  uuid(): string {
    const [a, b, c, d] = [this.#word(), this.#word(), this.#word(), this.#word()];
    const [version, variant] = [(b & 0xfff) | 0x4000, ((c >>> 16) & 0xfff) | 0x8000];
    return [
      hex(a >>> 16) + hex(a),
      hex(b >>> 16),
      hex(version),
      hex(variant),
      hex(c) + hex(d >>> 16) + hex(d),
    ].join("-");
  }

  #word(): number {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    return mix(this.#state);
  }
}

function mix(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return (twice ^ (twice >>> 16)) >>> 0;
}

/** Of the low 16 bits. */
function hex(word: number): string {
  return HEX_BYTES[(word >>> 8) & 0xff] + HEX_BYTES[word & 0xff];
}
