import { assertWithin, LIMITS } from "../config/limits.ts";
import { LakegateError } from "../errors.ts";
import { shorten } from "../expression/inspect.ts";
import { DOUBLE, MAX_PRECISION } from "../expression/types.ts";
import { isLong } from "../table/value.ts";
import {
  assertDepth,
  assertPartCount,
  encode,
  type Key,
  keyText,
  type Tree,
  toKey,
  type Variant,
} from "./encoding.ts";
import { writeDecimal, writePrimitive, writeString, writeWhole } from "./primitives.ts";

// JSON.parse would round numbers, and take a repeated key without a word.

const NUMBER = /(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?/y;
// biome-ignore lint/suspicious/noControlCharactersInRegex: JSON forbids them in a string
const STRING_STOP = /["\\\x00-\x1f]/g;
const WORDS = [null, true, false].map(
  (value) => [String(value), writePrimitive(value, { kind: "boolean" })] as const,
);
/** No double needs more digits to be told from its neighbours. */
const DOUBLE_DIGITS = 17;
const MIN_NORMAL_DOUBLE = 2 ** -1022;

/**
 * The variant that JSON text spells. As in Spark, a number with an exponent is a double, and any other an integer or
 * a decimal. One that would lose digits is refused. `reason` is that of a text that is not JSON.
 */
export function parseJson(text: string, reason: "BAD_EXPRESSION" | "SCHEMA_MISMATCH"): Variant {
  assertWithin(Buffer.byteLength(text), LIMITS.variantBytes, "bytes of JSON for one variant");
  return encodeNew(new JsonReader(text, reason).whole());
}

/** For a value that no table holds yet. */
export function encodeNew(tree: Tree): Variant {
  const variant = encode(tree);
  const size = Math.max(variant.metadata.length, variant.value.length);
  assertWithin(size, LIMITS.variantBytes, "bytes in one variant");
  return variant;
}

class JsonReader {
  readonly #text: string;
  readonly #reason: LakegateError["reason"];
  #at = 0;
  #partCount = 0;

  constructor(text: string, reason: LakegateError["reason"]) {
    this.#text = text;
    this.#reason = reason;
  }

  whole(): Tree {
    const tree = this.#value(0);
    if (this.#peek() !== undefined) throw this.#unexpected("the end");
    return tree;
  }

  #value(depth: number): Tree {
    assertPartCount(this.#partCount++);
    const first = this.#peek();
    if (first === '"') return writeString(Buffer.from(this.#string()));
    if (first === "{" || first === "[") {
      assertDepth(depth + 1);
      this.#at++;
      return first === "{" ? this.#object(depth + 1) : this.#array(depth + 1);
    }
    const word = WORDS.find(([text]) => this.#text.startsWith(text, this.#at));
    if (!word) return this.#number();
    this.#at += word[0].length;
    return word[1];
  }

  #object(depth: number): Tree {
    const object = new Map<Key, Tree>();
    if (this.#accept("}")) return object;
    do {
      if (this.#peek() !== '"') throw this.#unexpected("a key in double quotes");
      const key = toKey(this.#string());
      if (object.has(key)) throw this.#error(`the key ${JSON.stringify(shorten(keyText(key)))} occurs twice`);
      if (!this.#accept(":")) throw this.#unexpected("a colon");
      object.set(key, this.#value(depth));
    } while (this.#accept(","));
    if (!this.#accept("}")) throw this.#unexpected("a comma or }");
    return object;
  }

  #array(depth: number): Tree {
    const array: Tree[] = [];
    if (this.#accept("]")) return array;
    do array.push(this.#value(depth));
    while (this.#accept(","));
    if (!this.#accept("]")) throw this.#unexpected("a comma or ]");
    return array;
  }

  #string(): string {
    const [text, start] = [this.#text, this.#at];
    let hasEscapes = false;
    for (STRING_STOP.lastIndex = start + 1; ; STRING_STOP.lastIndex++) {
      this.#at = STRING_STOP.test(text) ? STRING_STOP.lastIndex - 1 : text.length;
      if (text[this.#at] !== "\\") break;
      hasEscapes = true;
    }
    if (text[this.#at] !== '"') throw this.#unexpected("the end of a string");
    const end = ++this.#at;
    if (!hasEscapes) return text.slice(start + 1, end - 1);
    let value: string;
    try {
      value = JSON.parse(text.slice(start, end));
    } catch {
      throw this.#error("a string has an unknown escape", start);
    }
    if (/\p{Surrogate}/u.test(value)) throw this.#error("a string is not valid Unicode", start);
    return value;
  }

  #number(): Tree {
    NUMBER.lastIndex = this.#at;
    const [text, sign, whole = "", fraction = "", exponent] = NUMBER.exec(this.#text) ?? [];
    if (text === undefined) throw this.#unexpected("a value");
    const digits = whole === "0" ? fraction.replace(/^0+/, "") : whole + fraction;
    const leaf =
      (exponent === undefined ? exactNumber(`${sign}0${digits}`, fraction.length) : undefined) ??
      nearestDouble(text, digits) ??
      exactNumber(`${sign}0${digits}`, fraction.length - Number(exponent ?? 0));
    if (!leaf) throw this.#error(`neither a decimal of 38 digits nor a double holds ${shorten(text)}`);
    this.#at += text.length;
    return leaf;
  }

  /** The next character that is not white space. */
  #peek(): string | undefined {
    for (; ; this.#at++) {
      const next = this.#text[this.#at];
      if (next !== " " && next !== "\n" && next !== "\t" && next !== "\r") return next;
    }
  }

  #accept(character: string): boolean {
    if (this.#peek() !== character) return false;
    this.#at++;
    return true;
  }

  #unexpected(wanted: string): LakegateError {
    const rest = this.#text.slice(this.#at);
    return this.#error(
      `expected ${wanted} but found ${rest ? JSON.stringify(shorten(rest, 20)) : "the end"}`,
    );
  }

  #error(problem: string, at = this.#at): LakegateError {
    return new LakegateError(
      this.#reason,
      `not JSON that a variant can hold: ${problem} (at character ${at + 1})`,
    );
  }
}

/** `digits` are a sign, one zero, and the significant digits. Undefined if they are too many. */
function exactNumber(digits: string, scale: number): Buffer | undefined {
  const count = digits.length - (digits[0] === "-" ? 2 : 1) - Math.min(scale, 0);
  if (count > MAX_PRECISION || scale > MAX_PRECISION) return undefined;
  const value = scale < 0 ? BigInt(digits) * 10n ** BigInt(-scale) : BigInt(digits);
  return scale <= 0 && isLong(value) ? writeWhole(value) : writeDecimal(value, Math.max(scale, 0));
}

/** Undefined if the text has more digits than a double is ever printed with, or lies outside its range. */
function nearestDouble(text: string, digits: string): Buffer | undefined {
  const value = Number(text);
  let count = digits.length;
  while (digits[count - 1] === "0") count--;
  const keepsDigits =
    Math.abs(value) >= MIN_NORMAL_DOUBLE
      ? count <= DOUBLE_DIGITS
      : count === 0 || isPrintedAs(value, digits.slice(0, count));
  return Number.isFinite(value) && keepsDigits ? writePrimitive(value, DOUBLE) : undefined;
}

/** The smallest doubles hold fewer digits than others do. */
function isPrintedAs(value: number, digits: string): boolean {
  return (
    digits.length <= DOUBLE_DIGITS && value.toExponential(digits.length - 1).replace(/e.*|\D/g, "") === digits
  );
}
