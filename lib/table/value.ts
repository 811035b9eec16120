/**
 * One non-NULL value of a primitive type.
 *
 * - `bigint`: integers; a decimal's unscaled digits; a date's days since 1970; a time's or timestamp's
 *   microseconds (nanoseconds for the `_ns` types)
 * - `number`: float (always rounded by `Math.fround`) and double
 * - `string`: string, and uuid in lower-case canonical form
 * - `Uint8Array`: binary and fixed
 */
export type Scalar = boolean | bigint | number | string | Uint8Array;
export type Value = Scalar | null;

/** Orders two values of one type as SQL does: text by UTF-8 bytes, NaN highest, −0.0 equal to 0.0. */
export function compareScalars(left: Scalar, right: Scalar): number {
  if (typeof left === "string") return compareText(left, right as string);
  if (left instanceof Uint8Array) return Buffer.compare(left, right as Uint8Array);
  if (Number.isNaN(left) || Number.isNaN(right)) {
    return Number(Number.isNaN(left)) - Number(Number.isNaN(right));
  }
  return left < right ? -1 : Number(left > right);
}

/** Code point order is UTF-8 order. JavaScript's `<` compares UTF-16 units, which differs past U+FFFF. */
function compareText(left: string, right: string): number {
  const shared = Math.min(left.length, right.length);
  for (let index = 0; index < shared; index++) {
    if (left.charCodeAt(index) !== right.charCodeAt(index)) {
      return Math.sign((left.codePointAt(index) as number) - (right.codePointAt(index) as number));
    }
  }
  return Math.sign(left.length - right.length);
}

/** Text that is equal exactly when two values of one type are, for use as a map key. */
export function valueKey(value: Value): string {
  if (value instanceof Uint8Array) return `x${Buffer.from(value).toString("hex")}`;
  if (typeof value === "string") return JSON.stringify(value);
  return Object.is(value, -0) ? "-0" : String(value);
}

/** Whether it is a string or binary of no length. */
export function isEmptyValue(value: Value): boolean {
  return (typeof value === "string" || value instanceof Uint8Array) && value.length === 0;
}

/** Division that rounds toward minus infinity. `divisor` is positive. */
export function floorDivide(dividend: bigint, divisor: bigint): bigint {
  const quotient = dividend / divisor;
  return dividend % divisor < 0n ? quotient - 1n : quotient;
}

/** Whether it fits a signed 64-bit integer. */
export function isLong(value: bigint): boolean {
  return BigInt.asIntN(64, value) === value;
}
