import { type DataType, type Field, isFloating } from "../../lib/table/schema.ts";
import { columnName, containsType, mapElements, mapEntries, memberOf } from "./columns.ts";

/** Where a value holds −0.0, which SQL's equality and grouping take for 0.0. */
function negativeZeros(sql: string, type: DataType): string {
  if (!containsType(type, isFloating)) return "false";
  switch (type.kind) {
    case "struct":
      return `row(${type.fields.map((member) => negativeZeros(memberOf(sql, member.name), member.type)).join(", ")})`;
    case "array":
      return mapElements(sql, (element) => negativeZeros(element, type.element.type));
    case "map":
      return mapEntries(
        sql,
        (key, value) => `row(${negativeZeros(key, type.key.type)}, ${negativeZeros(value, type.value.type)})`,
      );
    default:
      return `(${sql} = 0 AND signbit(${sql}))`;
  }
}

/** Expressions that are all not distinct exactly when two rows are the same. */
export function identityOf(fields: readonly Field[], alias?: string): string[] {
  return fields.flatMap((field) => {
    const column = alias ? `${alias}.${columnName(field)}` : columnName(field);
    return containsType(field.type, isFloating) ? [column, negativeZeros(column, field.type)] : [column];
  });
}

export function sameValue(left: string, right: string, type: DataType): string {
  const zeros = `${negativeZeros(left, type)} IS NOT DISTINCT FROM ${negativeZeros(right, type)}`;
  return `(${left} IS NOT DISTINCT FROM ${right} AND ${zeros})`;
}

export function sameRow(fields: readonly Field[], left: string, right: string): string {
  const rights = identityOf(fields, right);
  return identityOf(fields, left)
    .map((each, index) => `${each} IS NOT DISTINCT FROM ${rights[index]}`)
    .join(" AND ");
}

/** A BLOB that two rows share exactly when they are the same. To group or join by it costs one column, not all. */
export function rowKey(fields: readonly Field[]): string {
  return `create_sort_key(row(${identityOf(fields).join(", ")}), 'ASC NULLS LAST')`;
}
