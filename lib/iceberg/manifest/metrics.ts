import type { ColumnStatistics } from "../../table/file.ts";
import { isFloating, type PrimitiveType } from "../../table/schema.ts";
import type { Scalar } from "../../table/value.ts";
import { type FileRecord, valueFor } from "./records.ts";
import { decodeBound, encodeBound } from "./values.ts";

const MAX_CODE_POINT = 0x10ffff;

/** A column that gets metrics. `boundLength` is in characters or bytes; 0 means counts alone. */
export interface MeasuredColumn {
  readonly id: number;
  readonly type: PrimitiveType;
  readonly boundLength: number;
}

/** Engines disagree on whether UUIDs compare signed, so their bounds are neither trusted nor written. */
function hasOrder(type: PrimitiveType): boolean {
  return type.kind !== "uuid" && type.kind !== "void";
}

export function readMetrics(file: FileRecord, id: number, type: PrimitiveType): ColumnStatistics {
  const [min, max] = [file.lower_bounds, file.upper_bounds].map((bounds) => {
    const bytes = hasOrder(type) ? valueFor(bounds, id) : undefined;
    return bytes && decodeBound(bytes, type);
  });
  const [nullCount, nanCount] = [file.null_value_counts, file.nan_value_counts].map((counts) => {
    const count = valueFor(counts, id);
    return count === undefined || count < 0n ? undefined : Number(count);
  });
  // A writer that let NaN into one bound compared with it, so the other is no better.
  return Number.isNaN(min) || Number.isNaN(max) ? { nullCount, nanCount } : { min, max, nullCount, nanCount };
}

export function writeMetrics(
  rowCount: number,
  statistics: ReadonlyMap<number, ColumnStatistics> | undefined,
  columns: readonly MeasuredColumn[],
): Partial<FileRecord> {
  const collect = <Value>(pick: (known: ColumnStatistics, column: MeasuredColumn) => Value | undefined) =>
    columns.flatMap((column) => {
      const known = statistics?.get(column.id);
      const value = known && pick(known, column);
      return value === undefined ? [] : [{ key: column.id, value }];
    });
  const count = (value: number | undefined) => (value === undefined ? undefined : BigInt(value));
  return {
    value_counts: collect(() => BigInt(rowCount)),
    null_value_counts: collect(({ nullCount }) => count(nullCount)),
    nan_value_counts: collect(({ nanCount }, { type }) => (isFloating(type) ? count(nanCount) : undefined)),
    lower_bounds: collect(({ min }, column) => boundOf(min, column, lowerBound)),
    upper_bounds: collect(({ max }, column) => boundOf(max, column, upperBound)),
  };
}

function boundOf(
  value: Scalar | undefined,
  { type, boundLength }: MeasuredColumn,
  cut: (value: Scalar, length: number) => Scalar | undefined,
): Buffer | undefined {
  if (value === undefined || boundLength === 0 || !hasOrder(type) || Number.isNaN(value)) return undefined;
  const bound = cut(value, type.kind === "fixed" ? Infinity : boundLength);
  return bound === undefined ? undefined : encodeBound(bound, type);
}

/** Iceberg orders −0.0 below 0.0, which the statistics that come in do not tell apart. */
export function lowerBound(value: Scalar, length: number): Scalar {
  if (typeof value === "string") return value.length <= length ? value : [...value].slice(0, length).join("");
  if (value instanceof Uint8Array) return value.subarray(0, length);
  return value === 0 ? -0 : value;
}

/** A cut value is rounded up. Undefined if nothing that short is high enough. */
export function upperBound(value: Scalar, length: number): Scalar | undefined {
  if (typeof value === "string") {
    const points = Array.from(value, (character) => character.codePointAt(0) as number);
    if (points.length <= length) return value;
    const raised = roundUp(points.slice(0, length), MAX_CODE_POINT);
    return raised?.map((point) => String.fromCodePoint(point === 0xd800 ? 0xe000 : point)).join("");
  }
  if (value instanceof Uint8Array && value.length > length) {
    const raised = roundUp([...value.subarray(0, length)], 0xff);
    return raised && Uint8Array.from(raised);
  }
  return value === 0 ? 0 : value;
}

function roundUp(units: number[], highest: number): number[] | undefined {
  const last = units.findLastIndex((unit) => unit < highest);
  return last < 0 ? undefined : [...units.slice(0, last), (units[last] as number) + 1];
}
