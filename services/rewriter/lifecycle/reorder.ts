import { column, transformed } from "../../../lib/expression/build.ts";
import type { NewFile } from "../../../lib/table/file.ts";
import type { SortKey } from "../../../lib/table/ordering.ts";
import { sharedPartition } from "../../../lib/table/partition.ts";
import type { ColumnPath } from "../../../lib/table/schema.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { columnList, pathSql, sqlOf } from "../columns.ts";
import { readLive } from "../read/deletes.ts";
import type { Workspace } from "../workspace.ts";
import { writeDataFiles } from "../write/data-files.ts";
import { originSql, withSources } from "../write/sources.ts";

/** A point on the curve is one signed 64-bit number. */
const CURVE_BITS = 62;
const MAX_BITS_PER_COLUMN = 31;

export async function reorder(workspace: Workspace, input: TaskInput<"reorder">): Promise<NewFile[]> {
  const { layout, files, order } = input;
  const rows = await readLive(workspace, layout, files);
  // Ranking sorts once for each column, so it carries only the keys and each row's address.
  const [keys, keyed] =
    order.kind === "sort"
      ? [order.keys.map(keySql).join(", "), rows]
      : [
          curveSql(order.columns.length),
          `(SELECT _slice, _position, ${ranksSql(order.columns)} FROM ${rows})`,
        ];
  const places = await workspace.table(
    `SELECT _slice, _position, row_number() OVER (ORDER BY ${keys}) - 1 AS _place FROM ${keyed}`,
  );
  const partition = sharedPartition(files, layout.spec);
  const { query, sourceFiles } = withSources(
    `(SELECT *, ${originSql(files)} AS _origin FROM ${rows})`,
    partition ? [] : files,
  );
  const sorted = await workspace.table(`
    SELECT _place, _source_file, _row_id, _row_version, ${columnList(layout.fields)}
    FROM ${query} JOIN ${places} USING (_slice, _position) ORDER BY _place`);
  const rowCount = Number((await workspace.rows(`SELECT count(*) FROM ${sorted}`))[0]?.[0]);

  // A sort order's label promises the order of every row. A curve's promises only narrow bounds.
  const options = {
    partition,
    sourceFiles,
    keepsLineage: true,
    orderBy: "_place",
    isOneFile: order.kind === "sort",
  };
  // Pieces are sized by an estimate. One that comes out a little large should not spill into a tiny file.
  const roomy = { ...layout, targetFileSizeBytes: 2 * layout.targetFileSizeBytes };
  const rowsPerPiece = Math.ceil(rowCount / input.pieces);
  const written: NewFile[] = [];
  for (let start = 0; start < rowCount; start += rowsPerPiece) {
    const piece = `(FROM ${sorted} WHERE _place >= ${start} AND _place < ${start + rowsPerPiece})`;
    written.push(...(await writeDataFiles(workspace, roomy, piece, options)));
  }
  return written;
}

function keySql({ column: path, transform, isDescending, hasNullsFirst }: SortKey): string {
  const value = sqlOf(transformed(transform, column(path)));
  return `${value} ${isDescending ? "DESC" : "ASC"} NULLS ${hasNullsFirst ? "FIRST" : "LAST"}`;
}

function bitsPerColumn(columnCount: number): number {
  return Math.min(Math.floor(CURVE_BITS / columnCount), MAX_BITS_PER_COLUMN);
}

/**
 * Each value's rank, scaled to its column's bits, so that any type and any skew fill the curve evenly.
 * Equal values take the middle of the ranks that they span.
 */
function ranksSql(columns: readonly ColumnPath[]): string {
  const highest = 2 ** bitsPerColumn(columns.length) - 1;
  const ranks = columns.map((path, index) => {
    const over = `OVER (ORDER BY ${pathSql(path)})`;
    return `floor((percent_rank() ${over} + cume_dist() ${over}) / 2 * ${highest})::BIGINT AS _rank${index}`;
  });
  return ranks.join(", ");
}

/** The ranks' bits, interleaved with the first column's foremost. */
function curveSql(columnCount: number): string {
  const terms = [];
  for (let bit = 0; bit < bitsPerColumn(columnCount); bit++) {
    for (let index = 0; index < columnCount; index++) {
      terms.push(`(((_rank${index} >> ${bit}) & 1) << ${(bit + 1) * columnCount - 1 - index})`);
    }
  }
  return terms.join(" | ");
}
