import type { Intent, Isolation } from "../checker/history.ts";
import type { Predicate, Row } from "../checker/rows.ts";
import type { Run } from "../run.ts";
import type { Random } from "../world/random.ts";
import {
  among,
  type Edit,
  ISOLATION_NUMBERS,
  someEdit,
  someIsolation,
  somePartition,
  somePredicate,
  someRows,
} from "./choices.ts";

/** A writing RPC, and what it means. */
export interface Write {
  readonly method: string;
  readonly fields: object;
  readonly intent: Intent;
}

export type WriteMaker = (run: Run, random: Random) => Write;

const counts = (rowsInserted: number, rowsUpdated: number, rowsDeleted: number) => ({
  rowsInserted,
  rowsUpdated,
  rowsDeleted,
});

export function appendOf(run: Run, added: readonly Row[]): Write {
  const effect = () => ({ removed: [], added, counts: counts(added.length, 0, 0) });
  return {
    method: "append",
    fields: { rows: run.table.input(added) },
    intent: { reads: [], isBlind: true, effect },
  };
}

export function deleteOf(where: Predicate): Write {
  const effect = (rows: readonly Row[]) => {
    const removed = rows.filter(where.matches);
    return { removed, added: [], counts: counts(0, 0, removed.length) };
  };
  return { method: "delete", fields: { where: where.sql }, intent: { reads: [where], effect } };
}

function updateOf(where: Predicate, { set, apply }: Edit): Write {
  const effect = (rows: readonly Row[]) => {
    const removed = rows.filter(where.matches);
    return { removed, added: removed.map(apply), counts: counts(0, removed.length, 0) };
  };
  return { method: "update", fields: { where: where.sql, set }, intent: { reads: [where], effect } };
}

const merge: WriteMaker = (run, random) => {
  const source = someRows(random);
  const keys = among(
    "id",
    source.map(({ id }) => id),
  );
  const effect = (rows: readonly Row[]) => {
    const removed = rows.filter(keys.matches);
    const updated = removed.flatMap((row) => source.filter(({ id }) => id === row.id));
    const inserted = source.filter((row) => !updated.includes(row));
    return { removed, added: [...updated, ...inserted], counts: counts(inserted.length, updated.length, 0) };
  };
  return {
    method: "merge",
    fields: { rows: run.table.input(source), on: ["id"] },
    intent: { reads: [keys], effect },
  };
};

const overwrite: WriteMaker = (run, random) => {
  const p = somePartition(random);
  const [where, added] = [among("p", [p]), someRows(random).map((row) => ({ ...row, p }))];
  const effect = (rows: readonly Row[]) => {
    const removed = rows.filter(where.matches);
    return { removed, added, counts: counts(added.length, 0, removed.length) };
  };
  const fields = { rows: run.table.input(added), where: where.sql };
  return { method: "overwrite", fields, intent: { reads: [where], effect } };
};

const append: WriteMaker = (run, random) => appendOf(run, someRows(random));
const remove: WriteMaker = (_run, random) => deleteOf(somePredicate(random));
const update: WriteMaker = (_run, random) => updateOf(somePredicate(random), someEdit(random));

/** A statement that acts on the newest version. */
export const statement: WriteMaker = (run, random) =>
  random.pick([append, append, remove, remove, update, update, update, merge, merge, overwrite])(run, random);

/** The same as a transaction that read `readVersion`. */
export function having(write: Write, readVersion: number, isolation: Isolation): Write {
  return {
    method: write.method,
    fields: { ...write.fields, readVersion: BigInt(readVersion), isolation: ISOLATION_NUMBERS[isolation] },
    intent: { ...write.intent, readVersion, isolation },
  };
}

export const transaction: WriteMaker = (run, random) =>
  having(statement(run, random), run.table.recentVersion(random).number, someIsolation(random));
