import { createHash } from "node:crypto";
import { parse as parseLossless, stringify as stringifyLossless } from "lossless-json";
import { annotate, type Draft, everyMember, nearestMembers, propertiesOf } from "../alter/draft.ts";
import { corrupt, type Metadata } from "../log/actions.ts";
import { MAPPING_MODE, MAX_COLUMN_ID, parseInteger } from "../protocol/properties.ts";
import type { FieldJson } from "./json.ts";
import { ID_KEY, PHYSICAL_NAME_KEY } from "./schema.ts";

/** Turns on mapping by name, if there is none. Columns keep the names that the existing files have. */
export function enableMapping(draft: Draft): void {
  if (draft.mappingMode !== "none") return;
  draft.properties.set(MAPPING_MODE, "name");
  draft.needed.add("columnMapping");
  identify(draft, draft.columns, (field) => field.name);
}

/** Gives a new column, and all inside it, ids and physical names that no version has used. */
export function mapNewColumn(draft: Draft, column: FieldJson, seed?: string): void {
  const uuidOf = ({ metadata }: FieldJson): string =>
    seed === undefined
      ? draft.environment.uuid()
      : createHash("sha256")
          .update(`${seed} ${metadata?.[ID_KEY]}`)
          .digest("hex")
          .replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
  if (draft.mappingMode !== "none") identify(draft, [column], (field) => `col-${uuidOf(field)}`);
}

/** Metadata from before mapping was turned on, mapped by name. A column that `later` still has keeps its id. */
export function mappedLike(unmapped: Metadata, later: Metadata): Metadata {
  const columnsOf = ({ schemaString }: Metadata) =>
    (parseLossless(schemaString ?? "") as { fields: FieldJson[] }).fields;
  const [columns, laterColumns] = [columnsOf(unmapped), columnsOf(later)];
  let lastId = highestColumnId({ properties: propertiesOf(unmapped), columns: laterColumns });
  const map = (fields: readonly FieldJson[], peers: readonly FieldJson[]): void => {
    for (const field of fields) {
      const peer = peers.find(({ metadata }) => metadata?.[PHYSICAL_NAME_KEY] === field.name);
      annotate(field, ID_KEY, peer?.metadata?.[ID_KEY] ?? ++lastId);
      annotate(field, PHYSICAL_NAME_KEY, field.name);
      const members = nearestMembers(field.type);
      // A map's key and value may have members of one name.
      const isUnique = ({ name }: FieldJson): boolean =>
        members.filter((each) => each.name === name).length === 1;
      map(members.filter(isUnique), peer ? nearestMembers(peer.type) : []);
      map(
        members.filter((each) => !isUnique(each)),
        [],
      );
    }
  };
  map(columns, laterColumns);
  return {
    ...unmapped,
    schemaString: stringifyLossless({ type: "struct", fields: columns }),
    configuration: { ...unmapped.configuration, [MAPPING_MODE]: "name", [MAX_COLUMN_ID]: String(lastId) },
  };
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
export function highestColumnId({ properties, columns }: Pick<Draft, "properties" | "columns">): number {
  const recorded = parseInteger(properties.get(MAX_COLUMN_ID) ?? "0", 0);
  if (recorded === undefined) throw corrupt(`${MAX_COLUMN_ID} is not a number`);
  return everyMember(columns).reduce(
    (id, field) => Math.max(id, Number(field.metadata?.[ID_KEY] ?? 0)),
    recorded,
  );
}
