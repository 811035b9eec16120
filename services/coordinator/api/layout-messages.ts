import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ColumnSchema, LayoutSchema } from "../../../lib/gen/lakegate/v1/layout_pb.ts";
import {
  childrenOf,
  declaredTypeOf,
  type Field,
  isPrimitive,
  physicalName,
} from "../../../lib/table/schema.ts";
import type { Layout, Snapshot } from "../../../lib/table/snapshot.ts";
import type { Value } from "../../../lib/table/value.ts";
import { formatScalar } from "../../../lib/table/value-text.ts";
import { writeRefusalOf } from "../rules/definition.ts";

export function describeLayout(snapshot: Snapshot): MessageInitShape<typeof LayoutSchema> {
  const { layout } = snapshot;
  const { spec, lineage } = layout;
  return {
    key: snapshot.metadataKey,
    columns: layout.fields.map((field) => describeColumn(layout, field, true)),
    findsColumnsById: layout.columnLookup === "id",
    partitionSpecId: spec.id,
    partitionFields: spec.fields.map(({ name, sourceId, transform }) => ({
      name,
      sourceId,
      transform: transform.kind,
      size:
        transform.kind === "bucket" ? transform.count : transform.kind === "truncate" ? transform.width : 0,
    })),
    storesPartitionColumns: layout.storesPartitionColumns,
    dataFolder: layout.dataFolder,
    compression: layout.compression,
    targetFileSizeBytes: BigInt(layout.targetFileSizeBytes),
    rowId: lineage && describeColumn(layout, lineage.rowId, false),
    writeRefusal: writeRefusalOf(snapshot),
  };
}

function describeColumn(
  layout: Layout,
  field: Field,
  isNamed: boolean,
): MessageInitShape<typeof ColumnSchema> {
  const { id, name, type, nullable, comment, defaultSql, generatedSql, identity } = field;
  const textOf = (value: Value = null): string | undefined =>
    value !== null && isPrimitive(type) ? formatScalar(value, type) : undefined;
  const defaultValue = textOf(field.writeDefault);
  return {
    id,
    name,
    type: isPrimitive(type) ? declaredTypeOf(field) : type.kind,
    nullable,
    children: childrenOf(type).map((child) => describeColumn(layout, child, type.kind === "struct")),
    comment,
    physicalName: physicalName(field),
    writesId: layout.writtenFieldIds === "all" || (layout.writtenFieldIds === "named" && isNamed),
    storedNames: [...(field.mappedNames ?? [physicalName(field)])],
    initialDefault: textOf(field.initialDefault),
    ...(defaultValue !== undefined && { insertDefault: { case: "defaultValue", value: defaultValue } }),
    ...(defaultSql !== undefined && { insertDefault: { case: "defaultSql", value: defaultSql } }),
    generatedSql,
    identity: identity && {
      start: BigInt(identity.start),
      step: BigInt(identity.step),
      always: identity.isAlways,
    },
  };
}
