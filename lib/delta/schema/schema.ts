import { z } from "zod";
import { messageOf, unsupported } from "../../errors.ts";
import type { IdentityMarks } from "../../table/identity.ts";
import { type DataType, type Field, physicalName, type SimpleKind } from "../../table/schema.ts";
import { corrupt } from "../log/actions.ts";
import { declaredType, lengthOf } from "./char-types.ts";
import { parseIdentities } from "./identity.ts";
import type { ColumnMetadata, FieldJson, TypeJson } from "./json.ts";

export const ID_KEY = "delta.columnMapping.id";
export const PHYSICAL_NAME_KEY = "delta.columnMapping.physicalName";
export const DEFAULT_KEY = "CURRENT_DEFAULT";
export const GENERATION_KEY = "delta.generationExpression";
export const TYPE_CHANGES_KEY = "delta.typeChanges";

/** Delta's name for each type without parameters that it has. */
export const TYPE_NAMES: Partial<Record<DataType["kind"], string>> = {
  boolean: "boolean",
  byte: "byte",
  short: "short",
  int: "integer",
  long: "long",
  float: "float",
  double: "double",
  string: "string",
  binary: "binary",
  date: "date",
  timestamp: "timestamp",
  timestamp_ntz: "timestamp_ntz",
  void: "void",
};
const KINDS = new Map(Object.entries(TYPE_NAMES).map(([kind, name]) => [name, kind as SimpleKind]));

const nullability = z.boolean().default(true);
const typeJson: z.ZodType<TypeJson> = z.lazy(() =>
  z.union([
    z.string(),
    structJson,
    z.object({ type: z.literal("array"), elementType: typeJson, containsNull: nullability }),
    z.object({
      type: z.literal("map"),
      keyType: typeJson,
      valueType: typeJson,
      valueContainsNull: nullability,
    }),
    z.object({ type: z.literal("udt"), sqlType: typeJson }),
  ]),
);
const structJson = z.object({
  type: z.literal("struct"),
  fields: z.array(
    z.object({
      name: z.string(),
      type: typeJson,
      nullable: nullability,
      metadata: z.record(z.string(), z.unknown()).nullish(),
    }),
  ),
});

export interface Schema {
  readonly fields: readonly Field[];
  /** By field id, for columns and struct members. */
  readonly metadata: ReadonlyMap<number, ColumnMetadata>;
  readonly identityMarks: IdentityMarks;
}

/** Under column mapping, elements, keys and values have no id in the log. Theirs start far above any that has. */
const FIRST_UNMAPPED_ID = 2 ** 30;

/** Without column mapping, fields are numbered from 1, parents first. */
export function parseSchema(text: string, isMapped: boolean): Schema {
  const metadata = new Map<number, ColumnMetadata>();
  let nextId = isMapped ? FIRST_UNMAPPED_ID : 1;

  function member(json: FieldJson): Field {
    const notes = json.metadata ?? {};
    const mapping = isMapped ? mappingOf(json.name, notes) : { id: nextId++ };
    if (metadata.has(mapping.id)) throw corrupt(`two columns have the id ${mapping.id}`);
    metadata.set(mapping.id, notes);
    const type = declaredType(json);
    return {
      ...mapping,
      name: json.name,
      type: dataType(type),
      nullable: json.nullable,
      ...lengthOf(type),
      ...textsOf(notes),
    };
  }

  function part(name: string, json: TypeJson, nullable: boolean): Field {
    return { id: nextId++, name, type: dataType(json), nullable, ...lengthOf(json) };
  }

  function dataType(json: TypeJson): DataType {
    if (typeof json === "string") return primitiveType(json);
    if (json.type === "udt") return dataType(json.sqlType);
    if (json.type === "struct") return { kind: "struct", fields: json.fields.map(member) };
    if (json.type === "array") {
      return { kind: "array", element: part("element", json.elementType, json.containsNull) };
    }
    const key = part("key", json.keyType, false);
    return { kind: "map", key, value: part("value", json.valueType, json.valueContainsNull) };
  }

  const columns = columnsOf(text).map(member);
  const identities = parseIdentities(text);
  const identityMarks = new Map<string, bigint>();
  const fields = columns.map((field, index) => {
    const { identity, mark } = identities[index] ?? {};
    if (mark !== undefined) identityMarks.set(physicalName(field), mark);
    return identity ? { ...field, identity } : field;
  });
  return { fields, metadata, identityMarks };
}

function columnsOf(text: string): readonly FieldJson[] {
  try {
    return structJson.parse(JSON.parse(text)).fields;
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw corrupt(`the table's schema cannot be read: ${problem}`, error);
  }
}

function mappingOf(name: string, notes: ColumnMetadata): { id: number; physicalName: string } {
  const { [ID_KEY]: id, [PHYSICAL_NAME_KEY]: physicalName } = notes;
  if (typeof id !== "number" || typeof physicalName !== "string") {
    throw corrupt(`column mapping is on, but ${name} has no id or no physical name`);
  }
  return { id, physicalName };
}

function textsOf(notes: ColumnMetadata): Pick<Field, "comment" | "defaultSql" | "generatedSql"> {
  const texts = {
    comment: notes.comment,
    defaultSql: notes[DEFAULT_KEY],
    generatedSql: notes[GENERATION_KEY],
  };
  return Object.fromEntries(Object.entries(texts).filter(([, text]) => typeof text === "string"));
}

export function primitiveType(name: string): DataType {
  const kind = KINDS.get(name);
  if (kind) return { kind };
  const decimal = /^decimal(?:\(\s*(\d+)\s*,\s*(\d+)\s*\))?$/.exec(name);
  if (decimal)
    return { kind: "decimal", precision: Number(decimal[1] ?? 10), scale: Number(decimal[2] ?? 0) };
  if (lengthOf(name).maxLength !== undefined) return { kind: "string" };
  if (name === "variant") return { kind: name };
  throw unsupported(name, "is not a supported column type");
}
