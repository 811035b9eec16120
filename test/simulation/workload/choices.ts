import type { Definition } from "../checker/definition.ts";
import type { Isolation } from "../checker/history.ts";
import { type Column, EVERY_ROW, type Leaf, type Predicate, type Row, valueAt } from "../checker/rows.ts";
import type { Random } from "../world/random.ts";

// The domains are small, so that transactions meet, and rows that are equal in every column occur.
export const IDS = 16;
const PARTITIONS = 3;
const VALUES = 3;
/** Longer than the bounds that either format keeps. */
const LONG_PREFIX = "long-".repeat(8);
/** Some need escaping in a partition's path. */
const TEXTS = ["a", "b c/d%", "é", `${LONG_PREFIX}1`, `${LONG_PREFIX}2`];
/** The table has these under their names only at times. */
const OPTIONAL: readonly Column[] = ["w", "u", "x", "y"];

export const ISOLATION_NUMBERS: Record<Isolation, number> = {
  serializable: 1,
  "write-serializable": 2,
  snapshot: 3,
};

export function someIsolation(random: Random): Isolation {
  return random.pick(["serializable", "serializable", "serializable", "write-serializable", "snapshot"]);
}

export function somePartition(random: Random): number {
  return random.below(PARTITIONS);
}

function optionalOf({ columns }: Definition): Column[] {
  return columns.map(({ name }) => name).filter((name) => OPTIONAL.includes(name));
}

export function someOptional(random: Random, definition: Definition): Column[] {
  return random.some(optionalOf(definition), 0.7);
}

/** With different ids. Most of a row follows from its id. */
export function someRows(random: Random, optional: readonly Column[] = [], most = 4): Row[] {
  const ids = new Set(Array.from({ length: random.between(1, most) }, () => random.below(IDS)));
  return [...ids].map((id) => ({
    id,
    p: random.chance(0.8) ? id % PARTITIONS : somePartition(random),
    s: random.chance(0.95) ? (TEXTS[id % (TEXTS.length + 1)] ?? null) : random.pick(TEXTS),
    n: id % 7 === 0 ? null : { a: id % 5 === 0 ? null : id >> 1, b: ["", null, ...TEXTS][id % 6] },
    v: random.chance(0.1) ? null : random.below(VALUES),
    ...Object.fromEntries(optional.map((name) => [name, id % VALUES])),
  }));
}

/** Rows with different keys, and the table's rows that have those. NULL matches NULL in a read set, but not in a merge. */
export function someKeyedRows(random: Random, optional: readonly Column[], nullsMatch: boolean) {
  const columns = random.pick<Leaf[]>([["id"], ["id"], ["id"], ["id", "s"], ["s"], ["n.a"], ["n.a", "n.b"]]);
  const isSame = (left: Row, right: Row) =>
    columns.every(
      (leaf) => (nullsMatch || valueAt(left, leaf) !== null) && valueAt(left, leaf) === valueAt(right, leaf),
    );
  const rows = someRows(random, optional).filter(
    (row, index, all) => !all.slice(0, index).some((earlier) => isSame(earlier, row)),
  );
  const keys: Predicate = { sql: "", matches: (row) => rows.some((each) => isSame(each, row)) };
  return { rows, columns, keys, isSame };
}

export function among(column: "id" | "p", values: readonly number[]): Predicate {
  return { sql: `${column} IN (${values})`, matches: (row) => values.includes(row[column]) };
}

export function somePredicate(random: Random, definition: Definition): Predicate {
  const [low, value, partition] = [random.below(IDS), random.below(VALUES), somePartition(random)];
  const [high, text, optional] = [
    low + random.below(4),
    random.pick(TEXTS),
    random.pick(optionalOf(definition)),
  ];
  const inRange = ({ id }: Row) => id >= low && id <= high;
  if (random.chance(0.02)) return EVERY_ROW;
  const onNumbers: Predicate[] = [
    { sql: `id = ${low}`, matches: ({ id }) => id === low },
    among("id", [low, random.below(IDS)]),
    { sql: `id >= ${low} AND id <= ${high}`, matches: inRange },
    {
      sql: `id BETWEEN ${low} AND ${high} OR v IS NULL`,
      matches: (row) => inRange(row) || valueAt(row, "v") === null,
    },
    { sql: `p = ${partition} AND v = ${value}`, matches: ({ p, v }) => p === partition && v === value },
    {
      sql: `p = ${partition} AND v <> ${value}`,
      matches: ({ p, v }) => p === partition && (v ?? value) !== value,
    },
    {
      sql: `${optional} = ${value} AND id < ${low}`,
      needs: optional,
      matches: (row) => row[optional] === value && row.id < low,
    },
    {
      sql: `${optional} IS NULL AND id = ${low}`,
      needs: optional,
      matches: (row) => (row[optional] ?? null) === null && row.id === low,
    },
  ];
  const onOthers: Predicate[] = [
    { sql: `s = '${text}'`, matches: ({ s }) => s === text },
    {
      sql: `s > '${text}' AND p = ${partition}`,
      matches: ({ s, p }) => (s ?? text) > text && p === partition,
    },
    {
      sql: `s LIKE '${LONG_PREFIX}%' AND v = ${value}`,
      matches: ({ s, v }) => s?.startsWith(LONG_PREFIX) === true && v === value,
    },
    { sql: "s IS NULL", matches: (row) => valueAt(row, "s") === null },
    { sql: `n.a = ${low >> 1}`, matches: ({ n }) => n?.a === low >> 1 },
    {
      sql: `n.b IN ('', '${text}') AND v = ${value}`,
      matches: ({ n, v }) => (n?.b === "" || n?.b === text) && v === value,
    },
    {
      sql: `n.a IS NULL AND p = ${partition}`,
      matches: (row) => valueAt(row, "n.a") === null && row.p === partition,
    },
    { sql: "n IS NULL", matches: ({ n }) => !n },
  ];
  return random.pick(random.chance(0.7) ? onNumbers : onOthers);
}

export interface Edit {
  readonly set: Record<string, string>;
  /** As in a predicate. */
  readonly needs?: Column;
  apply(row: Row): Row;
}

export function someEdit(random: Random, definition: Definition): Edit {
  const [value, partition, id] = [random.below(VALUES), somePartition(random), random.below(IDS)];
  const [text, optional] = [random.pick(TEXTS), optionalOf(definition).at(-1) as Column];
  const increment: Edit = {
    set: { v: "v + 1" },
    apply: (row) => ({ ...row, v: typeof row.v === "number" ? row.v + 1 : null }),
  };
  const newest: Edit = {
    set: { [optional]: String(id) },
    needs: optional,
    apply: (row) => ({ ...row, [optional]: id }),
  };
  return random.pick<Edit>([
    increment,
    increment,
    increment,
    newest,
    newest,
    { set: { v: String(value) }, apply: (row) => ({ ...row, v: value }) },
    { set: { p: String(partition) }, apply: (row) => ({ ...row, p: partition }) },
    { set: { id: String(id) }, apply: (row) => ({ ...row, id }) },
    { set: { s: `'${text}'` }, apply: (row) => ({ ...row, s: text }) },
    { set: { "n.a": String(value) }, apply: (row) => ({ ...row, n: { a: value, b: row.n?.b ?? null } }) },
  ]);
}
