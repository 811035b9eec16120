import { groupBy, runsOf } from "../../../lib/collections.ts";
import { present } from "../../../lib/errors.ts";
import { termsOf } from "../../../lib/expression/limits.ts";
import { holdsVariant } from "../../../lib/table/schema.ts";
import type { Read, TableRows } from "../../../lib/tasks/rows.ts";
import type { Checked, Finding } from "../../../lib/tasks/tasks.ts";
import { tableByKey } from "../by-key.ts";
import { inRead, readCarried } from "../carried.ts";
import { columnList, columnName, perIndex } from "../columns.ts";
import { groupedColumns, rowKey } from "../exact.ts";
import type { Image } from "../read/images.ts";
import { mergeSlices, readMerged } from "../read/merged.ts";
import { numbersAcross } from "../read/numbers.ts";
import { placeSql, splitPlace } from "../read/places.ts";
import { fieldsRead } from "../read/sieve.ts";
import { type Checking, TERMS_PER_QUERY } from "./candidates.ts";

/** Rows that a winner removed or added: in a file, or in a part of its known change. */
export type Side = { readonly winner: number } & (
  | Image
  | { readonly weight: 1 | -1; readonly part: TableRows["parts"][number] }
);

/** A changed row that concerns a transaction, if that must survive the row's winner. */
export interface Match extends Pick<Finding, "change" | "read"> {
  readonly transaction: number;
  readonly side: Side;
  readonly position: number;
}

/** For each transaction, winner and kind of change, the first row that matches. */
export async function findMatches(
  checking: Checking,
  transactions: readonly Checked[],
  given: readonly Side[],
): Promise<Match[]> {
  const { workspace } = checking;
  const sides = [...given.filter((side) => "file" in side), ...given.filter((side) => "part" in side)];
  if (sides.length === 0) return [];
  const changed = await changedRows(checking, transactions, sides);
  const reads = transactions.flatMap((each, transaction) =>
    each.reads.map((read, index) => ({ transaction, index, read })),
  );
  const [first = [], ...later] = runsOf(reads, TERMS_PER_QUERY, ({ read }) => termsOf(read.cover));
  const matches: Match[] = [];
  for (const run of [first, ...later]) {
    const branches = [
      ...(run.length > 0 ? [await readRows(checking, changed, run)] : []),
      ...(run === first ? await ownRows(checking, changed, transactions) : []),
    ];
    if (branches.length === 0) continue;
    const found = await workspace.rows(`
      SELECT _transaction, _change, min(_place), arg_min(_read, _place) FROM (${branches.join(" UNION ALL ")})
      GROUP BY _transaction, _winner, _change`);
    for (const [transaction, change, place, read] of found) {
      const [side, position] = splitPlace(place as bigint);
      matches.push({
        transaction: Number(transaction),
        change: change as Match["change"],
        read: read === null ? undefined : Number(read),
        side: present(sides[side], "a side"),
        position,
      });
    }
  }
  return matches;
}

/**
 * Sums the weights for each winner and each distinct row value, and gives a table of those that do not cancel. Both
 * images are branches of one query, so a failure of either gives no verdict. Files come first among `sides`.
 */
async function changedRows(
  { workspace, layout, budget }: Checking,
  transactions: readonly Checked[],
  sides: readonly Side[],
): Promise<string> {
  const { fields } = layout;
  const images = sides.filter((side) => "file" in side);
  const parts = sides.flatMap((side) => ("part" in side ? side.part : []));
  const branches = [];
  if (images.length > 0) {
    await budget.charge(mergeSlices(images), fields);
    branches.push(
      `SELECT _slice, _position, ${columnList(fields)} FROM ${await readMerged(workspace, layout, images)}`,
    );
  }
  if (parts.length > 0) {
    const from = await readCarried(workspace, layout, { parts }, fields);
    branches.push(`SELECT ${images.length} + _part AS _slice, _position, ${columnList(fields)} FROM ${from}`);
  }
  const tested = fieldsRead(transactions.flatMap(({ reads }) => reads));
  const plain = tested.filter(({ type }) => !holdsVariant(type)).map(columnName);
  const rescaling = new Set<number>();
  for (const [winner, own] of groupBy(images, (image) => image.winner))
    if ((await numbersAcross(workspace, layout, own)) === "amount") rescaling.add(winner);
  const key =
    rescaling.size === 0
      ? rowKey(fields)
      : `CASE WHEN _winner IN (${[...rescaling]}) THEN ${rowKey(fields, "amount")} ELSE ${rowKey(fields)} END`;
  // An own row was read before every winner, and any of those may have changed the scale of its variants' numbers.
  const hasVariants = fields.some(({ type }) => holdsVariant(type));
  const ownKey = hasVariants ? [`${rowKey(fields, "amount")} AS _own_key`] : [];
  const keyed = `
    SELECT ${perIndex("_slice", sides, ({ winner }) => winner)} AS _winner,
      ${perIndex("_slice", sides, ({ weight }) => weight)} AS _weight,
      ${placeSql("_slice", "_position")} AS _at, ${[`${key} AS _key`, ...ownKey, ...tested.map(columnName)].join(", ")}
    FROM (${branches.join(" UNION ALL ")})`;
  return tableByKey(
    workspace,
    keyed,
    (rows) => `
    SELECT _winner, sum(_weight) AS _sum,
      ${[`${hasVariants ? "any_value(_own_key)" : "_key"} AS _own_key`, ...groupedColumns(tested)].join(", ")},
      CASE WHEN sum(_weight) < 0 THEN min(_at) FILTER (_weight < 0) ELSE min(_at) FILTER (_weight > 0) END AS _place
    FROM ${rows} GROUP BY ${["_winner", "_key", ...plain].join(", ")} HAVING sum(_weight) <> 0`,
  );
}

/** A query for the changed rows that a transaction read, or would have read, with the first read that matches. */
async function readRows(
  { workspace }: Checking,
  changed: string,
  reads: readonly { transaction: number; index: number; read: Read }[],
): Promise<string> {
  const byTransaction = groupBy(reads, ({ transaction }) => transaction);
  const firstReads = [];
  for (const own of byTransaction.values()) {
    const branches = [];
    for (const { index, read } of own) branches.push(`WHEN ${await inRead(workspace, read)} THEN ${index}`);
    firstReads.push(`CASE ${branches.join(" ")} END`);
  }
  return `
    SELECT _transaction, _winner, CASE WHEN _sum < 0 THEN 'removed' ELSE 'added' END AS _change, _place, _read FROM (
      SELECT unnest([${[...byTransaction.keys()].join(", ")}]) AS _transaction, unnest([${firstReads.join(", ")}]) AS _read,
        _winner, _sum, _place FROM ${changed})
    WHERE _read IS NOT NULL`;
}

/** A query for the removed rows that a transaction removes too, if any removes some. */
async function ownRows(
  { workspace, layout }: Checking,
  changed: string,
  transactions: readonly Checked[],
): Promise<string[]> {
  const own = transactions.flatMap((each, transaction) =>
    each.ownRows.parts.map((part) => ({ transaction, part })),
  );
  if (own.length === 0) return [];
  const from = await readCarried(workspace, layout, { parts: own.map(({ part }) => part) });
  return [
    `SELECT _transaction, _winner, 'own-row-removed' AS _change, _place, NULL::INTEGER AS _read FROM ${changed} JOIN (
      SELECT ${perIndex("_part", own, ({ transaction }) => transaction)} AS _transaction, ${rowKey(layout.fields, "amount")} AS _own_key FROM ${from}
    ) USING (_own_key) WHERE _sum < 0`,
  ];
}
