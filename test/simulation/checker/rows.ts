// The plain model of a table: a bag of rows. Nothing in this folder imports the product.

export const COLUMNS = ["id", "p", "v"] as const;
export type Column = (typeof COLUMNS)[number];
export type Row = Readonly<Record<Column, number | null>>;

/** Something that a transaction read, as the product takes it and as the checker does. */
export interface Predicate {
  readonly sql: string;
  matches(row: Row): boolean;
}

export const EVERY_ROW: Predicate = { sql: "true", matches: () => true };

export interface Change {
  readonly removed: readonly Row[];
  readonly added: readonly Row[];
}

export const NO_CHANGE: Change = { removed: [], added: [] };

export function keyOf({ id, p, v }: Row): string {
  return `(${id},${p},${v})`;
}

/** `rows` less one copy for each of `others`. */
export function without<Each extends Row>(rows: readonly Each[], others: readonly Row[]): Each[] {
  const copies = new Map<string, number>();
  for (const row of others) copies.set(keyOf(row), (copies.get(keyOf(row)) ?? 0) + 1);
  return rows.filter((row) => {
    const key = keyOf(row);
    const left = copies.get(key) ?? 0;
    copies.set(key, left - 1);
    return left <= 0;
  });
}

/** What is left of a change when equal rows cancel. */
export function netOf({ removed, added }: Change): Change {
  return { removed: without(removed, added), added: without(added, removed) };
}

export function between(before: readonly Row[], after: readonly Row[]): Change {
  return netOf({ removed: before, added: after });
}

export function rowsOf({ removed, added }: Change): Row[] {
  return [...removed, ...added];
}

export function show({ removed, added }: Change): string {
  return [...removed.map((row) => `-${keyOf(row)}`), ...added.map((row) => `+${keyOf(row)}`)].join(" ");
}
