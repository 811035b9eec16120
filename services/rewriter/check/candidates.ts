import { runsOf } from "../../../lib/collections.ts";
import { termsOf } from "../../../lib/expression/limits.ts";
import { countOf, difference, intersection, NO_POSITIONS } from "../../../lib/table/positions.ts";
import { findPathById } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { ImagePair } from "../../../lib/tasks/rows.ts";
import { joinRows } from "../../../lib/tasks/rows.ts";
import type { Checked } from "../../../lib/tasks/tasks.ts";
import { readCarried } from "../carried.ts";
import { distinctFields } from "../columns.ts";
import { type Image, imagesOf } from "../read/images.ts";
import { mergeSlices } from "../read/merged.ts";
import { type Sieve, sieveOfReads, sieveOfRows, sift } from "../read/sieve.ts";
import type { Slice } from "../read/slice.ts";
import type { Workspace } from "../workspace.ts";
import type { Budget } from "./budget.ts";

/** DuckDB gives each term a vector of its own in each thread, outside its memory limit. */
export const TERMS_PER_QUERY = 4_000;

/** What the steps of one check share. */
export interface Checking {
  readonly workspace: Workspace;
  readonly layout: Layout;
  readonly budget: Budget;
}

/** The rows that each winner removed from files and added to them. */
export async function winnersImages(
  { workspace, layout, budget }: Checking,
  winners: readonly (readonly ImagePair[])[],
): Promise<Image[][]> {
  // To find the rows that equality deletes hide takes a read of their key columns.
  const sides = winners.flat().flatMap(({ before, after }) => [before ?? [], after ?? []].flat());
  const keyed = sides.filter(({ deletes }) => deletes.some(({ kind }) => kind === "equality"));
  const distinct = new Map(
    keyed.map((file) => [JSON.stringify([file.path, file.deletes.map(({ id }) => id)]), file]),
  );
  for (const file of distinct.values()) {
    const ids = new Set(file.deletes.flatMap((each) => (each.kind === "equality" ? each.fieldIds : [])));
    const fields = [...ids].flatMap((id) => findPathById(layout.fields, id)?.[0] ?? []);
    await budget.charge([{ file, keep: "except", positions: NO_POSITIONS }], distinctFields(fields));
  }
  const all = [];
  for (const changes of winners) {
    const images = [];
    for (const pair of changes) images.push(...(await imagesOf(workspace, layout, pair)));
    all.push(images);
  }
  return all;
}

/**
 * Each winner's images, cut down to the rows that may matter to one of the transactions. That takes one read of each
 * file, in few columns. Equal rows are all kept or all dropped, so what is left sums as the whole would.
 */
export async function candidatesOf(
  checking: Checking,
  transactions: readonly Checked[],
  winners: readonly (readonly Image[])[],
): Promise<Image[][]> {
  const { workspace, layout, budget } = checking;
  const slices = mergeSlices(winners.flat());
  if (slices.length === 0) return winners.map(() => []);
  const sieves = await sievesFor(checking, transactions, slices);
  for (const { fields } of sieves) await budget.charge(slices, fields);
  const passed = await sift(workspace, layout, slices, sieves);
  return winners.map((images) =>
    images.flatMap((image): Image[] => {
      const some = passed.get(image.file.path);
      const positions = some && (image.keep === "only" ? intersection : difference)(some, image.positions);
      return positions && countOf(positions) > 0 ? [{ ...image, keep: "only", positions }] : [];
    }),
  );
}

async function sievesFor(
  { workspace, layout }: Checking,
  transactions: readonly Checked[],
  slices: readonly Slice[],
): Promise<Sieve[]> {
  const reads = transactions.flatMap((each) => each.reads);
  const runs = [...runsOf(reads, TERMS_PER_QUERY, ({ cover }) => termsOf(cover))];
  const sieves = runs.map((run) => sieveOfReads(workspace, run));
  const own = joinRows(transactions.map(({ ownRows }) => ownRows));
  if (own.rowCount === 0) return sieves;
  // Own rows nearly always match what was read, and then need no column of their own.
  const [first] = sieves;
  if (first) {
    const from = await readCarried(workspace, layout, own, first.fields);
    const missed = await workspace.rows(
      `SELECT 1 FROM ${from} WHERE (${await first.sql()}) IS NOT TRUE LIMIT 1`,
    );
    if (missed.length === 0) return sieves;
  }
  return [...sieves, await sieveOfRows(workspace, layout, own, slices)];
}
