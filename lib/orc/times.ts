import { check } from "../codecs/damage.js";
import { unsupported } from "../errors.ts";
import { civilDate } from "../table/calendar.ts";
import { add, numberAt, setNumber, TWO_32 } from "./integers.ts";
import { isUtc, type Offsets, offsetsOf } from "./zone.ts";

// Dates and times are read as Iceberg's Java reader reads them, so that a rewrite changes nothing that Spark shows.

const DAY_SECONDS = 86_400;
/** Timestamps count from here, on the writer's clock. */
const EPOCH_SECOND = Date.UTC(2015, 0) / 1000;
const FIRST_GREGORIAN_DAY = -141_427;
const FIRST_DAY_OF_YEAR_1 = -719_162;
/** By the three lowest bits of a fraction, which say how many zeros it has lost. */
const FRACTION_SCALES = [1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8];
const SPLIT = 2 ** 20;

/**
 * Iceberg takes the days of a file in the hybrid calendar as they are, since its own writer marks every file so. In a
 * file that is marked proleptic, it takes the number that the same year, month and day have in the hybrid calendar.
 */
export function fromProleptic(day: number): number {
  if (day >= FIRST_GREGORIAN_DAY) return day;
  if (day < FIRST_DAY_OF_YEAR_1)
    throw unsupported("ORC's proleptic calendar", "cannot be read in a file with a date before the year 1");
  const { year, month } = civilDate(BigInt(day));
  const centuries = Math.floor((month > 2 ? year : year - 1) / 100);
  return day + centuries - Math.floor(centuries / 4) - 2;
}

/** Turns stored seconds and fractions into ticks since 1970, on the clock of one writer. */
export class Clock {
  readonly #offsets: Offsets | undefined;
  readonly #epoch: number;

  constructor(zone: string) {
    this.#offsets = isUtc(zone) ? undefined : offsetsOf(zone);
    const offsets = this.#offsets;
    this.#epoch = EPOCH_SECOND - (offsets ? offsets(EPOCH_SECOND - offsets(EPOCH_SECOND)) : 0);
  }

  /** Changes `seconds` in place. What is finer than a tick is cut off. */
  toTicks(
    seconds: Int32Array,
    fractions: Int32Array,
    count: number,
    perSecond: number,
    isProleptic: boolean,
  ): void {
    const [offsets, epoch, nanosecondsPerTick] = [this.#offsets, this.#epoch, 1e9 / perSecond];
    const limit = 2 ** 63 / perSecond;
    for (let index = 0; index < count; index++) {
      const [low, high] = [fractions[2 * index] as number, fractions[2 * index + 1] as number];
      // Arrow has written negative fractions.
      const nanoseconds = (high * 2 ** 29 + (low >>> 3)) * (FRACTION_SCALES[low & 7] as number);
      let second = numberAt(seconds, index) + epoch;
      // Writers round the seconds toward 1970, unless the fraction is under a millisecond.
      if (second < 0 && nanoseconds > 999_999) second--;
      if (offsets) second += offsets(second);
      if (isProleptic) {
        const day = Math.floor(second / DAY_SECONDS);
        second += (fromProleptic(day) - day) * DAY_SECONDS;
      }
      check(Math.abs(nanoseconds) < 1e9, "a timestamp has an impossible fraction");
      check(Math.abs(second + nanoseconds / 1e9) < limit, "a timestamp is out of range");
      // In two parts, each of which a number holds exactly.
      const upper = Math.floor(second / SPLIT) * SPLIT;
      const lower = (second - upper) * perSecond + Math.floor(nanoseconds / nanosecondsPerTick);
      setNumber(seconds, index, upper * perSecond);
      const lowerHigh = Math.floor(lower / TWO_32);
      add(seconds, 2 * index, (lower - lowerHigh * TWO_32) | 0, lowerHigh);
    }
  }
}
