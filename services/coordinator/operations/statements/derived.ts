import { unsupported } from "../../../../lib/errors.ts";
import { and, column as columnAt, compare, literal } from "../../../../lib/expression/build.ts";
import { replaceColumns } from "../../../../lib/expression/inspect.ts";
import type { Expression } from "../../../../lib/expression/tree.ts";
import type { ColumnPath, Field } from "../../../../lib/table/schema.ts";
import type { Assignment, RowStatement } from "../../../../lib/tasks/statement.ts";
import { columnsRead, dependsOnZone, storedExpression } from "../../rules/constraints.ts";

/** The statement with what it leaves to the table: defaults and generated columns. */
export function completeStatement(statement: RowStatement, fields: readonly Field[]): RowStatement {
  const clauses = statement.clauses.map((clause) =>
    clause.action === "delete"
      ? clause
      : { ...clause, set: completeAssignments(clause.set, fields, clause.action) },
  );
  return { ...statement, clauses };
}

export function completeAssignments(
  set: readonly Assignment[],
  fields: readonly Field[],
  action: "insert" | "update",
): Assignment[] {
  const unset = fields.filter(({ id }) => !set.some(({ column }) => column[0]?.id === id));
  const given = [...set];
  for (const field of unset) {
    if (action === "insert" && field.defaultSql !== undefined) {
      given.push({ column: [field], value: storedExpression(field, "defaultSql", []) });
    }
  }
  const assignmentTo = (path: ColumnPath): Assignment | undefined =>
    given.find((each) => each.column.slice(0, path.length).every(({ id }, depth) => id === path[depth]?.id));
  const newValueOf = (column: Extract<Expression, { kind: "column" }>): Expression => {
    const assignment = assignmentTo(column.path);
    if (!assignment) return action === "insert" ? literal(null, column.type) : column;
    if (column.path.length === assignment.column.length) return assignment.value;
    throw unsupported("generatedColumns", "that read a struct's members must be given by the writer");
  };
  const generated = unset
    .filter(({ generatedSql }) => generatedSql !== undefined)
    .flatMap((field): Assignment[] => {
      const stored = storedExpression(field, "generatedSql", fields);
      const inputs = columnsRead(stored).filter(assignmentTo);
      // A value stands while its inputs do: its writer may have computed it in another time zone.
      if (action === "update" && inputs.length === 0) return [];
      const computed = replaceColumns(stored, newValueOf);
      if (action === "insert" || !dependsOnZone(stored)) return [{ column: [field], value: computed }];
      const olds = inputs.map((path) => columnAt(path));
      const when = and(
        olds.map((old) => compare(old, "is not distinct from", replaceColumns(old, newValueOf))),
      );
      const branches = [{ when, result: columnAt([field]) }];
      return [{ column: [field], value: { kind: "case", branches, otherwise: computed, type: field.type } }];
    });
  return [...given, ...generated];
}
