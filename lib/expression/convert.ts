import { type DataType, isFloating, type PrimitiveType } from "../table/schema.ts";
import { ticksPerDay } from "../table/transform.ts";
import { floorDivide, type Scalar } from "../table/value.ts";
import { formatScalar, INTEGER_BITS } from "../table/value-text.ts";
import { asDecimal, isExact, isInteger, isNumeric, isTemporal } from "./types.ts";

/** Whether an exact number or a count of ticks lies within its type. */
export function fits(value: bigint, type: DataType): boolean {
  if (type.kind === "decimal") return (value < 0n ? -value : value) < 10n ** BigInt(type.precision);
  if (isInteger(type)) return BigInt.asIntN(INTEGER_BITS[type.kind], value) === value;
  // The two ends of a date or timestamp stand for infinity in DuckDB.
  const limit = type.kind === "date" ? 2n ** 31n - 1n : 2n ** 63n - 1n;
  return value > -limit && value < limit;
}

/** The greatest value of `to` that is not above `value`, whatever the range of `to`. */
export function floorIn(value: bigint, from: DataType, to: DataType): { floor: bigint; exact: boolean } {
  const [scaled, divisor] = [value * unitsOf(to), unitsOf(from)];
  return { floor: floorDivide(scaled, divisor), exact: scaled % divisor === 0n };
}

/** Whether `convertScalar` computes this cast. Each such cast keeps order. */
export function isConvertible(from: DataType, to: DataType): boolean {
  if (isTemporal(from)) return isTemporal(to);
  return isNumeric(from) && isNumeric(to) && !(isFloating(from) && to.kind === "decimal");
}

/** The result of a cast that `isConvertible`; undefined if it overflows. */
export function convertScalar(value: Scalar, from: DataType, to: DataType): Scalar | undefined {
  if (isFloating(to)) {
    const double = Number(from.kind === "decimal" ? formatScalar(value, from as PrimitiveType) : value);
    const result = to.kind === "float" ? Math.fround(double) : double;
    return Number.isFinite(double) && !Number.isFinite(result) ? undefined : result;
  }
  if (typeof value === "number" && !Number.isFinite(value)) return undefined;
  const result = typeof value === "number" ? BigInt(Math.trunc(value)) : rescale(value as bigint, from, to);
  return fits(result, to) ? result : undefined;
}

/** Time is cut toward the past, integers toward zero, and decimals round half away from zero. */
function rescale(value: bigint, from: DataType, to: DataType): bigint {
  if (isTemporal(from)) return floorIn(value, from, to).floor;
  const [scaled, divisor] = [value * unitsOf(to), unitsOf(from)];
  const half = isInteger(to) ? 0n : divisor / 2n;
  return (scaled < 0n ? scaled - half : scaled + half) / divisor;
}

function unitsOf(type: DataType): bigint {
  return isExact(type) ? 10n ** BigInt(asDecimal(type).scale) : ticksPerDay(type);
}
