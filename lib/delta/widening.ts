import { LakegateError } from "../errors.ts";
import { type DataType, formatType, isPrimitive } from "../table/schema.ts";
import { assertNoExpressionReads, isPartitionColumn, needs } from "./column-users.ts";
import { annotate, type Draft } from "./draft.ts";
import { encodePrimitive } from "./new-schema.ts";
import { type FieldJson, GENERATION_KEY, primitiveType, TYPE_CHANGES_KEY, type TypeJson } from "./schema.ts";

const PROPERTY = "delta.enableTypeWidening";
const WIDER: Partial<Record<DataType["kind"], readonly DataType["kind"][]>> = {
  byte: ["short", "int", "long", "double"],
  short: ["int", "long", "double"],
  int: ["long", "double"],
  float: ["double"],
  date: ["timestamp_ntz"],
};
/** The digits before the point that the protocol asks of a decimal which replaces an integer. */
const WHOLE_DIGITS: Partial<Record<DataType["kind"], number>> = { byte: 10, short: 10, int: 10, long: 20 };

/** `type` has the column's shape, and each primitive in it is the same or wider. */
export function widenColumn(draft: Draft, path: readonly string[], type: DataType): void {
  const place = draft.find(path);
  const { field, names } = place;
  const refusal = (): LakegateError =>
    new LakegateError("SCHEMA_MISMATCH", `Delta cannot widen ${names.join(".")} to ${formatType(type)}`);

  function widenPrimitive(owner: FieldJson, fromType: string, to: DataType, steps: string[]): string {
    const from = primitiveType(fromType);
    if (formatType(from) === formatType(to)) return fromType;
    if (!isPrimitive(to) || !isWidening(from, to)) throw refusal();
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

  field.type = widen(field, field.type, type, []);
}

function isWidening(from: DataType, to: DataType): boolean {
  if (to.kind !== "decimal") return WIDER[from.kind]?.includes(to.kind) ?? false;
  const wholeDigits = to.precision - to.scale;
  if (from.kind === "decimal") return to.scale >= from.scale && wholeDigits >= from.precision - from.scale;
  return wholeDigits >= (WHOLE_DIGITS[from.kind] ?? Infinity);
}

function enableWidening(draft: Draft): void {
  if (draft.properties.get(PROPERTY)?.toLowerCase() === "false") {
    throw new LakegateError("BAD_REQUEST", `no column can be widened while ${PROPERTY} is false`);
  }
  draft.properties.set(PROPERTY, "true");
  draft.needed.add("typeWidening");
}
