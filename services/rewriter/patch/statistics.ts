import { present } from "../../../lib/errors.ts";
import { FILE, metadataOf, STATISTICS } from "../../../lib/parquet/footer.ts";
import { footerStatistics } from "../../../lib/parquet/statistics.ts";
import type { Struct } from "../../../lib/parquet/thrift.ts";
import type { ColumnStatistics } from "../../../lib/table/file.ts";
import { type ColumnPath, type Field, isFloating, leafOf } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { distinctFields } from "../columns.ts";
import type { Workspace } from "../workspace.ts";
import { aggregatedStatistics, aggregatesOf, statisticsPaths } from "../write/statistics.ts";
import { storedFields } from "../write/stored-form.ts";

/** Writers leave out the bounds of long values, and to find those would decode what a patch spares. */
const MAY_LACK_BOUNDS = ["string", "binary", "fixed", "uuid"];

/**
 * The statistics of a patched file: its footer's, and where that is silent, those of its rows. Engines answer `min`
 * and `max` from them, so the old file's would not do.
 */
export async function statisticsAfter(
  workspace: Workspace,
  layout: Layout,
  footer: Struct,
  rowsOf: (fields: readonly Field[]) => Promise<string>,
): Promise<Map<number, ColumnStatistics>> {
  const metadata = present(metadataOf(footer), "a whole footer");
  const freeOfNaN = new Set<number>();
  const found = footerStatistics(layout, metadata, footer.structs(FILE.rowGroups), (id, chunks) => {
    if (chunks.every((statistics) => statistics?.number(STATISTICS.nanCount) === 0)) freeOfNaN.add(id);
    return freeOfNaN.has(id);
  });
  for (const id of freeOfNaN) found.set(id, { ...found.get(id), nanCount: 0 });
  const isKnown = (path: ColumnPath): boolean => {
    const { id, type } = leafOf(path);
    const { min, max, nullCount } = found.get(id) ?? {};
    if (nullCount === undefined || (isFloating(type) && !freeOfNaN.has(id))) return false;
    return (
      nullCount === metadata.rowCount ||
      MAY_LACK_BOUNDS.includes(type.kind) ||
      (min !== undefined && max !== undefined)
    );
  };
  const paths = statisticsPaths(layout, storedFields(layout)).filter((path) => !isKnown(path));
  if (paths.length === 0) return found;
  const rows = await rowsOf(distinctFields(paths.flatMap((path) => path.slice(0, 1))));
  const [values = []] = await workspace.rows(`SELECT ${paths.flatMap(aggregatesOf).join(", ")} FROM ${rows}`);
  const results = values.values();
  for (const path of paths)
    found.set(
      leafOf(path).id,
      aggregatedStatistics(path, metadata.rowCount, () => results.next().value ?? null),
    );
  return found;
}
