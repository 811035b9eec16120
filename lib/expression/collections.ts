import type { DataType, Field } from "../table/schema.ts";
import { BOOLEAN, call, literal } from "./build.ts";
import { cast, isStringLiteral } from "./cast.ts";
import { assertComparable, describe, unify } from "./comparison.ts";
import { badExpression } from "./limits.ts";
import type { Expression, Operands } from "./tree.ts";
import { arrayOf, INT, VOID } from "./types.ts";

// Checks for the functions that make or read arrays, maps and structs.

export function size([value]: Operands, name: string): Expression {
  if (value.type.kind === "array" || value.type.kind === "map") return call(name, [value], INT);
  throw badExpression(`size needs an array or a map, not ${describe(value)}`);
}

export function arrayContains([list, value]: Operands, name: string): Expression {
  if (list.type.kind !== "array") throw badExpression(`array_contains needs an array, not ${describe(list)}`);
  assertComparable(list);
  const { operands, type } = unify([literal(null, list.type.element.type), value]);
  const widened = cast(list, arrayOf(type));
  return call(name, [widened, ...operands.slice(1)], BOOLEAN);
}

export function array(given: Operands, name: string): Expression {
  const { operands, type } = unify(given);
  return call(name, operands, arrayOf(type));
}

export function map(given: Operands, name: string): Expression {
  const [keys, values] = pairs(given, name).map(unify) as [
    ReturnType<typeof unify>,
    ReturnType<typeof unify>,
  ];
  for (const key of keys.operands) assertComparable(key);
  const operands = keys.operands.flatMap((key, index) => [key, values.operands[index] as Expression]);
  return call(name, operands, {
    kind: "map",
    key: member("key", keys.type),
    value: member("value", values.type),
  });
}

export function namedStruct(operands: Operands, name: string): Expression {
  const [names, values] = pairs(operands, name);
  const fields = names.map((label, index) => {
    if (isStringLiteral(label) && /^[^\0]+$/.test(label.value))
      return member(label.value, values[index]?.type ?? VOID);
    throw badExpression(`named_struct needs a literal name, not ${describe(label)}`);
  });
  if (new Set(fields.map((field) => field.name.toLowerCase())).size < fields.length) {
    throw badExpression("named_struct has a name twice");
  }
  return call(name, operands, { kind: "struct", fields });
}

function pairs(operands: Operands, name: string): [Expression[], Expression[]] {
  if (operands.length % 2 === 1) throw badExpression(`${name} takes its arguments in pairs`);
  return [operands.filter((_, index) => index % 2 === 0), operands.filter((_, index) => index % 2 === 1)];
}

function member(name: string, type: DataType): Field {
  return { id: 0, name, type, nullable: true };
}
