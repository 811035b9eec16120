import type { Environment } from "../environment.ts";
import { LakegateError, unsupported } from "../errors.ts";
import { type DataType, type Field, formatType } from "../table/schema.ts";
import { type FieldJson, ID_KEY, PHYSICAL_NAME_KEY, TYPE_NAMES, type TypeJson } from "./schema.ts";

/** Characters that Parquet readers do not all take in a name. */
const SPECIAL = /[ ,;{}()\n\t=]/;

/** The `schemaString` of a new table, and the highest id that column mapping gave out. */
export function encodeSchema(
  columns: readonly Field[],
  isMapped: boolean,
  environment: Environment,
): { schemaString: string; maxColumnId: number } {
  let maxColumnId = 0;

  function struct(fields: readonly Field[], owner: string): TypeJson {
    if (fields.length === 0) throw new LakegateError("BAD_REQUEST", `${owner} has no columns`);
    const names = fields.map((field) => field.name.toLowerCase());
    const repeated = fields.find((field, index) => names.indexOf(field.name.toLowerCase()) !== index);
    if (repeated) throw new LakegateError("BAD_REQUEST", `${owner} has two columns named ${repeated.name}`);
    return { type: "struct", fields: fields.map(member) };
  }

  function member(field: Field): FieldJson {
    const { name, nullable, comment } = field;
    if (!isMapped && SPECIAL.test(name)) {
      const detail = `the column name ${JSON.stringify(name)} needs column mapping: set delta.columnMapping.mode=name`;
      throw new LakegateError("BAD_REQUEST", detail);
    }
    if ((field.writeDefault ?? field.initialDefault ?? null) !== null) {
      throw unsupported("allowColumnDefaults", `is not supported (column ${name})`);
    }
    const mapping = isMapped && { [ID_KEY]: ++maxColumnId, [PHYSICAL_NAME_KEY]: `col-${environment.uuid()}` };
    return { name, type: typeOf(field.type, name), nullable, metadata: { comment, ...mapping } };
  }

  function typeOf(type: DataType, column: string): TypeJson {
    switch (type.kind) {
      case "struct":
        return struct(type.fields, column);
      case "array":
        return {
          type: "array",
          elementType: typeOf(type.element.type, column),
          containsNull: type.element.nullable,
        };
      case "map":
        return {
          type: "map",
          keyType: typeOf(type.key.type, column),
          valueType: typeOf(type.value.type, column),
          valueContainsNull: type.value.nullable,
        };
      case "decimal":
        return formatType(type);
      default: {
        const name = type.kind === "void" ? undefined : TYPE_NAMES[type.kind];
        if (!name)
          throw unsupported(formatType(type), `is not a type that a Delta column can have (${column})`);
        return name;
      }
    }
  }

  const schemaString = JSON.stringify(struct(columns, "the table"));
  return { schemaString, maxColumnId };
}
