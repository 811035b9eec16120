import { runsOf, sumBy } from "../../../lib/collections.ts";
import { or } from "../../../lib/expression/build.ts";
import { referencedFields } from "../../../lib/expression/inspect.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import { NO_POSITIONS, type Positions, union } from "../../../lib/table/positions.ts";
import { type Field, holdsVariant, isPrimitive } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Read, TableRows } from "../../../lib/tasks/rows.ts";
import { inKeySet, readCarried } from "../carried.ts";
import { columnList, distinctFields, scanFilters } from "../columns.ts";
import { rowKey } from "../exact.ts";
import type { Workspace } from "../workspace.ts";
import { collectPositions } from "./positions.ts";
import { bytesOfFields, columnSizes } from "./sizes.ts";
import type { Slice } from "./slice.ts";
import { readSlices } from "./slices.ts";

/** A test that reads few columns, and that every wanted row passes. Only the rows that pass are then read whole. */
export interface Sieve {
  readonly fields: readonly Field[];
  /** What every row that passes matches, where an expression can say. */
  readonly cover?: Expression;
  /** A condition. It is made anew for each query, since it may name borrowed files. */
  sql(): Promise<string>;
}

/** The most that one query opens. Its matches wait in memory, and copies of an object store's files on disk. */
const MAX_QUERY_ROWS = 16_000_000;
const MAX_QUERY_BYTES = 2 * 2 ** 30;
/** Columns that take this much room in each row tell millions of rows apart, as a rule. */
const TELLING_BYTES_PER_ROW = 3;

/** The positions of the rows that pass any of the sieves, by path. Each file is in one slice at most. */
export async function sift(
  workspace: Workspace,
  layout: Layout,
  slices: readonly Slice[],
  sieves: readonly Sieve[],
): Promise<Map<string, Positions>> {
  const passed = new Map<string, Positions>();
  const share = ({ file }: Slice): number =>
    Math.max((file.rowCount ?? file.sizeBytes) / MAX_QUERY_ROWS, file.sizeBytes / MAX_QUERY_BYTES);
  for (const [index, run] of [...runsOf(slices, 1, share)].entries()) {
    if (index > 0) workspace.release();
    for (const sieve of sieves) {
      const query = `FROM ${await readSlices(workspace, layout, run, sieve.fields, sieve.cover)} WHERE ${await sieve.sql()}`;
      for (const [path, positions] of await collectPositions(
        workspace,
        query,
        run.map(({ file }) => file),
      ))
        passed.set(path, union(passed.get(path) ?? NO_POSITIONS, positions));
    }
  }
  return passed;
}

/** The slices, each cut down to its rows that passed. */
export function sifted(slices: readonly Slice[], passed: ReadonlyMap<string, Positions>): Slice[] {
  return slices.map(({ file }) => ({ file, keep: "only", positions: passed.get(file.path) ?? NO_POSITIONS }));
}

export function fieldsRead(reads: readonly Read[]): Field[] {
  return distinctFields(
    reads.flatMap((read) => [
      ...referencedFields(read.cover, "target"),
      ...(read.kind === "keys" ? read.keys.flatMap(({ column }) => column.slice(0, 1)) : []),
    ]),
  );
}

/** Lets through every row that one of the reads matches. */
export function sieveOfReads(workspace: Workspace, reads: readonly Read[]): Sieve {
  const sql = async (): Promise<string> => {
    const filters = scanFilters(
      reads.flatMap((read) => (read.kind === "keys" && !read.isListed ? [] : read.cover)),
    );
    for (const read of reads)
      if (read.kind === "keys" && !read.isListed) filters.push(await inKeySet(workspace, read));
    return filters.join(" OR ") || "false";
  };
  return { fields: fieldsRead(reads), cover: or(reads.map(({ cover }) => cover)), sql };
}

/** Lets through every row that equals one of `rows`. The choice of its columns, by `slices`, affects only speed. */
export async function sieveOfRows(
  workspace: Workspace,
  layout: Layout,
  rows: Pick<TableRows, "parts">,
  slices: readonly Slice[],
): Promise<Sieve> {
  const fields = await tellingFields(workspace, layout, slices);
  // A nested value's hash may depend on how it lies in memory; that of its key does not.
  const hash = `hash(${fields.every(({ type }) => isPrimitive(type)) ? columnList(fields) : rowKey(fields, "amount")})`;
  return {
    fields,
    sql: async () => `${hash} IN (SELECT ${hash} FROM ${await readCarried(workspace, layout, rows, fields)})`,
  };
}

/** Few and small columns in which rows differ, judged by how badly they compress in the largest file. */
async function tellingFields(
  workspace: Workspace,
  layout: Layout,
  slices: readonly Slice[],
): Promise<Field[]> {
  const { file } = slices.reduce((largest, each) =>
    each.file.sizeBytes > largest.file.sizeBytes ? each : largest,
  );
  const sizes = await bytesOfFields(
    workspace,
    layout,
    { file, keep: "except", positions: NO_POSITIONS },
    layout.fields,
  );
  const enough =
    TELLING_BYTES_PER_ROW * sumBy((await columnSizes(workspace, layout, file)).rowCounts, Number);
  // A variant takes far longer to hash than its size says, so it serves only where there is nothing else.
  const hasOthers = layout.fields.some(({ type }) => !holdsVariant(type));
  const columns = layout.fields
    .map((field, index) => ({ field, bytes: sizes[index] ?? 0 }))
    .filter(({ field }) => !hasOthers || !holdsVariant(field.type))
    .sort((left, right) => left.bytes - right.bytes);
  const single = columns.find(({ bytes }) => bytes >= enough);
  if (single) return [single.field];
  const [largest = []] = runsOf(columns.reverse(), 2 * enough, ({ bytes }) => bytes);
  return largest.map(({ field }) => field);
}
