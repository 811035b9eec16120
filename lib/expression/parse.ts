import type { ColumnPath, DataType, Field } from "../table/schema.ts";
import { castTo } from "./cast.ts";
import { asCondition } from "./comparison.ts";
import { badExpression, checkSize } from "./limits.ts";
import { resolvePath, type Scope } from "./names.ts";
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
  return castTo(parseExpression(text, scope), type);
}

/** Reads an expression of any type. */
export function parseExpression(text: string, scope: Scope): Expression {
  const tokens = new Tokens(text, "BAD_EXPRESSION", scope.dialect);
  if (tokens.current.kind === "end") throw badExpression("the expression is empty");
  const expression = new Parser(tokens, scope).expression();
  tokens.finish();
  return checkSize(expression);
}

/** Reads `a.b`, whose parts may be quoted. A top-level column's exact name needs no quotes. */
export function parseColumnPath(text: string, fields: readonly Field[]): ColumnPath {
  const exact = fields.find((field) => field.name === text);
  const isAlsoPath = fields.some(({ name, type }) => type.kind === "struct" && text.startsWith(`${name}.`));
  if (exact && !isAlsoPath) return [exact];
  const tokens = new Tokens(text, "BAD_EXPRESSION");
  const parts = tokens.dottedName();
  tokens.finish();
  return resolvePath(parts, fields);
}
