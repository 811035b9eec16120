/**
 * The one JSON form in which tests give and get values. It loses nothing.
 *
 * | Type | Form |
 * |---|---|
 * | integers | a number when it is safe, else its digits: `"9007199254740993"` |
 * | float, double | a number (a float is widened), or `"NaN"`, `"Infinity"`, `"-Infinity"`, `"-0.0"` |
 * | decimal | every digit of its scale: `"1.50"` |
 * | date, time | `"2026-03-01"`, `"09:00:00.000000"` |
 * | timestamp | `"2026-03-01T09:00:00.000000Z"`; no `Z` without a zone; nine digits only if it needs them |
 * | binary, uuid | hexadecimal: `"00ff"`; a uuid has its dashes |
 * | struct, array, map | an object; an array; `[key, value]` pairs sorted by key |
 *
 * Input may also hold bigints, bytes, shorter timestamps and the numbers that JSON lacks.
 */
export type Json = null | boolean | number | string | Json[] | { [name: string]: Json };

/** Values in column order. */
export type Row = Json[];

/** A copy in the order that every reader gives: column by column, NULL < boolean < number < string. */
export function sortRows<T extends Row>(rows: readonly T[]): T[] {
  return rows.toSorted(compare);
}

function rank(value: Json): number {
  return value === null ? -1 : ["boolean", "number", "string", "object"].indexOf(typeof value);
}

function compare(left: Json, right: Json): number {
  if (rank(left) !== rank(right) || left === null || right === null) return rank(left) - rank(right);
  if (typeof left === "string") return Buffer.compare(Buffer.from(left), Buffer.from(right as string));
  if (typeof left !== "object") return Number(left) - Number(right);
  const [lefts, rights] = [Object.values(left), Object.values(right) as Json[]];
  for (const [index, value] of lefts.slice(0, rights.length).entries()) {
    const order = compare(value, rights[index] ?? null);
    if (order !== 0) return order;
  }
  return lefts.length - rights.length;
}

/** JSON text, with what JSON lacks in the form above. */
export function toJsonText(input: unknown): string {
  return JSON.stringify(input, function (this: Record<string, unknown>, key, value) {
    const original = this[key];
    if (original instanceof Uint8Array) return Buffer.from(original).toString("hex");
    if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
    if (Object.is(value, -0)) return "-0.0";
    return typeof value === "number" && !Number.isFinite(value) ? String(value) : value;
  });
}
