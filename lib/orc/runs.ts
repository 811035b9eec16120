import { copyBytes } from "../codecs/copy-bytes.js";
import { check } from "../codecs/damage.js";
import { nextOf, type Seek, type Stream } from "./stream.ts";

/** The most values in one run, of any kind. */
export const MAX_RUN = 512;

export interface Decoder {
  isExhausted(): boolean;
}

/** Decodes whole runs, and keeps what is left of the last one for the next read. */
export abstract class Runs<Items extends Uint8Array | Int32Array> implements Decoder {
  protected readonly stream: Stream;
  readonly #allocate: (count: number) => Items;
  readonly #itemsPerValue: number;
  #items: Items;
  #taken = 0;
  #held = 0;
  #skipped: number;

  constructor(stream: Stream, seek: Seek, itemsPerValue: number, allocate: (count: number) => Items) {
    this.stream = stream;
    this.#allocate = allocate;
    this.#itemsPerValue = itemsPerValue;
    this.#items = allocate(0);
    this.#skipped = nextOf(seek);
    check(this.#skipped <= MAX_RUN, "an index points outside its run");
  }

  /** The values are at the start, and are the caller's to change until the next read. */
  read(count: number): Items {
    const skipped = this.#skipped;
    this.#skipped = 0;
    if (skipped > 0) this.read(skipped);
    const size = this.#itemsPerValue;
    const left = this.#items.subarray(size * this.#taken, size * this.#held);
    if (this.#items.length < size * (count + MAX_RUN)) this.#items = this.#allocate(size * (count + MAX_RUN));
    this.#items.set(left);
    let held = this.#held - this.#taken;
    while (held < count) {
      this.stream.beginRun();
      held += this.run(this.#items, size * held);
    }
    [this.#taken, this.#held] = [count, held];
    return this.#items;
  }

  isExhausted(): boolean {
    this.read(0);
    return this.#held === 0 && this.stream.isExhausted();
  }

  /** Decodes one run into the items from `start` on, and gives how many values it had. */
  protected abstract run(items: Items, start: number): number;
}

export class ByteRuns extends Runs<Uint8Array> {
  constructor(stream: Stream, seek: Seek) {
    super(stream, seek, 1, (count) => new Uint8Array(count));
  }

  protected run(items: Uint8Array, start: number): number {
    const { bytes, at } = this.stream;
    const header = bytes[at] as number;
    const count = header < 128 ? header + 3 : 256 - header;
    this.stream.endRun(at + 1 + (header < 128 ? 1 : count));
    if (header < 128) items.fill(bytes[at + 1] as number, start, start + count);
    else copyBytes(bytes, at + 1, at + 1 + count, items, start);
    return count;
  }
}

/** Booleans, eight to a byte, the first one highest. */
export class Flags implements Decoder {
  readonly #runs: ByteRuns;
  #flags = new Uint8Array(0);
  #byte = 0;
  #bitsLeft = 0;

  constructor(stream: Stream, seek: Seek) {
    this.#runs = new ByteRuns(stream, seek);
    const skipped = nextOf(seek);
    check(skipped <= 8, "an index points outside its byte");
    this.read(skipped);
  }

  /** Each is 0 or 1. They are valid until the next read. */
  read(count: number): Uint8Array {
    if (this.#flags.length < count) this.#flags = new Uint8Array(count);
    const flags = this.#flags;
    const bytes = this.#runs.read(Math.max(0, Math.ceil((count - this.#bitsLeft) / 8)));
    let [byte, left, next] = [this.#byte, this.#bitsLeft, 0];
    for (let index = 0; index < count; index++) {
      if (left === 0) {
        byte = bytes[next++] as number;
        left = 8;
      }
      flags[index] = (byte >> --left) & 1;
    }
    [this.#byte, this.#bitsLeft] = [byte, left];
    return flags.subarray(0, count);
  }

  isExhausted(): boolean {
    return this.#runs.isExhausted();
  }
}
