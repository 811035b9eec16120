import { LakegateError } from "../errors.ts";
import type { Transform } from "../table/partition.ts";
import { type DataType, type Field, formatType, isPrimitive, leafOf, pathName } from "../table/schema.ts";
import { assertSchemaWithinLimits, FIELDS } from "../table/schema-limits.ts";
import { acceptsSource } from "../table/transform.ts";
import { shorten } from "./inspect.ts";
import { resolvePath } from "./names.ts";
import { Tokens } from "./tokens.ts";
import { readCount, readDefinition, readFields, readType } from "./type-syntax.ts";

const MAX_TRANSFORM_SIZE = 2 ** 31 - 1;
const PLAIN_TRANSFORMS = ["identity", "year", "month", "day", "hour", "void"] as const;

/** Reads `id bigint not null, tags array<string>`. Ids count from 1, top-level columns first. */
export function parseSchema(ddl: string): Field[] {
  const tokens = new Tokens(ddl, "BAD_REQUEST");
  if (tokens.current.kind === "end") throw new LakegateError("BAD_REQUEST", "the schema is empty");
  const fields = readFields(tokens);
  tokens.finish();
  assertSchemaWithinLimits(fields, FIELDS);
  let lastId = 0;
  return numberFields(fields, () => ++lastId);
}

/** Reads `note string, items.element.price int`: new columns, each with the path of the struct that gets it. */
export function parseNewColumns(ddl: string): { within: string[]; field: Field }[] {
  const tokens = new Tokens(ddl, "BAD_REQUEST");
  if (tokens.current.kind === "end") throw new LakegateError("BAD_REQUEST", "the definition is empty");
  let lastId = 0;
  const columns = tokens.list(() => {
    const within = tokens.dottedName();
    const field = readDefinition(tokens, within.pop() as string);
    return { within, field: numberFields([field], () => ++lastId)[0] as Field };
  });
  tokens.finish();
  return columns;
}

/** Gives fields new ids in Iceberg's order: all of one level, then what each of them holds. */
function numberFields(fields: readonly Field[], nextId: () => number): Field[] {
  return fields
    .map((field) => ({ ...field, id: nextId() }))
    .map((field) => ({ ...field, type: numberChildren(field.type, nextId) }));
}

/** Reads `region`, `day(at)`, `bucket(16, id)` or `truncate(4, name)`. */
export function parsePartitionField(
  text: string,
  fields: readonly Field[],
): { sourceId: number; transform: Transform } {
  // A column's exact name needs no quotes here, whatever it holds.
  const isColumnName = fields.some((field) => field.name === text);
  const { parts, transform } = isColumnName ? identityOf([text]) : readPartitionField(text);
  const path = resolvePath(parts, fields, "SCHEMA_MISMATCH");
  const { id, type } = leafOf(path);
  if (!isPrimitive(type) || type.kind === "void" || !acceptsSource(transform, type)) {
    const problem = `${transform.kind} does not take ${pathName(path)}, which is ${formatType(type)}`;
    throw new LakegateError("SCHEMA_MISMATCH", `cannot partition by ${shorten(text)}: ${problem}`);
  }
  return { sourceId: id, transform };
}

function identityOf(parts: string[]): { parts: string[]; transform: Transform } {
  return { parts, transform: { kind: "identity" } };
}

function readPartitionField(text: string): { parts: string[]; transform: Transform } {
  const tokens = new Tokens(text, "BAD_REQUEST");
  const name = tokens.name();
  const isCall = tokens.accept("(");
  const field = isCall
    ? { transform: readTransform(tokens, name.toLowerCase()), parts: tokens.dottedName() }
    : identityOf(tokens.dottedName(name));
  if (isCall) tokens.expect(")");
  tokens.finish();
  return field;
}

function readTransform(tokens: Tokens, name: string): Transform {
  if (name === "bucket" || name === "truncate") {
    const size = readCount(tokens, name === "bucket" ? "a count" : "a width", 1, MAX_TRANSFORM_SIZE);
    tokens.expect(",");
    return name === "bucket" ? { kind: name, count: size } : { kind: name, width: size };
  }
  const kind = PLAIN_TRANSFORMS.find((known) => known === name || `${known}s` === name);
  if (!kind) throw tokens.error(`unknown partition transform ${shorten(name)}`, 0);
  return { kind };
}

function numberChildren(type: DataType, nextId: () => number): DataType {
  if (type.kind === "struct") return { kind: "struct", fields: numberFields(type.fields, nextId) };
  if (type.kind === "array")
    return { kind: "array", element: numberFields([type.element], nextId)[0] as Field };
  if (type.kind !== "map") return type;
  const [key, value] = numberFields([type.key, type.value], nextId) as [Field, Field];
  return { kind: "map", key, value };
}

export function parseType(text: string): DataType {
  return parseWhole(text, readType);
}

/** What `read` makes of the text, which must hold nothing more. */
export function parseWhole<Result>(text: string, read: (tokens: Tokens) => Result): Result {
  const tokens = new Tokens(text, "BAD_REQUEST");
  const result = read(tokens);
  tokens.finish();
  return result;
}
