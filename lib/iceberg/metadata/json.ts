import { LosslessNumber, parse, stringify } from "lossless-json";
import type { z } from "zod";
import { LakegateError, messageOf, type Reason } from "../../errors.ts";

/** A bigint of very many digits takes minutes to read and to print. */
const MAX_NUMBER_CHARACTERS = 400;

/** Integers past 2^53 become bigints. A number that would print differently, such as `1.0`, keeps its text. */
function parseNumber(text: string): number | bigint | LosslessNumber {
  if (text.length > MAX_NUMBER_CHARACTERS) return new LosslessNumber(text);
  const value = Number(text);
  if (/^-?\d+$/.test(text)) return Number.isSafeInteger(value) ? value : BigInt(text);
  return String(value) === text ? value : new LosslessNumber(text);
}

/** The parser builds a string by appending, which V8 keeps as a chain of 32 bytes for each character. A copy is flat. */
function flattened(_key: string, value: unknown): unknown {
  return typeof value === "string" ? JSON.parse(JSON.stringify(value)) : value;
}

/** Parses without rounding. `source` names the text in the error. */
export function parseJson(text: string, reason: Reason, source: string): unknown {
  try {
    return parse(text, flattened, parseNumber);
  } catch (error) {
    throw new LakegateError(reason, `${source} is not JSON: ${messageOf(error)}`);
  }
}

/** The inverse of `parseJson`: bigints become bare numbers. */
export function formatJson(value: unknown, replacer?: (key: string, value: unknown) => unknown): string {
  return stringify(value, replacer) ?? "null";
}

/** Checks parsed JSON against a shape, and names the first place where it differs. */
export function checkJson<Shape extends z.ZodType>(
  shape: Shape,
  json: unknown,
  reason: Reason,
  source: string,
): z.output<Shape> {
  const result = shape.safeParse(json);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const place = issue?.path.length ? ` at ${issue.path.join(".")}` : "";
  throw new LakegateError(reason, `${source} is not valid${place}: ${issue?.message}`);
}
