// The plain model of a table: a bag of rows. Nothing in this folder imports the product.

export type Scalar = number | string | null;
export interface Struct {
  readonly a: number | null;
  readonly b: string | null;
}

/** A column that is left out is NULL. `x` and `y` may be added to the table, and `w` may come to be called `u`. */
export interface Row {
  readonly id: number;
  readonly p: number;
  readonly s?: string | null;
  readonly n?: Struct | null;
  readonly v?: number | null;
  readonly w?: number | null;
  readonly u?: number | null;
  readonly x?: number | null;
  readonly y?: number | null;
}

export type Column = keyof Row;
export type Leaf = Exclude<Column, "n"> | "n.a" | "n.b";

export function valueAt(row: Row, leaf: Leaf): Scalar {
  return (leaf === "n.a" ? row.n?.a : leaf === "n.b" ? row.n?.b : row[leaf]) ?? null;
}

/** Something that a transaction read, as the product takes it and as the checker does. */
export interface Predicate {
  readonly sql: string;
  /** A column that it names, and that the table does not always have. */
  readonly needs?: Column;
  matches(row: Row): boolean;
}

export const EVERY_ROW: Predicate = { sql: "true", matches: () => true };

export interface Change {
  readonly removed: readonly Row[];
  readonly added: readonly Row[];
}

export const NO_CHANGE: Change = { removed: [], added: [] };

export function keyOf({ id, p, s, n, v, w, u, x, y }: Row): string {
  const struct = n ? `{${n.a},${n.b}}` : "";
  return `(${id},${p},${s ?? null},${struct},${v ?? ""},${w ?? ""},${u ?? ""},${x ?? ""},${y ?? ""})`;
}

/** `rows` less one copy for each of `others`. */
export function without<Each extends Row>(rows: readonly Each[], others: readonly Row[]): Each[] {
  if (rows.length === 0 || others.length === 0) return [...rows];
  const copies = new Map<string, number>();
  for (const key of others.map(keyOf)) copies.set(key, (copies.get(key) ?? 0) + 1);
  return rows.filter((row) => {
    const key = keyOf(row);
    const left = copies.get(key);
    if (left) copies.set(key, left - 1);
    return !left;
  });
}

/** What is left of a change when equal rows cancel. */
export function netOf({ removed, added }: Change): Change {
  return { removed: without(removed, added), added: without(added, removed) };
}

export function between(before: readonly Row[], after: readonly Row[]): Change {
  // Most rows are the very same objects on both sides, and those cancel without a look at their values.
  const unmatched = new Set(before);
  if (unmatched.size < before.length) return netOf({ removed: before, added: after });
  const added = after.filter((row) => !unmatched.delete(row));
  return netOf({ removed: [...unmatched], added });
}

export function rowsOf({ removed, added }: Change): Row[] {
  return [...removed, ...added];
}

export function show({ removed, added }: Change): string {
  return [...removed.map((row) => `-${keyOf(row)}`), ...added.map((row) => `+${keyOf(row)}`)].join(" ");
}
