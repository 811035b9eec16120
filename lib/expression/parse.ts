import type { Reason } from "../errors.ts";
import { type ColumnPath, type DataType, type Field, findField } from "../table/schema.ts";
import { castExplicitly, castTo } from "./cast.ts";
import { asCondition } from "./comparison.ts";
import { badExpression, checkSize } from "./limits.ts";
import { notWhole, resolvePath, type Scope } from "./names.ts";
import { Parser } from "./parser.ts";
import { Tokens } from "./tokens.ts";
import type { Expression } from "./tree.ts";

export type { Scope };

/** Reads a condition. Throws `BAD_EXPRESSION`, or `LIMIT_EXCEEDED` for one that is too large. */
export function parsePredicate(text: string, scope: Scope): Expression {
  if (text.trim() === "") throw badExpression("the condition is empty; write true to match every row");
  return asCondition(parseExpression(text, scope));
}

/** Reads a value for a column of this type. Throws `SCHEMA_MISMATCH` if the column cannot take it. */
export function parseAssignment(text: string, scope: Scope, type: DataType): Expression {
  const value = parseExpression(text, scope);
  // To Spark, a string that is stored in a variant stays a string.
  return (scope.dialect === "spark" && type.kind === "variant" ? castExplicitly : castTo)(value, type);
}

/** Reads an expression of any type. */
export function parseExpression(text: string, scope: Scope): Expression {
  const tokens = new Tokens(text, "BAD_EXPRESSION", scope.dialect);
  if (tokens.current.kind === "end") throw badExpression("the expression is empty");
  const expression = new Parser(tokens, scope).expression();
  tokens.finish();
  return checkSize(expression);
}

/** Reads `a.b`, a column or a struct's member, whose parts may be quoted. */
export function parseColumnPath(text: string, fields: readonly Field[]): ColumnPath {
  return resolvePath(parseNames(text, fields), fields);
}

/** The parts of `a.b`, not yet looked up. */
export function parseNames(
  text: string,
  fields: readonly Field[],
  reason: Reason = "BAD_EXPRESSION",
): string[] {
  if (isColumnName(text, fields)) return [text];
  const tokens = new Tokens(text, reason);
  const parts = tokens.dottedName();
  if (tokens.at("[")) throw notWhole(parts.join("."), reason);
  tokens.finish();
  return parts;
}

/** A top-level column's exact name needs no quotes, unless it is also a path into a struct. */
export function isColumnName(text: string, fields: readonly Field[]): boolean {
  if (findField(fields, text)?.name !== text) return false;
  return (
    !text.includes(".") ||
    !fields.some(({ name, type }) => type.kind === "struct" && text.startsWith(`${name}.`))
  );
}
