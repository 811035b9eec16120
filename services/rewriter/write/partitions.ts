import type { DuckDBValue } from "@duckdb/node-api";
import { groupBy } from "../../../lib/collections.ts";
import { sqlIntegers } from "../../../lib/duckdb/sql.ts";
import { sqlUnnest } from "../../../lib/duckdb/types.ts";
import { fromDuckDBValue } from "../../../lib/duckdb/values.ts";
import { LakegateError, present } from "../../../lib/errors.ts";
import { column, transformed } from "../../../lib/expression/build.ts";
import { STRING } from "../../../lib/expression/types.ts";
import { mixingKey, type Partition, type PartitionField, withTextsOf } from "../../../lib/table/partition.ts";
import { findPathById, isFloating } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { sqlOf } from "../columns.ts";
import type { Workspace } from "../workspace.ts";
import type { SourcedRows } from "./sources.ts";

/** How many partitions one write may touch. */
const MAX_PARTITIONS = 100_000;
export const PARTITION_COLUMN = "_lakegate_partition";

/** A row's value in a partition field. */
export function partitionSql(layout: Layout, field: PartitionField): string {
  const source = findPathById(layout.fields, field.sourceId);
  return source ? sqlOf(transformed(field.transform, column(source))) : "NULL::INTEGER";
}

/** Finds the rows' partitions, and numbers each row by its own. */
export async function splitByPartition(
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

/** The same without a look at the rows, where their `_origin` tells. */
export function splitByOrigin(
  query: string,
  byOrigin: ReadonlyMap<string, Partition>,
): { from: string; partitions: Partition[] } {
  const groups = [...groupBy(byOrigin, ([, partition]) => mixingKey(partition)).values()];
  const origins = groups.flatMap((group) => group.map(([origin]) => origin));
  const numbers = groups.flatMap((group, index) => group.map(() => index));
  const table = `SELECT ${sqlUnnest(origins, STRING)} AS _origin, ${sqlIntegers(numbers)} AS ${PARTITION_COLUMN}`;
  return {
    from: `${query} JOIN (${table}) USING (_origin)`,
    partitions: groups.map((group) => present(group[0], "a file")[1]),
  };
}

/** Whether each row of a rewrite stays in the partition of the file that it lay in, as far as the input shows. */
export function keepsPartitions({ layout, files, rows, origins }: TaskInput<"rewrite">): boolean {
  const paths = new Set(files.map(({ file }) => file.path));
  const sourceIds = layout.spec.fields.map(({ sourceId }) => findPathById(layout.fields, sourceId)?.[0]?.id);
  return (
    files.every(({ file }) => file.partition.spec.id === layout.spec.id) &&
    origins.every((origin) => origin !== null && paths.has(origin)) &&
    (origins.length === 0 ||
      rows.parts.every(({ changedIds }) => changedIds?.every((id) => !sourceIds.includes(id))))
  );
}
