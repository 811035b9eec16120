import { createHash } from "node:crypto";
import { unsupported } from "../../errors.ts";
import { isAbsolute } from "../../storage/location.ts";
import {
  columnPaths,
  type Field,
  findPathById,
  isPrimitive,
  leafOf,
  pathName,
  withoutComments,
} from "../../table/schema.ts";
import type { Layout } from "../../table/snapshot.ts";
import type { MeasuredColumn } from "../manifest/metrics.ts";
import { formatJson } from "../metadata/json.ts";
import { corrupt } from "../metadata/lookup.ts";
import { NAME_MAPPING, parseNameMapping } from "../metadata/name-mapping.ts";
import { resolveSpec } from "../metadata/partition-spec.ts";
import { TablePaths } from "../metadata/paths.ts";
import { boundLength, compressionOf, targetFileSizeBytes, writeProperties } from "../metadata/properties.ts";
import { allFields, fieldFromJson } from "../metadata/schema.ts";
import type { SchemaJson, TableMetadata } from "../metadata/shapes.ts";

const LINEAGE = {
  rowId: { id: 2147483540, name: "_row_id", type: { kind: "long" }, nullable: true },
  rowVersion: {
    id: 2147483539,
    name: "_last_updated_sequence_number",
    type: { kind: "long" },
    nullable: true,
  },
} as const;

/** All that a snapshot takes from table metadata rather than from manifests. Most commits leave it as it is. */
export interface Definition {
  readonly source: TableMetadata;
  readonly schema: SchemaJson;
  readonly paths: TablePaths;
  readonly layout: Layout;
  readonly measuredColumns: readonly MeasuredColumn[];
  readonly metadataKey: string;
}

const INPUTS = [
  "format-version",
  "location",
  "schemas",
  "partition-specs",
  "default-spec-id",
  "properties",
] as const;

export function defineTable(
  root: string,
  metadata: TableMetadata,
  schema: SchemaJson,
  last?: Definition,
): Definition {
  if (last?.schema === schema && INPUTS.every((key) => last.source[key] === metadata[key])) return last;
  const { properties } = metadata;
  if (properties["encryption.key-id"] !== undefined) throw unsupported("encryption");
  const paths = new TablePaths(root, metadata);
  const mappedNames = parseNameMapping(properties[NAME_MAPPING]);
  const fields = schema.fields.map((field) => fieldFromJson(field, mappedNames));
  const spec = resolveSpec(metadata, metadata["default-spec-id"]);
  const measuredColumns = measuredColumnsOf(fields, properties);
  const dataFolder = paths.pathOf(properties["write.data.path"] ?? paths.uriOf("data"));
  const hasLineage = metadata["format-version"] >= 3;
  const layout: Layout = {
    location: root,
    fields,
    spec: spec.model,
    columnLookup: "id",
    writtenFieldIds: "all",
    fileRules: "iceberg",
    storesPartitionColumns: true,
    emptyPartitionIsNull: false,
    dataFolder: isAbsolute(dataFolder) ? "data" : dataFolder,
    deleteEncoding: hasLineage ? "puffin" : "position-file",
    compression: compressionOf(properties),
    targetFileSizeBytes: targetFileSizeBytes(properties),
    statisticsFieldIds: measuredColumns.map((column) => column.id),
    ...(hasLineage && { lineage: LINEAGE }),
  };
  // From the parsed forms, since writers spell the same schema in different ways.
  const unmapped = schema.fields.map((field) => fieldFromJson(field, () => undefined));
  const partitioning = spec.json.fields.map((field) => [
    field["field-id"],
    field["source-id"],
    field.transform,
  ]);
  const key = formatJson(
    [unmapped, spec.model.id, partitioning, writeProperties(properties)],
    withoutComments,
  );
  const metadataKey = createHash("sha256").update(key).digest("hex");
  return { source: metadata, schema, paths, layout, measuredColumns, metadataKey };
}

function measuredColumnsOf(
  fields: readonly Field[],
  properties: TableMetadata["properties"],
): MeasuredColumn[] {
  const primitives = columnPaths(fields).flatMap((path) => {
    const { id, type } = leafOf(path);
    return isPrimitive(type) && type.kind !== "void" ? [{ id, type, name: pathName(path) }] : [];
  });
  return primitives.flatMap(({ id, type, name }, ordinal) => {
    const length = boundLength(properties, name, ordinal);
    return length === undefined ? [] : [{ id, type, boundLength: length }];
  });
}

/** The dropped columns that hold any of these fields, as the last schema to have them gave them. */
export function retiredFields({ source, layout }: Definition, fieldIds: Iterable<number>): Field[] {
  const retired = new Map<number, Field>();
  for (const id of fieldIds) {
    if (findPathById(layout.fields, id)) continue;
    const column = source.schemas
      .flatMap((schema) => schema.fields)
      .findLast((field) => allFields([field]).some((each) => each.id === id));
    if (!column) throw corrupt(`equality deletes name field ${id}, which no schema has`);
    if (layout.fields.some((field) => field.id === column.id)) {
      throw unsupported(`equality deletes on a dropped member of ${column.name}`, "are not supported");
    }
    const field = fieldFromJson(column, parseNameMapping(source.properties[NAME_MAPPING]));
    retired.set(column.id, { ...field, nullable: true });
  }
  return [...retired.values()];
}
