import { LRUCache } from "lru-cache";
import { unsupported } from "../../errors.ts";
import type { PrimitiveType } from "../../table/schema.ts";
import { memoize } from "../metadata/memo.ts";
import type { ResolvedSpec } from "../metadata/partition-spec.ts";
import { type AvroField, type AvroSchema, type AvroType, compileAvro } from "./avro.ts";
import { partitionKeyOf } from "./records.ts";
import { decimalBytes } from "./values.ts";

const MAX_COMPILED_SCHEMAS = 256;

const required = (id: number, name: string, type: AvroSchema): AvroField => ({ name, type, "field-id": id });
const optional = (id: number, name: string, type: AvroSchema): AvroField => ({
  name,
  type: type === "null" ? type : ["null", type],
  default: null,
  "field-id": id,
});
const record = (name: string, fields: AvroField[]): AvroSchema => ({ type: "record", name, fields });
const list = (id: number, items: AvroSchema): AvroSchema => ({ type: "array", items, "element-id": id });
const byFieldId = (keyId: number, type: string): AvroSchema => ({
  type: "array",
  logicalType: "map",
  items: record(`k${keyId}_v${keyId + 1}`, [
    required(keyId, "key", "int"),
    required(keyId + 1, "value", type),
  ]),
});

function entrySchema(formatVersion: number, partition: AvroField[]): AvroSchema {
  const file = [
    required(134, "content", "int"),
    required(100, "file_path", "string"),
    required(101, "file_format", "string"),
    required(102, "partition", record("r102", partition)),
    required(103, "record_count", "long"),
    required(104, "file_size_in_bytes", "long"),
    optional(108, "column_sizes", byFieldId(117, "long")),
    optional(109, "value_counts", byFieldId(119, "long")),
    optional(110, "null_value_counts", byFieldId(121, "long")),
    optional(137, "nan_value_counts", byFieldId(138, "long")),
    optional(125, "lower_bounds", byFieldId(126, "bytes")),
    optional(128, "upper_bounds", byFieldId(129, "bytes")),
    optional(131, "key_metadata", "bytes"),
    optional(132, "split_offsets", list(133, "long")),
    optional(135, "equality_ids", list(136, "int")),
    optional(140, "sort_order_id", "int"),
    optional(143, "referenced_data_file", "string"),
  ];
  const sinceVersion3 = [
    optional(142, "first_row_id", "long"),
    optional(144, "content_offset", "long"),
    optional(145, "content_size_in_bytes", "long"),
  ];
  return record("manifest_entry", [
    required(0, "status", "int"),
    optional(1, "snapshot_id", "long"),
    optional(3, "sequence_number", "long"),
    optional(4, "file_sequence_number", "long"),
    required(2, "data_file", record("r2", formatVersion < 3 ? file : [...file, ...sinceVersion3])),
  ]);
}

function listSchema(formatVersion: number): AvroSchema {
  const summary = record("r508", [
    required(509, "contains_null", "boolean"),
    optional(518, "contains_nan", "boolean"),
    optional(510, "lower_bound", "bytes"),
    optional(511, "upper_bound", "bytes"),
  ]);
  return record("manifest_file", [
    required(500, "manifest_path", "string"),
    required(501, "manifest_length", "long"),
    required(502, "partition_spec_id", "int"),
    required(517, "content", "int"),
    required(515, "sequence_number", "long"),
    required(516, "min_sequence_number", "long"),
    required(503, "added_snapshot_id", "long"),
    required(504, "added_files_count", "int"),
    required(505, "existing_files_count", "int"),
    required(506, "deleted_files_count", "int"),
    required(512, "added_rows_count", "long"),
    required(513, "existing_rows_count", "long"),
    required(514, "deleted_rows_count", "long"),
    optional(507, "partitions", list(508, summary)),
    optional(519, "key_metadata", "bytes"),
    ...(formatVersion < 3 ? [] : [optional(520, "first_row_id", "long")]),
  ]);
}

function partitionType(type: PrimitiveType, fieldId: number): AvroSchema {
  const fixed = (size: number) => ({ type: "fixed", name: `fixed_${fieldId}`, size });
  switch (type.kind) {
    case "decimal":
      return {
        ...fixed(decimalBytes(type.precision)),
        logicalType: "decimal",
        precision: type.precision,
        scale: type.scale,
      };
    case "uuid":
      return { ...fixed(16), logicalType: "uuid" };
    // Since 1.8, Iceberg's Java library takes an Avro `fixed` to have a length before it. All agree on `bytes`.
    case "fixed":
    case "binary":
      return "bytes";
    case "date":
      return { type: "int", logicalType: "date" };
    case "time":
      return { type: "long", logicalType: "time-micros" };
    case "timestamp":
    case "timestamp_ntz":
      return { type: "long", logicalType: "timestamp-micros", "adjust-to-utc": type.kind === "timestamp" };
    case "timestamp_ns":
    case "timestamp_ntz_ns":
      return { type: "long", logicalType: "timestamp-nanos", "adjust-to-utc": type.kind === "timestamp_ns" };
    case "void":
      return "null";
    default:
      return type.kind;
  }
}

/** Avro names hold only ASCII letters, digits and underscores. */
function avroName(name: string): string {
  const escaped = name.replace(/\W/g, (unit) => `_x${unit.charCodeAt(0).toString(16).toUpperCase()}`);
  return /^\d/.test(escaped) ? `_${escaped}` : escaped;
}

const NAMES_BY_ID = new Map<number | undefined, string>();
for (const schema of [entrySchema(3, []), listSchema(3)]) {
  JSON.stringify(schema, (_key, node) => {
    if (node?.["field-id"] !== undefined) NAMES_BY_ID.set(node["field-id"], node.name);
    return node;
  });
}

function keyOf(field: AvroField, holder: string): string {
  const id = field["field-id"];
  if (id === undefined) return avroName(field.name);
  return holder === "partition" ? partitionKeyOf(id) : (NAMES_BY_ID.get(id) ?? `unknown_${id}`);
}

/** A schema as a file's header spells it, and its codec. Equal texts share one while it is cached. */
export interface RowCodec {
  readonly schemaText: string;
  readonly type: AvroType;
}

const compiled = new LRUCache<string, RowCodec>({
  max: MAX_COMPILED_SCHEMAS,
  memoMethod: (schemaText) => ({ schemaText, type: compileAvro(JSON.parse(schemaText), keyOf) }),
});

/** Reads by field id, whatever the writer named its fields. */
export function typeOfSchema(schemaText: string): AvroType {
  return compiled.memo(schemaText).type;
}

/** The same for a manifest of Iceberg's Java library 1.8 or later, which writes a length before each plain `fixed`. */
export function typeOfJavaSchema(schemaText: string): AvroType {
  const withLengths = JSON.stringify(JSON.parse(schemaText), (_key, node) =>
    node?.type === "fixed" && !node.logicalType ? "bytes" : node,
  );
  return typeOfSchema(withLengths);
}

function byFormatVersion(
  schemaOf: (formatVersion: number) => AvroSchema,
): (formatVersion: number) => RowCodec {
  const codecs: RowCodec[] = [];
  return (formatVersion) => {
    codecs[formatVersion] ??= compiled.memo(JSON.stringify(schemaOf(formatVersion)));
    return codecs[formatVersion];
  };
}

export const listCodec = byFormatVersion(listSchema);

export const entryCodec = memoize((spec: ResolvedSpec) => {
  const partition = spec.columns.map(({ id, name, type }) => {
    if (!type) throw unsupported(`the partition transform ${spec.unknownTransform}`, "cannot be written");
    return optional(id, avroName(name), partitionType(type, id));
  });
  return byFormatVersion((formatVersion) => entrySchema(formatVersion, partition));
});
