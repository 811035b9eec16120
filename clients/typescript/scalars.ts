import { DataType, type Decimal, TimeUnit } from "apache-arrow";

const DAY_MS = 86_400_000;
const DIGITS = {
  [TimeUnit.SECOND]: 0,
  [TimeUnit.MILLISECOND]: 3,
  [TimeUnit.MICROSECOND]: 6,
  [TimeUnit.NANOSECOND]: 9,
};
const INSTANT = /^([+-]?\d{4,6}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d)?)(?:\.(\d+))?(Z|[+-]\d\d:\d\d)?$/;

/**
 * A value as Arrow stores it, where dates, times and decimals are integers. Undefined if the type cannot hold
 * it exactly: Arrow's own builders would round it or wrap it around.
 */
export function encodeScalar(value: unknown, type: DataType): unknown {
  if (DataType.isInt(type)) {
    if (typeof value !== "bigint" && !Number.isSafeInteger(value)) return undefined;
    const integer = BigInt(value as number);
    if (BigInt.asIntN(type.bitWidth, integer) !== integer) return undefined;
    return type.bitWidth === 64 ? integer : Number(integer);
  }
  if (DataType.isFloat(type)) return typeof value === "number" ? value : undefined;
  if (DataType.isBool(type)) return typeof value === "boolean" ? value : undefined;
  if (DataType.isUtf8(type))
    return typeof value === "string" && !/\p{Surrogate}/u.test(value) ? value : undefined;
  if (DataType.isDecimal(type)) return toUnscaled(String(value), type);
  if (DataType.isBinary(type)) return value instanceof Uint8Array ? value : undefined;
  if (DataType.isFixedSizeBinary(type)) {
    const isUuid = typeof value === "string" && /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(value);
    const bytes = isUuid ? Buffer.from(value.replaceAll("-", ""), "hex") : value;
    return bytes instanceof Uint8Array && bytes.length === type.byteWidth ? bytes : undefined;
  }
  const text = value instanceof Date ? value.toJSON() : value;
  if (typeof text !== "string") return undefined;
  if (DataType.isDate(type)) return toDays(text.replace(/T00:00:00\.000Z$/, ""));
  if (DataType.isTime(type)) return toTicks(`1970-01-01T${text}`, DIGITS[type.unit], false);
  if (!DataType.isTimestamp(type)) return undefined;
  return toTicks(text, DIGITS[type.unit], Boolean(type.timezone) || value instanceof Date);
}

/** Dates, times and decimals become text, since `Date` and `number` would drop digits. */
export function decodeScalar(stored: unknown, type: DataType): unknown {
  if (DataType.isDecimal(type)) return fromUnscaled(stored as Uint32Array, type.scale);
  if (DataType.isDate(type)) return new Date(Number(stored) * DAY_MS).toISOString().split("T")[0];
  if (DataType.isTime(type)) return fromTicks(stored as bigint, DIGITS[type.unit]).split("T")[1];
  if (!DataType.isTimestamp(type)) return stored;
  return `${fromTicks(stored as bigint, DIGITS[type.unit])}${type.timezone ? "Z" : ""}`;
}

function toDays(text: string): number | undefined {
  const date = new Date(`${text}T00:00Z`);
  // `Date` moves 30 February into March.
  return date.toJSON()?.startsWith(`${text}T`) ? date.getTime() / DAY_MS : undefined;
}

function toTicks(text: string, digits: number, mayHaveZone: boolean): bigint | undefined {
  const [, day = "", time, written = "", zone] = INSTANT.exec(text) ?? [];
  const milliseconds = Date.parse(`${day}T${time}${zone ?? "Z"}`);
  const fraction = written.replace(/0+$/, "");
  if (toDays(day) === undefined || Number.isNaN(milliseconds)) return undefined;
  if (fraction.length > digits || (zone && !mayHaveZone)) return undefined;
  const ticks = BigInt(milliseconds / 1000) * 10n ** BigInt(digits) + BigInt(fraction.padEnd(digits, "0"));
  return BigInt.asIntN(64, ticks) === ticks ? ticks : undefined;
}

function fromTicks(ticks: bigint, digits: number): string {
  const perSecond = 10n ** BigInt(digits);
  const fraction = ((ticks % perSecond) + perSecond) % perSecond;
  const whole = new Date(Number((ticks - fraction) / perSecond) * 1000).toISOString().replace(".000Z", "");
  return fraction === 0n ? whole : `${whole}.${String(fraction).padStart(digits, "0")}`;
}

function toUnscaled(text: string, { precision, scale }: Decimal): Uint32Array | undefined {
  const [, sign, whole, written = ""] = /^(-?)(\d+)(?:\.(\d+))?$/.exec(text) ?? [];
  const fraction = written.replace(/0+$/, "");
  if (whole === undefined || fraction.length > scale) return undefined;
  const size = BigInt(whole + fraction.padEnd(scale, "0"));
  if (size >= 10n ** BigInt(precision)) return undefined;
  const unscaled = sign ? -size : size;
  return new Uint32Array(BigInt64Array.of(unscaled, unscaled >> 64n).buffer);
}

function fromUnscaled(words: Uint32Array, scale: number): string {
  const unscaled = BigInt.asIntN(
    128,
    [...words].reduceRight((high, word) => (high << 32n) | BigInt(word), 0n),
  );
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, "0");
  const point = digits.length - scale;
  return `${unscaled < 0n ? "-" : ""}${digits.slice(0, point)}${scale > 0 ? "." : ""}${digits.slice(point)}`;
}
