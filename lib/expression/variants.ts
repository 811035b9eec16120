import { childrenOf, type DataType, formatType } from "../table/schema.ts";
import type { Path } from "../variant/encoding.ts";
import { BOOLEAN, call, literal } from "./build.ts";
import { formatExpression, shorten } from "./inspect.ts";
import { badExpression } from "./limits.ts";
import { Tokens } from "./tokens.ts";
import type { Expression, Operands } from "./tree.ts";
import { readType } from "./type-syntax.ts";
import { STRING, VARIANT } from "./types.ts";

// Checks for what reads or makes a variant.

const STEP = /\.([^.[]+)|\['([^']*)'\]|\["([^"]*)"\]|\[(\d+)\]/y;
/** Spark has no such values in a variant, and could not read one that held them. */
const NEVER_WRITTEN: readonly DataType["kind"][] = ["time", "timestamp_ns", "timestamp_ntz_ns"];

/** `variant_get` and `try_variant_get`. The call's second operand is the path's steps, as JSON. */
export function variantGet(operands: Operands, name: string): Expression {
  const [variant, path] = operands;
  const type = operands.length > 2 ? parseTarget(literalText(operands[2], name, "type")) : VARIANT;
  return extract(requireVariant(variant, name), parsePath(literalText(path, name, "path")), type, name);
}

/** Reads what follows the colon of `v:a.b[0]['c d']`. */
export function readExtraction(operand: Expression, tokens: Tokens): Expression {
  const variant = requireVariant(operand, "a colon");
  const path: (string | number)[] = tokens.at("[") ? [] : [tokens.name()];
  while (tokens.at(".") || tokens.at("[")) {
    if (tokens.next().key === ".") path.push(tokens.name());
    else {
      const { kind, text } = tokens.current;
      if (kind !== "string" && !(kind === "number" && /^\d+$/.test(text)))
        throw tokens.unexpected("a position, or a key in single quotes");
      path.push(kind === "string" ? text : Number(text));
      tokens.next();
      tokens.expect("]");
    }
  }
  return extract(variant, path, VARIANT);
}

/** `CAST(variant AS type)`, or `CAST(value AS variant)`, which unlike an assignment leaves a string a string. */
export function castWithVariant(operand: Expression, type: DataType): Expression {
  if (operand.type.kind === "variant") return type.kind === "variant" ? operand : extract(operand, [], type);
  return toVariantObject([operand], "to_variant_object");
}

export function toVariantObject([value]: readonly [Expression, ...Expression[]], name: string): Expression {
  const problem = whyNotInVariant(value.type);
  if (problem) throw badExpression(`cannot make a variant of ${formatExpression(value)}: ${problem}`);
  return value.type.kind === "void" ? literal(null, VARIANT) : call(name, [value], VARIANT);
}

export function isVariantNull([variant]: Operands, name: string): Expression {
  return call(name, [requireVariant(variant, name)], BOOLEAN);
}

export function toJson([variant]: Operands, name: string): Expression {
  return call(name, [requireVariant(variant, name)], STRING);
}

export function whyNotInVariant(type: DataType): string | undefined {
  if (NEVER_WRITTEN.includes(type.kind)) return `Spark cannot read a variant that holds a ${type.kind}`;
  const names = childrenOf(type).map(({ name }) => name);
  if (names.includes("metadata") && names.includes("typed_value"))
    return "it is a shredded variant, which is taken only from Parquet that marks it as one";
  if (type.kind === "map" && type.key.type.kind !== "string") return "the keys in a variant are strings";
  return childrenOf(type)
    .map((child) => whyNotInVariant(child.type))
    .find(Boolean);
}

/** A variant's two binaries as a plain struct, which is how Arrow and Spark 4.0 hand one over. */
export function isEncodedVariant(type: DataType): boolean {
  const members =
    type.kind === "struct" ? type.fields.map((member) => `${member.name} ${member.type.kind}`) : [];
  return members.sort().join() === "metadata binary,value binary";
}

/** The steps of a call of `variant_get` or `try_variant_get`. */
export function pathOf({ operands }: Extract<Expression, { kind: "call" }>): Path {
  return JSON.parse(operands[1]?.kind === "literal" ? String(operands[1].value) : "[]");
}

/** A part of a part is taken in one step. */
function extract(variant: Expression, path: Path, type: DataType, name = "variant_get"): Expression {
  assertIsTarget(type);
  const isPart = variant.kind === "call" && variant.name.endsWith("variant_get");
  const [whole = variant, steps] = isPart
    ? [variant.operands[0], [...pathOf(variant), ...path]]
    : [variant, path];
  return call(name, [whole, literal(JSON.stringify(steps), STRING)], type);
}

function assertIsTarget(type: DataType): void {
  const isRefused =
    type.kind === "void" || type.kind === "fixed" || (type.kind === "map" && type.key.type.kind !== "string");
  if (isRefused) throw badExpression(`a variant cannot be cast to ${shorten(formatType(type))}`);
  for (const child of childrenOf(type)) assertIsTarget(child.type);
}

function requireVariant(operand: Expression, user: string): Expression {
  if (operand.type.kind === "variant") return operand;
  if (isEncodedVariant(operand.type)) return { kind: "cast", operand, type: VARIANT };
  if (operand.type.kind === "void") return literal(null, VARIANT);
  const given = `${formatExpression(operand)} (${shorten(formatType(operand.type))})`;
  const advice = operand.type.kind === "string" ? "; parse_json makes one of JSON text" : "";
  throw badExpression(`${user} needs a variant, not ${given}${advice}`);
}

function literalText(operand: Expression, user: string, what: string): string {
  if (operand.kind === "literal" && typeof operand.value === "string") return operand.value;
  throw badExpression(`${user} needs a literal string for its ${what}`);
}

function parseTarget(text: string): DataType {
  const tokens = new Tokens(text, "BAD_EXPRESSION");
  const type = readType(tokens);
  tokens.finish();
  return type;
}

function parsePath(text: string): Path {
  const path: (string | number)[] = [];
  STEP.lastIndex = 1;
  while (text[0] === "$") {
    if (STEP.lastIndex === text.length) return path;
    const [step, plain, single, double, position] = STEP.exec(text) ?? [];
    if (step === undefined) break;
    path.push(plain ?? single ?? double ?? Number(position));
  }
  throw badExpression(`${shorten(text)} is not a path into a variant, such as $.a[0]['b c']`);
}
