import { hasZone } from "../../lib/table/calendar.ts";
import { isFloating, type PrimitiveType } from "../../lib/table/schema.ts";
import type { Scalar } from "../../lib/table/value.ts";
import { parseScalar } from "../../lib/table/value-text.ts";

const MAX_PRINTED_DIGITS = 100;

/** The value that the text spells, or undefined if the type would round it, shift it or cannot hold it. */
export function parseExactly(text: string, type: PrimitiveType): Scalar | undefined {
  if (type.kind.includes("ntz") && hasZone(text)) return undefined;
  // Half of a surrogate pair, which a JSON escape can spell, has no UTF-8 form.
  if (type.kind === "string" && /\p{Surrogate}/u.test(text)) return undefined;
  const value = parseScalar(text, type);
  return value !== undefined && isFloating(type) && isRounded(text, value as number) ? undefined : value;
}

/** No binary fraction is exactly 0.1. It is enough that printing the number gives the text's digits back. */
function isRounded(text: string, value: number): boolean {
  if (!/\d/.test(text)) return false;
  const digits = significantDigits(text);
  if (!Number.isFinite(value) || digits.length > MAX_PRINTED_DIGITS) return true;
  const printed = [String(value), value.toPrecision(Math.max(digits.length, 1))];
  return !printed.map(significantDigits).includes(digits);
}

function significantDigits(text: string): string {
  return text.replace(/e.*|[-+.]/gi, "").replace(/^0+|(?<!0)0+$/g, "");
}
