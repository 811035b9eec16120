import { corrupt } from "./actions.ts";
import { annotate, type Draft, everyMember } from "./draft.ts";
import { MAPPING_MODE, MAX_COLUMN_ID, parseInteger } from "./properties.ts";
import { type FieldJson, ID_KEY, PHYSICAL_NAME_KEY } from "./schema.ts";

/** Turns on mapping by name, if there is none. Columns keep the names that the existing files have. */
export function enableMapping(draft: Draft): void {
  if (draft.mappingMode !== "none") return;
  draft.properties.set(MAPPING_MODE, "name");
  draft.needed.add("columnMapping");
  identify(draft, draft.columns, (field) => field.name);
}

/** Gives a new column, and all inside it, ids and physical names that no version has used. */
export function mapNewColumn(draft: Draft, column: FieldJson): void {
  if (draft.mappingMode !== "none") identify(draft, [column], () => `col-${draft.environment.uuid()}`);
}

function identify(draft: Draft, fields: readonly FieldJson[], nameOf: (field: FieldJson) => string): void {
  let id = highestColumnId(draft);
  for (const field of everyMember(fields)) {
    annotate(field, ID_KEY, ++id);
    annotate(field, PHYSICAL_NAME_KEY, nameOf(field));
  }
  draft.properties.set(MAX_COLUMN_ID, String(id));
}

/** The property remembers dropped columns. The schema covers a writer that let the property lag. */
export function highestColumnId({ properties, columns }: Draft): number {
  const recorded = parseInteger(properties.get(MAX_COLUMN_ID) ?? "0", 0);
  if (recorded === undefined) throw corrupt(`${MAX_COLUMN_ID} is not a number`);
  return everyMember(columns).reduce(
    (id, field) => Math.max(id, Number(field.metadata?.[ID_KEY] ?? 0)),
    recorded,
  );
}
