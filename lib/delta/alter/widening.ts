import { LakegateError } from "../../errors.ts";
import { type DataType, formatType, isPrimitive } from "../../table/schema.ts";
import { WIDENING_PROPERTY, widensOnDelta } from "../../table/widening.ts";
import { mapNewColumn } from "../schema/column-mapping.ts";
import type { FieldJson, TypeJson } from "../schema/json.ts";
import { GENERATION_KEY, primitiveType, TYPE_CHANGES_KEY } from "../schema/schema.ts";
import { assertNoExpressionReads, isPartitionColumn, needs } from "./column-users.ts";
import { annotate, type Draft, nearestMembers, withPart } from "./draft.ts";
import { encodeColumn, encodePrimitive, schemaFeatures } from "./new-schema.ts";

/** `type` has the column's shape, and each primitive in it is the same or wider. */
export function widenColumn(draft: Draft, path: readonly string[], type: DataType): void {
  const place = draft.find(path);
  const { field, names } = place;
  const refusal = (): LakegateError =>
    new LakegateError("SCHEMA_MISMATCH", `Delta cannot widen ${names.join(".")} to ${formatType(type)}`);

  function widenPrimitive(owner: FieldJson, fromType: string, to: DataType, steps: string[]): string {
    const from = primitiveType(fromType);
    if (formatType(from) === formatType(to)) return fromType;
    if (!isPrimitive(to) || !widensOnDelta(from, to)) throw refusal();
    assertNoExpressionReads(draft, place, "widen");
    if (field.metadata?.[GENERATION_KEY]) throw needs("its generation expression", place, "widen");
    // The log holds a float's shortest text, which as a double is another number.
    if (from.kind === "float" && isPartitionColumn(draft, place))
      throw needs("the partitioning", place, "widen");
    enableWidening(draft);
    if (to.kind === "timestamp_ntz") draft.needed.add("timestampNtz");
    const toType = encodePrimitive(to, owner.name);
    const earlier = owner.metadata?.[TYPE_CHANGES_KEY];
    const change = { fromType, toType, fieldPath: steps.join(".") || undefined };
    annotate(owner, TYPE_CHANGES_KEY, [...(Array.isArray(earlier) ? earlier : []), change]);
    return toType;
  }

  function widen(owner: FieldJson, from: TypeJson, to: DataType, steps: string[]): TypeJson {
    if (from === "void" && to.kind !== "void") return giveType(draft, owner, to);
    if (typeof from === "string") return widenPrimitive(owner, from, to, steps);
    if (from.type === "array" && to.kind === "array") {
      return { ...from, elementType: widen(owner, from.elementType, to.element.type, [...steps, "element"]) };
    }
    if (from.type === "map" && to.kind === "map") {
      const keyType = widen(owner, from.keyType, to.key.type, [...steps, "key"]);
      return {
        ...from,
        keyType,
        valueType: widen(owner, from.valueType, to.value.type, [...steps, "value"]),
      };
    }
    if (from.type !== "struct" || to.kind !== "struct" || from.fields.length !== to.fields.length)
      throw refusal();
    for (const [index, member] of from.fields.entries()) {
      const wanted = to.fields[index];
      if (wanted?.name.toLowerCase() !== member.name.toLowerCase()) throw refusal();
      member.type = widen(member, member.type, wanted.type, []);
    }
    return from;
  }

  field.type = withPart(field.type, place.steps, widen(field, place.type, type, [...place.steps]));
}

/** No file stores a void column, so it can take any type, with no feature and no record of the change. */
function giveType(draft: Draft, { name }: FieldJson, type: DataType): TypeJson {
  const field = { id: 0, name, type, nullable: true };
  const column = encodeColumn(field, draft.mappingMode !== "none");
  for (const member of nearestMembers(column.type)) mapNewColumn(draft, member);
  for (const feature of schemaFeatures([field])) draft.needed.add(feature);
  return column.type;
}

function enableWidening(draft: Draft): void {
  if (draft.properties.get(WIDENING_PROPERTY)?.toLowerCase() === "false") {
    throw new LakegateError("BAD_REQUEST", `no column can be widened while ${WIDENING_PROPERTY} is false`);
  }
  draft.properties.set(WIDENING_PROPERTY, "true");
  draft.needed.add("typeWidening");
}
