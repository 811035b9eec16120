import { createHash } from "node:crypto";
import { type LakegateError, unsupported } from "../../errors.ts";
import type { Redirect } from "../../table/alteration.ts";
import type { PartitionSpec } from "../../table/partition.ts";
import {
  type ColumnPath,
  type Field,
  findField,
  isPrimitive,
  leafOf,
  withoutComments,
} from "../../table/schema.ts";
import type { Constraint, Layout } from "../../table/snapshot.ts";
import { corrupt, type Domain, type Metadata, type Protocol } from "../log/actions.ts";
import { constraintsOf, writeRefusal } from "../protocol/obligations.ts";
import {
  CODECS,
  isTrue,
  type Properties,
  parseInteger,
  parseSizeBytes,
  ROW_ID_COLUMN,
  ROW_VERSION_COLUMN,
} from "../protocol/properties.ts";
import { assertReadable, featuresOf } from "../protocol/protocol.ts";
import { parseRedirect } from "../protocol/redirect.ts";
import { IDENTITY_MARK_KEY } from "../schema/identity.ts";
import { parseSchema, type Schema } from "../schema/schema.ts";
import { statisticsColumns } from "../statistics/columns.ts";

export const CHANGE_FOLDER = "_change_data";
const DEFAULT_TARGET_FILE_SIZE_BYTES = 128 * 2 ** 20;
const DEFAULT_STRING_PREFIX_LENGTH = 32;
/** Delta finds these columns by name. The ids are the ones that Iceberg reserves, so no column has them. */
const ROW_ID_FIELD_ID = 2147483540;
const ROW_VERSION_FIELD_ID = 2147483539;

/** All that follows from a protocol and a metadata action. Snapshots share it until one of them changes. */
export class Rules {
  readonly features: ReadonlySet<string>;
  readonly properties: Properties;
  readonly mappingMode: string;
  readonly redirect: Redirect | undefined;
  readonly schema: Schema;
  readonly layout: Layout;
  readonly constraints: readonly Constraint[];
  readonly statisticsColumns: readonly ColumnPath[];
  /** A string bound that is this long may have been cut. */
  readonly stringPrefixLength: number;
  /** Makes the error that stops every write, if something does. */
  readonly refusal: (() => LakegateError) | undefined;
  readonly protocolKey: string;
  readonly metadataKey: string;
  /** Equal for rules under which a column of one name and type has the same values and bounds in a file. */
  readonly readingKey: string;

  /** Throws `UNSUPPORTED_FEATURE` if the table cannot be read. */
  constructor(location: string, protocol: Protocol, metadata: Metadata, clustering?: Domain) {
    assertReadable(protocol);
    const { provider } = metadata.format;
    if (provider.toLowerCase() !== "parquet") throw unsupported(provider, "data files are not supported");
    this.features = featuresOf(protocol);
    this.properties = Object.fromEntries(
      Object.entries(metadata.configuration ?? {}).filter(
        (entry): entry is [string, string] => entry[1] !== null,
      ),
    );
    const mapping = this.#mappingMode();
    this.mappingMode = mapping;
    this.redirect = parseRedirect(this.properties, location);
    this.schema = parseSchema(metadata.schemaString ?? "", mapping !== "none");
    const spec = partitionSpec(this.schema.fields, metadata.partitionColumns);
    const dataFields = this.schema.fields.filter(
      ({ id }) => !spec.fields.some((each) => each.sourceId === id),
    );
    this.statisticsColumns = statisticsColumns(dataFields, this.properties, clustering);
    this.stringPrefixLength =
      parseInteger(this.properties["delta.dataSkippingStringPrefixLength"], 0) ??
      DEFAULT_STRING_PREFIX_LENGTH;
    this.layout = this.#layout(location, spec, mapping);
    this.constraints = constraintsOf(this.schema, this.properties);
    this.refusal = writeRefusal(protocol, this.schema, this.properties);
    this.protocolKey = [
      protocol.minReaderVersion,
      protocol.minWriterVersion,
      ...[...this.features].sort(),
    ].join();
    this.metadataKey = metadataKey(this.schema, metadata.partitionColumns, this.properties);
    const widened = [...this.schema.metadata.keys()].filter((id) => this.wasWidened(id));
    this.readingKey = JSON.stringify([spec, this.stringPrefixLength, widened]);
  }

  /** A feature is active when the protocol has it and its property is true. */
  isActive(feature: string, property: string): boolean {
    return this.features.has(feature) && isTrue(this.properties[property]);
  }

  wasWidened(fieldId: number): boolean {
    return this.schema.metadata.get(fieldId)?.["delta.typeChanges"] !== undefined;
  }

  #mappingMode(): string {
    if (!this.features.has("columnMapping")) return "none";
    const mode = this.properties["delta.columnMapping.mode"]?.toLowerCase() ?? "none";
    if (!["none", "name", "id"].includes(mode)) throw unsupported(`delta.columnMapping.mode=${mode}`);
    return mode;
  }

  #layout(location: string, spec: PartitionSpec, mapping: string): Layout {
    const { properties } = this;
    return {
      location,
      fields: this.schema.fields.map((field) =>
        spec.fields.some(({ sourceId }) => sourceId === field.id) && /^(string|binary)$/.test(field.type.kind)
          ? { ...field, emptyIsNull: true }
          : field,
      ),
      spec,
      columnLookup: mapping === "id" ? "id" : "name",
      writtenFieldIds: mapping === "none" ? "none" : "named",
      fileRules: "spark",
      storesPartitionColumns: this.features.has("materializePartitionColumns"),
      emptyPartitionIsNull: true,
      dataFolder: "",
      deleteEncoding: "vector-file",
      compression: CODECS.get(properties["delta.parquet.compression.codec"]?.toLowerCase() ?? "") ?? "snappy",
      targetFileSizeBytes:
        parseSizeBytes(properties["delta.targetFileSize"]) ?? DEFAULT_TARGET_FILE_SIZE_BYTES,
      statisticsFieldIds: this.statisticsColumns.map((path) => leafOf(path).id),
      ...(isTrue(properties["delta.enableChangeDataFeed"]) ? { changeFolder: CHANGE_FOLDER } : {}),
      ...(isTrue(properties["delta.enableVariantShredding"]) ? { allowsShredding: true } : {}),
      ...(this.isActive("rowTracking", "delta.enableRowTracking") ? lineageOf(properties) : {}),
    };
  }
}

function lineageOf(properties: Properties): Pick<Layout, "lineage"> {
  const { [ROW_ID_COLUMN]: rowId, [ROW_VERSION_COLUMN]: rowVersion } = properties;
  if (rowId === undefined || rowVersion === undefined) return {};
  const field = (id: number, name: string): Field => ({ id, name, type: { kind: "long" }, nullable: true });
  return {
    lineage: { rowId: field(ROW_ID_FIELD_ID, rowId), rowVersion: field(ROW_VERSION_FIELD_ID, rowVersion) },
  };
}

function partitionSpec(columns: readonly Field[], names: readonly string[]): PartitionSpec {
  const fields = names.map((name) => {
    const column = findField(columns, name);
    if (!column) throw corrupt(`the partition column ${name} is not in the schema`);
    if (!isPrimitive(column.type)) throw corrupt(`the partition column ${name} has a nested type`);
    const transform = { kind: "identity" } as const;
    return { name: column.physicalName ?? column.name, sourceId: column.id, transform, type: column.type };
  });
  return { id: 0, fields };
}

/** Delta's properties that say only how its log and old files are looked after. */
const UPKEEP_PROPERTY =
  /^delta\.(checkpoint(Interval|RetentionDuration|\.)|(log|deletedFile|setTransaction)RetentionDuration|enableExpiredLogCleanup|autoOptimize)/i;

/** Holds what means something to a write. Engines order keys differently, so their order does not count. */
function metadataKey(schema: Schema, partitionColumns: readonly string[], properties: Properties): string {
  const sorted = (record: Readonly<Record<string, unknown>>): [string, unknown][] =>
    Object.entries(record).sort(([left], [right]) => (left < right ? -1 : 1));
  const content = [
    schema.fields,
    [...schema.metadata.values()].map((notes) =>
      sorted(notes).filter(([key]) => key !== "comment" && key !== IDENTITY_MARK_KEY),
    ),
    partitionColumns,
    sorted(properties).filter(([key]) => /^delta\./i.test(key) && !UPKEEP_PROPERTY.test(key)),
  ];
  return createHash("sha256").update(JSON.stringify(content, withoutComments)).digest("base64url");
}
