import { invariant, LakegateError, present, unsupported } from "../../errors.ts";
import { type Alteration, notAField, notAStruct } from "../../table/alteration.ts";
import { childrenOf, type DataType, type Field, formatType, isPrimitive } from "../../table/schema.ts";
import { widensOnIceberg } from "../../table/widening.ts";
import { formatJson } from "../metadata/json.ts";
import { currentSchema } from "../metadata/lookup.ts";
import { allFields, fieldToJson, membersOf, primitiveOf, typeToJson } from "../metadata/schema.ts";
import type { FieldJson, SchemaJson, TableMetadata, TypeJson } from "../metadata/shapes.ts";
import { renumber } from "./new-table.ts";
import { invalid } from "./request.ts";

export type ColumnAlteration = Exclude<
  Alteration,
  { kind: "take-identity" | "property" | "constraint" | "redirect" }
>;

const VERBS = { "rename-column": "rename", "drop-column": "drop", comment: "comment on" } as const;

/** The table's current schema after one alteration. */
export function alterSchema(metadata: TableMetadata, alteration: ColumnAlteration): SchemaJson {
  const schema = currentSchema(metadata);
  const path = alteration.kind === "add-column" ? alteration.parent : alteration.path;
  const inType = (type: TypeJson, depth: number): TypeJson => {
    const name = path[depth];
    const members = membersOf(type);
    const isStruct = typeof type !== "string" && type.type === "struct";
    if (!isStruct && !members.some((each) => isNamed(each, name ?? ""))) {
      throw notAStruct(
        path.slice(0, depth),
        members.map((each) => each.name),
      );
    }
    if (name === undefined) {
      invariant(alteration.kind === "add-column", "only a new column's path ends at its parent");
      return withMembers(type, [...members, newColumn(metadata, alteration.field, members, depth === 0)]);
    }
    const column = findColumn(members, name);
    const others = members.filter((each) => each !== column);
    const isLast = alteration.kind !== "add-column" && depth === path.length - 1;
    if (isLast && !isStruct && alteration.kind !== "widen-column")
      throw notAField(path, VERBS[alteration.kind]);
    const altered = isLast
      ? alterColumn(metadata, column, others, alteration, depth === 0)
      : { ...column, type: inType(column.type, depth + 1) };
    return withMembers(type, altered ? members.map((each) => (each === column ? altered : each)) : others);
  };
  return { ...schema, fields: membersOf(inType({ type: "struct", fields: schema.fields }, 0)) };
}

/** The reverse of `membersOf`. */
function withMembers(type: TypeJson, members: FieldJson[]): TypeJson {
  if (typeof type === "string") return type;
  if (type.type === "struct") return { ...type, fields: members };
  const [first, second] = members as [FieldJson, FieldJson];
  if (type.type === "list") return { ...type, element: first.type };
  if (formatJson(first.type) === formatJson(type.key)) return { ...type, value: second.type };
  throw unsupported("altering a map's key", "is not part of Iceberg");
}

function alterColumn(
  metadata: TableMetadata,
  column: FieldJson,
  others: readonly FieldJson[],
  alteration: Exclude<ColumnAlteration, { kind: "add-column" }>,
  isTopLevel: boolean,
): FieldJson | undefined {
  switch (alteration.kind) {
    case "rename-column":
      assertFreeName(alteration.name, others);
      if (isTopLevel) assertNoPartitionField(metadata, alteration.name, column.id);
      return { ...column, name: alteration.name };
    case "comment":
      return { ...column, doc: alteration.comment || undefined };
    case "widen-column":
      return { ...column, type: widened(column, alteration.type) };
    case "drop-column":
      if (others.length === 0) throw invalid(`${column.name} is the last field of its table or struct`);
      assertUnused(metadata, column);
      return undefined;
  }
}

function findColumn(fields: readonly FieldJson[], name: string): FieldJson {
  const exact = fields.find((each) => each.name === name);
  const [column, twin] = exact ? [exact] : fields.filter((each) => isNamed(each, name));
  if (!column) throw new LakegateError("SCHEMA_MISMATCH", `there is no column ${name}`);
  if (twin) throw new LakegateError("SCHEMA_MISMATCH", `${name} could be ${column.name} or ${twin.name}`);
  return column;
}

function isNamed(field: { name: string }, name: string): boolean {
  return field.name.toLowerCase() === name.toLowerCase();
}

function newColumn(
  metadata: TableMetadata,
  field: Field,
  siblings: readonly FieldJson[],
  isTopLevel: boolean,
): FieldJson {
  assertFreeName(field.name, siblings);
  if (isTopLevel) assertNoPartitionField(metadata, field.name);
  if ((field.generatedSql ?? field.identity) !== undefined)
    throw unsupported("generated columns", "are not part of Iceberg");
  if (!field.nullable && (field.initialDefault ?? null) === null) {
    throw invalid(`the new column ${field.name} must be nullable, or have a default for the existing rows`);
  }
  let lastId = metadata["last-column-id"];
  return renumber([fieldToJson(field)], () => ++lastId)[0] as FieldJson;
}

function assertFreeName(name: string, siblings: readonly FieldJson[]): void {
  if (name === "") throw invalid("a column needs a name");
  if (siblings.some((each) => isNamed(each, name))) throw invalid(`the column ${name} already exists`);
}

/** Other engines refuse a table in which a column has the name of another column's partition field. */
function assertNoPartitionField(metadata: TableMetadata, name: string, id?: number): void {
  const clash = metadata["partition-specs"]
    .flatMap((spec) => spec.fields)
    .some((field) => field.name === name && field["source-id"] !== id);
  if (clash) throw invalid(`${name} is the name of a partition field`);
}

/** Older specs count too: other engines cannot read a manifest whose partition source is gone. */
function assertUnused(metadata: TableMetadata, column: FieldJson): void {
  const order = metadata["sort-orders"].find(
    (each) => each["order-id"] === metadata["default-sort-order-id"],
  );
  const uses = {
    "a partition spec": metadata["partition-specs"].flatMap((spec) =>
      spec.fields.map((each) => each["source-id"]),
    ),
    "the sort order": order?.fields.map((each) => each["source-id"]) ?? [],
    "the table's identifier": currentSchema(metadata)["identifier-field-ids"] ?? [],
  };
  for (const [user, ids] of Object.entries(uses)) {
    const used = allFields([column]).find(({ id }) => ids.includes(id));
    if (used) throw invalid(`${used.name} cannot be dropped, since ${user} uses it`);
  }
}

/** `wanted` has the column's shape, and each primitive in it is the same or wider. */
function widened(column: FieldJson, wanted: DataType): TypeJson {
  const { name, type } = column;
  if (type === "variant" && wanted.kind === type) return type;
  const from = primitiveOf(type);
  if (from && isPrimitive(wanted)) {
    const json = typeToJson(wanted);
    const to = present(primitiveOf(json), "a primitive type");
    if (formatType(from) === formatType(to) || widensOnIceberg(from, to)) return json;
    throw unsupported(
      `widening ${formatType(from)} to ${formatType(wanted)}`,
      `is not supported (column ${name})`,
    );
  }
  const [members, children] = [membersOf(type), childrenOf(wanted)];
  const isAlike =
    typeof type !== "string" &&
    (type.type === "list" ? "array" : type.type) === wanted.kind &&
    members.length === children.length &&
    members.every((member, at) => isNamed(member, children[at]?.name ?? ""));
  if (!isAlike) throw invalid(`${name} cannot be widened to ${formatType(wanted)}, which has another shape`);
  return withMembers(
    type,
    members.map((member, at) => ({ ...member, type: widened(member, (children[at] as Field).type) })),
  );
}
