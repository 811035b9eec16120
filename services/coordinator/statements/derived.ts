import { unsupported } from "../../../lib/errors.ts";
import { literal } from "../../../lib/expression/build.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Assignment, RowStatement } from "../../../lib/tasks/statement.ts";
import { storedExpression } from "../commit/checks.ts";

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
  const newValueOf = (column: Extract<Expression, { kind: "column" }>): Expression => {
    const assignment = given.find((each) => each.column[0]?.id === column.path[0]?.id);
    if (!assignment) return action === "insert" ? literal(null, column.type) : column;
    if (column.path.length === 1 && assignment.column.length === 1) return assignment.value;
    throw unsupported("generatedColumns", "that read a struct's members must be given by the writer");
  };
  const generated = unset
    .filter(({ generatedSql }) => generatedSql !== undefined)
    .map((field) => ({
      column: [field],
      value: replaceColumns(storedExpression(field, "generatedSql", fields), newValueOf),
    }));
  return [...given, ...generated];
}

function replaceColumns<Node>(
  node: Node,
  replace: (column: Extract<Expression, { kind: "column" }>) => Expression,
): Node {
  if (Array.isArray(node)) return node.map((each) => replaceColumns(each, replace)) as Node;
  if (typeof node !== "object" || node === null || node instanceof Uint8Array) return node;
  const expression = node as unknown as Expression;
  if (expression.kind === "column") return replace(expression) as Node;
  return Object.fromEntries(
    Object.entries(node).map(([key, inner]) => [key, replaceColumns(inner, replace)]),
  ) as Node;
}
