import { z } from "zod";
import { checkJson, parseJson } from "./json.ts";
import { membersOf } from "./schema.ts";
import type { FieldJson } from "./shapes.ts";

export const NAME_MAPPING = "schema.name-mapping.default";

interface MappedField {
  "field-id"?: number | null | undefined;
  names: string[];
  fields?: MappedField[] | null | undefined;
}

const mappingShape: z.ZodType<MappedField[]> = z.array(
  z.object({
    "field-id": z.int().nullish(),
    names: z.array(z.string()),
    fields: z.lazy(() => mappingShape).nullish(),
  }),
);

/** The mapping that finds each field by its present name, as the property's text. */
export function createNameMapping(fields: readonly FieldJson[]): string {
  const map = (field: FieldJson): MappedField => ({
    "field-id": field.id,
    names: [field.name],
    fields: typeof field.type === "string" ? undefined : membersOf(field.type).map(map),
  });
  return JSON.stringify(fields.map(map));
}

/** Looks up a field's names. A mapping that leaves a field out gives it none; no mapping gives undefined. */
export function parseNameMapping(text: string | undefined): (id: number) => string[] | undefined {
  if (text === undefined) return () => undefined;
  const names = new Map<number | null | undefined, string[]>();
  const collect = (field: MappedField): void => {
    names.set(field["field-id"], field.names);
    field.fields?.forEach(collect);
  };
  const json = parseJson(text, "TABLE_CORRUPT", NAME_MAPPING);
  checkJson(mappingShape, json, "TABLE_CORRUPT", NAME_MAPPING).forEach(collect);
  return (id) => names.get(id) ?? [];
}
