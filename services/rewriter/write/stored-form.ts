import { sqlIdentifier, sqlString } from "../../../lib/duckdb/sql.ts";
import { pathKey, type Shape } from "../../../lib/parquet/reshape.ts";
import { childrenOf, type DataType, type Field, physicalName } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { columnName, containsType, mapVariants, memberOf, packStruct, rebuild } from "../columns.ts";

/** The columns that a new data file holds. */
export function storedFields(layout: Layout): Field[] {
  const omitted = layout.storesPartitionColumns ? [] : layout.spec.fields.map(({ sourceId }) => sourceId);
  return layout.fields.filter((field) => !isVoid(field) && !omitted.includes(field.id));
}

/** The select list that gives `fields` their physical names, at every depth. */
export function storedColumns(layout: Layout, fields: readonly Field[]): string[] {
  return fields.map(
    (field) =>
      `${physical(field, withStoredVariants(layout, field))} AS ${sqlIdentifier(physicalName(field))}`,
  );
}

/** A variant's binaries get the order of the format's own writer, so that a patch can copy that writer's chunks. */
function withStoredVariants({ fileRules }: Layout, field: Field): string {
  const names = fileRules === "spark" ? ["value", "metadata"] : ["metadata", "value"];
  const binaries = (sql: string): string => packStruct(names.map((name) => [name, memberOf(sql, name)]));
  // DuckDB declares a column required that is never NULL, and `reshape` then need not touch its pages.
  if (field.type.kind === "variant") return binaries(columnName(field));
  return mapVariants(columnName(field), field.type, binaries);
}

function physical(field: Field, sql: string): string {
  const differs = (type: DataType): boolean =>
    type.kind === "struct" &&
    type.fields.some((member) => physicalName(member) !== member.name || isVoid(member));
  if (!containsType(field.type, differs)) return sql;
  const type = field.type.kind === "struct" ? { ...field.type, fields: storedParts(field.type) } : field.type;
  return rebuild(sql, type, physical, physicalName);
}

/** Void is not stored, unless a struct has nothing else. */
export function storedParts(type: DataType): readonly Field[] {
  const parts = childrenOf(type);
  return type.kind === "struct" && !parts.every(isVoid) ? parts.filter((member) => !isVoid(member)) : parts;
}

function isVoid({ type }: Field): boolean {
  return type.kind === "void";
}

/** DuckDB cuts a longer bound short, after which it is no value of a fixed length. */
const MAX_WHOLE_BOUND_BYTES = 256;

/**
 * What must change in a file of DuckDB's: its variants, and more for Iceberg's readers. To PyIceberg, `fixed(n)` is a
 * type of its own, and a NULL struct must not make a required member NULL; elsewhere, every engine reads an optional
 * field as a required one. Spark orders UUIDs as signed numbers, so their bounds would make it skip rows.
 */
export function exactShape(layout: Layout, fields: readonly Field[]): Shape | undefined {
  const variants = new Set(fields.flatMap((field) => variantPaths(field.type, [physicalName(field)])));
  const required = new Map<number, string>();
  const fixedLengths = new Map<number, number>();
  const unbounded = new Set<number>();
  const visit = ({ id, type, nullable }: Field, name: string, isInNullStruct: boolean): void => {
    if (type.kind === "fixed") fixedLengths.set(id, type.length);
    if (type.kind === "uuid" || (type.kind === "fixed" && type.length > MAX_WHOLE_BOUND_BYTES))
      unbounded.add(id);
    if (isInNullStruct && !nullable) required.set(id, name);
    for (const child of childrenOf(type)) {
      visit(child, `${name}.${child.name}`, type.kind === "struct" && (nullable || isInNullStruct));
    }
  };
  if (layout.fileRules === "iceberg") for (const field of fields) visit(field, field.name, false);
  return required.size + fixedLengths.size + unbounded.size + variants.size > 0
    ? { required, fixedLengths, unbounded, variants }
    : undefined;
}

function variantPaths(type: DataType, names: readonly string[]): string[] {
  if (type.kind === "variant") return [pathKey(names)];
  const wrapper = type.kind === "struct" ? [] : [type.kind === "array" ? "list" : "key_value"];
  return childrenOf(type).flatMap((child, index) =>
    variantPaths(child.type, [...names, ...wrapper, childName(type, child, index)]),
  );
}

/** The value of COPY's FIELD_IDS option. */
export function fieldIds(fields: readonly Field[], which: "named" | "all"): string {
  const entry = (name: string, field: Field, isNamed: boolean): string[] => {
    const inner = storedParts(field.type).flatMap((child, index) =>
      entry(childName(field.type, child, index), child, field.type.kind === "struct"),
    );
    const own = isNamed || which === "all" ? [`__duckdb_field_id: ${field.id}`] : [];
    return own.length + inner.length > 0 ? [`${sqlString(name)}: {${[...own, ...inner].join(", ")}}`] : [];
  };
  return `{${fields.flatMap((field) => entry(physicalName(field), field, true)).join(", ")}}`;
}

function childName(parent: DataType, child: Field, index: number): string {
  if (parent.kind === "struct") return physicalName(child);
  return parent.kind === "array" ? "element" : index === 0 ? "key" : "value";
}
