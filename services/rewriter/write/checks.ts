import { sqlLiteral } from "../../../lib/duckdb/types.ts";
import {
  type ColumnPath,
  childrenOf,
  declaredTypeOf,
  type Field,
  leafOf,
} from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { RowCheck } from "../../../lib/tasks/rows.ts";
import type { Assignment } from "../../../lib/tasks/statement.ts";
import { anyChild, columnName, memberOf, packStruct, pathSql, rowJson, sqlOf } from "../columns.ts";
import { sameValue } from "../exact.ts";
import { raise } from "../sql-errors.ts";

/**
 * SQL that gives `otherwise` for a row that the table accepts, and fails the query for any other.
 * A check fails on NULL too. Where the SQL `isUpdate` is true, the query also has the row's former values.
 */
export function guard(
  layout: Layout,
  checks: readonly RowCheck[],
  otherwise: string,
  isUpdate?: string,
): string {
  const row = `left(${rowJson(layout.fields)}, 500)`;
  const violations = [
    ...layout.fields.map((field) => ({
      test: lacksValue(field, columnName(field)),
      description: `NOT NULL of ${field.name}`,
    })),
    ...layout.fields.map((field) => ({
      test: hasWrongLength(field, columnName(field)),
      description: `the length of ${field.name}${declaredLength(field)}`,
    })),
    ...checks.map(({ condition, description, unlessKept }) => {
      const isKept =
        isUpdate && unlessKept ? [isUpdate, ...unlessKept.map(keepsValue)].join(" AND ") : undefined;
      return { test: `${sqlOf(condition)} IS NOT TRUE${isKept ? ` AND NOT (${isKept})` : ""}`, description };
    }),
  ].flatMap(({ test, description }) =>
    test
      ? [`WHEN ${test} THEN ${raise("CONSTRAINT_VIOLATED", `${description} fails for the row `, row)}`]
      : [],
  );
  return violations.length === 0 ? otherwise : `CASE ${violations.join(" ")} ELSE ${otherwise} END`;
}

/** The name under which `guard` finds what a column held before an update. */
export function formerName(field: Field): string {
  return `former_${columnName(field)}`;
}

function keepsValue(path: ColumnPath): string {
  return sameValue(pathSql(path), pathSql(path, formerName), leafOf(path).type);
}

function lacksValue(field: Field, sql: string): string | undefined {
  const tests = [!field.nullable && `${sql} IS NULL`, anyChild(sql, field.type, lacksValue)].filter(Boolean);
  return tests.length > 0 ? `(${tests.join(" OR ")})` : undefined;
}

function hasWrongLength({ type, maxLength }: Field, sql: string): string | undefined {
  if (type.kind === "fixed") return `octet_length(${sql}) <> ${type.length}`;
  return maxLength === undefined ? anyChild(sql, type, hasWrongLength) : `length(${sql}) > ${maxLength}`;
}

function declaredLength(field: Field): string {
  const declared = (each: Field): string[] =>
    each.type.kind === "fixed" || each.maxLength !== undefined
      ? [declaredTypeOf(each)]
      : childrenOf(each.type).flatMap(declared);
  return ` (${[...new Set(declared(field))].join(", ")})`;
}

/** A column's value after assignments to it or to its members, as the table will store it. */
export function assigned(layout: Layout, field: Field, set: readonly Assignment[], before: string): string {
  const sql = withAssignments(field, 0, set, before);
  const isPartition = layout.spec.fields.some(({ sourceId }) => sourceId === field.id);
  return field.emptyIsNull && isPartition ? `nullif(${sql}, '')` : sql;
}

/** What an insert that does not name the field gives it. */
export function insertDefault(field: Field): string {
  return sqlLiteral(field.writeDefault ?? null, field.type);
}

function withAssignments(field: Field, depth: number, set: readonly Assignment[], before: string): string {
  const own = set.filter(({ column }) => column[depth]?.id === field.id);
  const whole = own.find(({ column }) => column.length === depth + 1);
  if (whole) return sqlOf(whole.value);
  if (own.length === 0 || field.type.kind !== "struct") return before;
  return packStruct(
    field.type.fields.map((member) => [
      member.name,
      withAssignments(member, depth + 1, own, memberOf(before, member.name)),
    ]),
  );
}
