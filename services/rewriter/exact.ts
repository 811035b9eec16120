import { type DataType, type Field, holdsVariant, isFloating } from "../../lib/table/schema.ts";
import type { Numbers } from "../../lib/variant/identity.ts";
import { variantCall } from "../../lib/variant/sql.ts";
import { columnName, containsType, mapElements, mapEntries, mapVariants, memberOf } from "./columns.ts";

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

/** One variant has many encodings, so it is compared by its identity. */
function comparable(sql: string, type: DataType, numbers: Numbers = "form"): string {
  return mapVariants(sql, type, (variant) => variantCall("identity", variant, { numbers }));
}

/** Expressions that are all not distinct exactly when two rows are the same. */
export function identityOf(
  fields: readonly Field[],
  { alias, numbers }: { alias?: string; numbers?: Numbers } = {},
): string[] {
  return fields.flatMap((field) => {
    const column = alias ? `${alias}.${columnName(field)}` : columnName(field);
    const value = comparable(column, field.type, numbers);
    return containsType(field.type, isFloating) ? [value, negativeZeros(column, field.type)] : [value];
  });
}

/** A column in a query that groups rows by their identity. */
export function groupedColumn(field: Field): string {
  return holdsVariant(field.type) ? `any_value(${columnName(field)})` : columnName(field);
}

/** The same for a select list. */
export function groupedColumns(fields: readonly Field[]): string[] {
  return fields.map((field) => `${groupedColumn(field)} AS ${columnName(field)}`);
}

export function sameValue(left: string, right: string, type: DataType): string {
  const zeros = `${negativeZeros(left, type)} IS NOT DISTINCT FROM ${negativeZeros(right, type)}`;
  return `(${comparable(left, type)} IS NOT DISTINCT FROM ${comparable(right, type)} AND ${zeros})`;
}

export function sameRow(fields: readonly Field[], left: string, right: string): string {
  const rights = identityOf(fields, { alias: right });
  return identityOf(fields, { alias: left })
    .map((each, index) => `${each} IS NOT DISTINCT FROM ${rights[index]}`)
    .join(" AND ");
}

/** A BLOB that two rows share exactly when they are the same. To group or join by it costs one column, not all. */
export function rowKey(fields: readonly Field[], numbers: Numbers = "form"): string {
  return `create_sort_key(row(${identityOf(fields, { numbers }).join(", ")}), 'ASC NULLS LAST')`;
}
