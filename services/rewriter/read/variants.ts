import { DuckDBTypeId } from "@duckdb/node-api";
import { fromDuckDBType, sqlType } from "../../../lib/duckdb/types.ts";
import { LakegateError } from "../../../lib/errors.ts";
import { VARIANT } from "../../../lib/expression/types.ts";
import { type Field, isPrimitive } from "../../../lib/table/schema.ts";
import { variantCall } from "../../../lib/variant/sql.ts";
import type { Shredding } from "../../../lib/variant/vectors.ts";
import { memberOf } from "../columns.ts";
import { toGregorian } from "./calendar.ts";
import type { StoredField } from "./stored-field.ts";

/** Turns `sql`, a variant's group as the file stores it, into a variant. One that is not shredded keeps its bytes. */
export function projectVariant(sql: string, stored: StoredField, field: Field): string {
  const metadata = binaryIn(stored, "metadata", field);
  if (metadata === undefined) throw malformed(field, "has no metadata");
  const shredding = shreddingOf(stored, field);
  if (shredding.typed) return variantCall("unshredded", inGregorian(sql, stored), { ...shredding, metadata });
  const value = `coalesce(${memberOf(sql, "value")}, '\\x00'::BLOB)`;
  return `CAST(CASE WHEN ${sql} IS NOT NULL THEN {'metadata': ${memberOf(sql, "metadata")}, 'value': ${value}} END AS ${sqlType(VARIANT)})`;
}

function shreddingOf(group: StoredField, field: Field): Shredding {
  const value = binaryIn(group, "value", field);
  const position = group.children.findIndex(({ name }) => name === "typed_value");
  const typed = group.children[position];
  if (!typed) {
    if (value === undefined) throw malformed(field, "has a group with neither value nor typed_value");
    return { value };
  }
  const [element] = typed.children;
  if (typed.type.typeId === DuckDBTypeId.LIST && element)
    return { value, typed: { position, element: shreddingOf(element, field) } };
  if (typed.type.typeId === DuckDBTypeId.STRUCT) {
    const members = typed.children.map((member) => [member.name, shreddingOf(member, field)] as const);
    return { value, typed: { position, members } };
  }
  const type = fromDuckDBType(typed.type, () => 0);
  if (!isPrimitive(type)) throw malformed(field, `is shredded as ${typed.type}`);
  return { value, typed: { position, primitive: typed.isInt96 ? { kind: "timestamp" } : type } };
}

function binaryIn(group: StoredField, name: string, field: Field): number | undefined {
  const position = group.children.findIndex((child) => child.name === name);
  const found = group.children[position];
  if (found && found.type.typeId !== DuckDBTypeId.BLOB)
    throw malformed(field, `has a ${name} that is no binary`);
  return found && position;
}

/** Spark shreds dates and timestamps in the calendar of the file. Members keep their places, not their names. */
function inGregorian(sql: string, stored: StoredField, depth = 0): string {
  const isLegacy = (each: StoredField): boolean =>
    each.legacyZone !== undefined || each.children.some(isLegacy);
  if (stored.legacyZone) return toGregorian(sql, stored.type.typeId, stored.legacyZone);
  const [element] = stored.children;
  if (!element || !isLegacy(stored)) return sql;
  if (stored.type.typeId === DuckDBTypeId.LIST)
    return `list_transform(${sql}, lambda shred${depth}: ${inGregorian(`shred${depth}`, element, depth + 1)})`;
  const members = stored.children.map(
    (member, at) => `m${at} := ${inGregorian(`struct_extract_at(${sql}, ${at + 1})`, member, depth)}`,
  );
  return `CASE WHEN ${sql} IS NOT NULL THEN struct_pack(${members.join(", ")}) END`;
}

function malformed(field: Field, problem: string): LakegateError {
  return new LakegateError("TABLE_CORRUPT", `in a file, the variant ${field.name} ${problem}`);
}
