import type { DataType } from "../table/schema.ts";
import { ticksPerDay } from "../table/transform.ts";
import { sqlString } from "./sql.ts";
import { sqlType } from "./types.ts";

// Building blocks for what DuckDB has no function for. All are plain SQL, so a connection needs no set-up.

/**
 * Names values for `body`, which can then use each many times without repeating its SQL. The names hide
 * columns, so `body` must hold no SQL from outside.
 */
export function bind(values: Readonly<Record<string, string>>, body: string): string {
  return `invoke(lambda ${Object.keys(values).join(", ")}: ${body}, ${Object.values(values).join(", ")})`;
}

/** Fails the query, if it is evaluated. */
export function fail(message: string): string {
  return `error(${sqlString(message)})`;
}

/** Integer division toward minus infinity, by a positive constant. */
export function floorDivision(dividend: string, divisor: bigint): string {
  if (divisor === 1n) return dividend;
  return bind({ n: dividend }, `n // ${divisor} - CAST(n % ${divisor} < 0 AS INTEGER)`);
}

/** A date's days, or a time's or timestamp's micro- or nanoseconds, as a BIGINT. */
export function toTicks(value: string, type: DataType): string {
  if (type.kind === "time") return `epoch_us(${value})`;
  const unit = type.kind.endsWith("_ns") ? "ns" : "us";
  const ticks = type.kind === "date" ? "t - DATE '1970-01-01'" : `epoch_${unit}(t)`;
  const infinities = ["infinity", "-infinity"].map((text) => `t = CAST('${text}' AS ${sqlType(type)})`);
  const refusal = fail("an infinite date or timestamp is out of range");
  return bind({ t: value }, `CASE WHEN ${infinities.join(" OR ")} THEN ${refusal} ELSE ${ticks} END`);
}

/** Converts between dates and timestamps in UTC. It cuts toward the past, where a CAST would round. */
export function convertTime(value: string, from: DataType, to: DataType): string {
  const [given, wanted] = [ticksPerDay(from), ticksPerDay(to)];
  const ticks =
    given >= wanted
      ? floorDivision(toTicks(value, from), given / wanted)
      : `(${toTicks(value, from)} * ${wanted / given})`;
  if (to.kind === "date") return `make_date(CAST(${ticks} AS INTEGER))`;
  if (to.kind.endsWith("_ns")) return `CAST(make_timestamp_ns(${ticks}) AS ${sqlType(to)})`;
  return `${to.kind === "timestamp" ? "make_timestamptz" : "make_timestamp"}(${ticks})`;
}

/** A decimal's digits as a HUGEINT. */
export function toUnscaled(value: string): string {
  return `CAST(replace(CAST(${value} AS VARCHAR), '.', '') AS HUGEINT)`;
}

export function fromUnscaled(digits: string, type: DataType & { kind: "decimal" }): string {
  const whole = `CAST(${digits} AS DECIMAL(38,0))`;
  const unit = `CAST('0.${"1".padStart(type.scale, "0")}' AS DECIMAL(38,${type.scale}))`;
  return `CAST(${type.scale === 0 ? whole : `${whole} * ${unit}`} AS ${sqlType(type)})`;
}

/**
 * `left * right / divisor` for HUGEINTs, rounded half away from zero. A product past 128 bits is built
 * bit by bit, as a quotient and a remainder.
 */
export function multiplyDivide(left: string, right: string, divisor: string): string {
  const unsigned = (value: string | number): string => `CAST(${value} AS UHUGEINT)`;
  const step = bind(
    { s: "state.r + state.r + bit.r * (a % d)" },
    "{'q': state.q + state.q + bit.r * (a // d) + s // d, 'r': s % d}",
  );
  const bits = `list_transform(string_split(bin(b), ''), lambda c: {'q': ${unsigned(0)}, 'r': ${unsigned("c")}})`;
  const slow = `list_reduce(${bits}, lambda state, bit: ${step}, {'q': ${unsigned(0)}, 'r': ${unsigned(0)}})`;
  const divided = `CASE WHEN CAST(a AS DOUBLE) * CAST(b AS DOUBLE) >= 3e38 THEN ${slow} ELSE {'q': a * b // d, 'r': a * b % d} END`;
  const rounded = bind(
    { parts: divided },
    "CAST(parts.q AS HUGEINT) + CAST(parts.r >= d - parts.r AS HUGEINT)",
  );
  const magnitude = bind({ a: unsigned("abs(x)"), b: unsigned("abs(y)"), d: unsigned("abs(z)") }, rounded);
  return bind({ x: left, y: right, z: divisor }, `sign(x) * sign(y) * sign(z) * ${magnitude}`);
}
