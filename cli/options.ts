import { create } from "@bufbuild/protobuf";
import { type Duration, DurationSchema, type Timestamp, TimestampSchema } from "@bufbuild/protobuf/wkt";
import { InvalidArgumentError, Option } from "commander";
import { parseTimestamp } from "../lib/table/calendar.ts";
import { floorDivide } from "../lib/table/value.ts";

const MAX_VERSION = 2n ** 63n - 1n;
const SECOND_NANOS = 10n ** 9n;

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  lakegate ${line}`).join("\n")}`;
}

export function parseVersion(text: string): bigint {
  if (/^\d+$/.test(text) && BigInt(text) <= MAX_VERSION) return BigInt(text);
  throw new InvalidArgumentError("Give a whole number from 0.");
}

export function parseCount(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number from 1 to 999999999.");
}

export function parseSeconds(text: string): number {
  if (/^\d{1,6}(\.\d+)?$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a number of seconds.");
}

export function parseInstant(text: string): Timestamp {
  const nanos = parseTimestamp(text, 9);
  if (nanos === undefined) throw new InvalidArgumentError("Write it as 2026-03-01T09:00:00Z.");
  const seconds = floorDivide(nanos, SECOND_NANOS);
  return create(TimestampSchema, { seconds, nanos: Number(nanos - seconds * SECOND_NANOS) });
}

/** Keeping only the last of two conditions would touch rows that the first was meant to spare. */
export function whereOption(description: string, flag = "--where"): Option {
  return new Option(`${flag} <sql>`, description).argParser((text, earlier: string | undefined) => {
    if (earlier === undefined) return text;
    throw new InvalidArgumentError(`Give ${flag} once, and join conditions with AND or OR.`);
  });
}

export function atVersionOption(): Option {
  return new Option("--at-version <n>", "the version to read (default: the newest)").argParser(parseVersion);
}

/** The text with whatever is inside quotes or brackets blanked out, so that positions carry over. */
export function maskNested(text: string): string {
  const unquoted = text.replace(/'[^']*'|"[^"]*"|`[^`]*`/g, (quoted) => "_".repeat(quoted.length));
  let depth = 0;
  return unquoted.replace(/./gs, (character) => {
    if (character === "(") depth++;
    const masked = depth > 0 ? "_" : character;
    if (character === ")") depth--;
    return masked;
  });
}

/** Splits at commas, but not those in `bucket(16, id)` or in quotes. */
export function splitList(text: string): string[] {
  return [...maskNested(text).matchAll(/(?<=^|,)[^,]*/g)].map(({ index, 0: item }) =>
    text.slice(index, index + item.length).trim(),
  );
}

/** For an option that may be repeated, or hold several names with commas between them. */
export function collectList(text: string, earlier: readonly string[] = []): string[] {
  const items = splitList(text);
  if (items.includes("")) throw new InvalidArgumentError("A name is missing.");
  return [...earlier, ...items];
}

/** For a repeated `NAME=VALUE` option. */
export function collectPair(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const at = maskNested(text).indexOf("=");
  const name = text.slice(0, Math.max(at, 0)).trim();
  if (name === "") throw new InvalidArgumentError("Write it as NAME=VALUE.");
  if (Object.hasOwn(earlier, name)) throw new InvalidArgumentError(`${name} is given twice.`);
  return { ...earlier, [name]: text.slice(at + 1) };
}

const UNIT_SECONDS: Record<string, bigint> = { s: 1n, m: 60n, h: 3_600n, d: 86_400n };

/** A bare number could be hours or days, and the wrong guess deletes history. */
export function parseDuration(text: string): Duration {
  const [, amount, unit = ""] = /^(\d{1,6})([smhd])$/.exec(text === "0" ? "0s" : text) ?? [];
  const unitSeconds = UNIT_SECONDS[unit];
  if (!amount || !unitSeconds)
    throw new InvalidArgumentError("Give a whole number and s, m, h or d, such as 7d.");
  return create(DurationSchema, { seconds: BigInt(amount) * unitSeconds });
}
