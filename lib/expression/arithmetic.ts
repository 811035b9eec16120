import { type DataType, isFloating } from "../table/schema.ts";
import { literal } from "./build.ts";
import { cast } from "./cast.ts";
import { describe } from "./comparison.ts";
import { badExpression } from "./limits.ts";
import type { Arithmetic, Expression } from "./tree.ts";
import {
  asDecimal,
  commonType,
  type DecimalType,
  DOUBLE,
  decimal,
  INT,
  isInteger,
  isNumeric,
  MAX_PRECISION,
} from "./types.ts";

/** A result that would be too wide gives up fraction digits, but keeps this many. */
const MIN_ADJUSTED_SCALE = 6;

/** Both operands get the result's type, except that decimals keep their own. */
export function typedArithmetic(left: Expression, operator: Arithmetic, right: Expression): Expression {
  if (operator === "+" && right.type.kind === "date" && isInteger(left.type)) {
    return typedArithmetic(right, operator, left);
  }
  if ((operator === "+" || operator === "-") && left.type.kind === "date" && isInteger(right.type)) {
    const name = operator === "+" ? "date_add" : "date_sub";
    return { kind: "call", name, operands: [left, cast(right, INT)], type: left.type };
  }
  const common = commonType(requireNumber(left, operator), requireNumber(right, operator)) ?? DOUBLE;
  if (common.kind === "decimal") {
    const [first, second] = [decimalTypeOf(left), decimalTypeOf(right)];
    const type = decimalResult(first, operator, second);
    if (decimalShift(first, operator, second, type) > MAX_PRECISION) {
      throw badExpression(`${describe(left)} ${operator} ${describe(right)} needs too many digits; use CAST`);
    }
    return { kind: "arithmetic", operator, left: cast(left, first), right: cast(right, second), type };
  }
  const type = operator === "/" || common.kind === "void" ? DOUBLE : common;
  return { kind: "arithmetic", operator, left: cast(left, type), right: cast(right, type), type };
}

export function typedNegation(operand: Expression): Expression {
  const type = requireNumber(operand, "-");
  if (type.kind === "void") return operand;
  if (operand.kind === "literal" && isFloating(type) && operand.value !== null) {
    return literal(-(operand.value as number), type);
  }
  return { kind: "negate", operand, type };
}

export function requireNumber(operand: Expression, user: string): DataType {
  if (isNumeric(operand.type) || operand.type.kind === "void") return operand.type;
  throw badExpression(`${user} needs a number, not ${describe(operand)}`);
}

/** The power of ten that a product's digits are divided by, or a dividend's multiplied by. */
export function decimalShift(
  left: DecimalType,
  operator: Arithmetic,
  right: DecimalType,
  result: DecimalType,
): number {
  if (operator === "*") return left.scale + right.scale - result.scale;
  return operator === "/" ? result.scale - left.scale + right.scale : 0;
}

/** A whole literal counts with the digits that it has, so that it costs the result no scale. */
function decimalTypeOf(operand: Expression): DecimalType {
  if (operand.kind !== "literal" || !isInteger(operand.type)) return asDecimal(operand.type);
  return decimal(String(operand.value ?? 0).replace("-", "").length, 0);
}

function decimalResult(left: DecimalType, operator: Arithmetic, right: DecimalType): DecimalType {
  const [leftWhole, rightWhole] = [left.precision - left.scale, right.precision - right.scale];
  const scale = Math.max(left.scale, right.scale);
  switch (operator) {
    case "*":
      return adjusted(leftWhole + rightWhole + 1, left.scale + right.scale);
    case "/":
      return adjusted(
        leftWhole + right.scale,
        Math.max(MIN_ADJUSTED_SCALE, left.scale + right.precision + 1),
      );
    case "%":
      return adjusted(Math.min(leftWhole, rightWhole), scale);
    default:
      return adjusted(Math.max(leftWhole, rightWhole) + 1, scale);
  }
}

function adjusted(whole: number, scale: number): DecimalType {
  if (whole + scale <= MAX_PRECISION) return decimal(whole + scale, scale);
  return decimal(MAX_PRECISION, Math.max(MAX_PRECISION - whole, Math.min(scale, MIN_ADJUSTED_SCALE)));
}
