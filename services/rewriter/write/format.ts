import { GREGORIAN_SPARK_VERSION, SPARK_VERSION_KEY } from "../../../lib/parquet/calendar.ts";
import { reshape } from "../../../lib/parquet/reshape.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Workspace } from "../workspace.ts";
import { exactShape, fieldIds } from "./stored-form.ts";

/** A page is reshaped on the main thread, so it must take only a moment. */
const RESHAPED_PAGE_BYTES = 2 ** 20;

/** Rows wait in memory until their row group is full, in each thread. It is also what a later change writes again. */
export const ROW_GROUP_OPTION = "ROW_GROUP_SIZE_BYTES '48MB'";

/** The hidden columns of a file that keeps its rows' lineage. */
export function lineageOf({ lineage }: Layout): Field[] {
  return lineage ? [lineage.rowId, lineage.rowVersion] : [];
}

/** The options of a COPY that writes these columns as the table's files have them. */
export function formatOptions(layout: Layout, fields: readonly Field[], lineage: readonly Field[]): string[] {
  const withIds = layout.writtenFieldIds === "all" ? [...fields, ...lineage] : fields;
  return [
    `FORMAT parquet, COMPRESSION ${layout.compression}`,
    // As Arrow's writer does. DuckDB's own level makes a rewrite a third slower.
    ...(layout.compression === "zstd" ? ["COMPRESSION_LEVEL 1"] : []),
    // Iceberg's Java reader hashes a long decimal otherwise than DuckDB does, and would skip its rows.
    "WRITE_BLOOM_FILTER false",
    // Without this mark, Spark reads old dates by whichever calendar its session is set to, or refuses them.
    ...(layout.fileRules === "spark"
      ? [`KV_METADATA {'${SPARK_VERSION_KEY}': '${GREGORIAN_SPARK_VERSION}'}`]
      : []),
    ...(exactShape(layout, fields) ? [`DATA_PAGE_SIZE_LIMIT ${RESHAPED_PAGE_BYTES}`] : []),
    ...(layout.writtenFieldIds === "none" || withIds.length === 0
      ? []
      : [`FIELD_IDS ${fieldIds(withIds, layout.writtenFieldIds)}`]),
  ];
}

/** A file that such a COPY wrote, or a copy of it with what DuckDB cannot declare. */
export async function inExactShape(
  workspace: Workspace,
  layout: Layout,
  fields: readonly Field[],
  localPath: string,
): Promise<string> {
  const shape = exactShape(layout, fields);
  if (!shape) return localPath;
  const reshaped = workspace.scratchPath(".parquet");
  await reshape(localPath, reshaped, shape, workspace.signal);
  return reshaped;
}
