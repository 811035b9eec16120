import { isUtf8 } from "node:buffer";
import type { ColumnStatistics } from "../table/file.ts";
import type { PrimitiveType } from "../table/schema.ts";
import { isNanoseconds } from "../transcode/source.ts";
import type { SourceColumn } from "../transcode/source-column.ts";
import type { Message } from "./message.ts";
import type { Stripe } from "./stripe.ts";
import { isUtc } from "./zone.ts";

const ENTRY_STATISTICS = 2;
export const STATISTICS = { valueCount: 1, integers: 2, strings: 4, dates: 7, timestamps: 9 } as const;
const [MIN, MAX, MIN_UTC, MAX_UTC] = [1, 2, 3, 4];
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
  if (kind === "byte" || kind === "short" || kind === "int" || kind === "long") {
    const bounds = statistics.message(STATISTICS.integers);
    return { min: bounds?.signed(MIN), max: bounds?.signed(MAX) };
  }
  if (kind === "string" && type.kind === "string" && tail.writerVersion >= FIRST_ORDERLY_WRITER) {
    const bounds = statistics.message(STATISTICS.strings);
    const [min, max] = [MIN, MAX].map((id) =>
      bounds
        ?.bytes(id)
        .find((bytes) => isUtf8(bytes))
        ?.toString(),
    );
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
