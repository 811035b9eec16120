import { countLeading } from "../collections.ts";
import type { DataType, PrimitiveType } from "../table/schema.ts";
import { applyTransform } from "../table/transform.ts";
import { compareScalars, type Scalar, type Value } from "../table/value.ts";
import { type Range, soleScalar, startsWith } from "./range.ts";
import type { Comparison } from "./tree.ts";

/** The results that a condition may have over a file's rows, as a set of bits. */
export type Outcomes = number;
export const MAY_BE_TRUE = 1;
export const MAY_BE_FALSE = 2;
export const MAY_BE_NULL = 4;

const LESS = 1;
const EQUAL = 2;
const GREATER = 4;
const ACCEPTED: Record<Comparison, number> = {
  "=": EQUAL,
  "<>": LESS | GREATER,
  "<": LESS,
  "<=": LESS | EQUAL,
  ">": GREATER,
  ">=": GREATER | EQUAL,
  "is distinct from": LESS | GREATER,
  "is not distinct from": EQUAL,
};

interface ValueList {
  readonly hasNull: boolean;
  readonly hasNaN: boolean;
  /** The other values, each once. */
  readonly sorted: readonly Scalar[];
  /** By bucket count, then bucket. */
  readonly buckets: Map<number, Map<Value, Scalar[]>>;
}

const valueLists = new WeakMap<readonly Value[], ValueList>();

export function outcomes(mayBeTrue: boolean, mayBeFalse: boolean, mayBeNull: boolean): Outcomes {
  return (mayBeTrue ? MAY_BE_TRUE : 0) | (mayBeFalse ? MAY_BE_FALSE : 0) | (mayBeNull ? MAY_BE_NULL : 0);
}

export function compareRanges(left: Range, operator: Comparison, right: Range, type: DataType): Outcomes {
  let orders = left.hasValues && right.hasValues ? possibleOrders(left, right, type) : 0;
  if (left.hasNaN) orders |= (right.hasValues ? GREATER : 0) | (right.hasNaN ? EQUAL : 0);
  if (right.hasNaN && left.hasValues) orders |= LESS;
  const isNullSafe = operator.startsWith("is");
  if (isNullSafe) {
    if (left.hasNull && right.hasNull) orders |= EQUAL;
    if (left.hasNull && (right.hasValues || right.hasNaN)) orders |= LESS;
    if (right.hasNull && (left.hasValues || left.hasNaN)) orders |= GREATER;
  }
  const accepted = ACCEPTED[operator];
  const mayBeNull = !isNullSafe && (left.hasNull || right.hasNull);
  return outcomes((orders & accepted) !== 0, (orders & ~accepted) !== 0, mayBeNull);
}

export function rangeIn(range: Range, values: readonly Value[], type: DataType): Outcomes {
  const list = valueListOf(values);
  const listed = range.hasValues ? countWithin(list.sorted, range) : 0;
  const mayBeListed =
    listed > 0 && (range.buckets ?? []).every((it) => countWithin(bucketOf(list, it, type), range) > 0);
  const { min, max } = range;
  const span = typeof min === "bigint" && typeof max === "bigint" ? max - min + 1n : undefined;
  const isCovered =
    span === undefined ? listed > 0 && soleScalar(range) !== undefined : span === BigInt(listed);
  const mayMiss = (range.hasValues && !isCovered) || (range.hasNaN && !list.hasNaN);
  return outcomes(
    mayBeListed || (range.hasNaN && list.hasNaN),
    mayMiss && !list.hasNull,
    range.hasNull || (mayMiss && list.hasNull),
  );
}

/** Whether text in the range starts with `prefix`. */
export function rangeStartsWith(range: Range, prefix: string): Outcomes {
  const { min, max, hasValues, hasNull } = range;
  const shared = range.prefix as string | undefined;
  const has = (bound: Scalar | undefined): boolean => bound !== undefined && startsWith(bound, prefix);
  const areAll = prefix === "" || has(shared) || (has(min) && has(max));
  const areNone =
    (max !== undefined && compareScalars(max, prefix) < 0) ||
    (min !== undefined && compareScalars(min, prefix) > 0 && !has(min)) ||
    (shared !== undefined && !has(shared) && !prefix.startsWith(shared));
  return outcomes(hasValues && !areNone, hasValues && !areAll, hasNull);
}

function possibleOrders(left: Range, right: Range, type: DataType): number {
  const lowest = compareToTop(left.min, right);
  const highest = -compareToTop(right.min, left);
  const mayEqual =
    lowest <= 0 && highest >= 0 && sharesBuckets(left, right, type) && sharesBuckets(right, left, type);
  return (lowest < 0 ? LESS : 0) | (highest > 0 ? GREATER : 0) | (mayEqual ? EQUAL : 0);
}

/** Orders a value against the upper end of a range. Whatever is unknown counts as below it. */
function compareToTop(value: Scalar | undefined, { max, prefix }: Range): number {
  if (value === undefined) return -1;
  if (prefix !== undefined && compareScalars(value, prefix) > 0 && !startsWith(value, prefix)) return 1;
  return max === undefined ? -1 : compareScalars(value, max);
}

function sharesBuckets({ buckets }: Range, other: Range, type: DataType): boolean {
  const value = buckets && soleScalar(other);
  if (!buckets || value === undefined) return true;
  return buckets.every(({ count, index }) => bucketIndex(value, count, type) === index);
}

function bucketIndex(value: Scalar, count: number, type: DataType): Value {
  return applyTransform({ kind: "bucket", count }, value, type as PrimitiveType);
}

function valueListOf(values: readonly Value[]): ValueList {
  const known = valueLists.get(values);
  if (known) return known;
  const sorted = values
    .filter((value): value is Scalar => value !== null && !Number.isNaN(value))
    .sort(compareScalars)
    .filter((value, index, all) => index === 0 || compareScalars(all[index - 1] as Scalar, value) !== 0);
  const list = {
    hasNull: values.includes(null),
    hasNaN: values.includes(Number.NaN),
    sorted,
    buckets: new Map(),
  };
  valueLists.set(values, list);
  return list;
}

function bucketOf(
  list: ValueList,
  bucket: { count: number; index: bigint },
  type: DataType,
): readonly Scalar[] {
  let groups = list.buckets.get(bucket.count);
  if (!groups) {
    groups = new Map();
    for (const value of list.sorted) {
      const index = bucketIndex(value, bucket.count, type);
      const group = groups.get(index) ?? [];
      groups.set(index, group);
      group.push(value);
    }
    list.buckets.set(bucket.count, groups);
  }
  return groups.get(bucket.index) ?? [];
}

function countWithin(sorted: readonly Scalar[], range: Range): number {
  const { min } = range;
  const below = min === undefined ? 0 : countLeading(sorted, (value) => compareScalars(value, min) < 0);
  return Math.max(0, countLeading(sorted, (value) => compareToTop(value, range) <= 0) - below);
}
