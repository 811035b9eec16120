import { stat } from "node:fs/promises";
import { sqlIdentifier, sqlString } from "../../../lib/duckdb/sql.ts";
import { present } from "../../../lib/errors.ts";
import { callForEach } from "../../../lib/storage/parallel.ts";
import type { NewFile } from "../../../lib/table/file.ts";
import type { Partition } from "../../../lib/table/partition.ts";
import { partitionFolder } from "../../../lib/table/partition-text.ts";
import { physicalName } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Workspace } from "../workspace.ts";
import { formatOptions, inExactShape, lineageOf, ROW_GROUP_OPTION } from "./format.ts";
import { PARTITION_COLUMN, splitByOrigin, splitByPartition } from "./partitions.ts";
import type { SourcedRows } from "./sources.ts";
import { returnedStatistics, statisticsPaths, toMap } from "./statistics.ts";
import { storedColumns, storedFields } from "./stored-form.ts";

export interface WriteOptions {
  /** The partition of every row, where that is known. */
  readonly partition?: Partition | undefined;
  /** Or that of the rows of each `_origin`. */
  readonly partitionByOrigin?: ReadonlyMap<string, Partition> | undefined;
  /** Otherwise: where the rows lay before, by their `_source_file`. */
  readonly sourceFiles?: SourcedRows["sourceFiles"];
  /** The query also has `_row_id` and `_row_version`, which the files keep if the table tracks rows. */
  readonly keepsLineage: boolean;
  /** Writes a file even if there are no rows. The partition must be known. */
  readonly keepsEmptyFile?: boolean;
  /** Further options of COPY. */
  readonly copyOptions?: readonly string[];
  /** SQL to sort by. Threads may shuffle the row groups, unless it `isOneFile`. */
  readonly orderBy?: string | undefined;
  /** Rows of one partition are not split by size, since DuckDB keeps their order only then. */
  readonly isOneFile?: boolean;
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
    : options.partitionByOrigin
      ? splitByOrigin(query, options.partitionByOrigin)
      : await splitByPartition(workspace, layout, query, options.sourceFiles);
  const fields = storedFields(layout);
  const lineage = options.keepsLineage ? lineageOf(layout) : [];
  const isSplit = partitions.length > 1;
  const columns = [
    ...storedColumns(layout, fields),
    ...lineage.map(
      (field, index) => `${index ? "_row_version" : "_row_id"} AS ${sqlIdentifier(physicalName(field))}`,
    ),
    ...(isSplit ? [PARTITION_COLUMN] : []),
  ];
  const settings = [
    ...formatOptions(layout, fields, lineage),
    `RETURN_STATS, ${ROW_GROUP_OPTION}`,
    ...(options.isOneFile && !isSplit ? [] : [`FILE_SIZE_BYTES ${layout.targetFileSizeBytes}`]),
    ...(options.copyOptions ?? []),
    // A folder for each partition would double what a small file costs.
    ...(isSplit
      ? [`PARTITION_BY (${PARTITION_COLUMN}), HIVE_FILE_PATTERN false, FILENAME_PATTERN '{uuid}'`]
      : []),
  ];
  const written = await workspace.rows(`
    COPY (SELECT ${columns.join(", ")} FROM ${from} ${options.orderBy ? `ORDER BY ${options.orderBy}` : ""})
    TO ${sqlString(workspace.scratchPath(""))} (${settings.join(", ")})`);

  const paths = statisticsPaths(layout, fields);
  const files = [];
  for (const [copied, rowCount, sizeBytes, , statistics = null, keys] of written) {
    if (!rowCount && !options.keepsEmptyFile) continue;
    const partition = present(partitions[Number(toMap(keys).get(PARTITION_COLUMN) ?? 0)], "a partition");
    const localPath = await inExactShape(workspace, layout, fields, String(copied));
    files.push({
      localPath,
      path: newPath(workspace, layout, partition, ".parquet"),
      sizeBytes: localPath === copied ? Number(sizeBytes) : (await stat(localPath)).size,
      rowCount: Number(rowCount),
      partition,
      columns: returnedStatistics(paths, statistics),
    });
  }
  return callForEach(files, workspace.signal, async ({ localPath, ...file }) => {
    await workspace.store(layout.location, file.path, localPath);
    return file;
  });
}

export function newPath(workspace: Workspace, layout: Layout, partition: Partition, suffix: string): string {
  const name = `part-${workspace.facilities.environment.uuid()}${suffix}`;
  return [layout.dataFolder, partitionFolder(partition), name].filter(Boolean).join("/");
}
