import { sqlIdentifier, sqlIntegerList, sqlString } from "../../lib/duckdb/sql.ts";
import { sqlUnnest } from "../../lib/duckdb/types.ts";
import { joinLists, listedBy } from "../../lib/expression/listed.ts";
import { render } from "../../lib/expression/render.ts";
import type { Expression } from "../../lib/expression/tree.ts";
import {
  type ColumnPath,
  childrenOf,
  type DataType,
  type Field,
  holdsVariant,
} from "../../lib/table/schema.ts";
import { variantJson } from "../../lib/variant/sql.ts";

// Inside a task, a table's column is `c` and its id, and a source's column is `s` and its id. So no name of
// a user's can clash with the columns that start with `_`.

export function columnName(field: Field): string {
  return `c${field.id}`;
}

export function sourceName(field: Field): string {
  return `s${field.id}`;
}

export function columnList(fields: readonly Field[]): string {
  return fields.map(columnName).join(", ");
}

export function distinctFields(fields: readonly Field[]): Field[] {
  return [...new Map(fields.map((field) => [field.id, field])).values()];
}

export function sqlOf(expression: Expression): string {
  return `(${render(expression, (field, side) => (side === "source" ? sourceName(field) : columnName(field)))})`;
}

/**
 * SQL that is true where any of the conditions is, for a scan of files. A list becomes a join, whose keys DuckDB
 * tests inside the scan, before it decodes the other columns.
 */
export function scanFilters(conditions: readonly Expression[]): string[] {
  return joinLists(conditions).map((condition) =>
    condition.kind === "in" && condition.values.length > 1 && listedBy(condition)
      ? `${sqlOf(condition.operand)} IN (SELECT ${sqlUnnest(condition.values, condition.operand.type)})`
      : sqlOf(condition),
  );
}

/** SQL for a number that belongs to the item whose place among `items` the SQL `index` gives. */
export function perIndex<Item>(
  index: string,
  items: readonly Item[],
  numberOf: (item: Item) => number,
): string {
  const numbers = items.map(numberOf);
  const isConstant = numbers.every((number) => number === numbers[0]);
  return isConstant ? `(${numbers[0] ?? 0})::BIGINT` : `${sqlIntegerList(numbers)}[${index} + 1]`;
}

export function memberOf(struct: string, name: string): string {
  return `struct_extract(${struct}, ${sqlString(name)})`;
}

export function pathSql([top, ...members]: ColumnPath, nameOf = columnName): string {
  return members.reduce((sql, member) => memberOf(sql, member.name), nameOf(top as Field));
}

export function packStruct(members: readonly (readonly [name: string, sql: string])[]): string {
  return `struct_pack(${members.map(([name, sql]) => `${sqlIdentifier(name)} := ${sql}`).join(", ")})`;
}

/** The row as JSON text, for people. */
export function rowJson(fields: readonly Field[]): string {
  return `CAST(to_json(${packStruct(fields.map((field) => [field.name, withJson(columnName(field), field.type)]))}) AS VARCHAR)`;
}

/** The value with each of its variants as JSON. */
export function withJson(sql: string, type: DataType): string {
  return mapVariants(sql, type, (variant) => `CAST(${variantJson(variant, "exact")} AS JSON)`);
}

/** The value with each of its variants replaced. */
export function mapVariants(sql: string, type: DataType, replace: (variant: string) => string): string {
  if (type.kind === "variant") return replace(sql);
  return holdsVariant(type)
    ? rebuild(sql, type, (child, inner) => mapVariants(inner, child.type, replace))
    : sql;
}

export function containsType(type: DataType, matches: (type: DataType) => boolean): boolean {
  return matches(type) || childrenOf(type).some((child) => containsType(child.type, matches));
}

/** A name for a lambda's parameter that no lambda inside `sql`'s own scope has taken. */
function parameterFor(sql: string): string {
  return `item${sql.length}_${Number(/item\d+_(\d+)/.exec(sql)?.[1] ?? 0) + 1}`;
}

export function mapElements(list: string, each: (element: string) => string): string {
  const element = parameterFor(list);
  return `list_transform(${list}, lambda ${element}: ${each(element)})`;
}

export function mapEntries(map: string, each: (key: string, value: string) => string): string {
  return mapElements(`map_entries(${map})`, (entry) =>
    each(memberOf(entry, "key"), memberOf(entry, "value")),
  );
}

/** Rebuilds a nested value from its children, each given as SQL by `child`. NULL stays NULL. */
export function rebuild(
  sql: string,
  type: DataType,
  child: (field: Field, sql: string) => string,
  nameOf: (member: Field) => string = (member) => member.name,
): string {
  if (type.kind === "array") return mapElements(sql, (element) => child(type.element, element));
  if (type.kind === "map") {
    const entries = mapEntries(sql, (key, value) =>
      packStruct([
        ["key", child(type.key, key)],
        ["value", child(type.value, value)],
      ]),
    );
    return `map_from_entries(${entries})`;
  }
  const members = childrenOf(type).map((member): [string, string] => [
    nameOf(member),
    child(member, memberOf(sql, member.name)),
  ]);
  return `CASE WHEN ${sql} IS NOT NULL THEN ${packStruct(members)} END`;
}

/** True if `test` is true of any child of a nested value. Undefined if it tests none. */
export function anyChild(
  sql: string,
  type: DataType,
  test: (field: Field, sql: string) => string | undefined,
): string | undefined {
  // Each child is tested once: a trial run first would double the work at each level of nesting.
  let isTested = false;
  const any = (tests: (string | undefined)[]): string => {
    isTested = tests.some(Boolean);
    return `(${tests.filter(Boolean).join(" OR ")})`;
  };
  if (type.kind === "struct") {
    const tests = any(type.fields.map((member) => test(member, memberOf(sql, member.name))));
    return isTested ? `(${sql} IS NOT NULL AND ${tests})` : undefined;
  }
  const results =
    type.kind === "map"
      ? mapEntries(sql, (key, value) => any([test(type.key, key), test(type.value, value)]))
      : mapElements(sql, (element) => any(childrenOf(type).map((child) => test(child, element))));
  return isTested ? `coalesce(list_contains(${results}, true), false)` : undefined;
}
