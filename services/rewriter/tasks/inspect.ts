import { stat } from "node:fs/promises";
import type { DuckDBValue } from "@duckdb/node-api";
import { fromDuckDBValue } from "../../../lib/duckdb/values.ts";
import { LakegateError, present } from "../../../lib/errors.ts";
import { assertFitsTable, type Hazard } from "../../../lib/parquet/fit.ts";
import { lookupFor } from "../../../lib/parquet/lookup.ts";
import { isParquet, type NewFile } from "../../../lib/table/file.ts";
import type { PartitionField } from "../../../lib/table/partition.ts";
import { folderValue, requestedValues } from "../../../lib/table/partition-text.ts";
import { NO_POSITIONS } from "../../../lib/table/positions.ts";
import { findPathById, holdsVariant, leafOf } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { isEmptyValue, type Value, valueKey } from "../../../lib/table/value.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { assertSourceFits } from "../../../lib/transcode/fit.ts";
import { encodingOf } from "../../../lib/transcode/transcode.ts";
import { variantCall } from "../../../lib/variant/sql.ts";
import { columnName, mapVariants } from "../columns.ts";
import { footerKey } from "../read/contents.ts";
import { footerOf, readMetadata } from "../read/footer.ts";
import { guardHazards } from "../read/hazards.ts";
import { readSlices } from "../read/slices.ts";
import { withOpen } from "../read/transcoded.ts";
import type { Workspace } from "../workspace.ts";
import { guard } from "../write/checks.ts";
import { partitionSql } from "../write/partitions.ts";
import { aggregatedStatistics, aggregatesOf, rangeOf, statisticsPaths } from "../write/statistics.ts";
import { storedFields } from "../write/stored-form.ts";

type Next = () => DuckDBValue;

/** One pass over the rows gives exact statistics, where a footer's may be missing or silent about NaN. */
export async function inspect(workspace: Workspace, input: TaskInput<"inspect">): Promise<NewFile> {
  const { layout, path } = input;
  const localPath = await workspace.open(layout.location, path, "BAD_FILE");
  const sizeBytes = (await stat(localPath)).size;
  const encoding = await encodingOf(localPath);
  const { hazards, footer } = await checkSchema(workspace, layout, { path, sizeBytes, encoding }, localPath);

  const requested = requestedValues(layout, input.partitionValues);
  const absent = layout.spec.fields.filter((field) => !holdsSourceOf(layout, footer, field));
  const outside = absent.map((field) =>
    outsideValue(layout, field, path, requested[layout.spec.fields.indexOf(field)]),
  );
  const partition = { spec: { id: layout.spec.id, fields: absent }, values: outside };
  const file = { path, sizeBytes, encoding, rowCount: undefined, partition, deletes: [] };
  const rows = await readSlices(workspace, layout, [{ file, keep: "except", positions: NO_POSITIONS }]);

  const paths = statisticsPaths(layout, storedFields(layout));
  // One that cannot be read would fail every scan of the table.
  const variants = layout.fields
    .filter(({ type }) => holdsVariant(type))
    .map((field) => mapVariants(columnName(field), field.type, (sql) => variantCall("checked", sql, {})));
  const aggregates = [
    `count(${guard(layout, input.checks, guardHazards(layout.fields, hazards, path, "1"))})`,
    ...layout.spec.fields.flatMap((field) => rangeOf(partitionSql(layout, field))),
    ...paths.flatMap(aggregatesOf),
    ...variants.map((sql) => `count(${sql})`),
  ];
  const results = present(
    (await workspace.rows(`SELECT ${aggregates.join(", ")} FROM ${rows}`))[0],
    "a row",
  ).values();
  const next: Next = () => results.next().value ?? null;
  const rowCount = Number(next());
  const values = layout.spec.fields.map((field, index) =>
    constantValue(input, field, rowCount, requested[index], next),
  );
  const columns = new Map(paths.map((each) => [leafOf(each).id, aggregatedStatistics(each, rowCount, next)]));
  return {
    path,
    sizeBytes,
    rowCount,
    partition: { spec: layout.spec, values },
    columns,
    ...(encoding && { encoding }),
  };
}

/** A file's own columns. */
type Columns = Parameters<typeof lookupFor>[1];

async function checkSchema(
  workspace: Workspace,
  layout: Layout,
  file: Pick<NewFile, "path" | "sizeBytes" | "encoding">,
  localPath: string,
): Promise<{ hazards: [number, Hazard][]; footer: Columns }> {
  if (!isParquet(file)) {
    if (layout.fileRules !== "iceberg")
      throw new LakegateError("BAD_FILE", `${file.path} is ORC or Avro, and this table holds only Parquet`);
    return withOpen(workspace, layout, file, (source) => ({
      hazards: assertSourceFits(layout, source, file.path),
      footer: source,
    }));
  }
  const metadata = await readMetadata(localPath);
  const hazards = assertFitsTable(layout, metadata, file.path);
  const footer = await footerOf(workspace, localPath, metadata, layout.fileRules);
  workspace.facilities.caches.footerByFile.set(footerKey(layout, file), footer);
  return { hazards, footer };
}

function holdsSourceOf(layout: Layout, footer: Columns, field: PartitionField): boolean {
  const [top] = findPathById(layout.fields, field.sourceId) ?? [];
  // Only an identity partition can stand in for a column. Any other is derived from what the rows read as.
  return field.transform.kind !== "identity" || (!!top && !!lookupFor(layout, footer)(footer.columns, top));
}

function outsideValue(
  layout: Layout,
  field: PartitionField,
  path: string,
  requested: Value | undefined,
): Value {
  const value = requested === undefined ? folderValue(layout, field, path) : requested;
  if (value !== undefined) return value;
  throw new LakegateError(
    "SCHEMA_MISMATCH",
    `${path} has no value for the partition ${field.name}: not in the request, a column or a folder`,
  );
}

function constantValue(
  { layout, path }: TaskInput<"inspect">,
  field: PartitionField,
  rowCount: number,
  requested: Value | undefined,
  next: Next,
): Value {
  const [min, max, count] = [
    fromDuckDBValue(next(), field.type),
    fromDuckDBValue(next(), field.type),
    Number(next()),
  ];
  if (rowCount === 0) return requested ?? null;
  if (valueKey(min) !== valueKey(max) || (count !== 0 && count !== rowCount)) {
    throw new LakegateError("BAD_FILE", `${path} holds rows of several ${field.name} partitions`);
  }
  const value = isEmptyValue(min) && layout.emptyPartitionIsNull ? null : min;
  if (requested !== undefined && valueKey(requested) !== valueKey(value)) {
    throw new LakegateError(
      "BAD_FILE",
      `the rows of ${path} are not in the ${field.name} partition that the request gives`,
    );
  }
  return value;
}
