import { isUtf8 } from "node:buffer";
import { check } from "../codecs/damage.js";
import type { ColumnStatistics } from "../table/file.ts";
import type { PrimitiveType } from "../table/schema.ts";
import { isNanoseconds } from "../transcode/source.ts";
import type { Leaf, SourceColumn } from "../transcode/source-column.ts";
import { Message } from "./message.ts";
import type { Page } from "./strings.ts";
import type { Stripe } from "./stripe.ts";
import type { Tail } from "./tail.ts";
import type { Kind } from "./types.ts";
import { isUtc } from "./zone.ts";

const ENTRY_STATISTICS = 2;
const STATISTICS = { valueCount: 1, integers: 2, strings: 4, dates: 7, timestamps: 9 } as const;
const [MIN, MAX, MIN_UTC, MAX_UTC] = [1, 2, 3, 4];
const SUM = 3;
const INTEGERS: readonly (Kind | undefined)[] = ["byte", "short", "int", "long"];
/** Earlier writers ordered strings otherwise than by their bytes. */
const FIRST_ORDERLY_WRITER = 1;
/** Bounds are in milliseconds, and before 1970 may be a second off. */
const TIMESTAMP_MARGIN_MS = 2000n;

/** What a stripe's index says of a top-level column in one group of rows. */
export function statisticsOf(
  stripe: Stripe,
  column: SourceColumn,
  group: number,
  rowCount: number,
): ColumnStatistics | undefined {
  const statistics = stripe.indexOf(column.index)?.[group]?.message(ENTRY_STATISTICS);
  if (!statistics?.has(STATISTICS.valueCount) || column.children.length > 0) return undefined;
  const valueCount = statistics.count(STATISTICS.valueCount);
  if (valueCount > rowCount) return undefined;
  return { nullCount: rowCount - valueCount, ...(valueCount > 0 && boundsOf(stripe, column, statistics)) };
}

function boundsOf(
  { tail, zone }: Stripe,
  { index, type }: SourceColumn,
  statistics: Message,
): ColumnStatistics {
  const kind = tail.kinds[index];
  if (INTEGERS.includes(kind)) {
    const bounds = statistics.message(STATISTICS.integers);
    return { min: bounds?.signed(MIN), max: bounds?.signed(MAX) };
  }
  if (kind === "string" && type.kind === "string" && tail.writerVersion >= FIRST_ORDERLY_WRITER) {
    const bounds = statistics.message(STATISTICS.strings);
    // The C++ writer compares strings only up to a NUL.
    const isSound = (bytes: Buffer) => isUtf8(bytes) && !bytes.includes(0);
    const [min, max] = [MIN, MAX].map((id) => bounds?.bytes(id).find(isSound)?.toString());
    return { min, max };
  }
  if (tail.isProleptic) return {};
  if (kind === "date") {
    const bounds = statistics.message(STATISTICS.dates);
    return { min: bounds?.signed(MIN), max: bounds?.signed(MAX) };
  }
  if (kind !== "instant" && (kind !== "timestamp" || !isUtc(zone))) return {};
  const bounds = statistics.message(STATISTICS.timestamps);
  const [min, max] = [bounds?.signed(MIN_UTC), bounds?.signed(MAX_UTC)];
  if (min === undefined || max === undefined) return {};
  const ticks = isNanoseconds(type as PrimitiveType) ? 1_000_000n : 1000n;
  return { min: (min - TIMESTAMP_MARGIN_MS) * ticks, max: (max + TIMESTAMP_MARGIN_MS) * ticks };
}

/**
 * ORC has no checksums, but its footer counts the values of each column and sums those of an integer. A whole column
 * is held to both. Writers do not agree on what to count below the top level.
 */
export class Tally {
  readonly #stated: Message | undefined;
  /** The 32-bit words of each value, if they are summed. */
  readonly #words: number;
  #count = 0;
  /** Its lowest 32 bits. */
  #sum = 0;

  constructor(tail: Tail, { path, column }: Leaf) {
    const [bytes, kind] = [tail.statistics[column.index], tail.kinds[column.index]];
    this.#stated = path.length === 1 && tail.stride > 0 && bytes ? new Message(bytes) : undefined;
    this.#words = this.#stated && INTEGERS.includes(kind) ? 1 + Number(kind === "long") : 0;
  }

  add({ count, pieces: [bytes] }: Page): void {
    this.#count += count;
    const words = this.#words;
    if (words === 0 || !bytes) return;
    const numbers = new Int32Array(bytes.buffer, bytes.byteOffset, count * words);
    let sum = this.#sum;
    for (let at = 0; at < numbers.length; at += words) sum = (sum + (numbers[at] as number)) | 0;
    this.#sum = sum;
  }

  assertAsStated(): void {
    // Java's writer counts nothing where it makes no index.
    if (!this.#stated?.count(STATISTICS.valueCount)) return;
    const sum = this.#words > 0 ? this.#stated.message(STATISTICS.integers)?.signed(SUM) : undefined;
    const isSummed = sum === undefined || BigInt.asIntN(32, sum) === BigInt(this.#sum);
    check(
      isSummed && this.#stated.count(STATISTICS.valueCount) === this.#count,
      "a column does not match its statistics",
    );
  }
}
