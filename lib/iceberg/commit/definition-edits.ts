import { hasReason, unsupported } from "../../errors.ts";
import type { Alteration } from "../../table/alteration.ts";
import { currentSchema } from "../metadata/lookup.ts";
import { extendNameMapping, NAME_MAPPING, parseNameMapping } from "../metadata/name-mapping.ts";
import { policyOf } from "../metadata/properties.ts";
import { allFields, fieldTypes, typeToJson } from "../metadata/schema.ts";
import type { FieldJson, SchemaJson, TableMetadata, TypeJson } from "../metadata/shapes.ts";
import { applyUpdates, LAST_ADDED } from "../update/apply.ts";
import { addSchema } from "../update/definition-updates.ts";
import { invalid, type TableUpdate } from "../update/request.ts";
import { alterSchema } from "../update/schema-alterations.ts";

/** No stored schema has a negative id. */
const DRAFT_ID = -2;

/**
 * The updates that bring back a schema, if one is given, and then make the alterations. However many of them
 * change the schema, the table gains at most one.
 */
export function definitionUpdates(
  base: TableMetadata,
  restored: SchemaJson | undefined,
  alterations: readonly Alteration[],
): TableUpdate[] {
  const updates: TableUpdate[] = [];
  let draft = base;
  // The schemas on the way are not kept, so only the last is checked and compared with the table's.
  const adopt = (schema: SchemaJson) => {
    const lastId = allFields(schema.fields).reduce(
      (last, { id }) => Math.max(last, id),
      draft["last-column-id"],
    );
    const schemas = [...base.schemas, { ...schema, "schema-id": DRAFT_ID }];
    draft = { ...draft, schemas, "current-schema-id": DRAFT_ID, "last-column-id": lastId };
  };
  if (restored)
    adopt({ ...restored, fields: restored.fields.map((field) => atWidest(field, base, restored)) });
  for (const alteration of alterations) {
    if (alteration.kind === "constraint") throw unsupported("CHECK constraints", "are not part of Iceberg");
    if (alteration.kind === "take-identity") throw unsupported("identity columns", "are not part of Iceberg");
    if (alteration.kind === "redirect") throw unsupported("table redirect", "is not part of Iceberg");
    if (alteration.kind !== "property" && (alteration.kind !== "comment" || alteration.path.length > 0)) {
      adopt(alterSchema(draft, alteration));
      continue;
    }
    const update =
      alteration.kind === "property"
        ? propertyUpdate(alteration.key, alteration.value)
        : propertyUpdate("comment", alteration.comment || null);
    // A new UUID would make it another table to Lakegate, which has known it by its location.
    if (update.action === "upgrade-format-version" && !base["table-uuid"])
      throw unsupported(
        "a table without a table-uuid",
        "cannot be upgraded; commit to it once with another engine",
      );
    draft = applyUpdates(draft, [update], 0);
    updates.push(update);
  }
  if (draft["current-schema-id"] !== DRAFT_ID) return updates;
  const [altered, schema] = [applyUpdates(base, updates, 0), currentSchema(draft)];
  const [, id] = addSchema(altered, { action: "add-schema", schema });
  return id === base["current-schema-id"] ? updates : [...updates, ...schemaUpdates(altered, schema)];
}

function propertyUpdate(key: string, value: string | null): TableUpdate {
  if (key === "format-version") {
    if (!/^[1-9]\d{0,8}$/.test(value ?? "")) throw invalid(`format-version is ${value}; it must be a number`);
    return { action: "upgrade-format-version", "format-version": Number(value) };
  }
  if (value === null) return { action: "remove-properties", removals: [key] };
  checkProperties({ [key]: value });
  return { action: "set-properties", updates: { [key]: value } };
}

/** Refuses the values that would keep Lakegate from reading or writing the table. */
export function checkProperties(properties: Readonly<Record<string, string>>): void {
  for (const operation of ["delete", "update", "merge"] as const) policyOf(properties, operation);
  try {
    parseNameMapping(properties[NAME_MAPPING]);
  } catch (error) {
    throw hasReason(error, "TABLE_CORRUPT") ? invalid(error.detail) : error;
  }
}

function schemaUpdates(metadata: TableMetadata, schema: SchemaJson): TableUpdate[] {
  const [added, id] = addSchema(metadata, { action: "add-schema", schema });
  const mapping = extendNameMapping(metadata.properties[NAME_MAPPING], schema.fields);
  const isNew = added.schemas !== metadata.schemas;
  const addition = { schema: { ...schema, "schema-id": id }, "last-column-id": added["last-column-id"] };
  return [
    ...(isNew ? [{ action: "add-schema", ...addition } as const] : []),
    { action: "set-current-schema", "schema-id": isNew ? LAST_ADDED : id },
    { action: "set-properties", updates: { [NAME_MAPPING]: mapping } },
  ];
}

/** A type never narrows again: the snapshots in between stay readable only under the wider one. */
function atWidest(column: FieldJson, metadata: TableMetadata, restored: SchemaJson): FieldJson {
  const types = fieldTypes(metadata, restored);
  const inField = (field: FieldJson): FieldJson => ({ ...field, type: inType(field.id, field.type) });
  const inType = (id: number, type: TypeJson): TypeJson => {
    if (typeof type === "string") {
      const widest = types.get(id);
      return widest ? typeToJson(widest) : type;
    }
    if (type.type === "struct") return { ...type, fields: type.fields.map(inField) };
    if (type.type === "list") return { ...type, element: inType(type["element-id"], type.element) };
    return { ...type, key: inType(type["key-id"], type.key), value: inType(type["value-id"], type.value) };
  };
  return inField(column);
}
