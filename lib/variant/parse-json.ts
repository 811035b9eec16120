import { assertWithin, LIMITS } from "../config/limits.ts";
import { LakegateError } from "../errors.ts";
import { shorten } from "../expression/inspect.ts";
import { DOUBLE, MAX_PRECISION } from "../expression/types.ts";
import { isLong } from "../table/value.ts";
import { Builder } from "./builder.ts";
import { type Key, keyText, toKey, type Variant } from "./encoding.ts";
import { writeDecimal, writePrimitive, writeWhole } from "./primitives.ts";

// JSON.parse would round numbers, and take a repeated key without a word.

const NUMBER = /(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?/y;
// biome-ignore lint/suspicious/noControlCharactersInRegex: JSON forbids them in a string
const STRING_STOP = /["\\\x00-\x1f]/g;
const WORDS = [null, true, false].map(
  (value) => [String(value), writePrimitive(value, { kind: "boolean" })] as const,
);
const [ZERO, NINE] = [0x30, 0x39];
/** So many digits fit 32 bits. */
const SMALL_DIGITS = 9;
/** No double needs more digits to be told from its neighbours. */
const DOUBLE_DIGITS = 17;
const MIN_NORMAL_DOUBLE = 2 ** -1022;

/**
 * The variant that JSON text spells. As in Spark, a number with an exponent is a double, and any other an integer or
 * a decimal. One that would lose digits is refused. `reason` is that of a text that is not JSON.
 */
export function parseJson(
  json: Buffer,
  reason: "BAD_EXPRESSION" | "SCHEMA_MISMATCH",
  builder = new Builder(),
): Variant {
  assertWithin(json.length, LIMITS.variantBytes, "bytes of JSON for one variant");
  return builder.buildNew(() => new JsonReader(json, reason, builder).whole());
}

class JsonReader {
  readonly #bytes: Buffer;
  /** Each byte as one character, as in a `Key`. */
  readonly #text: string;
  readonly #reason: LakegateError["reason"];
  readonly #builder: Builder;
  readonly #twice = (key: Key) =>
    this.#error(`the key ${JSON.stringify(shorten(keyText(key)))} occurs twice`, this.#at - 1);
  #at = 0;

  constructor(bytes: Buffer, reason: LakegateError["reason"], builder: Builder) {
    this.#bytes = bytes;
    this.#text = bytes.toString("latin1");
    this.#reason = reason;
    this.#builder = builder;
  }

  whole(): void {
    this.#value();
    if (this.#peek() !== undefined) throw this.#unexpected("the end");
  }

  #value(): void {
    const first = this.#peek();
    if (first === '"') this.#stringValue();
    else if (first === "{") this.#object();
    else if (first === "[") this.#array();
    else if (!this.#smallNumber()) this.#builder.primitive(this.#word() ?? this.#number());
  }

  #object(): void {
    this.#at++;
    this.#builder.open();
    if (!this.#accept("}")) {
      do {
        if (this.#peek() !== '"') throw this.#unexpected("a key in double quotes");
        const start = this.#at;
        const unescaped = this.#string();
        this.#builder.key(
          unescaped === undefined ? this.#text.slice(start + 1, this.#at - 1) : toKey(unescaped),
        );
        if (!this.#accept(":")) throw this.#unexpected("a colon");
        this.#value();
      } while (this.#accept(","));
      if (!this.#accept("}")) throw this.#unexpected("a comma or }");
    }
    this.#builder.closeObject(this.#twice);
  }

  #array(): void {
    this.#at++;
    this.#builder.open();
    if (!this.#accept("]")) {
      do this.#value();
      while (this.#accept(","));
      if (!this.#accept("]")) throw this.#unexpected("a comma or ]");
    }
    this.#builder.closeArray();
  }

  #stringValue(): void {
    const start = this.#at;
    const unescaped = this.#string();
    if (unescaped === undefined) this.#builder.string(this.#bytes, start + 1, this.#at - 1);
    else this.#builder.string(Buffer.from(unescaped));
  }

  /** Passes a string. Undefined if it has no escapes, and so is the bytes between its quotes. */
  #string(): string | undefined {
    const [text, start] = [this.#text, this.#at];
    let hasEscapes = false;
    for (STRING_STOP.lastIndex = start + 1; ; STRING_STOP.lastIndex++) {
      this.#at = STRING_STOP.test(text) ? STRING_STOP.lastIndex - 1 : text.length;
      if (text[this.#at] !== "\\") break;
      hasEscapes = true;
    }
    if (text[this.#at] !== '"') throw this.#unexpected("the end of a string");
    const end = ++this.#at;
    if (!hasEscapes) return undefined;
    let value: string;
    try {
      value = JSON.parse(this.#bytes.toString("utf8", start, end));
    } catch {
      throw this.#error("a string has an unknown escape", start);
    }
    if (/\p{Surrogate}/u.test(value)) throw this.#error("a string is not valid Unicode", start);
    return value;
  }

  #word(): Buffer | undefined {
    const word = WORDS.find(([text]) => this.#text.startsWith(text, this.#at));
    this.#at += word?.[0].length ?? 0;
    return word?.[1];
  }

  /** Takes a number that has few digits and no exponent, as most have. */
  #smallNumber(): boolean {
    const text = this.#text;
    const start = text[this.#at] === "-" ? this.#at + 1 : this.#at;
    const point = this.#endOfDigits(start);
    const end = text[point] === "." ? this.#endOfDigits(point + 1) : point;
    const scale = Math.max(0, end - point - 1);
    const isWellFormed = point > start && end !== point + 1 && (text[start] !== "0" || point === start + 1);
    if (!isWellFormed || point - start + scale > SMALL_DIGITS || text[end] === "e" || text[end] === "E")
      return false;
    let size = 0;
    for (let at = start; at < end; at++) if (at !== point) size = size * 10 + text.charCodeAt(at) - ZERO;
    const value = start > this.#at ? -size : size;
    if (scale > 0) this.#builder.smallDecimal(value, scale);
    else this.#builder.smallWhole(value);
    this.#at = end;
    return true;
  }

  #endOfDigits(start: number): number {
    let at = start;
    while (this.#text.charCodeAt(at) >= ZERO && this.#text.charCodeAt(at) <= NINE) at++;
    return at;
  }

  #number(): Buffer {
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
    const rest = this.#bytes.toString("utf8", this.#at);
    return this.#error(
      `expected ${wanted} but found ${rest ? JSON.stringify(shorten(rest, 20)) : "the end"}`,
    );
  }

  #error(problem: string, at = this.#at): LakegateError {
    return new LakegateError(
      this.#reason,
      `not JSON that a variant can hold: ${problem} (at character ${this.#bytes.toString("utf8", 0, at).length + 1})`,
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
