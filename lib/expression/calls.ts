import { type DataType, formatType, isFloating, isPrimitive } from "../table/schema.ts";
import { elementAt, mapContainsKey, mapParts } from "./access.ts";
import { requireNumber, typedArithmetic } from "./arithmetic.ts";
import { BOOLEAN, call, isNull, literal, not } from "./build.ts";
import { cast, castExplicitly, isStringLiteral } from "./cast.ts";
import { array, arrayContains, map, namedStruct, size } from "./collections.ts";
import { asCondition, describe, typedComparison, unify } from "./comparison.ts";
import { formatExpression } from "./inspect.ts";
import { badExpression } from "./limits.ts";
import { readLoosely } from "./literals.ts";
import { notDeterministic } from "./names.ts";
import { unknownName } from "./suggest.ts";
import type { Expression, Operands } from "./tree.ts";
import {
  arrayOf,
  BINARY,
  DATE,
  DOUBLE,
  decimal,
  INT,
  isBytes,
  isInteger,
  isNumeric,
  isTemporal,
  LONG,
  MAX_PRECISION,
  STRING,
  TIMESTAMP,
  VARIANT,
  VOID,
} from "./types.ts";
import { isVariantNull, toJson, toVariantObject, variantGet } from "./variants.ts";

type Signature = readonly [
  least: number,
  most: number,
  check: (operands: Operands, name: string) => Expression,
];

const MAX_OPERANDS = 1000;
const NOT_DETERMINISTIC = /^(rand|randn|random|uuid|now|shuffle|unix_timestamp|localtimestamp|current_\w+)$/;
const TRUNCATION_UNITS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];
const TIMESTAMP_NTZ: DataType = { kind: "timestamp_ntz" };

const ALIASES = new Map(
  Object.entries({
    ceiling: "ceil",
    pow: "power",
    signum: "sign",
    nvl: "coalesce",
    ifnull: "coalesce",
    char_length: "length",
    character_length: "length",
    len: "length",
    lcase: "lower",
    ucase: "upper",
    substr: "substring",
    starts_with: "startswith",
    ends_with: "endswith",
    dayofmonth: "day",
    date: "to_date",
    dateadd: "date_add",
    date_diff: "datediff",
    sha: "sha1",
    cardinality: "size",
    array_size: "size",
  }),
);

const SIGNATURES = new Map<string, Signature>([
  ...each("sqrt exp ln sign", plain([DOUBLE], DOUBLE)),
  ...each("lower upper trim ltrim rtrim", plain([STRING], STRING)),
  ...each("left right", plain([STRING, INT], STRING)),
  ...each("startswith endswith contains", plain([STRING, STRING], BOOLEAN)),
  ...each("year quarter month day dayofweek dayofyear weekofyear", plain([DATE], INT)),
  ...each("hour minute second", plain([TIMESTAMP_NTZ], INT)),
  ...each("date_add date_sub add_months", plain([DATE, INT], DATE)),
  ...each("md5 sha1", [1, 1, digest]),
  ...each("lpad rpad", [2, 3, pad]),
  ...each("floor ceil", [1, 1, roundWhole]),
  ...each("coalesce greatest least", [1, MAX_OPERANDS, choose]),
  ...each("element_at try_element_at get", [2, 2, elementAt]),
  ...each("map_keys map_values", [1, 1, mapParts]),
  ["map_contains_key", [2, 2, mapContainsKey]],
  ["power", plain([DOUBLE, DOUBLE], DOUBLE)],
  ["isnan", plain([DOUBLE], BOOLEAN)],
  ["instr", plain([STRING, STRING], INT)],
  ["substring", plain([STRING, INT, INT], STRING, 2)],
  ["split_part", plain([STRING, STRING, INT], STRING)],
  ["unhex", plain([STRING], BINARY)],
  ["last_day", plain([DATE], DATE)],
  ["make_date", plain([INT, INT, INT], DATE)],
  ["datediff", plain([DATE, DATE], INT)],
  ["abs", [1, 1, ([value], name) => call(name, [value], requireNumber(value, name))]],
  ["round", [1, 2, round]],
  ["mod", [2, 2, ([left, right]) => typedArithmetic(left, "%", right)]],
  ["isnull", [1, 1, ([value]) => isNull(value)]],
  ["isnotnull", [1, 1, ([value]) => not(isNull(value))]],
  ["if", [3, 3, ([when, result, otherwise]) => typedCase([{ when, result }], otherwise)]],
  ["nullif", [2, 2, nullIf]],
  [
    "nvl2",
    [3, 3, ([value, result, otherwise]) => typedCase([{ when: not(isNull(value)), result }], otherwise)],
  ],
  ["equal_null", [2, 2, ([left, right]) => typedComparison(left, "is not distinct from", right)]],
  ["sha2", [2, 2, sha2]],
  ["hex", [1, 1, hex]],
  ["concat_ws", [1, MAX_OPERANDS, concatWithSeparator]],
  ["length", [1, 1, length]],
  ["concat", [1, MAX_OPERANDS, concat]],
  ["replace", [2, 3, replace]],
  ["to_date", [1, 1, ([value]) => castExplicitly(value, DATE)]],
  ["to_timestamp", [1, 1, ([value]) => castExplicitly(value, TIMESTAMP)]],
  ["date_trunc", [2, 2, truncateTime]],
  ["size", [1, 1, size]],
  ["array_contains", [2, 2, arrayContains]],
  ["array", [0, MAX_OPERANDS, array]],
  ["map", [0, MAX_OPERANDS, map]],
  ...each("parse_json try_parse_json", plain([STRING], VARIANT)),
  ...each("variant_get try_variant_get", [2, 3, variantGet]),
  ["is_variant_null", [1, 1, isVariantNull]],
  ["to_json", [1, 1, toJson]],
  ["to_variant_object", [1, 1, toVariantObject]],
  ["named_struct", [2, MAX_OPERANDS, namedStruct]],
]);

/** Every name that a call may use. */
export const FUNCTION_NAMES: readonly string[] = [...SIGNATURES.keys(), ...ALIASES.keys()];

/** What checks a call of this name. The name is refused before its operands are read. */
export function findFunction(written: string): (operands: readonly Expression[]) => Expression {
  const name = ALIASES.get(written) ?? written;
  const signature = SIGNATURES.get(name);
  if (NOT_DETERMINISTIC.test(name)) throw notDeterministic(name);
  if (!signature) {
    const known = FUNCTION_NAMES.map((known) => ({ name: known }));
    throw unknownName("function", name, known, "BAD_EXPRESSION");
  }
  const [least, most, check] = signature;
  return (operands) => {
    if (operands.length >= least && operands.length <= most) return check(operands as Operands, name);
    const wanted = least === most ? least : `${least} to ${most}`;
    throw badExpression(`${written} takes ${wanted} argument${most > 1 ? "s" : ""}, not ${operands.length}`);
  };
}

export function typedCase(
  branches: readonly { when: Expression; result: Expression }[],
  otherwise: Expression,
): Expression {
  const { operands, type } = unify([...branches.map(({ result }) => result), otherwise]);
  return {
    kind: "case",
    branches: branches.map(({ when }, at) => ({
      when: asCondition(when),
      result: operands[at] as Expression,
    })),
    otherwise: operands[branches.length] as Expression,
    type,
  };
}

/** Converts an argument to its parameter's type, within one family of types. */
export function argument(operand: Expression, type: DataType, user: string): Expression {
  const given = operand.type;
  if (isTemporal(type) && isStringLiteral(operand)) return cast(readLoosely(operand.value, TIMESTAMP), type);
  const isAccepted =
    given.kind === "void" ||
    (type.kind === "string" && (given.kind === "string" || given.kind === "uuid")) ||
    (type.kind === "double" && isNumeric(given)) ||
    [isInteger, isTemporal].some((family) => family(type) && family(given));
  if (isAccepted) return cast(operand, type);
  throw badExpression(`${user} needs ${formatType(type)}, not ${describe(operand)}`);
}

function each(names: string, signature: Signature): [string, Signature][] {
  return names.split(" ").map((name) => [name, signature]);
}

function plain(parameters: readonly DataType[], result: DataType, least = parameters.length): Signature {
  const check = (operands: Operands, name: string): Expression => {
    const converted = operands.map((operand, index) => argument(operand, parameters[index] ?? VOID, name));
    return call(name, converted, result);
  };
  return [least, parameters.length, check];
}

function choose(given: Operands, name: string): Expression {
  const { operands, type } = unify(given);
  if (name !== "coalesce" && !isPrimitive(type))
    throw badExpression(`${name} cannot order ${formatType(type)}`);
  return call(name, operands, type);
}

function nullIf([value, other]: Operands): Expression {
  return typedCase([{ when: typedComparison(value, "=", other), result: literal(null, VOID) }], value);
}

function roundWhole([value]: Operands, name: string): Expression {
  const type = requireNumber(value, name);
  if (isFloating(type)) return call(name, [value], LONG);
  if (type.kind !== "decimal") return cast(value, LONG);
  return type.scale === 0 ? value : call(name, [value], decimal(type.precision - type.scale + 1, 0));
}

function round(operands: Operands, name: string): Expression {
  const [value] = operands;
  const type = requireNumber(value, name);
  const digits = operands.at(1) ?? literal(0n, INT);
  const count =
    digits.kind === "literal" && isInteger(digits.type) ? Number(digits.value ?? Number.NaN) : Number.NaN;
  if (!(Math.abs(count) <= MAX_PRECISION)) {
    throw badExpression(`round needs a literal from -${MAX_PRECISION} to ${MAX_PRECISION} for its digits`);
  }
  if (type.kind !== "decimal") return call(name, [value, cast(digits, INT)], type);
  const scale = Math.max(0, Math.min(type.scale, count));
  const precision = Math.min(MAX_PRECISION, type.precision - type.scale + 1 + scale);
  return call(name, [value, cast(digits, INT)], decimal(precision, scale));
}

function length([value]: Operands, name: string): Expression {
  return call(name, [textOrBytes(value, name)], INT);
}

function textOrBytes(value: Expression, user: string): Expression {
  return isBytes(value.type) ? value : argument(value, STRING, user);
}

function digest([value]: Operands, name: string): Expression {
  return call(name, [textOrBytes(value, name)], STRING);
}

function sha2([value, bits]: Operands, name: string): Expression {
  if (bits.kind === "literal" && isInteger(bits.type) && (bits.value === 256n || bits.value === 0n))
    return call(name, [textOrBytes(value, name), literal(256n, INT)], STRING);
  throw badExpression(
    `sha2 needs the literal 256 or 0 for its bits; ${formatExpression(bits)} is not supported`,
  );
}

function hex([value]: Operands, name: string): Expression {
  return call(name, [isInteger(value.type) ? cast(value, LONG) : textOrBytes(value, name)], STRING);
}

function pad(operands: Operands, name: string): Expression {
  const [text, count] = operands;
  // A column could ask for gigabytes in each row.
  if (count.kind !== "literal") throw badExpression(`${name} needs a literal for its length`);
  const filler = operands.at(2) ?? literal(" ", STRING);
  return plain([STRING, INT, STRING], STRING)[2]([text, count, filler], name);
}

function concatWithSeparator([separator, ...given]: Operands, name: string): Expression {
  if (!isStringLiteral(separator)) throw badExpression("concat_ws needs a literal string for its separator");
  const parts = given.map((part) =>
    castExplicitly(part, part.type.kind === "array" ? arrayOf(STRING) : STRING),
  );
  return call(name, [separator, ...parts], STRING);
}

function concat(operands: Operands, name: string): Expression {
  const type: DataType = operands.every((operand) => isBytes(operand.type)) ? { kind: "binary" } : STRING;
  const parts = operands.map((operand) => castExplicitly(operand, type));
  return call(name, parts, type);
}

function replace(operands: Operands, name: string): Expression {
  const replacement = operands.at(2) ?? literal("", STRING);
  // Two columns would give a result as long as the product of their lengths.
  if (replacement.kind !== "literal") throw badExpression("replace needs a literal for its replacement");
  const texts = [operands[0], operands[1], replacement].map((operand) => argument(operand, STRING, name));
  return call(name, texts, STRING);
}

function truncateTime([unit, value]: Operands, name: string): Expression {
  const known = TRUNCATION_UNITS.find((it) => isStringLiteral(unit) && unit.value.toLowerCase() === it);
  if (!known) throw badExpression(`date_trunc needs a literal unit: ${TRUNCATION_UNITS.join(", ")}`);
  return cast(
    call(name, [literal(known, STRING), argument(value, TIMESTAMP_NTZ, name)], TIMESTAMP_NTZ),
    TIMESTAMP,
  );
}
