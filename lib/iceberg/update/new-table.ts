import type { Environment } from "../../environment.ts";
import type { TableDefinition } from "../../table/format.ts";
import { findPathById, pathName } from "../../table/schema.ts";
import { extendNameMapping, NAME_MAPPING } from "../metadata/name-mapping.ts";
import { transformToJson } from "../metadata/partition-spec.ts";
import { policyOf } from "../metadata/properties.ts";
import { fieldToJson } from "../metadata/schema.ts";
import {
  FIRST_PARTITION_FIELD_ID,
  type FieldJson,
  type TableMetadata,
  type TypeJson,
} from "../metadata/shapes.ts";
import { applyUpdates, LAST_ADDED } from "./apply.ts";
import { type CommitRequest, type CreateRequest, invalid, type TableUpdate } from "./request.ts";
import { checkRequirements } from "./requirements.ts";

const DEFAULT_FORMAT_VERSION = 2;
const NOT_SET = -1;

function blank(formatVersion: number, location: string): TableMetadata {
  return {
    "format-version": formatVersion,
    "table-uuid": undefined,
    location,
    "last-sequence-number": 0n,
    "last-updated-ms": 0,
    "last-column-id": 0,
    schemas: [],
    "current-schema-id": NOT_SET,
    "partition-specs": [],
    "default-spec-id": NOT_SET,
    "last-partition-id": FIRST_PARTITION_FIELD_ID - 1,
    "sort-orders": [],
    "default-sort-order-id": NOT_SET,
    properties: {},
    "current-snapshot-id": undefined,
    refs: {},
    snapshots: [],
    statistics: [],
    "partition-statistics": [],
    "snapshot-log": [],
    "metadata-log": [],
  };
}

/** The first metadata of a table whose creation was staged, from the commit that asserts `assert-create`. */
export function metadataFromCommit(
  request: CommitRequest,
  location: string,
  environment: Environment,
): TableMetadata {
  checkRequirements(undefined, request.requirements);
  const states = (action: TableUpdate["action"]) =>
    request.updates.some((update) => update.action === action);
  const defaults: TableUpdate[] = [];
  if (!states("upgrade-format-version")) {
    defaults.push({ action: "upgrade-format-version", "format-version": DEFAULT_FORMAT_VERSION });
  }
  if (!states("assign-uuid")) defaults.push({ action: "assign-uuid", uuid: environment.uuid() });
  if (!states("add-spec")) {
    defaults.push({ action: "add-spec", spec: { "spec-id": 0, fields: [] } });
    defaults.push({ action: "set-default-spec", "spec-id": LAST_ADDED });
  }
  if (!states("add-sort-order")) {
    defaults.push({ action: "add-sort-order", "sort-order": { "order-id": 0, fields: [] } });
    defaults.push({ action: "set-default-sort-order", "sort-order-id": LAST_ADDED });
  }
  return applyUpdates(blank(1, location), [...defaults, ...request.updates], environment.now());
}

/** The first metadata of a table. As in every catalog, the fields get fresh ids. */
export function metadataFromCreate(
  request: CreateRequest,
  location: string,
  environment: Environment,
): TableMetadata {
  const { "format-version": version = String(DEFAULT_FORMAT_VERSION), ...properties } =
    request.properties ?? {};
  if (!/^[1-9]\d{0,8}$/.test(version)) throw invalid(`format-version is ${version}; it must be a number`);
  const ids = new Map<number | undefined, number>();
  const fields = renumber(request.schema.fields, (id) => {
    if (ids.has(id)) throw invalid(`the field id ${id} occurs twice`);
    ids.set(id, ids.size + 1);
    return ids.size;
  });
  const fresh = (id: number | undefined): number => {
    const assigned = ids.get(id);
    if (assigned === undefined) throw invalid(`the schema has no field ${id}`);
    return assigned;
  };
  const identifiers = request.schema["identifier-field-ids"]?.map(fresh);
  const partitionFields = (request["partition-spec"]?.fields ?? []).map((field, index) => ({
    ...field,
    "source-id": fresh(field["source-id"]),
    "field-id": FIRST_PARTITION_FIELD_ID + index,
  }));
  const sortFields = (request["write-order"]?.fields ?? []).map((field) => ({
    ...field,
    "source-id": fresh(field["source-id"]),
  }));
  const updates: TableUpdate[] = [
    { action: "upgrade-format-version", "format-version": Number(version) },
    {
      action: "add-schema",
      schema: { type: "struct", "schema-id": 0, "identifier-field-ids": identifiers, fields },
    },
    { action: "set-current-schema", "schema-id": LAST_ADDED },
    { action: "add-spec", spec: { "spec-id": 0, fields: partitionFields } },
    { action: "set-default-spec", "spec-id": LAST_ADDED },
    { action: "add-sort-order", "sort-order": { "order-id": 0, fields: sortFields } },
    { action: "set-default-sort-order", "sort-order-id": LAST_ADDED },
    { action: "set-properties", updates: properties },
  ];
  return metadataFromCommit({ requirements: [], updates }, location, environment);
}

/** Numbers a struct's own fields before those inside them, as other implementations do. */
export function renumber(columns: readonly FieldJson[], assign: (id: number) => number): FieldJson[] {
  const inStruct = (fields: readonly FieldJson[]): FieldJson[] =>
    fields
      .map((field) => ({ ...field, id: assign(field.id) }))
      .map((field) => ({ ...field, type: inType(field.type) }));
  const inType = (type: TypeJson): TypeJson => {
    if (typeof type === "string") return type;
    if (type.type === "struct") return { ...type, fields: inStruct(type.fields) };
    if (type.type === "list") {
      return { ...type, "element-id": assign(type["element-id"]), element: inType(type.element) };
    }
    const pair = { "key-id": assign(type["key-id"]), "value-id": assign(type["value-id"]) };
    return { ...type, ...pair, key: inType(type.key), value: inType(type.value) };
  };
  return inStruct(columns);
}

const SUFFIXES: Readonly<Record<string, string>> = { identity: "", truncate: "_trunc", void: "_null" };

/** A format-neutral definition as a catalog's request. */
export function createRequestOf({
  name,
  location,
  fields,
  partitionBy,
  properties,
}: TableDefinition): CreateRequest {
  for (const operation of ["delete", "update", "merge"] as const) policyOf(properties, operation);
  const taken = new Set(fields.map((field) => field.name));
  const partitionFields = partitionBy.map(({ sourceId, transform }, index) => {
    const source = findPathById(fields, sourceId);
    if (!source) throw invalid(`the schema has no field ${sourceId} to partition by`);
    let partitionName = `${pathName(source)}${SUFFIXES[transform.kind] ?? `_${transform.kind}`}`;
    // Only an identity field may share a column's name.
    while (transform.kind !== "identity" && taken.has(partitionName)) partitionName += "_";
    taken.add(partitionName);
    return {
      "source-id": sourceId,
      "field-id": FIRST_PARTITION_FIELD_ID + index,
      name: partitionName,
      transform: transformToJson(transform),
    };
  });
  checkRedundancy(partitionFields);
  return {
    name,
    location,
    schema: { type: "struct", "schema-id": 0, fields: fields.map(fieldToJson) },
    "partition-spec": { "spec-id": 0, fields: partitionFields },
    properties: { "format-version": String(DEFAULT_FORMAT_VERSION), ...properties },
  };
}

/** Other engines refuse to load a spec that repeats a transform, or cuts one column into two units of time. */
function checkRedundancy(fields: readonly { "source-id": number; name: string; transform: string }[]): void {
  const seen = new Map<string, string>();
  for (const { "source-id": sourceId, name, transform } of fields) {
    const key = `${sourceId} ${transform.replace(/^(year|month|day|hour)$/, "time")}`;
    if (seen.has(key)) throw invalid(`the partition field ${name} is redundant beside ${seen.get(key)}`);
    seen.set(key, name);
  }
}

/** The update that lets every engine read files without field ids, unless the table has a mapping. */
export function nameMappingUpdates(
  { properties }: TableMetadata,
  fields: readonly FieldJson[],
): TableUpdate[] {
  if (properties[NAME_MAPPING] !== undefined) return [];
  return [{ action: "set-properties", updates: { [NAME_MAPPING]: extendNameMapping(undefined, fields) } }];
}
