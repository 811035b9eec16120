import { LakegateError, type Reason } from "../errors.ts";
import { type DataType, type Field, findField } from "../table/schema.ts";
import { BOOLEAN, call, column, literal } from "./build.ts";
import { cast, isStringLiteral } from "./cast.ts";
import { describe, unify } from "./comparison.ts";
import { formatExpression, shorten } from "./inspect.ts";
import { badExpression } from "./limits.ts";
import { unknownName } from "./suggest.ts";
import type { Dialect } from "./tokens.ts";
import type { Expression, Operands } from "./tree.ts";
import { arrayOf, isInteger, isSameType, LONG, STRING } from "./types.ts";

// Checks for what reads a part of a struct, an array or a map.

/** `operand.name`: a struct's member, that member of each of an array's structs, or a map's value for that key. */
export function typedMember(operand: Expression, name: string, dialect: Dialect = "api"): Expression {
  if (operand.type.kind === "map") return lookUp(operand, literal(name, STRING));
  const { fields, wrap } = structWithin(operand.type);
  const field = findField(fields ?? [], name);
  if (field && operand.kind === "column" && operand.type.kind === "struct") {
    return column([...operand.path, field], operand.side);
  }
  if (field) return call("member", [operand, literal(field.name, STRING)], wrap(field.type));
  // A schema's path names the step into an array, which an expression leaves out. Spark refuses it there.
  if (dialect === "api" && operand.type.kind === "array" && name.toLowerCase() === "element") return operand;
  if (operand.type.kind === "variant")
    throw badExpression(
      `${describe(operand)} has no member ${shorten(name)}; a colon leads into a variant, as in v:a.b`,
    );
  throw noMember(formatExpression(operand), name, fields, "BAD_EXPRESSION");
}

/** `operand[index]`. An array counts from 0. */
export function typedSubscript(operand: Expression, index: Expression): Expression {
  if (operand.type.kind === "struct" && isStringLiteral(index)) return typedMember(operand, index.value);
  return elementAt([operand, index], "subscript");
}

/** The functions that take an array and a position, or a map and a key. */
export function elementAt(
  [operand, index]: readonly [Expression, Expression, ...Expression[]],
  name: string,
): Expression {
  const { type } = operand;
  if (type.kind === "map" && name !== "get") return lookUp(operand, index);
  if (type.kind !== "array") throw badExpression(`${describe(operand)} has no elements to choose from`);
  if (!isInteger(index.type) && index.type.kind !== "void") {
    throw badExpression(`a position in an array is an integer, not ${describe(index)}`);
  }
  return call(name, [operand, cast(index, LONG)], type.element.type);
}

export function mapParts([map]: readonly [Expression, ...Expression[]], name: string): Expression {
  const { key, value } = requireMap(map);
  return call(name, [map], arrayOf((name === "map_keys" ? key : value).type));
}

export function mapContainsKey([map, key]: Operands, name: string): Expression {
  return call(name, withKey(map, key), BOOLEAN);
}

/** `fields` are the members that `owner` has, if it is a struct. */
export function noMember(
  owner: string,
  name: string,
  fields: readonly Field[] | undefined,
  reason: Reason,
): LakegateError {
  if (fields) return unknownName(`member of ${owner}:`, name, fields, reason);
  return new LakegateError(reason, `${owner} is not a struct, so it has no member ${shorten(name)}`);
}

function lookUp(map: Expression, key: Expression): Expression {
  return call("subscript", withKey(map, key), requireMap(map).value.type);
}

/** The map and the key, with keys of one type. */
function withKey(map: Expression, given: Expression): Expression[] {
  const own = requireMap(map);
  const { operands, type } = unify([literal(null, own.key.type), given]);
  const widened = isSameType(type, own.key.type) ? map : cast(map, { ...own, key: { ...own.key, type } });
  return [widened, ...operands.slice(1)];
}

function requireMap(map: Expression): DataType & { kind: "map" } {
  if (map.type.kind === "map") return map.type;
  throw badExpression(`${describe(map)} is not a map`);
}

/** The members of the struct below any number of arrays, and how to put a type back into those arrays. */
function structWithin(type: DataType): { fields?: readonly Field[]; wrap(inner: DataType): DataType } {
  if (type.kind !== "array") return { ...(type.kind === "struct" && type), wrap: (inner) => inner };
  const within = structWithin(type.element.type);
  return { ...within, wrap: (inner) => arrayOf(within.wrap(inner)) };
}
