import { LakegateError, unsupported } from "../../errors.ts";
import type { Alteration } from "../../table/alteration.ts";
import { type DataType, type Field, formatType, isPrimitive } from "../../table/schema.ts";
import { currentSchema } from "../metadata/lookup.ts";
import { allFields, fieldToJson, primitiveOf, typeToJson } from "../metadata/schema.ts";
import type { FieldJson, SchemaJson, TableMetadata, TypeJson } from "../metadata/shapes.ts";
import { renumber } from "./new-table.ts";
import { invalid } from "./request.ts";

export type ColumnAlteration = Exclude<Alteration, { kind: "property" | "constraint" | "redirect" }>;

/** The table's current schema after one alteration. */
export function alterSchema(metadata: TableMetadata, alteration: ColumnAlteration): SchemaJson {
  const schema = currentSchema(metadata);
  if (alteration.kind === "add-column") {
    const add = (siblings: FieldJson[]) => [...siblings, newColumn(metadata, alteration.field, siblings)];
    return { ...schema, fields: editStruct(schema.fields, alteration.parent, add) };
  }
  const { path } = alteration;
  const fields = editStruct(schema.fields, path.slice(0, -1), (siblings) => {
    const column = findColumn(siblings, path.at(-1) ?? "");
    const others = siblings.filter((each) => each !== column);
    const altered = alterColumn(metadata, column, others, alteration);
    return altered ? siblings.map((each) => (each === column ? altered : each)) : others;
  });
  return { ...schema, fields };
}

function alterColumn(
  metadata: TableMetadata,
  column: FieldJson,
  others: readonly FieldJson[],
  alteration: Exclude<ColumnAlteration, { kind: "add-column" }>,
): FieldJson | undefined {
  switch (alteration.kind) {
    case "rename-column":
      assertFreeName(metadata, alteration.name, others, column.id);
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
  const column = fields.find((each) => each.name === name) ?? fields.find((each) => isNamed(each, name));
  if (!column) throw new LakegateError("SCHEMA_MISMATCH", `there is no column ${name}`);
  return column;
}

function isNamed(field: { name: string }, name: string): boolean {
  return field.name.toLowerCase() === name.toLowerCase();
}

function editStruct(
  fields: FieldJson[],
  [name, ...rest]: readonly string[],
  edit: (members: FieldJson[]) => FieldJson[],
): FieldJson[] {
  if (name === undefined) return edit(fields);
  const column = findColumn(fields, name);
  const { type } = column;
  if (typeof type === "string" || type.type !== "struct") throw invalid(`${name} is not a struct`);
  const edited = { ...column, type: { ...type, fields: editStruct(type.fields, rest, edit) } };
  return fields.map((each) => (each === column ? edited : each));
}

function newColumn(metadata: TableMetadata, field: Field, siblings: readonly FieldJson[]): FieldJson {
  assertFreeName(metadata, field.name, siblings);
  if (field.generatedSql !== undefined) throw unsupported("generated columns", "are not part of Iceberg");
  if (!field.nullable && (field.initialDefault ?? null) === null) {
    throw invalid(`the new column ${field.name} must be nullable, or have a default for the existing rows`);
  }
  let lastId = metadata["last-column-id"];
  return renumber([fieldToJson(field)], () => ++lastId)[0] as FieldJson;
}

function assertFreeName(metadata: TableMetadata, name: string, siblings: readonly FieldJson[], id?: number) {
  if (name === "") throw invalid("a column needs a name");
  if (siblings.some((each) => isNamed(each, name))) throw invalid(`the column ${name} already exists`);
  // Other engines refuse a table in which a column has the name of another column's partition field.
  const clash = metadata["partition-specs"]
    .flatMap((spec) => spec.fields)
    .some((field) => field.name === name && field["source-id"] !== id);
  const isTopLevel = siblings.every((each) => currentSchema(metadata).fields.includes(each));
  if (clash && isTopLevel) throw invalid(`${name} is the name of a partition field`);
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

function widened({ name, type }: FieldJson, wanted: DataType): TypeJson {
  const json = typeToJson(wanted);
  const [from, to] = [primitiveOf(type), primitiveOf(json)];
  if (!from || !to || !isPrimitive(wanted))
    throw invalid(`only a primitive type can be widened, not ${name}`);
  const isWider =
    from.kind === "decimal" && to.kind === "decimal"
      ? from.scale === to.scale && from.precision <= to.precision
      : formatType(from) === formatType(to) ||
        ["int long", "float double"].includes(`${from.kind} ${to.kind}`);
  if (isWider) return json;
  throw unsupported(
    `widening ${formatType(from)} to ${formatType(wanted)}`,
    `is not supported (column ${name})`,
  );
}
