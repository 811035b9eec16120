import { LakegateError } from "../../errors.ts";
import { INVARIANT_KEY, invariantSql } from "../protocol/obligations.ts";
import { CONSTRAINT_PREFIX, parseColumnList } from "../protocol/properties.ts";
import { GENERATION_KEY, PHYSICAL_NAME_KEY } from "../schema/schema.ts";
import { type Draft, everyMember, type Place } from "./draft.ts";

const NAME = String.raw`(?:(?:\x60[^\x60]*\x60)+|[\p{L}\p{M}\p{N}_]+)`;
/** A string, or a dotted name and the bracket that would make it a function. */
const STRING_OR_NAME = new RegExp(
  String.raw`'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(${NAME}(?:\s*\.\s*${NAME})*)(\s*\()?`,
  "gsu",
);

/** Refuses to `verb` a column that a stored expression reads. What is stored on it leaves with a dropped column. */
export function assertNoExpressionReads(draft: Draft, place: Place, verb: "rename" | "drop" | "widen"): void {
  const leaving = new Set(verb === "drop" ? everyMember([place.field]) : []);
  const expressions = [
    ...[...draft.properties]
      .filter(([key]) => key.toLowerCase().startsWith(CONSTRAINT_PREFIX))
      .map(([key, sql]) => ({ user: `the constraint ${key.slice(CONSTRAINT_PREFIX.length)}`, sql })),
    ...everyMember(draft.columns)
      .filter((field) => !leaving.has(field))
      .flatMap(({ name, metadata }) => [
        { user: `the generated column ${name}`, sql: metadata?.[GENERATION_KEY] },
        { user: `the invariant on ${name}`, sql: invariantSql(metadata?.[INVARIANT_KEY]) },
      ]),
  ];
  const found = expressions.find(({ sql }) => typeof sql === "string" && mentions(sql, place.outerNames));
  if (found) throw needs(found.user, place, verb);
}

export function isPartitionColumn({ partitionColumns }: Draft, { names }: Place): boolean {
  return names.length === 1 && partitionColumns.some((name) => overlaps([name], names));
}

export function isClusteringColumn(draft: Draft, { names }: Place): boolean {
  const physical = names.map((name, index) =>
    String(draft.find(names.slice(0, index + 1)).field.metadata?.[PHYSICAL_NAME_KEY] ?? name),
  );
  return draft.clustering.some((path) => overlaps(path, physical));
}

export function needs(user: string, { names }: Place, verb: string): LakegateError {
  return new LakegateError("BAD_REQUEST", `cannot ${verb} ${names.join(".")}: ${user} needs it`);
}

/** Whether one path lies within the other. */
export function overlaps(left: readonly string[], right: readonly string[]): boolean {
  return left.every((name, index) => name.toLowerCase() === (right[index] ?? name).toLowerCase());
}

/** Goes by the words alone, since the SQL may be beyond Lakegate's parser. A keyword can pass for a column. */
function mentions(sql: string, names: readonly string[]): boolean {
  return [...sql.matchAll(STRING_OR_NAME)].some(
    ([, name, bracket]) => name && !bracket && overlaps(parseColumnList(name)[0] ?? [""], names),
  );
}
