import { check } from "../../../lib/codecs/damage.js";
import { countLeading, sumBy } from "../../../lib/collections.ts";
import { LakegateError } from "../../../lib/errors.ts";
import { referencedFields } from "../../../lib/expression/inspect.ts";
import { mayMatch } from "../../../lib/expression/prune.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import { asDataFile, type FileReference, isParquet } from "../../../lib/table/file.ts";
import { identityValue } from "../../../lib/table/partition.ts";
import { MAX_POSITION, toArray } from "../../../lib/table/positions.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { bind } from "../../../lib/transcode/bind.ts";
import { NotedSelection } from "../../../lib/transcode/selection.ts";
import type { Selection, Source } from "../../../lib/transcode/source.ts";
import type { SourceColumn } from "../../../lib/transcode/source-column.ts";
import { ALL_ROWS, transcode, withSource } from "../../../lib/transcode/transcode.ts";
import type { Workspace } from "../workspace.ts";
import type { Excerpt, Wanted } from "./excerpts.ts";
import type { Slice } from "./slice.ts";

// DuckDB reads neither ORC nor Avro. The wanted columns and rows of such a file become a scratch Parquet file, which is
// then read like an excerpt of any other.

type Stored = Pick<FileReference, "path" | "encoding"> & Partial<Pick<FileReference, "rowCount">>;

export async function transcodedExcerpt(
  workspace: Workspace,
  layout: Layout,
  slice: Slice,
  { fields, where, mayLackGroups }: Wanted,
): Promise<Excerpt> {
  const { file, keep, span } = slice;
  if (!mayLackGroups || (keep === "except" && !span && !where))
    return { path: await openAsParquet(workspace, layout, file, fields), groups: undefined };
  return withOpen(workspace, layout, file, async (source) => {
    const columns = bind(source, layout, fields);
    const selection = new NotedSelection(selectionOf(slice, columns, where));
    const path = workspace.borrowedPath(file.path);
    const rowCount = await copy(workspace, file, source, columns, selection, path);
    const { ranges } = selection;
    const taken = sumBy(ranges, (range) => range.rowCount);
    return { path: taken > 0 ? path : undefined, groups: taken < rowCount ? ranges : undefined };
  });
}

/** A local file with every row, and at least `fields`. A task makes each once, since deletes apply to many files. */
export function openAsParquet(
  workspace: Workspace,
  layout: Layout,
  file: Stored,
  fields: readonly Field[],
): Promise<string> {
  if (isParquet(file)) return workspace.open(layout.location, file.path);
  const key = JSON.stringify([layout.location, file.path, fields], (_, value) =>
    typeof value === "bigint" ? String(value) : value,
  );
  return workspace.once(key, () =>
    withOpen(workspace, layout, file, async (source) => {
      const path = workspace.borrowedPath(file.path);
      await copy(workspace, file, source, bind(source, layout, fields), ALL_ROWS, path);
      return path;
    }),
  );
}

export async function withOpen<Result>(
  workspace: Workspace,
  layout: Layout,
  { path, encoding }: Stored,
  use: (source: Source) => Result | Promise<Result>,
): Promise<Result> {
  const localPath = await workspace.open(layout.location, path);
  // To decode several at once on one thread would only add up their memory.
  return workspace.inTurn(() => withSource(localPath, encoding as Source["encoding"], use));
}

async function copy(
  { signal }: Workspace,
  file: Stored,
  source: Source,
  columns: ReturnType<typeof bind>,
  selection: Selection,
  path: string,
): Promise<number> {
  const checkCount = (rowCount: number): void => {
    // An Avro file that is cut after a block is whole but for this.
    check(
      rowCount === (file.rowCount ?? rowCount),
      `it has ${rowCount} rows, where the table says ${file.rowCount}`,
    );
    if (rowCount > MAX_POSITION)
      throw new LakegateError("LIMIT_EXCEEDED", `${file.path} has over ${MAX_POSITION} rows`);
  };
  if (source.rowCount !== undefined) checkCount(source.rowCount);
  const rowCount = await transcode(source, [...columns.values()], selection, path, signal);
  checkCount(rowCount);
  return rowCount;
}

function selectionOf(
  slice: Slice,
  columns: ReturnType<typeof bind>,
  where: Expression | undefined,
): Selection {
  const { file, keep, span } = slice;
  const positions = keep === "only" ? toArray(slice.positions) : undefined;
  const referenced = new Set(where ? referencedFields(where, "target").map(({ id }) => id) : []);
  // A partition's value may stand in for the column, and bounds are in the units of the stored type.
  const tested = [...columns].filter(
    (pair): pair is [Field, SourceColumn] =>
      !!pair[0] &&
      referenced.has(pair[0].id) &&
      identityValue(file.partition, pair[0].id) === undefined &&
      (pair[1].type.kind === pair[0].type.kind ||
        pair[0].type.kind === "int" ||
        pair[0].type.kind === "long"),
  );
  return {
    takesAll: !positions && !span && tested.length === 0,
    tested: tested.map(([, column]) => column),
    takes({ start, rowCount }, statistics) {
      const end = start + rowCount;
      if (span && (start >= span.to || end <= span.from)) return false;
      if (positions && (positions[countLeading(positions, (each) => each < start)] ?? end) >= end)
        return false;
      if (!where || statistics.length === 0) return true;
      const known = tested.flatMap(([{ id }], at) => (statistics[at] ? [[id, statistics[at]] as const] : []));
      return mayMatch(where, asDataFile({ ...file, rowCount, columns: new Map(known) }), "statistics");
    },
  };
}
