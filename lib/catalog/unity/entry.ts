import { z } from "zod";
import type { Metadata } from "../../delta/log/actions.ts";
import { CATALOG_MANAGED } from "../../delta/protocol/protocol.ts";
import { decodeUri } from "../../delta/snapshot/paths.ts";
import { normalizeLocation } from "../../storage/location.ts";

// How Unity Catalog describes a table.

export const entryShape = z.object({
  table_id: z.string(),
  table_type: z.string(),
  data_source_format: z.string().nullish(),
  storage_location: z.string().nullish(),
  properties: z.record(z.string(), z.string().nullable()).nullish(),
});
export type Entry = z.output<typeof entryShape>;

export type DeltaType =
  | string
  | { type: "array"; elementType: DeltaType; containsNull: boolean }
  | { type: "map"; keyType: DeltaType; valueType: DeltaType; valueContainsNull: boolean }
  | { type: "struct"; fields: DeltaField[] };

interface DeltaField {
  name: string;
  type: DeltaType;
  nullable: boolean;
  metadata?: { comment?: unknown };
}

const SQL_TYPES: Readonly<Record<string, string>> = {
  byte: "tinyint",
  short: "smallint",
  integer: "int",
  long: "bigint",
};
const TYPE_NAMES: Readonly<Record<string, string>> = { integer: "int", void: "null" };

export function isCatalogManaged({ table_type, properties }: Entry): boolean {
  return table_type === "MANAGED" && Boolean(properties?.[`delta.feature.${CATALOG_MANAGED}`]);
}

/** Unity Catalog keeps locations as URIs. */
export function folderOf(uri: string): string {
  return normalizeLocation(decodeUri(uri));
}

export function externalEntry(folder: string, metadata: Metadata): object {
  const fields: DeltaField[] = JSON.parse(metadata.schemaString ?? "").fields;
  const columns = fields.map((field, position) => {
    const { name, type, nullable } = field;
    const kind = typeof type === "string" ? type.replace(/\(.*/, "") : type.type;
    const partition = metadata.partitionColumns.indexOf(name);
    return {
      name,
      position,
      nullable,
      type_name: (TYPE_NAMES[kind] ?? kind).toUpperCase(),
      type_text: sqlOf(type),
      type_json: JSON.stringify(field),
      comment: field.metadata?.comment,
      partition_index: partition < 0 ? undefined : partition,
    };
  });
  const uri = encodeURI(folder).replace(/[?#]/g, encodeURIComponent);
  return {
    table_type: "EXTERNAL",
    data_source_format: "DELTA",
    storage_location: uri.startsWith("/") ? `file://${uri}` : uri,
    columns,
    properties: metadata.configuration,
  };
}

function sqlOf(type: DeltaType): string {
  if (typeof type === "string") return SQL_TYPES[type] ?? type;
  if (type.type === "array") return `array<${sqlOf(type.elementType)}>`;
  if (type.type === "map") return `map<${sqlOf(type.keyType)},${sqlOf(type.valueType)}>`;
  return `struct<${type.fields.map((field) => `${field.name}:${sqlOf(field.type)}`).join(",")}>`;
}
