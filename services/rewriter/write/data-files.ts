import type { DuckDBValue } from "@duckdb/node-api";
import { sqlIdentifier, sqlString } from "../../../lib/duckdb/sql.ts";
import { fromDuckDBValue } from "../../../lib/duckdb/values.ts";
import { LakegateError, present } from "../../../lib/errors.ts";
import { column, transformed } from "../../../lib/expression/build.ts";
import { GREGORIAN_SPARK_VERSION, SPARK_VERSION_KEY } from "../../../lib/parquet/calendar.ts";
import { reshape } from "../../../lib/parquet/reshape.ts";
import type { NewFile } from "../../../lib/table/file.ts";
import { type Partition, type PartitionField, withTextsOf } from "../../../lib/table/partition.ts";
import { partitionFolder } from "../../../lib/table/partition-text.ts";
import { findPathById, isFloating, physicalName } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { sqlOf } from "../columns.ts";
import type { Workspace } from "../workspace.ts";
import type { SourcedRows } from "./sources.ts";
import { returnedStatistics, statisticsPaths, toMap } from "./statistics.ts";
import { exactShape, fieldIds, storedColumns, storedFields } from "./stored-form.ts";

/** How many partitions one write may touch. */
const MAX_PARTITIONS = 100_000;
/** Rows wait in memory until their row group is full, in each thread. */
const ROW_GROUP_BYTES = "48MB";
/** A page is reshaped on the main thread, so it must take only a moment. */
const RESHAPED_PAGE_BYTES = 2 ** 20;
const PARTITION_COLUMN = "_lakegate_partition";

export interface WriteOptions {
  /** The partition of every row, where that is known. */
  readonly partition?: Partition | undefined;
  /** Otherwise: where the rows lay before, by their `_source_file`. */
  readonly sourceFiles?: SourcedRows["sourceFiles"];
  /** The query also has `_row_id` and `_row_version`, which the files keep if the table tracks rows. */
  readonly keepsLineage: boolean;
  /** Writes a file even if there are no rows. The partition must be known. */
  readonly keepsEmptyFile?: boolean;
  readonly dictionaryEntries?: number | undefined;
  /** SQL to sort by. */
  readonly orderBy?: string | undefined;
}

/** Writes a query's rows into the table's folder, split by partition and size. No rows, no file. */
export async function writeDataFiles(
  workspace: Workspace,
  layout: Layout,
  query: string,
  options: WriteOptions,
): Promise<NewFile[]> {
  const known = layout.spec.fields.length === 0 ? { spec: layout.spec, values: [] } : options.partition;
  const { from, partitions } = known
    ? { from: query, partitions: [known] }
    : await split(workspace, layout, query, options.sourceFiles);
  const fields = storedFields(layout);
  const lineage =
    options.keepsLineage && layout.lineage ? [layout.lineage.rowId, layout.lineage.rowVersion] : [];
  const isSplit = partitions.length > 1;
  const columns = [
    ...storedColumns(fields),
    ...lineage.map(
      (field, index) => `${index ? "_row_version" : "_row_id"} AS ${sqlIdentifier(physicalName(field))}`,
    ),
    ...(isSplit ? [PARTITION_COLUMN] : []),
  ];
  const withIds = layout.writtenFieldIds === "all" ? [...fields, ...lineage] : fields;
  const shape = exactShape(layout, fields);
  const settings = [
    `FORMAT parquet, RETURN_STATS, COMPRESSION ${layout.compression}, ROW_GROUP_SIZE_BYTES '${ROW_GROUP_BYTES}'`,
    // As Arrow's writer does. DuckDB's own level makes a rewrite a third slower.
    ...(layout.compression === "zstd" ? ["COMPRESSION_LEVEL 1"] : []),
    `FILE_SIZE_BYTES ${layout.targetFileSizeBytes}`,
    // Iceberg's Java reader hashes a long decimal otherwise than DuckDB does, and would skip its rows.
    "WRITE_BLOOM_FILTER false",
    // Without this mark, Spark reads old dates by whichever calendar its session is set to, or refuses them.
    ...(layout.fileRules === "spark"
      ? [`KV_METADATA {'${SPARK_VERSION_KEY}': '${GREGORIAN_SPARK_VERSION}'}`]
      : []),
    ...(shape ? [`DATA_PAGE_SIZE_LIMIT ${RESHAPED_PAGE_BYTES}`] : []),
    ...(options.dictionaryEntries ? [`DICTIONARY_SIZE_LIMIT ${options.dictionaryEntries}`] : []),
    ...(layout.writtenFieldIds === "none" ? [] : [`FIELD_IDS ${fieldIds(withIds, layout.writtenFieldIds)}`]),
    ...(isSplit ? [`PARTITION_BY (${PARTITION_COLUMN})`] : []),
  ];
  const written = await workspace.rows(`
    COPY (SELECT ${columns.join(", ")} FROM ${from} ${options.orderBy ? `ORDER BY ${options.orderBy}` : ""})
    TO ${sqlString(workspace.scratchPath(""))} (${settings.join(", ")})`);

  const paths = statisticsPaths(layout, fields);
  const files: NewFile[] = [];
  for (const [localPath, rowCount, sizeBytes, , statistics = null, keys] of written) {
    if (!rowCount && !options.keepsEmptyFile) continue;
    const partition = present(partitions[Number(toMap(keys).get(PARTITION_COLUMN) ?? 0)], "a partition");
    const path = newPath(workspace, layout, partition, ".parquet");
    const finalPath = shape ? workspace.scratchPath(".parquet") : String(localPath);
    const finalBytes = shape && (await reshape(String(localPath), finalPath, shape, workspace.signal));
    await workspace.store(layout.location, path, finalPath);
    const columnStatistics = returnedStatistics(paths, statistics);
    files.push({
      path,
      sizeBytes: finalBytes ?? Number(sizeBytes),
      rowCount: Number(rowCount),
      partition,
      columns: columnStatistics,
    });
  }
  return files;
}

export function newPath(workspace: Workspace, layout: Layout, partition: Partition, suffix: string): string {
  const name = `part-${workspace.facilities.environment.uuid()}${suffix}`;
  return [layout.dataFolder, partitionFolder(partition), name].filter(Boolean).join("/");
}

/** A row's value in a partition field. */
export function partitionSql(layout: Layout, field: PartitionField): string {
  const source = findPathById(layout.fields, field.sourceId);
  return source ? sqlOf(transformed(field.transform, column(source))) : "NULL::INTEGER";
}

/** Finds the rows' partitions, and numbers each row by its own. */
async function split(
  workspace: Workspace,
  layout: Layout,
  query: string,
  sourceFiles: SourcedRows["sourceFiles"],
): Promise<{ from: string; partitions: Partition[] }> {
  const { spec } = layout;
  const values = spec.fields.map((field) => partitionSql(layout, field));
  const signs = values.filter((_, index) => isFloating(spec.fields[index]?.type ?? { kind: "void" }));
  const keys = [
    ...values,
    ...signs.map((sql) => `(${sql} = 0 AND signbit(${sql}))`),
    ...(sourceFiles ? ["_source_file"] : []),
  ];
  const found = await workspace.table(`
    SELECT row_number() OVER () - 1 AS ${PARTITION_COLUMN}, *
    FROM (SELECT DISTINCT ${keys.map((sql, index) => `${sql} AS k${index}`).join(", ")} FROM ${query})
    LIMIT ${MAX_PARTITIONS + 1}`);
  const rows = await workspace.rows(`FROM ${found} ORDER BY 1`);
  if (rows.length > MAX_PARTITIONS) {
    throw new LakegateError("LIMIT_EXCEEDED", `the rows fall into more than ${MAX_PARTITIONS} partitions`);
  }
  const toPartition = (row: DuckDBValue[]): Partition => {
    const values = spec.fields.map((field, index) => fromDuckDBValue(row[index + 1] ?? null, field.type));
    return withTextsOf({ spec, values }, sourceFiles?.[Number(row.at(-1) ?? -1)] ?? []);
  };
  const on = keys.map((sql, index) => `${sql} IS NOT DISTINCT FROM k${index}`).join(" AND ");
  return {
    from: rows.length > 1 ? `${query} JOIN ${found} ON ${on}` : query,
    partitions: rows.map(toPartition),
  };
}
