import { bind } from "../duckdb/functions.ts";
import { sqlString } from "../duckdb/sql.ts";
import { sqlLiteral, sqlUnnest } from "../duckdb/types.ts";
import { type DataType, type Field, pathName } from "../table/schema.ts";
import type { Value } from "../table/value.ts";
import { renderArithmetic } from "./render-arithmetic.ts";
import { renderCall } from "./render-call.ts";
import { renderCast } from "./render-cast.ts";
import { renderJunction } from "./render-junction.ts";
import { renderTransform } from "./render-transform.ts";
import type { Expression, Side } from "./tree.ts";

/** A longer list is sent as one string, because DuckDB plans each literal at some cost. */
const MAX_SPELLED_VALUES = 256;

/**
 * DuckDB SQL for the expression, of type `sqlType(expression.type)` and safe to embed without parentheses.
 * `nameOf` gives the SQL for a top-level column. A long IN list becomes a subquery, so the result cannot
 * stand inside a lambda.
 */
export function render(expression: Expression, nameOf: (field: Field, side: Side) => string): string {
  const sql = (node: Expression): string => {
    switch (node.kind) {
      case "literal":
        return sqlLiteral(node.value, node.type);
      case "column":
        return node.path
          .slice(1)
          .reduce(
            (parent, { name }) => `struct_extract(${parent}, ${sqlString(name)})`,
            enclosed(nameOf(node.path[0] as Field, node.side)),
          );
      case "and":
      case "or":
        return renderJunction(node, sql);
      case "not":
        return `(NOT ${sql(node.operand)})`;
      case "is null":
        return `(${sql(node.operand)} IS NULL)`;
      case "negate":
        return bind({ v: sql(node.operand) }, "- v");
      case "cast": {
        const { operand } = node;
        return renderCast(
          sql(operand),
          operand.type,
          node.type,
          operand.kind === "column" ? pathName(operand.path) : undefined,
        );
      }
      case "compare":
        return `(${sql(node.left)} ${node.operator.toUpperCase()} ${sql(node.right)})`;
      case "arithmetic":
        return renderArithmetic(node, sql(node.left), sql(node.right));
      case "in":
        return `(${sql(node.operand)} IN (${renderValues(node.values, node.operand.type)}))`;
      case "like":
        return `(${sql(node.operand)} LIKE ${sql(node.pattern)} ESCAPE ${sqlString(node.escape)})`;
      case "case": {
        const branches = node.branches.map(({ when, result }) => `WHEN ${sql(when)} THEN ${sql(result)}`);
        return `(CASE ${branches.join(" ")} ELSE ${sql(node.otherwise)} END)`;
      }
      case "call":
        return renderCall(node, node.operands.map(sql));
      case "transform":
        return renderTransform(node.transform, sql(node.operand), node.operand.type);
    }
  };
  return sql(expression);
}

function enclosed(column: string): string {
  return /^(\w+\.)?("[^"]*"|\w+)$/.test(column) ? column : `(${column})`;
}

function renderValues(values: readonly Value[], type: DataType): string {
  if (values.length <= MAX_SPELLED_VALUES) return values.map((value) => sqlLiteral(value, type)).join(", ");
  return `SELECT ${sqlUnnest(values, type)}`;
}
