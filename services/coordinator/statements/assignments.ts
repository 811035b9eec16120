import { LakegateError } from "../../../lib/errors.ts";
import { parseAssignment, parseColumnPath, type Scope } from "../../../lib/expression/parse.ts";
import { type Field, findField, leafOf, pathName } from "../../../lib/table/schema.ts";
import type { Assignment } from "../../../lib/tasks/statement.ts";
import { sourceValue } from "../commit/input.ts";

/** `set` gives an expression over `scope` for each of some of the table's columns or struct members. */
export function parseAssignments(
  set: Readonly<Record<string, string>>,
  fields: readonly Field[],
  scope: Scope,
): Assignment[] {
  const assignments = Object.entries(set).map(([name, text]) => {
    const column = parseColumnPath(name, fields);
    return { column, value: parseAssignment(text, scope, leafOf(column).type) };
  });
  for (const [index, { column }] of assignments.entries()) {
    const overlaps = ({ column: other }: Assignment): boolean =>
      other.slice(0, column.length).every((field, depth) => field.id === column[depth]?.id);
    if (assignments.slice(0, index).some(overlaps)) {
      throw new LakegateError("BAD_EXPRESSION", `${pathName(column)} is set more than once`);
    }
  }
  return assignments;
}

/** Sets each table column that the source has from the source. */
export function assignByName(source: readonly Field[], fields: readonly Field[]): Assignment[] {
  return source.flatMap((each) => {
    const target = findField(fields, each.name);
    return target ? [{ column: [target], value: sourceValue(each, target) }] : [];
  });
}

/** A source column that goes nowhere is a mistake, or data that would be lost. */
export function assertNoExtraColumns(source: readonly Field[], fields: readonly Field[]): void {
  const extra = source.filter(({ name }) => !findField(fields, name)).map(({ name }) => name);
  if (extra.length === 0) return;
  const names = fields.map(({ name }) => name).join(", ");
  throw new LakegateError("SCHEMA_MISMATCH", `the table has no column ${extra.join(", ")}; it has ${names}`);
}
