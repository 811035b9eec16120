import { type DataType, type Field, holdsVariant, type Identity, type SimpleKind } from "../table/schema.ts";
import { isLong } from "../table/value.ts";
import { shorten } from "./inspect.ts";
import type { Tokens } from "./tokens.ts";
import { decimal, MAX_PRECISION } from "./types.ts";

const MAX_FIXED_LENGTH = 2 ** 20;
const MAX_TEXT_LENGTH = 2 ** 31 - 1;
const SPELLINGS: Record<SimpleKind, readonly string[]> = {
  boolean: ["bool"],
  byte: ["tinyint"],
  short: ["smallint"],
  int: ["integer"],
  long: ["bigint"],
  float: ["real"],
  double: [],
  string: ["text", "varchar"],
  binary: ["blob", "varbinary"],
  uuid: [],
  date: [],
  time: [],
  timestamp: ["timestamp_ltz", "timestamptz"],
  timestamp_ntz: [],
  timestamp_ns: ["timestamptz_ns"],
  timestamp_ntz_ns: [],
  void: [],
};
const KINDS = new Map(
  Object.entries(SPELLINGS).flatMap(([kind, aliases]) =>
    [kind, ...aliases].map((name): [string, SimpleKind] => [name, kind as SimpleKind]),
  ),
);

/** Reads a type. Its nested fields all have the id 0. */
export function readType(tokens: Tokens): DataType {
  const { start } = tokens.current;
  const name = tokens.take("word", "a type").toLowerCase();
  if (name === "array" || name === "map" || name === "struct") {
    tokens.expect("<");
    const type = tokens.nested(() => readNestedType(tokens, name));
    tokens.expect(">");
    return type;
  }
  if (name === "variant") return { kind: name };
  if (name === "decimal" || name === "dec" || name === "numeric") return readDecimal(tokens);
  if (name === "fixed") return { kind: "fixed", length: readLength(tokens, MAX_FIXED_LENGTH) };
  if (name === "char" || (name === "varchar" && tokens.at("("))) {
    throw tokens.error(`${name}(n) is only for a new column; use string`, start);
  }
  if (name === "double") tokens.accept("precision");
  const kind = KINDS.get(name);
  if (!kind) throw tokens.error(`unknown type ${shorten(name)}`, start);
  return { kind };
}

/** Reads `name type [not null] [generated ... as identity] [comment '...']`, one or more times. */
export function readFields(tokens: Tokens, areColumns = true): Field[] {
  const seen = new Set<string>();
  return tokens.list(() => {
    const { start } = tokens.current;
    const name = tokens.name();
    if (seen.has(name.toLowerCase())) throw tokens.error(`the name ${shorten(name)} occurs twice`, start);
    seen.add(name.toLowerCase());
    return readDefinition(tokens, name, areColumns);
  });
}

/** Reads what follows a field's name. */
export function readDefinition(tokens: Tokens, name: string, isColumn = true): Field {
  tokens.accept(":");
  const plain = readField(tokens, name);
  const field = isColumn && tokens.accept("generated") ? withIdentity(tokens, plain) : plain;
  return tokens.accept("comment") ? { ...field, comment: tokens.take("string", "a comment") } : field;
}

/** Reads `always|by default as identity [(start with 1 increment by 1)] [not null]`. */
function withIdentity(tokens: Tokens, field: Field): Field {
  const isAlways = tokens.accept("always");
  for (const word of [...(isAlways ? [] : ["by", "default"]), "as", "identity"]) tokens.expect(word);
  let identity: Identity = { start: "1", step: "1", isAlways };
  if (tokens.accept("(")) {
    do {
      const isStart = tokens.accept("start");
      for (const word of isStart ? ["with"] : ["increment", "by"]) tokens.expect(word);
      identity = { ...identity, [isStart ? "start" : "step"]: readLong(tokens, isStart) };
    } while (!tokens.accept(")"));
  }
  const isRequired = tokens.accept("not");
  if (isRequired) tokens.expect("null");
  return { ...field, nullable: field.nullable && !isRequired, identity };
}

function readLong(tokens: Tokens, mayBeZero: boolean): string {
  const sign = tokens.accept("-") ? -1n : 1n;
  const { kind, text } = tokens.current;
  const value = kind === "number" && /^\d{1,19}$/.test(text) ? sign * BigInt(text) : undefined;
  if (value === undefined || !isLong(value) || (value === 0n && !mayBeZero))
    throw tokens.unexpected(mayBeZero ? "a bigint" : "a bigint other than 0");
  tokens.next();
  return String(value);
}

export function readCount(tokens: Tokens, what: string, least: number, most: number): number {
  const { kind, text } = tokens.current;
  const count = kind === "number" && /^\d+$/.test(text) ? Number(text) : Number.NaN;
  if (!(count >= least && count <= most)) throw tokens.unexpected(`${what} from ${least} to ${most}`);
  tokens.next();
  return count;
}

function readNestedType(tokens: Tokens, kind: "array" | "map" | "struct"): DataType {
  if (kind === "struct") return { kind, fields: readFields(tokens, false) };
  if (kind === "array") return { kind, element: readField(tokens, "element") };
  const { start } = tokens.current;
  const key = { ...readField(tokens, "key"), nullable: false };
  if (holdsVariant(key.type)) throw tokens.error("a map's key cannot be a variant", start);
  tokens.expect(",");
  return { kind, key, value: readField(tokens, "value") };
}

function readField(tokens: Tokens, name: string): Field {
  const isPadded = tokens.accept("char");
  const isText = isPadded || tokens.accept("varchar");
  const type: DataType = isText ? { kind: "string" } : readType(tokens);
  const length =
    isPadded || (isText && tokens.at("("))
      ? { maxLength: readLength(tokens), ...(isPadded && { isPadded }) }
      : {};
  const nullable = !tokens.accept("not");
  if (nullable) tokens.accept("null");
  else tokens.expect("null");
  return { id: 0, name, type, nullable, ...length };
}

function readLength(tokens: Tokens, most = MAX_TEXT_LENGTH): number {
  tokens.expect("(");
  const length = readCount(tokens, "a length", 1, most);
  tokens.expect(")");
  return length;
}

function readDecimal(tokens: Tokens): DataType {
  if (!tokens.accept("(")) return decimal(10, 0);
  const precision = readCount(tokens, "a precision", 1, MAX_PRECISION);
  const scale = tokens.accept(",") ? readCount(tokens, "a scale", 0, precision) : 0;
  tokens.expect(")");
  return decimal(precision, scale);
}
