import { parseDate } from "../table/calendar.ts";
import type { DataFile } from "../table/file.ts";
import type { Transform } from "../table/partition.ts";
import { type ColumnPath, type DataType, isFloating, isPrimitive, leafOf } from "../table/schema.ts";
import { ticksPerDay } from "../table/transform.ts";
import { compareScalars, floorDivide, type Scalar, type Value } from "../table/value.ts";

/** Covers every value that an expression takes over a file's rows. It may cover more. */
export interface Range {
  readonly hasNull: boolean;
  readonly hasNaN: boolean;
  /** Whether there may be values besides NULL and NaN. The rest describes those. */
  readonly hasValues: boolean;
  readonly min?: Scalar | undefined;
  readonly max?: Scalar | undefined;
  /** Every value starts with this. */
  readonly prefix?: string | Uint8Array | undefined;
  /** Every value falls into each of these buckets. */
  readonly buckets?: readonly { readonly count: number; readonly index: bigint }[] | undefined;
}

const ONLY_NULL: Range = { hasNull: true, hasNaN: false, hasValues: false };
const ONLY_NAN: Range = { hasNull: false, hasNaN: true, hasValues: false };

export function anyValue(type: DataType): Range {
  return { hasNull: true, hasNaN: isFloating(type), hasValues: true };
}

export function onlyValue(value: Value): Range {
  if (value === null) return ONLY_NULL;
  if (Number.isNaN(value)) return ONLY_NAN;
  return { hasNull: false, hasNaN: false, hasValues: true, min: value, max: value };
}

/** The one value, besides NULL and NaN, that the range covers. */
export function soleScalar({ min, max, hasValues }: Range): Scalar | undefined {
  return hasValues && min !== undefined && max !== undefined && compareScalars(min, max) === 0
    ? min
    : undefined;
}

/** The value of every row, if all have the same. */
export function soleValue(range: Range): Value | undefined {
  if (range.hasNaN) return undefined;
  if (range.hasNull) return range.hasValues ? undefined : null;
  return soleScalar(range);
}

export function startsWith(value: Scalar, prefix: string | Uint8Array): boolean {
  if (typeof prefix === "string") return (value as string).startsWith(prefix);
  return Buffer.compare((value as Uint8Array).subarray(0, prefix.length), prefix) === 0;
}

/** What a file's partition values, and its statistics if they are to be used, say of a column. */
export function columnRange(path: ColumnPath, file: DataFile, usesStatistics: boolean): Range {
  const { id, type } = leafOf(path);
  let range = anyValue(type);
  const { spec, values } = file.partition;
  for (const [index, { sourceId, transform }] of spec.fields.entries()) {
    const value = values[index];
    if (sourceId !== id || transform.kind === "void" || value === undefined) continue;
    if (value === null || transform.kind === "identity") return onlyValue(value);
    range = narrow(range, {
      hasNull: false,
      hasNaN: false,
      hasValues: true,
      ...preimage(transform, value, type),
    });
  }
  const statistics = usesStatistics ? file.statistics(path) : undefined;
  if (!statistics) return range;
  const { nullCount, nanCount, min, max } = statistics;
  return narrow(range, {
    hasNull: nullCount !== 0,
    hasNaN: nanCount !== 0 && (nullCount === undefined || nullCount !== file.rowCount),
    hasValues: (nullCount ?? 0) + (nanCount ?? 0) !== file.rowCount,
    min: isPrimitive(type) ? min : undefined,
    max: isPrimitive(type) ? max : undefined,
  });
}

/** A range that covers both. */
export function joinRanges(left: Range, right: Range): Range {
  const [hasNull, hasNaN] = [left.hasNull || right.hasNull, left.hasNaN || right.hasNaN];
  const [first, second] = [left.hasValues ? left : right, right.hasValues ? right : left];
  const outer = (one: Scalar | undefined, other: Scalar | undefined, sign: number): Scalar | undefined => {
    if (one === undefined || other === undefined) return undefined;
    return compareScalars(other, one) * sign > 0 ? other : one;
  };
  return {
    hasNull,
    hasNaN,
    hasValues: first.hasValues,
    min: outer(first.min, second.min, -1),
    max: outer(first.max, second.max, 1),
    prefix: compareKnown(first.prefix, second.prefix) === 0 ? first.prefix : undefined,
    buckets: first.buckets?.filter(({ count, index }) =>
      second.buckets?.some((other) => other.count === count && other.index === index),
    ),
  };
}

/** An order in which like ranges lie together, so that little is lost by joining neighbours. */
export function compareForOrder(left: Range, right: Range): number {
  return (
    Number(left.hasValues) - Number(right.hasValues) ||
    Number(left.hasNull) - Number(right.hasNull) ||
    Number(left.hasNaN) - Number(right.hasNaN) ||
    compareKnown(left.buckets?.[0]?.index, right.buckets?.[0]?.index) ||
    compareKnown(left.min, right.min) ||
    compareKnown(left.max, right.max)
  );
}

/** What is unknown comes first. */
function compareKnown(left: Scalar | undefined, right: Scalar | undefined): number {
  if (left === undefined || right === undefined)
    return Number(right === undefined) - Number(left === undefined);
  return compareScalars(left, right);
}

function narrow(left: Range, right: Range): Range {
  const pick = (first: Scalar | undefined, second: Scalar | undefined, sign: number): Scalar | undefined =>
    first === undefined || (second !== undefined && compareScalars(second, first) * sign > 0)
      ? second
      : first;
  const [min, max] = [pick(left.min, right.min, 1), pick(left.max, right.max, -1)];
  // Bounds that contradict each other prove nothing.
  const isSound = min === undefined || max === undefined || compareScalars(min, max) <= 0;
  return {
    hasNull: left.hasNull && right.hasNull,
    hasNaN: left.hasNaN && right.hasNaN,
    hasValues: left.hasValues && right.hasValues,
    min: isSound ? min : undefined,
    max: isSound ? max : undefined,
    prefix: right.prefix ?? left.prefix,
    buckets: right.buckets ? [...(left.buckets ?? []), ...right.buckets] : left.buckets,
  };
}

/** The source values that a transform turns into this one. */
function preimage(transform: Transform, value: Scalar, source: DataType): Partial<Range> {
  if (transform.kind === "bucket") return { buckets: [{ count: transform.count, index: value as bigint }] };
  if (transform.kind !== "truncate") {
    const period = value as bigint;
    // Early Iceberg writers put some times before 1970 one period too late.
    const mayBeLate = period <= 0n && !(transform.kind === "day" && source.kind === "date");
    const end = periodStart(transform, period + 1n, source);
    return {
      min: periodStart(transform, mayBeLate ? period - 1n : period, source),
      max: end === undefined ? end : end - 1n,
    };
  }
  if (typeof value === "bigint") {
    const width = BigInt(transform.width);
    // Other writers wrap around at the bottom of the type, which gives a value off the grid.
    return value % width === 0n ? { min: value, max: value + width - 1n } : {};
  }
  const prefix = value as string | Uint8Array;
  return [...prefix].length < transform.width ? { min: prefix, max: prefix } : { min: prefix, prefix };
}

function periodStart({ kind }: Transform, period: bigint, source: DataType): bigint | undefined {
  const perDay = ticksPerDay(source);
  if (kind === "hour") return (period * perDay) / 24n;
  if (kind === "day") return period * perDay;
  const months = kind === "year" ? period * 12n : period;
  const years = floorDivide(months, 12n);
  const day = parseDate(`${String(1970n + years).padStart(4, "0")}-${months - years * 12n + 1n}-1`);
  return day === undefined ? undefined : day * perDay;
}
