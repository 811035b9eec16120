import stringWidth from "string-width";
import { printable } from "./terminal.ts";

/** A longer cell is printed whole, but does not push every other row's columns aside. */
const MAX_ALIGNED_WIDTH = 80;

export interface Heading {
  readonly name: string;
  readonly isNumeric?: boolean;
}

/** Lays rows out under their headings. Rows may come in batches; a later batch only ever widens a column. */
export class Columns {
  readonly #headings: readonly Heading[];
  readonly #widths: number[] = [];

  constructor(headings: readonly Heading[]) {
    this.#headings = headings;
  }

  /** The first batch brings the headings with it. */
  lines(rows: readonly (readonly string[])[]): string[] {
    const isFirst = this.#widths.length === 0;
    const all = isFirst ? [this.#headings.map(({ name }) => name), ...rows] : rows;
    const cells = all.map((row) => row.map(printable));
    for (const row of cells) {
      for (const [index, cell] of row.entries()) {
        this.#widths[index] = Math.max(this.#widths[index] ?? 0, Math.min(widthOf(cell), MAX_ALIGNED_WIDTH));
      }
    }
    const rule = this.#widths.map((width) => "-".repeat(width));
    return (isFirst ? cells.toSpliced(1, 0, rule) : cells).map((row) => this.#line(row));
  }

  #line(row: readonly string[]): string {
    const padded = row.map((cell, index) => {
      const gap = " ".repeat(Math.max((this.#widths[index] ?? 0) - widthOf(cell), 0));
      return this.#headings[index]?.isNumeric ? gap + cell : cell + gap;
    });
    return padded.join("  ").trimEnd();
  }
}

function widthOf(text: string): number {
  return /^[ -~]*$/.test(text) ? text.length : stringWidth(text);
}

type Cell = string | number | bigint | undefined;

/** One row for each item, and one column for each entry of `columns`. Numbers align to the right. */
export function tabulate<Item>(
  items: readonly Item[],
  columns: Record<string, (item: Item) => Cell>,
): string[] {
  const rows = items.map((item) => Object.values(columns).map((cellOf) => cellOf(item)));
  const headings = Object.keys(columns).map((name, index) => ({
    name,
    isNumeric: rows.some((row) => ["number", "bigint"].includes(typeof row[index])),
  }));
  return new Columns(headings).lines(rows.map((row) => row.map((cell) => String(cell ?? ""))));
}

/** Labelled values, one a line. Empty ones are left out. */
export function listFacts(facts: Record<string, Cell>, indent = ""): string[] {
  const given = Object.entries(facts).filter(([, value]) => value !== undefined && value !== "");
  const width = Math.max(...given.map(([label]) => label.length));
  return given.map(([label, value]) => `${indent}${label.padEnd(width)}  ${value}`);
}
