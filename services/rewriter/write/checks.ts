import { sqlLiteral } from "../../../lib/duckdb/types.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { RowCheck } from "../../../lib/tasks/rows.ts";
import type { Assignment } from "../../../lib/tasks/statement.ts";
import { anyChild, columnName, memberOf, packStruct, rowJson, sqlOf } from "../columns.ts";
import { raise } from "../sql-errors.ts";

/**
 * SQL that gives `otherwise` for a row that the table accepts, and fails the query for any other.
 * A check fails on NULL too.
 */
export function guard(layout: Layout, checks: readonly RowCheck[], otherwise: string): string {
  const row = `left(${rowJson(layout.fields)}, 500)`;
  const violations = [
    ...layout.fields.map((field) => ({
      test: misfit(field, columnName(field)),
      description: `${field.type.kind === "fixed" ? "the length or " : ""}NOT NULL of ${field.name}`,
    })),
    ...checks.map(({ condition, description }) => ({ test: `${sqlOf(condition)} IS NOT TRUE`, description })),
  ].flatMap(({ test, description }) =>
    test
      ? [`WHEN ${test} THEN ${raise("CONSTRAINT_VIOLATED", `${description} fails for the row `, row)}`]
      : [],
  );
  return violations.length === 0 ? otherwise : `CASE ${violations.join(" ")} ELSE ${otherwise} END`;
}

function misfit(field: Field, sql: string): string | undefined {
  const tests = [
    !field.nullable && `${sql} IS NULL`,
    field.type.kind === "fixed" && `octet_length(${sql}) <> ${field.type.length}`,
    anyChild(sql, field.type, misfit),
  ].filter(Boolean);
  return tests.length > 0 ? `(${tests.join(" OR ")})` : undefined;
}

/** A column's value after assignments to it or to its members, as the table will store it. */
export function assigned(layout: Layout, field: Field, set: readonly Assignment[], before: string): string {
  const sql = withAssignments(field, 0, set, before);
  const isPartition = layout.spec.fields.some(({ sourceId }) => sourceId === field.id);
  const canBeEmpty = field.type.kind === "string" || field.type.kind === "binary";
  return layout.emptyPartitionIsNull && isPartition && canBeEmpty ? `nullif(${sql}, '')` : sql;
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
