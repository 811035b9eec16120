import { type Definition, has, keyed, named, withColumn } from "../checker/definition.ts";
import type { Intent, Isolation, Version } from "../checker/history.ts";
import type { Column, Predicate, Row } from "../checker/rows.ts";
import type { Run } from "../run.ts";
import type { Random } from "../world/random.ts";
import {
  among,
  type Edit,
  ISOLATION_NUMBERS,
  someEdit,
  someIsolation,
  someKeyedRows,
  someOptional,
  somePartition,
  somePredicate,
  someRows,
} from "./choices.ts";

/** A writing RPC, and what it means. */
export interface Write {
  readonly method: string;
  readonly fields: object;
  readonly intent: Intent;
  /** What it means for a second table. */
  readonly partner?: { readonly run: Run; readonly intent: Intent };
}

export type WriteMaker = (run: Run, random: Random) => Write;
type StatementMaker = (run: Run, random: Random, seen: Definition) => Write;
type NamedEffect = (rows: readonly Row[]) => ReturnType<Intent["effect"]>;

const counts = (rowsInserted: number, rowsUpdated: number, rowsDeleted: number) => ({
  rowsInserted,
  rowsUpdated,
  rowsDeleted,
});

/** For an effect on the rows as a caller sees them, whose names may mean other columns by the time it happens. */
export function byName(effect: NamedEffect): Intent["effect"] {
  return (rows, definition) => {
    const { removed, added, counts } = effect(rows.map((row) => named(row, definition)));
    const back = (row: Row) => keyed(row, definition);
    return { removed: removed.map(back), added: added.map(back), counts };
  };
}

function intentOf(reads: Predicate[], columns: readonly (string | undefined)[], effect: NamedEffect): Intent {
  const needed = [...reads.map(({ needs }) => needs), ...columns] as (Column | undefined)[];
  const fits = (definition: Definition) => needed.every((name) => !name || has(definition, name));
  return { reads, isFree: true, isBlind: reads.length === 0, fits, effect: byName(effect) };
}

export function appendOf(run: Run, added: readonly Row[], columns = Object.keys(added[0])): Write {
  const effect = () => ({ removed: [], added, counts: counts(added.length, 0, 0) });
  return {
    method: "append",
    fields: { rows: run.table.input(added) },
    intent: intentOf([], columns, effect),
  };
}

export function deleteOf(where: Predicate): Write {
  const effect = (rows: readonly Row[]) => {
    const removed = rows.filter(where.matches);
    return { removed, added: [], counts: counts(0, 0, removed.length) };
  };
  return { method: "delete", fields: { where: where.sql }, intent: intentOf([where], [], effect) };
}

function updateOf(where: Predicate, { set, needs, apply }: Edit): Write {
  const effect = (rows: readonly Row[]) => {
    const removed = rows.filter(where.matches);
    return { removed, added: removed.map(apply), counts: counts(0, removed.length, 0) };
  };
  return { method: "update", fields: { where: where.sql, set }, intent: intentOf([where], [needs], effect) };
}

/** An upsert, which keeps the columns that its rows lack. */
function mergeOf(run: Run, random: Random, optional: readonly Column[], needed = optional): Write {
  const { rows: source, columns, keys, isSame } = someKeyedRows(random, optional, false);
  const effect = (rows: readonly Row[]) => {
    const removed = rows.filter(keys.matches);
    const updated = removed.map((row) => ({ ...row, ...source.find((each) => isSame(each, row)) }));
    const inserted = source.filter((each) => !removed.some((row) => isSame(each, row)));
    return { removed, added: [...updated, ...inserted], counts: counts(inserted.length, updated.length, 0) };
  };
  const fields = { rows: run.table.input(source), on: columns };
  return { method: "merge", fields, intent: intentOf([keys], needed, effect) };
}

const overwrite: StatementMaker = (run, random, seen) => {
  const [p, optional] = [somePartition(random), someOptional(random, seen)];
  const [where, added] = [among("p", [p]), someRows(random, optional).map((row) => ({ ...row, p }))];
  const effect = (rows: readonly Row[]) => {
    const removed = rows.filter(where.matches);
    return { removed, added, counts: counts(added.length, 0, removed.length) };
  };
  const fields = { rows: run.table.input(added), where: where.sql };
  return { method: "overwrite", fields, intent: intentOf([where], optional, effect) };
};

const append: StatementMaker = (run, random, seen) =>
  appendOf(run, someRows(random, someOptional(random, seen)));
const merge: StatementMaker = (run, random, seen) => mergeOf(run, random, someOptional(random, seen));
const remove: StatementMaker = (_run, random, seen) => deleteOf(somePredicate(random, seen));
const update: StatementMaker = (_run, random, seen) =>
  updateOf(somePredicate(random, seen), someEdit(random, seen));

export const STATEMENTS = [append, append, remove, remove, update, update, update, merge, merge, overwrite];

/** A statement that acts on the newest version. */
export const statement: WriteMaker = (run, random) =>
  random.pick(STATEMENTS)(run, random, run.table.observer.newest.definition);

/** An append or a merge whose rows bring a column, which the table may have by then. */
export const evolvingStatement: WriteMaker = (run, random) => {
  const column = random.pick(["x", "y"] as const);
  const { method, fields, intent } = random.chance(0.5)
    ? appendOf(run, someRows(random, [column]), [])
    : mergeOf(run, random, [column], []);
  const redefine = (definition: Definition) => withColumn(definition, column);
  return { method, fields: { ...fields, evolveSchema: true }, intent: { ...intent, redefine } };
};

/** The same as a transaction that read `read`. */
export function having({ method, fields, intent }: Write, read: Version, isolation: Isolation): Write {
  const reads = intent.reads.map(({ sql, matches }) => ({
    sql,
    matches: (row: Row) => matches(named(row, read.definition)),
  }));
  return {
    method,
    fields: { ...fields, readVersion: BigInt(read.number), isolation: ISOLATION_NUMBERS[isolation] },
    intent: { ...intent, reads, read, isolation, isFree: false },
  };
}

export const transaction: WriteMaker = (run, random) => {
  const read = run.table.recentVersion(random);
  return having(random.pick(STATEMENTS)(run, random, read.definition), read, someIsolation(random));
};
