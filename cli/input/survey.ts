import type { DataType } from "../../lib/table/schema.ts";
import { hasShortYear } from "./dates.ts";
import { meansMissing, NOTATIONS, type Notation, notationsFor } from "./notation.ts";
import { mayBeCode } from "./numbers.ts";
import type { InputOptions } from "./options.ts";
import { Cell, type Raw } from "./records.ts";

const { point, comma, dmy } = NOTATIONS;

/** A new column with this many more words than values is text, and nothing is left to learn of it. */
const MAX_SURPLUS_MISFITS = 100;

export interface Sighting {
  readonly line: number;
  readonly text: string;
}

/** What the whole file says about notation. */
export interface Surroundings {
  /** The notations that some column must be in. */
  readonly proven: ReadonlySet<Notation>;
  /** Undefined for JSON. */
  readonly delimiter: string | undefined;
}

export type Verdict =
  | { readonly kind: "as written" }
  | { readonly kind: "notation"; readonly notation: Notation; readonly guessedFor?: Sighting | undefined }
  | { readonly kind: "ambiguous"; readonly at: Sighting; readonly choices: readonly Notation[] };

/** Narrows down, value by value, the notations that one column may be in. */
export class Survey {
  readonly #isNew: boolean;
  readonly #trustsShortYears: boolean;
  #possible: Notation[];
  /** The first value that two notations read differently. */
  #doubtful: Sighting | undefined;
  #shortYear: Sighting | undefined;
  #fits = 0;
  #misfits = 0;
  #firstMisfit: Sighting | undefined;
  /** Whether any value is spelled in another way than the plain one. */
  isRespelled = false;

  /** Without a type, the column is a new one, and may turn out to be text. */
  constructor(type: DataType | undefined, options: InputOptions) {
    this.#isNew = type === undefined;
    this.#trustsShortYears = options.dateOrder !== undefined;
    this.#possible = notationsFor(type, options);
  }

  add(raw: Raw, line: number): void {
    if (this.#possible.length === 0) return;
    const written = raw instanceof Cell ? raw.text : typeof raw === "string" ? raw : "";
    const text = written.trim();
    this.isRespelled ||= text !== written || meansMissing(text);
    if (text === "") return;
    if (meansMissing(text)) return;
    const readings = this.#possible.map((notation) => this.#read(notation, text, raw instanceof Cell));
    const fitting = this.#possible.filter((_, index) => readings[index] !== undefined);
    if (fitting.length === 0) {
      this.#firstMisfit ??= { line, text };
      if (++this.#misfits > this.#fits + MAX_SURPLUS_MISFITS && this.#isNew) this.#possible = [];
      return;
    }
    this.#fits++;
    this.#possible = fitting;
    const plain = readings.find((reading) => reading !== undefined);
    this.isRespelled ||= readings.some((reading) => reading !== undefined && reading !== text);
    if (readings.some((reading) => reading !== undefined && reading !== plain))
      this.#doubtful ??= { line, text };
    if (fitting[0]?.family === "date" && !this.#trustsShortYears && hasShortYear(text)) {
      this.#shortYear ??= { line, text };
    }
  }

  /** The one notation that the values leave. */
  get proven(): Notation | undefined {
    return this.#possible.length === 1 && !this.#isText ? this.#possible[0] : undefined;
  }

  /** Whether some value is in none of the notations. */
  get hasMisfits(): boolean {
    return this.#misfits > 0;
  }

  /** The value that keeps a new column from being one of numbers or dates, though most values are. */
  get spoiler(): Sighting | undefined {
    const isOdd = this.#isText && this.#fits > this.#misfits && !mayBeCode(this.#firstMisfit?.text ?? "");
    return isOdd ? this.#firstMisfit : undefined;
  }

  verdict(surroundings: Surroundings): Verdict {
    const [first] = this.#possible;
    if (!first || this.#isText) return { kind: "as written" };
    if (this.#shortYear) {
      const choices = notationsFor({ kind: "date" }, {}).concat(NOTATIONS.ymd);
      return { kind: "ambiguous", at: this.#shortYear, choices };
    }
    const at = this.#doubtful;
    if (!at || this.#possible.length === 1) return { kind: "notation", notation: first, guessedFor: at };
    const notation = settle(this.#possible, at.text, surroundings);
    return notation
      ? { kind: "notation", notation, guessedFor: at }
      : { kind: "ambiguous", at, choices: this.#possible };
  }

  get #isText(): boolean {
    return this.#isNew && (this.#misfits > 0 || this.#fits === 0);
  }

  #read(notation: Notation, text: string, isCell: boolean): string | undefined {
    if (!this.#isNew) return notation.toPlain(text);
    // JSON has numbers of its own, so its strings are not numbers.
    if (notation.family === "number") return isCell && !mayBeCode(text) ? notation.toPlain(text) : undefined;
    // `20260304` is a number, and `1.2.10` or `10-11-12` a code.
    const isCode = /^(\d\d?[.-]\d\d?[.-]\d\d|\d{4}\.\d\.\d)$/.test(text) && !this.#trustsShortYears;
    return isCode || /^\d+$/.test(text) ? undefined : notation.toPlain(text);
  }
}

/** Other columns decide for a column whose own values do not, unless that goes against the file's custom. */
function settle(
  choices: readonly Notation[],
  text: string,
  { proven, delimiter }: Surroundings,
): Notation | undefined {
  const [elsewhere, another] = choices.filter((choice) => proven.has(choice));
  if (another) return undefined;
  // No country writes the month first with dots.
  if (choices.includes(dmy)) return /^\d+\./.test(text) ? dmy : elsewhere;
  if (!elsewhere) return delimiter !== ";" && point.toPlain(text) === text ? point : undefined;
  const custom = delimiter === ";" ? comma : delimiter === "," || delimiter === undefined ? point : elsewhere;
  return elsewhere === custom ? custom : undefined;
}
