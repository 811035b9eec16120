import { formatTransform } from "../table/partition.ts";
import { type DataType, type Field, formatName, formatType, type PrimitiveType } from "../table/schema.ts";
import type { Value } from "../table/value.ts";
import { formatScalar } from "../table/value-text.ts";
import type { Expression, Operands, Side } from "./tree.ts";

const MAX_FORMATTED_LENGTH = 300;
const MAX_LISTED = 10;
const CLOSED_KINDS = ["literal", "column", "cast", "call", "case", "transform", "negate"];

export function operandsOf(node: Expression): readonly Expression[] {
  switch (node.kind) {
    case "literal":
    case "column":
      return [];
    case "and":
    case "or":
    case "call":
      return node.operands;
    case "compare":
    case "arithmetic":
      return [node.left, node.right];
    case "like":
      return [node.operand, node.pattern];
    case "case":
      return [...node.branches.flatMap(({ when, result }) => [when, result]), node.otherwise];
    default:
      return [node.operand];
  }
}

/** The top-level columns of one side that the expression reads, in order of first use. */
export function referencedFields(expression: Expression, side: Side): Field[] {
  const found = new Map<number, Field>();
  const visit = (node: Expression): void => {
    if (node.kind !== "column") for (const operand of operandsOf(node)) visit(operand);
    else if (node.side === side && node.path[0]) found.set(node.path[0].id, node.path[0]);
  };
  visit(expression);
  return [...found.values()];
}

/** The expression for people to read. Long lists and long text are cut. */
export function formatExpression(expression: Expression): string {
  return shorten(format(expression, { nodes: MAX_FORMATTED_LENGTH }), MAX_FORMATTED_LENGTH);
}

/** The same with `?` for each value, so that it tells nothing of any row. */
export function formatShape(expression: Expression): string {
  return shorten(
    format(expression, { nodes: MAX_FORMATTED_LENGTH, hidesValues: true }),
    MAX_FORMATTED_LENGTH,
  );
}

/** Cuts text for a message, never inside a character. */
export function shorten(text: string, length = 60): string {
  return text.length <= length ? text : `${text.slice(0, length - 3).replace(/[\ud800-\udbff]$/, "")}...`;
}

/** `budget` stops the work once there is more text than will be shown. */
function format(node: Expression, budget: { nodes: number; hidesValues?: boolean }): string {
  if (budget.nodes-- <= 0) return "...";
  const shown = (value: Value, type: DataType): string =>
    budget.hidesValues ? "?" : formatValue(value, type);
  const plain = (operand: Expression): string => format(operand, budget);
  const nested = (operand: Expression): string =>
    CLOSED_KINDS.includes(operand.kind) ? plain(operand) : `(${plain(operand)})`;
  switch (node.kind) {
    case "literal":
      return shown(node.value, node.type);
    case "column":
      return `${node.side === "source" ? "source." : ""}${node.path.map(({ name }) => formatName(name)).join(".")}`;
    case "and":
    case "or": {
      const part = (operand: Expression): string =>
        operand.kind === "and" || operand.kind === "or" ? nested(operand) : plain(operand);
      return list(node.operands, part, ` ${node.kind.toUpperCase()} `);
    }
    case "not":
      return node.operand.kind === "is null"
        ? `${nested(node.operand.operand)} IS NOT NULL`
        : `NOT ${nested(node.operand)}`;
    case "is null":
      return `${nested(node.operand)} IS NULL`;
    case "negate":
      return `-(${plain(node.operand)})`;
    case "cast":
      return `CAST(${plain(node.operand)} AS ${formatType(node.type)})`;
    case "compare":
    case "arithmetic":
      return `${nested(node.left)} ${node.operator.toUpperCase()} ${nested(node.right)}`;
    case "in":
      return `${nested(node.operand)} IN (${list(node.values, (value) => shown(value, node.operand.type))})`;
    case "like":
      return `${nested(node.operand)} LIKE ${nested(node.pattern)}${node.escape === "\\" ? "" : ` ESCAPE ${quote(node.escape)}`}`;
    case "case": {
      const branches = list(node.branches, (it) => `WHEN ${plain(it.when)} THEN ${plain(it.result)}`, " ");
      return `CASE ${branches} ELSE ${plain(node.otherwise)} END`;
    }
    case "call": {
      const [first, second] = node.operands as Operands;
      if (node.name === "subscript") return `${nested(first)}[${plain(second)}]`;
      if (node.name === "member" && second.kind === "literal" && first.type.kind === "struct")
        return `${nested(first)}.${formatName(String(second.value))}`;
      if (node.name.endsWith("variant_get") && second.kind === "literal") {
        const steps: unknown[] = JSON.parse(String(second.value));
        const path = steps.map((step) =>
          /^[a-z_]\w*$/i.test(String(step)) ? `.${step}` : `[${JSON.stringify(step)}]`,
        );
        // An object's keys are part of its value, as a map's are.
        const text = budget.hidesValues ? "?" : quote(`$${path.join("")}`);
        return `${node.name}(${plain(first)}, ${text}, ${quote(formatType(node.type))})`;
      }
      return `${node.name}(${list(node.operands, plain)})`;
    }
    case "transform":
      return formatTransform(node.transform, plain(node.operand));
  }
}

function list<Item>(items: readonly Item[], formatItem: (item: Item) => string, separator = ", "): string {
  const shown = items.slice(0, MAX_LISTED).map((item) => formatItem(item));
  if (items.length > MAX_LISTED) shown.push(`... ${items.length - MAX_LISTED} more`);
  return shown.join(separator);
}

function formatValue(value: Value, type: DataType): string {
  if (value === null) return "NULL";
  const text = shorten(formatScalar(value, type as PrimitiveType));
  if (value instanceof Uint8Array) return `X'${text}'`;
  if (typeof value === "string") return quote(text);
  if (type.kind === "date" || type.kind.startsWith("time")) return `${type.kind.toUpperCase()} '${text}'`;
  return typeof value === "number" && !Number.isFinite(value) ? quote(text) : text;
}

function quote(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

/** The expression, or any part of one, with each column replaced. */
export function replaceColumns<Node>(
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
