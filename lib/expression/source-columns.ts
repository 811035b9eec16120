import { assertWithin, LIMITS } from "../config/limits.ts";
import { LakegateError } from "../errors.ts";
import { type ColumnPath, type Field, findField, holdsVariant, leafOf, pathName } from "../table/schema.ts";
import type { Key } from "../tasks/rows.ts";
import { column } from "./build.ts";
import { castTo } from "./cast.ts";
import type { Expression } from "./tree.ts";

/** A source column as a value of a table column. */
export function sourceValue(source: ColumnPath, target: Field): Expression {
  try {
    return castTo(column(source, "source"), target.type);
  } catch (error) {
    if (!(error instanceof LakegateError)) throw error;
    throw new LakegateError("SCHEMA_MISMATCH", `the column ${target.name}: ${error.detail}`);
  }
}

/** The key columns as the rows may have them. A struct's member is a column named by its path, or in its struct. */
export function keyFields(columns: readonly ColumnPath[]): Field[] {
  const nested = (path: ColumnPath): Field =>
    path.reduceRight((member, parent) => ({ ...parent, type: { kind: "struct", fields: [member] } }));
  return columns.flatMap((path) => [
    { ...leafOf(path), name: pathName(path) },
    ...(path.length > 1 ? [nested(path)] : []),
  ]);
}

function keyInRows(key: ColumnPath, fields: readonly Field[]): ColumnPath {
  const flat = findField(fields, pathName(key));
  if (flat) return [flat];
  let members = fields;
  return key.map(({ name }) => {
    const field = findField(members, name);
    if (!field) throw new LakegateError("SCHEMA_MISMATCH", `the rows lack the key column ${pathName(key)}`);
    members = field.type.kind === "struct" ? field.type.fields : [];
    return field;
  });
}

/** Each key column with its value among a caller's rows. */
export function keysOf(columns: readonly ColumnPath[], source: readonly Field[]): Key[] {
  if (columns.length === 0) throw new LakegateError("BAD_REQUEST", "there must be at least one key column");
  assertWithin(columns.length, LIMITS.keyColumns, "key columns");
  const variant = columns.find((key) => holdsVariant(leafOf(key).type));
  if (variant)
    throw new LakegateError(
      "BAD_REQUEST",
      `${pathName(variant)} cannot be a key, because variants cannot be compared`,
    );
  return columns.map((key) => ({ column: key, value: sourceValue(keyInRows(key, source), leafOf(key)) }));
}
