import { sumBy } from "../../../lib/collections.ts";
import { referencedFields } from "../../../lib/expression/inspect.ts";
import { mayMatch } from "../../../lib/expression/prune.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import { assemble } from "../../../lib/parquet/assemble.ts";
import {
  bytesIn,
  type Column,
  type Contents,
  chunksOf,
  countsIn,
  type RowGroup,
} from "../../../lib/parquet/contents.ts";
import { metadataOf } from "../../../lib/parquet/footer.ts";
import { byName, lookupFor } from "../../../lib/parquet/lookup.ts";
import { footerStatistics } from "../../../lib/parquet/statistics.ts";
import { asDataFile } from "../../../lib/table/file.ts";
import { toArray } from "../../../lib/table/positions.ts";
import { columnPaths, type Field, leafOf } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { RowRange } from "../../../lib/transcode/source.ts";
import type { Workspace } from "../workspace.ts";
import { lineageOf } from "../write/format.ts";
import { contentsOf } from "./contents.ts";
import type { Slice } from "./slice.ts";

// An excerpt is a whole Parquet file of some columns and row groups of a file in an object store. Unlike a sparse
// copy, it has no hole that a query could run into.

/** A smaller file takes no longer to fetch than its footer and a chunk do. */
const MIN_FILE_BYTES = 256 * 1024;
/** Past this share of a file, all of it is fetched, which serves the next task too. */
const MAX_SHARE = 3 / 4;

export interface Wanted {
  readonly fields: readonly Field[];
  /** The rows that fail this may be left out. */
  readonly where: Expression | undefined;
  readonly mayLackGroups: boolean;
}

export interface Excerpt {
  /** Undefined if no row group has a wanted row. */
  readonly path: string | undefined;
  /** The row groups that it has, unless those are all. */
  readonly groups: readonly RowRange[] | undefined;
}

/** Undefined where it is better to open the file itself. */
export async function excerptOf(
  workspace: Workspace,
  layout: Layout,
  slice: Slice,
  wanted: Wanted,
): Promise<Excerpt | undefined> {
  const { file } = slice;
  if (file.sizeBytes < MIN_FILE_BYTES || !(await workspace.isDistant(layout.location, file.path)))
    return undefined;
  const contents = await contentsOf(workspace, layout, file);
  if (!contents) return undefined;
  const needed = groupsOf(layout, contents, slice, wanted.where);
  if (needed.length === 0) return { path: undefined, groups: needed };
  const groups = wanted.mayLackGroups ? needed : contents.groups;
  const columns = columnsOf(layout, contents, wanted.fields);
  const bytes = sumBy(columns, (column) => bytesIn(groups, column));
  if (bytes > MAX_SHARE * file.sizeBytes || lookupFor(layout, { columns }) !== lookupFor(layout, contents))
    return undefined;
  const donor = { sizeBytes: file.sizeBytes, read: async () => undefined };
  const { pieces } = await assemble({
    model: contents.footer,
    columns: columns.map(({ node }) => node),
    groups: groups.map((group) => ({
      rowCount: group.rowCount,
      chunks: columns.flatMap((column) => chunksOf(group, column)).map((chunk) => ({ donor, chunk })),
    })),
    keepsIndexes: false,
  });
  return {
    path: await workspace.openPieces(layout.location, file.path, pieces),
    groups: groups.length < contents.groups.length ? groups : undefined,
  };
}

/** SQL for a row's position in the file that its excerpt is from. */
export function positionSql(groups: Excerpt["groups"]): string {
  if (!groups) return "file_row_number";
  let end = 0;
  const branches = groups.map(({ start, rowCount }) => {
    end += rowCount;
    return `WHEN file_row_number < ${end} THEN ${start + rowCount - end}`;
  });
  return `(file_row_number + CASE ${branches.join(" ")} END)`;
}

/** In the file's order. A file needs a column, even if only its positions are wanted. */
function columnsOf(layout: Layout, contents: Contents, fields: readonly Field[]): Column[] {
  const { columns, groups } = contents;
  const lookup = lookupFor(layout, contents);
  const found = new Set([
    ...fields.map((field) => lookup(columns, field)),
    ...lineageOf(layout).map((field) => byName(columns, field)),
  ]);
  const wanted = columns.filter((column) => found.has(column));
  if (wanted.length > 0) return wanted;
  return columns.toSorted((left, right) => bytesIn(groups, left) - bytesIn(groups, right)).slice(0, 1);
}

function groupsOf(
  layout: Layout,
  contents: Contents,
  slice: Slice,
  where: Expression | undefined,
): RowGroup[] {
  const { file, keep, positions, span } = slice;
  const counts = keep === "only" ? countsIn(contents.groups, toArray(positions)) : undefined;
  const groups = contents.groups.filter(
    ({ start, rowCount }, at) =>
      counts?.[at] !== 0 && (!span || (start < span.to && start + rowCount > span.from)),
  );
  const metadata = metadataOf(contents.footer);
  if (!where || !metadata) return groups;
  const fields = referencedFields(where, "target");
  const tested = {
    ...layout,
    fields,
    statisticsFieldIds: columnPaths(fields).map((path) => leafOf(path).id),
  };
  return groups.filter(({ struct, rowCount }) => {
    const columns = footerStatistics(tested, metadata, [struct], () => false);
    return mayMatch(where, asDataFile({ ...file, rowCount, columns }), "statistics");
  });
}
