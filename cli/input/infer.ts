import { LosslessNumber } from "lossless-json";
import { groupBy } from "../../lib/collections.ts";
import { LakegateError } from "../../lib/errors.ts";
import { hasZone } from "../../lib/table/calendar.ts";
import {
  childrenOf,
  type DataType,
  type Field,
  findField,
  mapChildren,
  type PrimitiveType,
} from "../../lib/table/schema.ts";
import { parseExactly } from "./exact.ts";
import { Cell, isObject, type Raw, scalarText } from "./records.ts";

const MAX_PRECISION = 38;
/** Bounds the schema when an object's keys are data, not names. */
const MAX_MEMBERS = 10_000;

// Only the plain spellings count, so that `007`, `+49` and `12E3` stay the codes that they may be.
const INTEGER = /^(0|-?[1-9]\d*)$/;
const DECIMAL = /^-?(0|[1-9]\d*)(?:\.(\d+))?$/;
const FLOATING = /^(-?(0|[1-9]\d*)(\.\d+([eE][+-]?\d+)?|[eE][+-]\d+)?|NaN|-?Infinity)$/;
const DATE = /^\d{4}-\d\d-\d\d$/;
const TIMESTAMP = /^\d{4}-\d\d-\d\d[T ]\d\d:/;

type Guess = readonly [type: PrimitiveType, isSpelledSo: (text: string, raw: Raw) => boolean];

/** A JSON string is never a number or a boolean. */
const isBare = (raw: Raw): boolean => typeof raw !== "string";

/** Best first. A decimal's scale is known only at the end, so here it is a stand-in. */
const GUESSES: readonly Guess[] = [
  [{ kind: "boolean" }, (_, raw) => isBare(raw)],
  [{ kind: "long" }, (text, raw) => isBare(raw) && INTEGER.test(text)],
  [{ kind: "double" }, (text, raw) => raw instanceof LosslessNumber || (isBare(raw) && FLOATING.test(text))],
  [{ kind: "decimal", precision: MAX_PRECISION, scale: 0 }, (text, raw) => isBare(raw) && DECIMAL.test(text)],
  [{ kind: "date" }, (text) => DATE.test(text)],
  [{ kind: "timestamp" }, (text) => TIMESTAMP.test(text) && hasZone(text)],
  [{ kind: "timestamp_ntz" }, (text) => TIMESTAMP.test(text)],
];

/** What the values of one column have in common. Its type holds every one of them exactly. */
export class Evidence {
  readonly #name: string;
  readonly #known: Field | undefined;
  readonly #members = new Map<string, Evidence>();
  #shape: "plain values" | "arrays" | "objects" | undefined;
  #guesses = GUESSES;
  #wholeDigits = 0;
  #scale = 0;
  #isAllIntegers = true;

  /** A `known` field keeps its type, and only gains the members that its structs lack. */
  constructor(name: string, known?: Field) {
    [this.#name, this.#known] = [name, known];
  }

  add(raw: Raw): void {
    const type = this.#known?.type;
    if (raw === null || (raw instanceof Cell && raw.text === "") || (type && childrenOf(type).length === 0))
      return;
    const shape = Array.isArray(raw) ? "arrays" : isObject(raw) ? "objects" : "plain values";
    // What does not fit a known type is refused later, with its line.
    if (type && shape !== (type.kind === "array" ? "arrays" : "objects")) return;
    this.#shape ??= shape;
    if (this.#shape !== shape) throw this.#refuse(`holds both ${this.#shape} and ${shape}`);
    if (Array.isArray(raw)) for (const item of raw) this.#member("element").add(item);
    else if (!isObject(raw)) this.#addScalar(scalarText(raw) ?? "", raw);
    else
      for (const [name, value] of Object.entries(raw))
        this.#member(type?.kind === "map" ? "value" : name).add(value);
  }

  /** New ids are all 0: the server gives a table's fields theirs. */
  field(name = this.#name): Field {
    if (!this.#known) return { id: 0, name, type: this.#type(), nullable: true };
    const type = mapChildren(this.#known.type, (child) => this.#members.get(child.name)?.field() ?? child);
    return { ...this.#known, type: type.kind === "struct" ? this.#struct(type.fields) : type };
  }

  #addScalar(text: string, raw: Raw): void {
    this.#guesses = this.#guesses.filter(
      ([type, isSpelledSo]) =>
        isSpelledSo(text, raw) && (type.kind === "decimal" || parseExactly(text, type) !== undefined),
    );
    const [, whole = "", fraction = ""] = DECIMAL.exec(text) ?? [];
    this.#wholeDigits = Math.max(this.#wholeDigits, whole.length);
    this.#scale = Math.max(this.#scale, fraction.length);
    this.#isAllIntegers &&= INTEGER.test(text);
  }

  #type(): DataType {
    if (this.#shape === "arrays") return { kind: "array", element: this.#member("element").field("element") };
    if (this.#shape === "objects") {
      if (this.#members.size === 0) throw this.#refuse("holds only empty objects");
      return this.#struct([]);
    }
    for (const [type] of this.#shape ? this.#guesses : []) {
      if (type.kind === "double" && this.#isAllIntegers) continue;
      if (type.kind !== "decimal") return type;
      if (this.#wholeDigits + this.#scale <= MAX_PRECISION) return { ...type, scale: this.#scale };
    }
    return { kind: "string" };
  }

  #struct(known: readonly Field[]): DataType {
    const added = [...this.#members].flatMap(([name, member]) => (member.#known ? [] : member.field(name)));
    for (const [first, second] of groupBy(added, ({ name }) => name.toLowerCase()).values()) {
      if (!second) continue;
      const detail = `has the members ${first?.name} and ${second.name}, which differ only in case`;
      throw new LakegateError("SCHEMA_MISMATCH", `column ${this.#name} ${detail}`);
    }
    return { kind: "struct", fields: [...known, ...added] };
  }

  #member(key: string): Evidence {
    const known = this.#known && findField(childrenOf(this.#known.type), key);
    const name = known?.name ?? key;
    const member = this.#members.get(name) ?? new Evidence(`${this.#name}.${name}`, known);
    if (this.#members.set(name, member).size > MAX_MEMBERS)
      throw this.#refuse(`has over ${MAX_MEMBERS} members`);
    return member;
  }

  #refuse(cause: string): LakegateError {
    const advice = "create the table with --schema, then append the file";
    return new LakegateError("SCHEMA_MISMATCH", `column ${this.#name} ${cause}; ${advice}`);
  }
}
