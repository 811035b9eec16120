import { LakegateError } from "../../../../lib/errors.ts";
import { and, call, column, isNull, literal } from "../../../../lib/expression/build.ts";
import { resolvePath } from "../../../../lib/expression/names.ts";
import { parseAssignment, parseNames, type Scope } from "../../../../lib/expression/parse.ts";
import type { Expression } from "../../../../lib/expression/tree.ts";
import { STRING } from "../../../../lib/expression/types.ts";
import { type ColumnPath, type Field, findField, leafOf, pathName } from "../../../../lib/table/schema.ts";
import type { Assignment } from "../../../../lib/tasks/statement.ts";
import { sourceValue } from "../input.ts";

/** `set` gives an expression over `scope` for each of some of the table's columns or struct members. */
export function parseAssignments(
  set: Readonly<Record<string, string>>,
  fields: readonly Field[],
  scope: Scope,
): Assignment[] {
  const [whole, touched] = [new Set<number>(), new Set<number>()];
  return Object.entries(set).map(([name, text]) => {
    const column = resolvePath(assignedNames(name, fields), fields);
    if (touched.has(leafOf(column).id) || column.some(({ id }) => whole.has(id))) {
      throw new LakegateError("BAD_EXPRESSION", `${pathName(column)} is set more than once`);
    }
    whole.add(leafOf(column).id);
    for (const { id } of column) touched.add(id);
    return { column, value: parseAssignment(text, scope, leafOf(column).type) };
  });
}

/** The path on the left of an assignment, which may start with `target`. */
export function assignedNames(text: string, fields: readonly Field[]): string[] {
  const names = parseNames(text, fields);
  const isQualified =
    names.length > 1 && names[0]?.toLowerCase() === "target" && !findField(fields, "target");
  return isQualified ? names.slice(1) : names;
}

/** Sets each table column that the source has from the source. */
export function assignByName(source: readonly Field[], fields: readonly Field[]): Assignment[] {
  return source.flatMap((each) => {
    const target = findField(fields, each.name);
    return target ? [{ column: [target], value: sourceValue([each], target) }] : [];
  });
}

/** The same for a stored row, which keeps the struct members that the source lacks, as it keeps such columns. */
export function updateByName(source: readonly Field[], fields: readonly Field[]): Assignment[] {
  return source.flatMap((each) => {
    const target = findField(fields, each.name);
    return target ? [{ column: [target], value: overlaid([each], [target]) }] : [];
  });
}

function overlaid(from: ColumnPath, to: ColumnPath): Expression {
  const [source, target] = [leafOf(from), leafOf(to)];
  if (source.type.kind !== "struct" || target.type.kind !== "struct" || !lacksMember(source, target)) {
    return sourceValue(from, target);
  }
  const given = source.type.fields;
  assertNoExtraColumns(withTypes(given), target.type.fields, `${pathName(to)}.`);
  const members = target.type.fields.flatMap((member) => {
    const twin = findField(given, member.name);
    const value = twin ? overlaid([...from, twin], [...to, member]) : column([...to, member]);
    return [literal(member.name, STRING), value];
  });
  const when = and([isNull(column(from, "source")), isNull(column(to))]);
  return {
    kind: "case",
    branches: [{ when, result: literal(null, target.type) }],
    otherwise: call("named_struct", members, target.type),
    type: target.type,
  };
}

function lacksMember({ type: from }: Field, { type: to }: Field): boolean {
  if (from.kind !== "struct" || to.kind !== "struct") return false;
  return to.fields.some((member) => {
    const twin = findField(from.fields, member.name);
    return !twin || lacksMember(twin, member);
  });
}

/** Leaves out the fields that hold only NULL, and so have no type. */
export function withTypes(fields: readonly Field[]): Field[] {
  return fields.filter(({ type }) => type.kind !== "void");
}

/** A source column that goes nowhere is a mistake, or data that would be lost. */
export function assertNoExtraColumns(source: readonly Field[], fields: readonly Field[], prefix = ""): void {
  const extra = source.filter(({ name }) => !findField(fields, name));
  if (extra.length === 0) return;
  const list = (some: readonly Field[]): string => some.map(({ name }) => `${prefix}${name}`).join(", ");
  throw new LakegateError(
    "SCHEMA_MISMATCH",
    `the table has no column ${list(extra)}; it has ${list(fields)}`,
  );
}
