import { stringify as stringifyLossless } from "lossless-json";
import type { Environment } from "../../environment.ts";
import { LakegateError, present, unsupported } from "../../errors.ts";
import { type DataType, declaredTypeOf, type Field, formatType } from "../../table/schema.ts";
import { allFields } from "../protocol/obligations.ts";
import { identityNotes } from "../schema/identity.ts";
import type { FieldJson, TypeJson } from "../schema/json.ts";
import { DEFAULT_KEY, GENERATION_KEY, ID_KEY, PHYSICAL_NAME_KEY, TYPE_NAMES } from "../schema/schema.ts";
import { annotate, everyMember } from "./draft.ts";

/** Characters that Parquet readers do not all take in a name. */
const SPECIAL = /[ ,;{}()\n\t=]/;

/** The `schemaString` of a new table, and the highest id that column mapping gave out. */
export function encodeSchema(
  columns: readonly Field[],
  isMapped: boolean,
  environment: Environment,
): { schemaString: string; maxColumnId: number } {
  const fields = encodeMembers(columns, "the table", isMapped);
  const mapped = isMapped ? everyMember(fields) : [];
  for (const [index, field] of mapped.entries()) {
    annotate(field, ID_KEY, index + 1);
    annotate(field, PHYSICAL_NAME_KEY, `col-${environment.uuid()}`);
  }
  return {
    schemaString: present(stringifyLossless({ type: "struct", fields }), "a schema"),
    maxColumnId: mapped.length,
  };
}

/** A column without ids or physical names. */
export function encodeColumn(field: Field, isMapped: boolean): FieldJson {
  const { name, nullable, comment, defaultSql, generatedSql } = field;
  if (!isMapped && SPECIAL.test(name)) {
    const detail = `the column name ${JSON.stringify(name)} needs column mapping: set delta.columnMapping.mode=name`;
    throw new LakegateError("BAD_REQUEST", detail);
  }
  if (defaultSql === undefined && (field.writeDefault ?? field.initialDefault ?? null) !== null) {
    throw unsupported("allowColumnDefaults", `needs the default of ${name} as SQL`);
  }
  const metadata = {
    comment,
    [DEFAULT_KEY]: defaultSql,
    [GENERATION_KEY]: generatedSql,
    ...identityNotes(field),
  };
  return { name, type: encodeType(field, name, isMapped), nullable, metadata };
}

export function encodePrimitive(type: DataType, column: string): string {
  if (type.kind === "decimal" || type.kind === "variant") return formatType(type);
  const name = type.kind === "void" ? undefined : TYPE_NAMES[type.kind];
  if (!name) throw unsupported(formatType(type), `is not a type that a Delta column can have (${column})`);
  return name;
}

/** The features that a table with these columns needs. */
export function schemaFeatures(columns: readonly Field[]): string[] {
  const fields = allFields(columns);
  const members = [...columns, ...fields.flatMap(({ type }) => (type.kind === "struct" ? type.fields : []))];
  const isUsed = {
    timestampNtz: fields.some(({ type }) => type.kind === "timestamp_ntz"),
    variantType: fields.some(({ type }) => type.kind === "variant"),
    // Spark counts NOT NULL on a column or a struct member as an invariant.
    invariants: members.some((field) => !field.nullable),
    allowColumnDefaults: members.some((field) => field.defaultSql !== undefined),
    generatedColumns: members.some((field) => field.generatedSql !== undefined),
    identityColumns: members.some((field) => field.identity !== undefined),
  };
  return Object.entries(isUsed).flatMap(([feature, used]) => (used ? [feature] : []));
}

function encodeMembers(fields: readonly Field[], owner: string, isMapped: boolean): FieldJson[] {
  if (fields.length === 0) throw new LakegateError("BAD_REQUEST", `${owner} has no columns`);
  const seen = new Set<string>();
  const repeated = fields.find(({ name }) => seen.size === seen.add(name.toLowerCase()).size);
  if (repeated) throw new LakegateError("BAD_REQUEST", `${owner} has two columns named ${repeated.name}`);
  return fields.map((field) => encodeColumn(field, isMapped));
}

/** Strings keep their lengths, as in `withDeclaredTypes`. */
function encodeType(field: Field, column: string, isMapped: boolean): TypeJson {
  const { type } = field;
  if (field.maxLength !== undefined) return declaredTypeOf(field);
  const inner = (part: Field): TypeJson => encodeType(part, column, isMapped);
  switch (type.kind) {
    case "struct":
      return { type: "struct", fields: encodeMembers(type.fields, column, isMapped) };
    case "array":
      return { type: "array", elementType: inner(type.element), containsNull: type.element.nullable };
    case "map":
      return {
        type: "map",
        keyType: inner(type.key),
        valueType: inner(type.value),
        valueContainsNull: type.value.nullable,
      };
    default:
      return encodePrimitive(type, column);
  }
}
