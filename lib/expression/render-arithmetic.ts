import { bind, fail, fromUnscaled, multiplyDivide, toUnscaled } from "../duckdb/functions.ts";
import { sqlType } from "../duckdb/types.ts";
import { decimalShift } from "./arithmetic.ts";
import type { Expression } from "./tree.ts";
import { asDecimal, type DecimalType, decimal, isInteger, MAX_PRECISION } from "./types.ts";

type ArithmeticNode = Extract<Expression, { kind: "arithmetic" }>;

/** The operands are always bound: DuckDB would otherwise simplify `a + 1 > 0`, and miss an overflow. */
export function renderArithmetic(node: ArithmeticNode, left: string, right: string): string {
  const { operator, type } = node;
  const result = type.kind === "decimal" ? decimalArithmetic(node, type) : `l ${operator} r`;
  const cases = [`WHEN r = 0 AND l IS NOT NULL THEN ${fail("division by zero")}`];
  // The lowest integer has a remainder by -1, though it has no quotient.
  if (isInteger(type)) cases.push("WHEN r = -1 THEN l - l");
  const body = operator === "/" || operator === "%" ? `CASE ${cases.join(" ")} ELSE ${result} END` : result;
  return bind({ l: left, r: right }, `CAST(${body} AS ${sqlType(type)})`);
}

function decimalArithmetic(node: ArithmeticNode, type: DecimalType): string {
  const [left, right] = [asDecimal(node.left.type), asDecimal(node.right.type)];
  const shift = decimalShift(left, node.operator, right, type);
  const power = `CAST('${10n ** BigInt(shift)}' AS HUGEINT)`;
  if (node.operator === "/")
    return fromUnscaled(multiplyDivide(toUnscaled("l"), power, toUnscaled("r")), type);
  if (shift > 0) return fromUnscaled(multiplyDivide(toUnscaled("l"), toUnscaled("r"), power), type);
  const widen = (name: string, own: DecimalType): string => {
    const scale = node.operator === "*" ? own.scale : Math.max(left.scale, right.scale);
    return `CAST(${name} AS ${sqlType(decimal(MAX_PRECISION, scale))})`;
  };
  return `${widen("l", left)} ${node.operator} ${widen("r", right)}`;
}
