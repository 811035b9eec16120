import { check } from "../codecs/damage.js";
import { Integers } from "./integers.ts";
import type { Message } from "./message.ts";
import { ByteRuns, type Decoder, Flags } from "./runs.ts";
import { type Extent, type Seek, Stream } from "./stream.ts";
import { readMessage, type StripePlace, type Tail } from "./tail.ts";

const FOOTER = { streams: 1, encodings: 2, zone: 3 } as const;
const ENTRY_POSITIONS = 1;
export const STREAM = { present: 0, data: 1, lengths: 2, dictionary: 3, secondary: 5, index: 6 } as const;
/** Two flags make an encoding's number. */
const [HAS_DICTIONARY, IS_VERSION_2] = [1, 2];
/** Writers leave out a stream that has no bytes. */
const EMPTY: Extent = { offset: 0, length: 0 };

export class Stripe {
  readonly tail: Tail;
  readonly place: StripePlace;
  /** The time zone that its writer ran in. */
  readonly zone: string;
  /** By a column's index, then by kind. */
  readonly streams = new Map<number, Map<number, Extent>>();
  readonly #encodings: readonly Message[];
  readonly #indexes = new Map<number, Message[] | undefined>();

  constructor(tail: Tail, place: StripePlace) {
    this.tail = tail;
    this.place = place;
    const footer = readMessage(tail, place.footer);
    this.zone = footer.text(FOOTER.zone) || "UTC";
    this.#encodings = footer.messages(FOOTER.encodings);
    check(this.#encodings.length === tail.kinds.length, "a stripe has not one encoding for each column");
    let { offset } = place.body;
    for (const stream of footer.messages(FOOTER.streams)) {
      const [kind, column, length] = [stream.count(1), stream.count(2), stream.count(3)];
      const kinds = this.streams.get(column) ?? new Map<number, Extent>();
      check(column < tail.kinds.length && !kinds.has(kind), "a stream belongs to no column");
      this.streams.set(column, kinds.set(kind, { offset, length }));
      offset += length;
    }
    check(offset === place.footer.offset, "a stripe's streams do not fill it");
  }

  encodingOf(column: number): { dictionarySize: number | undefined; isVersion2: boolean } {
    const encoding = this.#encodings[column];
    const kind = encoding?.count(1) ?? 0;
    check(kind <= HAS_DICTIONARY + IS_VERSION_2, "a column has an unknown encoding");
    return {
      dictionarySize: kind & HAS_DICTIONARY ? encoding?.count(2) : undefined,
      isVersion2: (kind & IS_VERSION_2) !== 0,
    };
  }

  /** An entry for each group of rows. Undefined if the column has no index. */
  indexOf(column: number): Message[] | undefined {
    if (!this.#indexes.has(column)) {
      const extent = this.streams.get(column)?.get(STREAM.index);
      const entries = extent && readMessage(this.tail, extent).messages(1);
      const isWhole = entries?.length === Math.ceil(this.place.rowCount / this.tail.stride);
      this.#indexes.set(column, isWhole ? entries : undefined);
    }
    return this.#indexes.get(column);
  }

  /** A column's streams from the start of one group of rows on. */
  open(column: number, group: number): ColumnStreams {
    const seek = group === 0 ? undefined : (this.indexOf(column)?.[group]?.counts(ENTRY_POSITIONS) ?? []);
    return new ColumnStreams(this, column, seek);
  }
}

/** Opens decoders, which must be asked for in the order of the index: `present` first. */
export class ColumnStreams {
  readonly #stripe: Stripe;
  readonly #column: number;
  readonly #seek: Seek;
  readonly #opened: Decoder[] = [];

  constructor(stripe: Stripe, column: number, seek: Seek) {
    this.#stripe = stripe;
    this.#column = column;
    this.#seek = seek;
  }

  /** Undefined if the stripe has no NULL in the column. */
  present(): Flags | undefined {
    const extent = this.#stripe.streams.get(this.#column)?.get(STREAM.present);
    return extent?.length ? this.flags(STREAM.present) : undefined;
  }

  bytes(kind: number): Stream {
    return this.#keep(this.#stream(kind));
  }

  flags(kind: number): Flags {
    return this.#keep(new Flags(this.#stream(kind), this.#seek));
  }

  byteRuns(kind: number): ByteRuns {
    return this.#keep(new ByteRuns(this.#stream(kind), this.#seek));
  }

  integers(kind: number, isSigned: boolean): Integers {
    const { isVersion2 } = this.#stripe.encodingOf(this.#column);
    return this.#keep(new Integers(this.#stream(kind), this.#seek, { isSigned, isVersion2 }));
  }

  /** For after a stripe's last row. */
  assertExhausted(): void {
    check(
      this.#opened.every((decoder) => decoder.isExhausted()),
      "a column has too many values",
    );
  }

  #stream(kind: number): Stream {
    const { tail, streams } = this.#stripe;
    return new Stream(tail.file, tail.compression, streams.get(this.#column)?.get(kind) ?? EMPTY, this.#seek);
  }

  #keep<Kept extends Decoder>(decoder: Kept): Kept {
    this.#opened.push(decoder);
    return decoder;
  }
}
