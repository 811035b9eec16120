import { parse as parseLossless, stringify as stringifyLossless } from "lossless-json";
import { present } from "../../errors.ts";
import { type Field, formatName } from "../../table/schema.ts";
import type { Metadata } from "../log/actions.ts";
import type { FieldJson, TypeJson } from "./json.ts";

// Spark stores `char(n)` and `varchar(n)` as `string`. A column that has one, at any depth, notes its whole
// declared type in its metadata, as SQL.

const DECLARED_TYPE_KEY = "__CHAR_VARCHAR_TYPE_STRING";
const CHAR_TYPE = /^(var)?char\((\d+)\)$/i;

/** What a type's name says of a string's length. */
export function lengthOf(type: TypeJson): Pick<Field, "maxLength" | "isPadded"> {
  const [, isVarying, length] = (typeof type === "string" && CHAR_TYPE.exec(type)) || [];
  if (length === undefined) return {};
  return { maxLength: Number(length), ...(isVarying ? {} : { isPadded: true }) };
}

/** The column's type, with `char(n)` and `varchar(n)` where it was declared with them. */
export function declaredType({ type, metadata }: FieldJson): TypeJson {
  const declared = metadata?.[DECLARED_TYPE_KEY];
  return typeof declared === "string" ? overlay(type, declared) : type;
}

/** Metadata whose schema has the declared types, so that altering its columns keeps each length in place. */
export function withDeclaredTypes(metadata: Metadata): Metadata {
  return editDeclared(metadata, (column) => ({ ...column, type: declaredType(column) }));
}

/** The inverse. Spark trusts a column's note over its type, so each note is written anew. */
export function withStoredTypes(metadata: Metadata): Metadata {
  return editDeclared(metadata, (column) => {
    const type = withoutLengths(column.type);
    const declared = toSql(column.type);
    const note = declared === toSql(type) ? undefined : declared;
    return { ...column, type, metadata: { ...column.metadata, [DECLARED_TYPE_KEY]: note } };
  });
}

function editDeclared(metadata: Metadata, edit: (column: FieldJson) => FieldJson): Metadata {
  const hasLengths = (text = ""): boolean =>
    text.includes(DECLARED_TYPE_KEY) || /"(var)?char\(\d+\)"/.test(text);
  if (!metadata.schemaString || !hasLengths(metadata.schemaString)) return metadata;
  const schema = parseLossless(metadata.schemaString) as { fields: FieldJson[] };
  const fields = schema.fields.map((column) =>
    hasLengths(stringifyLossless(column)) ? edit(column) : column,
  );
  return { ...metadata, schemaString: present(stringifyLossless({ ...schema, fields }), "a schema") };
}

function overlay(type: TypeJson, sql: string): TypeJson {
  const text = sql.trim();
  if (typeof type === "string") return type === "string" && CHAR_TYPE.test(text) ? text.toLowerCase() : type;
  const parts = splitAtCommas(text.slice(text.indexOf("<") + 1, -1));
  return mapChildren(type, (child, index, name) => {
    const prefixes = name === undefined ? [] : [`${name}:`, `${formatName(name)}:`];
    const prefix = prefixes.find((each) => parts.some((part) => part.startsWith(each)));
    const member = prefix && parts.find((part) => part.startsWith(prefix))?.slice(prefix.length);
    return overlay(child, (name === undefined ? parts[index] : member) ?? "");
  });
}

/** Commas inside brackets or backquotes do not count. */
function splitAtCommas(text: string): string[] {
  const parts = [""];
  let depth = 0;
  for (const [token] of text.matchAll(/`[^`]*`|[^`]/g)) {
    depth += Number(token === "<" || token === "(") - Number(token === ">" || token === ")");
    if (token === "," && depth === 0) parts.push("");
    else parts[parts.length - 1] += token;
  }
  return parts.map((part) => part.trim());
}

function withoutLengths(type: TypeJson): TypeJson {
  if (typeof type === "string") return CHAR_TYPE.test(type) ? "string" : type;
  return mapChildren(type, withoutLengths);
}

function mapChildren(
  type: Exclude<TypeJson, string>,
  each: (child: TypeJson, index: number, memberName?: string) => TypeJson,
): TypeJson {
  switch (type.type) {
    case "struct":
      return {
        ...type,
        fields: type.fields.map((field, index) => ({ ...field, type: each(field.type, index, field.name) })),
      };
    case "array":
      return { ...type, elementType: each(type.elementType, 0) };
    case "map":
      return { ...type, keyType: each(type.keyType, 0), valueType: each(type.valueType, 1) };
    case "udt":
      return type;
  }
}

function toSql(type: TypeJson): string {
  if (typeof type === "string") return type;
  switch (type.type) {
    case "struct":
      return `struct<${type.fields.map((field) => `${formatName(field.name)}:${toSql(field.type)}`).join()}>`;
    case "array":
      return `array<${toSql(type.elementType)}>`;
    case "map":
      return `map<${toSql(type.keyType)},${toSql(type.valueType)}>`;
    case "udt":
      return toSql(type.sqlType);
  }
}
