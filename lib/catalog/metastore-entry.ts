import type { PointedState } from "../iceberg/catalog/pointer-catalog.ts";
import { currentSchema } from "../iceberg/metadata/lookup.ts";
import type { TypeJson } from "../iceberg/metadata/shapes.ts";
import type { FormatName } from "../table/format.ts";

// How Spark, Trino and Athena describe a Delta or Iceberg table to a metastore of Hive's kind.

export const METADATA_LOCATION = "metadata_location";
const PROVIDER = "spark.sql.sources.provider";

const HIVE_TYPES: Readonly<Record<string, string>> = {
  long: "bigint",
  time: "string",
  uuid: "string",
  fixed: "binary",
};
const SAME_TYPES = /^(boolean|int|float|double|date|string|binary|decimal)$/;

export interface Column {
  readonly name: string;
  readonly type: string;
  readonly comment?: string | undefined;
  readonly fieldId?: number;
  readonly isOptional?: boolean;
}

export interface Entry {
  readonly parameters: Readonly<Record<string, string>>;
  readonly location: string | undefined;
  readonly serdeParameters: Readonly<Record<string, string>>;
}

export interface NewEntry extends Entry {
  readonly columns: readonly Column[];
  /** The names of Hadoop's classes. */
  readonly classes: { readonly input: string; readonly output: string; readonly serde: string };
}

/** What a commit changes of an entry. */
export interface EntryChange {
  readonly parameters: Readonly<Record<string, string>>;
  /** Only if they have changed. */
  readonly columns: readonly Column[] | undefined;
}

export function formatOf({ parameters }: Entry): FormatName | undefined {
  const stated = [parameters.table_type, parameters[PROVIDER]].map((each) => each?.toLowerCase());
  if (stated[0] === "iceberg" && parameters[METADATA_LOCATION]) return "iceberg";
  return stated.includes("delta") ? "delta" : undefined;
}

/** Spark keeps a Delta table's folder as an option, and may leave a placeholder as the entry's own. */
export function folderOf(entry: Entry): string | undefined {
  const { parameters, location, serdeParameters } = entry;
  if (formatOf(entry) === "delta") return serdeParameters.path || location;
  return location || parameters[METADATA_LOCATION]?.replace(/\/metadata\/[^/]*$/, "");
}

/** Spark takes the columns from the log, and wants none here. */
export function deltaEntry(folder: string): NewEntry {
  return {
    parameters: {
      EXTERNAL: "TRUE",
      table_type: "DELTA",
      [PROVIDER]: "delta",
      "spark.sql.sources.schema": '{"type":"struct","fields":[]}',
    },
    location: uriOf(folder),
    serdeParameters: { "serialization.format": "1", path: uriOf(folder) },
    columns: [{ name: "col", type: "array<string>" }],
    classes: {
      input: "org.apache.hadoop.mapred.SequenceFileInputFormat",
      output: "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
      serde: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
    },
  };
}

export function icebergEntry(state: PointedState): NewEntry {
  return {
    parameters: { EXTERNAL: "TRUE", table_type: "ICEBERG", [METADATA_LOCATION]: state.metadataLocation },
    location: uriOf(state.metadata.location),
    serdeParameters: {},
    columns: columnsOf(state),
    classes: {
      input: "org.apache.hadoop.mapred.FileInputFormat",
      output: "org.apache.hadoop.mapred.FileOutputFormat",
      serde: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
    },
  };
}

export function changeOf(from: PointedState, to: PointedState): EntryChange {
  const isSame = from.metadata["current-schema-id"] === to.metadata["current-schema-id"];
  return {
    parameters: {
      [METADATA_LOCATION]: to.metadataLocation,
      previous_metadata_location: from.metadataLocation,
    },
    columns: isSame ? undefined : columnsOf(to),
  };
}

/** Hadoop would look for a bare path on its default file system. */
export function uriOf(location: string): string {
  return location.startsWith("/") ? `file:${location}` : location;
}

function columnsOf({ metadata }: PointedState): Column[] {
  return currentSchema(metadata).fields.map(({ id, name, type, required, doc }) => ({
    name,
    type: hiveType(type),
    comment: doc ?? undefined,
    fieldId: id,
    isOptional: !required,
  }));
}

/** Only listings show these. Engines read the types in the metadata file. */
function hiveType(type: TypeJson): string {
  if (typeof type === "string") {
    const name = /^[a-z]+/.exec(type)?.[0] ?? "";
    if (name.startsWith("timestamp")) return "timestamp";
    return SAME_TYPES.test(name) ? type.replaceAll(" ", "") : (HIVE_TYPES[name] ?? "string");
  }
  if (type.type === "list") return `array<${hiveType(type.element)}>`;
  if (type.type === "map") return `map<${hiveType(type.key)},${hiveType(type.value)}>`;
  return `struct<${type.fields.map((field) => `${field.name}:${hiveType(field.type)}`).join(",")}>`;
}
