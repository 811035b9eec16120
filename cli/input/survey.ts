import { LakegateError } from "../../lib/errors.ts";
import type { DataType } from "../../lib/table/schema.ts";
import { hasShortYear } from "./dates.ts";
import { meansMissing, NOTATIONS, type Notation, notationsFor } from "./notation.ts";
import { mayBeCode } from "./numbers.ts";
import { Cell, quote, type Raw, type Reading } from "./records.ts";

const { point, comma, dmy, mdy, ymd } = NOTATIONS;

/** A new column with this many more words than values is text, and nothing is left to learn of it. */
const MAX_SURPLUS_MISFITS = 100;

type Sighting = readonly [line: number, text: string];

/** Narrows down, value by value, the notations that one column may be in. */
export class Survey {
  readonly #reading: Reading;
  readonly #name: string;
  readonly #isNew: boolean;
  #possible: Notation[];
  /** The first value that two notations read differently. */
  #doubtful: Sighting | undefined;
  #shortYear: Sighting | undefined;
  #firstMisfit: Sighting | undefined;
  #fits = 0;
  /** The values that are in none of the notations. */
  misfits = 0;
  /** Whether any value is spelled in another way than the plain one. */
  isRespelled = false;

  /** Without a type, the column is a new one, and may turn out to be text. */
  constructor(reading: Reading, name: string, type: DataType | undefined) {
    [this.#reading, this.#name, this.#isNew] = [reading, name, !type];
    this.#possible = notationsFor(type, reading.input.options);
  }

  add(raw: Raw, line: number): void {
    if (this.#possible.length === 0) return;
    const written = raw instanceof Cell ? raw.text : typeof raw === "string" ? raw : "";
    const text = written.trim();
    this.isRespelled ||= text !== written || meansMissing(text);
    if (text === "" || meansMissing(text)) return;
    const readings = this.#possible.map((notation) => this.#read(notation, text, raw instanceof Cell));
    const plain = readings.filter((reading) => reading !== undefined);
    if (plain.length === 0) {
      this.#firstMisfit ??= [line, text];
      if (++this.misfits > this.#fits + MAX_SURPLUS_MISFITS && this.#isNew) this.#possible = [];
      return;
    }
    this.#fits++;
    this.#possible = this.#possible.filter((_, index) => readings[index] !== undefined);
    this.isRespelled ||= plain.some((reading) => reading !== text);
    if (plain.some((reading) => reading !== plain[0])) this.#doubtful ??= [line, text];
    if (this.#possible[0]?.family === "date" && !this.#reading.input.options.dateOrder && hasShortYear(text))
      this.#shortYear ??= [line, text];
  }

  /** The one notation that the values leave. */
  get proven(): Notation | undefined {
    return this.#possible.length === 1 && !this.#isText ? this.#possible[0] : undefined;
  }

  /** Undefined if the values are read as written. `proven` are the notations that some column must be in. */
  choose(proven: ReadonlySet<Notation>): Notation | undefined {
    const { run, input, source } = this.#reading;
    const [[first], doubtful, misfit] = [this.#possible, this.#doubtful, this.#firstMisfit];
    if (this.#isText && misfit && this.#fits > this.misfits && !mayBeCode(misfit[1]))
      run.note(
        `${this.#place(misfit)} is unlike the other values, so the column is text; --null reads a value as NULL`,
      );
    if (!first || this.#isText) return undefined;
    if (this.#shortYear) throw this.#ambiguous(this.#shortYear, [dmy, mdy, ymd]);
    const notation =
      doubtful && !this.proven ? settle(this.#possible, doubtful[1], proven, source.delimiter) : first;
    if (!notation) throw this.#ambiguous(doubtful as Sighting, this.#possible);
    if (doubtful && notation.toPlain(doubtful[1]) !== doubtful[1])
      run.note(`${this.#place(doubtful)} is read as ${notation.toPlain(doubtful[1])} (${notation.flag})`);
    else if (notation === comma && !input.options.decimalMark)
      run.note(`${input.name} has decimal commas in column ${this.#name} (${notation.flag})`);
    return notation;
  }

  get #isText(): boolean {
    return this.#isNew && (this.misfits > 0 || this.#fits === 0);
  }

  #read(notation: Notation, text: string, isCell: boolean): string | undefined {
    if (!this.#isNew) return notation.toPlain(text);
    // JSON has numbers of its own, so its strings are not numbers.
    if (notation.family === "number") return isCell && !mayBeCode(text) ? notation.toPlain(text) : undefined;
    // `20260304` is a number, and `1.2.10` or `10-11-12` a code.
    const isCode =
      /^(\d\d?[.-]\d\d?[.-]\d\d|\d{4}\.\d\.\d)$/.test(text) && !this.#reading.input.options.dateOrder;
    return isCode || /^\d+$/.test(text) ? undefined : notation.toPlain(text);
  }

  #place([line, text]: Sighting): string {
    return `${this.#reading.input.name} line ${line}, column ${this.#name}: ${quote(text)}`;
  }

  #ambiguous(at: Sighting, choices: readonly Notation[]): LakegateError {
    const fixes = choices.flatMap(({ flag, toPlain }) =>
      toPlain(at[1]) ? `${flag} to read it as ${toPlain(at[1])}` : [],
    );
    if (this.#isNew) fixes.push(`--text ${JSON.stringify(this.#name)} to keep the text`);
    return new LakegateError("BAD_FILE", `${this.#place(at)} is ambiguous; add ${fixes.join(", or ")}`);
  }
}

/** Other columns decide for a column whose own values do not, unless that goes against the file's custom. */
function settle(choices: readonly Notation[], text: string, proven: ReadonlySet<Notation>, delimiter = ",") {
  const [elsewhere, another] = choices.filter((choice) => proven.has(choice));
  if (another) return undefined;
  // No country writes the month first with dots.
  if (choices.includes(dmy)) return /^\d+\./.test(text) ? dmy : elsewhere;
  if (!elsewhere) return delimiter !== ";" && point.toPlain(text) === text ? point : undefined;
  return delimiter === (elsewhere === point ? ";" : ",") ? undefined : elsewhere;
}
