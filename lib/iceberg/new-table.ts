import type { Environment } from "../environment.ts";
import { unsupported } from "../errors.ts";
import { normalizeLocation } from "../storage/location.ts";
import type { TableDefinition } from "../table/format.ts";
import { currentSchema } from "./metadata/lookup.ts";
import type { TableMetadata } from "./metadata/shapes.ts";
import { defineTable } from "./snapshot/definition.ts";
import { applyUpdates } from "./update/apply.ts";
import { createRequestOf, metadataFromCreate, nameMappingUpdates } from "./update/new-table.ts";
import type { CreateRequest } from "./update/request.ts";

/** A new table in both forms that a catalog may need. Refuses now what could not be opened later. */
export function newTable(
  definition: TableDefinition,
  environment: Environment,
): { request: CreateRequest; metadata: TableMetadata } {
  if (definition.fields.some(({ identity }) => identity))
    throw unsupported("identity columns", "are not part of Iceberg");
  const location = normalizeLocation(definition.location);
  const request = createRequestOf({ ...definition, location });
  const metadata = metadataFromCreate(request, location, environment);
  if (metadata["format-version"] < 2) throw unsupported("Iceberg format version 1", "is read-only");
  const { schema } = defineTable(location, metadata, currentSchema(metadata));
  return {
    request,
    metadata: applyUpdates(metadata, nameMappingUpdates(metadata, schema.fields), environment.now()),
  };
}
