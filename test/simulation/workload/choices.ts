import type { Isolation } from "../checker/history.ts";
import { type Column, EVERY_ROW, type Predicate, type Row } from "../checker/rows.ts";
import type { Random } from "../world/random.ts";

// The domains are small, so that transactions meet, and rows that are equal in every column occur.
const IDS = 16;
const PARTITIONS = 3;
const VALUES = 3;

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

/** With different ids. */
export function someRows(random: Random, most = 4): Row[] {
  const ids = new Set(Array.from({ length: random.between(1, most) }, () => random.below(IDS)));
  return [...ids].map((id) => ({
    id,
    p: random.chance(0.8) ? id % PARTITIONS : somePartition(random),
    v: random.chance(0.1) ? null : random.below(VALUES),
  }));
}

export function among(column: Column, values: readonly (number | null)[]): Predicate {
  return { sql: `${column} IN (${values})`, matches: (row) => values.includes(row[column]) };
}

export function somePredicate(random: Random): Predicate {
  const [low, value, partition] = [random.below(IDS), random.below(VALUES), somePartition(random)];
  const high = low + random.below(4);
  const inRange = ({ id }: Row) => id !== null && id >= low && id <= high;
  if (random.chance(0.02)) return EVERY_ROW;
  return random.pick<Predicate>([
    { sql: `id = ${low}`, matches: ({ id }) => id === low },
    among("id", [low, random.below(IDS)]),
    { sql: `id >= ${low} AND id <= ${high}`, matches: inRange },
    { sql: `id BETWEEN ${low} AND ${high} OR v IS NULL`, matches: (row) => inRange(row) || row.v === null },
    { sql: `p = ${partition} AND v = ${value}`, matches: ({ p, v }) => p === partition && v === value },
    {
      sql: `p = ${partition} AND v <> ${value}`,
      matches: ({ p, v }) => p === partition && v !== null && v !== value,
    },
  ]);
}

export interface Edit {
  readonly set: Record<string, string>;
  apply(row: Row): Row;
}

export function someEdit(random: Random): Edit {
  const [value, partition, id] = [random.below(VALUES), somePartition(random), random.below(IDS)];
  const increment: Edit = {
    set: { v: "v + 1" },
    apply: (row) => ({ ...row, v: row.v === null ? null : row.v + 1 }),
  };
  return random.pick<Edit>([
    increment,
    increment,
    { set: { v: String(value) }, apply: (row) => ({ ...row, v: value }) },
    { set: { p: String(partition) }, apply: (row) => ({ ...row, p: partition }) },
    { set: { id: String(id) }, apply: (row) => ({ ...row, id }) },
  ]);
}
