import { LakegateError } from "../errors.ts";
import { type ColumnPath, type Field, findField, leafOf, pathName, withTypes } from "../table/schema.ts";
import type { Assignment } from "../tasks/statement.ts";
import { and, call, column, isNull, literal } from "./build.ts";
import { resolvePath } from "./names.ts";
import { parseAssignment, parseNames, type Scope } from "./parse.ts";
import { sourceValue } from "./source-columns.ts";
import type { Expression } from "./tree.ts";
import { STRING } from "./types.ts";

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

/** The paths that are set from their namesakes among the rows, and that are or hold one of the `widenable`. */
export function copiedInto(widenable: ReadonlySet<string>, set: readonly Assignment[]): string[][] {
  const holders = new Set(
    [...widenable].flatMap((path) => path.split(".").map((_, at, names) => names.slice(0, at + 1).join("."))),
  );
  return set.flatMap(({ column, value }) => {
    const read = value.kind === "cast" ? value.operand : value;
    const isCopy =
      read.kind === "column" &&
      read.side === "source" &&
      pathName(read.path).toLowerCase() === pathName(column).toLowerCase();
    const names = column.map(({ name }) => name);
    return isCopy && holders.has(names.join(".")) ? [names] : [];
  });
}
