import type { FormatName } from "./format.ts";
import type { DataType } from "./schema.ts";
import type { Snapshot } from "./snapshot.ts";

// Which types each format lets a column change to, without a rewrite of its files.

export const WIDENING_PROPERTY = "delta.enableTypeWidening";
const WIDER: Partial<Record<DataType["kind"], readonly DataType["kind"][]>> = {
  byte: ["short", "int", "long", "double"],
  short: ["int", "long", "double"],
  int: ["long", "double"],
  float: ["double"],
  date: ["timestamp_ntz"],
};
/** The digits before the point that the protocol asks of a decimal which replaces an integer. */
const WHOLE_DIGITS: Partial<Record<DataType["kind"], number>> = { byte: 10, short: 10, int: 10, long: 20 };

export function widensOnDelta(from: DataType, to: DataType): boolean {
  if (to.kind !== "decimal") return WIDER[from.kind]?.includes(to.kind) ?? false;
  const wholeDigits = to.precision - to.scale;
  if (from.kind === "decimal") return to.scale >= from.scale && wholeDigits >= from.precision - from.scale;
  return wholeDigits >= (WHOLE_DIGITS[from.kind] ?? Infinity);
}

/** The changes of type that every format version allows, and that of a column which has no type yet. */
export function widensOnIceberg(from: DataType, to: DataType): boolean {
  if (from.kind === "decimal" && to.kind === "decimal")
    return from.scale === to.scale && from.precision < to.precision;
  return from.kind === "void" || ["int long", "float double"].includes(`${from.kind} ${to.kind}`);
}

/** Whether a write may widen a column by itself. On Delta that shuts out older readers, so the table must ask for it. */
export function widensOnWrite(
  format: FormatName,
  { properties }: Pick<Snapshot, "properties">,
  from: DataType,
  to: DataType,
): boolean {
  if (format === "iceberg") return widensOnIceberg(from, to);
  return properties[WIDENING_PROPERTY]?.toLowerCase() === "true" && widensOnDelta(from, to);
}
