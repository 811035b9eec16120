import { LakegateError } from "../../errors.ts";
import { type Field, formatName } from "../../table/schema.ts";
import { allFields } from "../protocol/obligations.ts";
import { MAX_COLUMN_ID, parseColumnList, STATISTICS_COLUMNS } from "../protocol/properties.ts";
import { enableMapping, highestColumnId, mapNewColumn } from "../schema/column-mapping.ts";
import type { FieldJson } from "../schema/json.ts";
import {
  assertNoExpressionReads,
  isClusteringColumn,
  isPartitionColumn,
  needs,
  overlaps,
} from "./column-users.ts";
import { annotate, type Draft, findMember, membersOf, type Place } from "./draft.ts";
import { encodeColumn, schemaFeatures } from "./new-schema.ts";

export function addColumn(draft: Draft, parent: readonly string[], field: Field, seed?: string): void {
  const siblings = parent.length === 0 ? draft.columns : membersOf(draft.find(parent));
  assertFree(siblings, field.name);
  if (!field.nullable) {
    throw new LakegateError("BAD_REQUEST", `the new column ${field.name} cannot be NOT NULL`);
  }
  if (
    allFields([field]).some((each) => (each.defaultSql ?? each.generatedSql ?? each.identity) !== undefined)
  ) {
    const detail = `the new column ${field.name} can have no default and cannot be generated`;
    throw new LakegateError("BAD_REQUEST", detail);
  }
  const column = encodeColumn(field, draft.mappingMode !== "none");
  mapNewColumn(draft, column, seed);
  siblings.push(column);
  for (const feature of schemaFeatures([field])) draft.needed.add(feature);
}

export function renameColumn(draft: Draft, path: readonly string[], name: string): void {
  const place = draft.findField(path, "rename");
  const { siblings, field, names } = place;
  if (field.name === name) return;
  assertFree(
    siblings.filter((sibling) => sibling !== field),
    name,
  );
  assertNoExpressionReads(draft, place, "rename");
  enableMapping(draft);
  if (isPartitionColumn(draft, place)) {
    draft.partitionColumns[draft.partitionColumns.findIndex((each) => overlaps([each], names))] = name;
  }
  editStatisticsColumns(draft, place, (listed) => [listed.with(names.length - 1, name)]);
  field.name = name;
}

export function dropColumn(draft: Draft, path: readonly string[]): void {
  const place = draft.findField(path, "drop");
  const { siblings, field, names } = place;
  if (isPartitionColumn(draft, place)) throw needs("the partitioning", place, "drop");
  if (isClusteringColumn(draft, place)) throw needs("the clustering", place, "drop");
  assertNoExpressionReads(draft, place, "drop");
  // Keys that differed only in that member would become equal.
  if (names.some((_, at) => at > 0 && draft.find(names.slice(0, at)).steps.includes("key"))) {
    throw new LakegateError("BAD_REQUEST", `cannot drop ${names.join(".")}, which is in a map's key`);
  }
  if (siblings.length - (names.length === 1 ? draft.partitionColumns.length : 0) === 1) {
    const owner = names.length === 1 ? "the table" : names.slice(0, -1).join(".");
    throw new LakegateError("BAD_REQUEST", `cannot drop ${names.join(".")}: ${owner} stores no other column`);
  }
  enableMapping(draft);
  draft.properties.set(MAX_COLUMN_ID, String(highestColumnId(draft)));
  editStatisticsColumns(draft, place, () => []);
  siblings.splice(siblings.indexOf(field), 1);
}

/** An empty comment removes it. */
export function setComment(draft: Draft, path: readonly string[], comment: string): void {
  if (path.length === 0) draft.description = comment || undefined;
  else annotate(draft.findField(path, "comment on").field, "comment", comment || undefined);
}

function assertFree(siblings: readonly FieldJson[], name: string): void {
  if (name === "") throw new LakegateError("BAD_REQUEST", "a column needs a name");
  const taken = findMember(siblings, name);
  if (taken) throw new LakegateError("SCHEMA_MISMATCH", `there is a column ${taken.name} already`);
}

/** Replaces each entry of the property that names the column or something inside it. */
function editStatisticsColumns(draft: Draft, { names }: Place, edit: (listed: string[]) => string[][]): void {
  const listed = parseColumnList(draft.properties.get(STATISTICS_COLUMNS) ?? "");
  const isInside = (entry: string[]): boolean => entry.length >= names.length && overlaps(entry, names);
  if (!listed.some(isInside)) return;
  const edited = listed.flatMap((entry) => (isInside(entry) ? edit(entry) : [entry]));
  if (edited.length === 0) draft.properties.delete(STATISTICS_COLUMNS);
  else
    draft.properties.set(STATISTICS_COLUMNS, edited.map((entry) => entry.map(formatName).join(".")).join());
}
