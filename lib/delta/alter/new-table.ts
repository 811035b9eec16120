import type { Environment } from "../../environment.ts";
import { LakegateError, unsupported } from "../../errors.ts";
import type { TableDefinition } from "../../table/format.ts";
import { formatTransform } from "../../table/partition.ts";
import { columnPaths, type Field, findPathById, isPrimitive, leafOf, pathName } from "../../table/schema.ts";
import { ENGINE } from "../commit/commit-info.ts";
import type { Action } from "../log/actions.ts";
import {
  isTrue,
  type Properties,
  parseColumnList,
  ROW_ID_COLUMN,
  ROW_VERSION_COLUMN,
} from "../protocol/properties.ts";
import { protocolFor } from "../protocol/protocol.ts";
import { withStoredTypes } from "../schema/char-types.ts";
import { isWithin } from "../statistics/columns.ts";
import { checkProperties } from "./new-properties.ts";
import { encodeSchema, schemaFeatures } from "./new-schema.ts";

/** What every engine gives a plain table. */
const LEAST_WRITER_VERSION = 2;
const CHANGE_FEED_COLUMNS = ["_change_type", "_commit_version", "_commit_timestamp"];

/** The actions of version 0. Throws if Delta, or Lakegate, cannot have such a table. */
export function newTableActions(definition: TableDefinition, environment: Environment): Action[] {
  const { fields } = definition;
  const { properties, features } = checkProperties(definition.properties);
  const { "delta.minReaderVersion": reader, "delta.minWriterVersion": writer, ...configuration } = properties;
  const isMapped = (properties["delta.columnMapping.mode"] ?? "none") !== "none";
  const { schemaString, maxColumnId } = encodeSchema(fields, isMapped, environment);
  const partitionColumns = partitionColumnsOf(definition);
  checkColumnNames(fields, properties);

  for (const feature of schemaFeatures(fields)) features.add(feature);
  if (isMapped) configuration["delta.columnMapping.maxColumnId"] = String(maxColumnId);
  if (features.has("rowTracking")) {
    configuration[ROW_ID_COLUMN] = `_row-id-col-${environment.uuid()}`;
    configuration[ROW_VERSION_COLUMN] = `_row-commit-version-col-${environment.uuid()}`;
  }

  const nowMs = environment.now();
  const commitInfo = {
    inCommitTimestamp: isTrue(properties["delta.enableInCommitTimestamps"]) ? nowMs : undefined,
    timestamp: nowMs,
    txnId: environment.uuid(),
    operation: "CREATE TABLE",
    operationParameters: { partitionBy: JSON.stringify(partitionColumns) },
    isolationLevel: "Serializable",
    isBlindAppend: true,
    engineInfo: ENGINE,
  };
  const least = { reader: Number(reader ?? 1), writer: Math.max(Number(writer ?? 1), LEAST_WRITER_VERSION) };
  const format = { provider: "parquet", options: {} };
  return [
    { commitInfo },
    { protocol: protocolFor(features, least) },
    {
      metaData: withStoredTypes({
        id: environment.uuid(),
        format,
        schemaString,
        partitionColumns,
        configuration,
        createdTime: nowMs,
      }),
    },
  ];
}

function partitionColumnsOf({ fields, partitionBy }: TableDefinition): string[] {
  const names = partitionBy.map(({ sourceId, transform }) => {
    const path = findPathById(fields, sourceId);
    if (!path) throw new LakegateError("BAD_REQUEST", `no column has the id ${sourceId}`);
    const name = pathName(path);
    if (transform.kind !== "identity") {
      throw unsupported(
        formatTransform(transform, name),
        "is a partition transform, which Delta does not have",
      );
    }
    if (path.length > 1 || !isPrimitive(leafOf(path).type)) {
      throw new LakegateError("BAD_REQUEST", `${name} is nested, so it cannot partition a Delta table`);
    }
    if (leafOf(path).identity)
      throw new LakegateError("BAD_REQUEST", `${name} is an identity column, so it cannot partition a table`);
    return name;
  });
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated) throw new LakegateError("BAD_REQUEST", `${repeated} is a partition column twice`);
  if (names.length === fields.length) {
    throw new LakegateError("BAD_REQUEST", "a Delta table needs a column that is not a partition column");
  }
  return names;
}

/** Refuses columns and properties that do not fit each other. */
export function checkColumnNames(fields: readonly Field[], properties: Properties): void {
  const paths = columnPaths(fields);
  for (const names of parseColumnList(properties["delta.dataSkippingStatsColumns"] ?? "")) {
    if (paths.some((path) => isWithin(path, names))) continue;
    throw new LakegateError(
      "BAD_REQUEST",
      `delta.dataSkippingStatsColumns names no column with ${names.join(".")}`,
    );
  }
  const reserved = fields.find(({ name }) => CHANGE_FEED_COLUMNS.includes(name.toLowerCase()));
  if (reserved && isTrue(properties["delta.enableChangeDataFeed"])) {
    throw new LakegateError("BAD_REQUEST", `the change data feed reserves the column name ${reserved.name}`);
  }
}
