import { LakegateError } from "../../../../lib/errors.ts";
import {
  type DataFile,
  type FileChange,
  type FileReference,
  referenceTo,
} from "../../../../lib/table/file.ts";
import type { PartitionField } from "../../../../lib/table/partition.ts";
import {
  type ColumnPath,
  childrenOf,
  type DataType,
  type Field,
  formatType,
  isFloating,
  isPrimitive,
  leafOf,
  pathName,
  physicalName,
} from "../../../../lib/table/schema.ts";
import type { Layout } from "../../../../lib/table/snapshot.ts";
import { widensOnDelta, widensOnIceberg } from "../../../../lib/table/widening.ts";
import type { ImagePair } from "../../../../lib/tasks/rows.ts";
import type { Target } from "./target.ts";

// A revert reads earlier files under today's columns, as a scan would if the table still held them.

const INTEGERS: readonly DataType["kind"][] = ["byte", "short", "int", "long"];
const NO_KEYS: readonly DataType["kind"][] = ["void", "binary", "fixed"];
/** No field has it. */
const NO_ID = -1;

/** Throws unless today's columns say all that there is to say of the version's rows. */
export function assertColumnsFit({ earlier, snapshot, changes }: Target, today: Layout): void {
  const removesRows = changes.some(({ before }) => before);
  for (const then of removesRows ? [earlier, snapshot.layout] : [snapshot.layout]) {
    const lost = lostFields(then.fields, today.fields, today);
    // Without field ids no column can be dropped, so the table has been written anew.
    const isReplaced =
      today.writtenFieldIds === "none" ||
      lost.filter((path) => path.length === 1).length === then.fields.length;
    const [needed] = isReplaced ? lost : lost.filter((path) => !isAmong(path, snapshot.layout.fields, today));
    if (needed) throw misfit(`had the column ${pathName(needed)}, whose values the table can no longer hold`);
  }
}

/** The fields that `later` lacks. Throws for one that it cannot read. */
function lostFields(
  fields: readonly Field[],
  later: readonly Field[],
  today: Layout,
  parent: ColumnPath = [],
): ColumnPath[] {
  return fields.flatMap((field, index) => {
    const path = [...parent, field];
    const twin = isMember(path) ? twinOf(field, later, today) : later[index];
    if (!twin) return [path];
    const [from, to] = [field.type, twin.type];
    if (!isPrimitive(from) && from.kind === to.kind)
      return lostFields(childrenOf(from), childrenOf(to), today, path);
    if (formatType(from) === formatType(to) || widensOnDelta(from, to) || widensOnIceberg(from, to))
      return [];
    throw misfit(`had the column ${pathName(path)} as ${formatType(from)}, which is now ${formatType(to)}`);
  });
}

/** Elements, keys and values are known by their place. */
function isMember(path: ColumnPath): boolean {
  return path.length === 1 || leafOf(path.slice(0, -1)).type.kind === "struct";
}

function isAmong(path: ColumnPath, fields: readonly Field[], today: Layout): boolean {
  let level: readonly Field[] | undefined = fields;
  for (const [depth, field] of path.entries()) {
    const twin: Field | undefined = isMember(path.slice(0, depth + 1))
      ? twinOf(field, level, today)
      : level.find(({ name }) => name === field.name);
    if (!twin) return false;
    level = childrenOf(twin.type);
  }
  return true;
}

function twinOf(field: Field, fields: readonly Field[], { columnLookup }: Layout): Field | undefined {
  return fields.find((each) =>
    columnLookup === "id" ? each.id === field.id : physicalName(each) === physicalName(field),
  );
}

/** Earlier equality deletes may name columns that were dropped since. */
export function withRetired(today: Layout, earlier: readonly Layout[]): Layout {
  if (today.columnLookup !== "id") return today;
  const all = [today, ...earlier].flatMap(({ fields, retiredFields = [] }) => [...retiredFields, ...fields]);
  return { ...today, retiredFields: all.filter((field) => !twinOf(field, today.fields, today)) };
}

/** The columns on which both layouts' files can be pruned, those that prune best first. */
export function keyColumnsOf(today: Layout, then: Layout): Field[] {
  const isSame = (field: Field): boolean => {
    const twin = twinOf(field, then.fields, today);
    return twin?.id === field.id && formatType(twin.type) === formatType(field.type);
  };
  const rankOf = ({ id }: Field): number =>
    today.spec.fields.some(({ sourceId }) => sourceId === id)
      ? 0
      : today.statisticsFieldIds.includes(id)
        ? 1
        : 2;
  return today.fields
    .filter(({ type }) => isPrimitive(type) && !isFloating(type) && !NO_KEYS.includes(type.kind))
    .filter(isSame)
    .sort((left, right) => rankOf(left) - rankOf(right));
}

/** Changes between files of two layouts, as a task reads them under today's. */
export function pairsUnder(
  today: Layout,
  changes: readonly FileChange[],
  earlier: Layout,
  later: Layout,
): ImagePair[] {
  const under = (then: Layout, file: DataFile): FileReference => {
    const { partition } = file;
    const fields = partition.spec.fields.map((field) => partitionFieldUnder(today, then, field));
    return { ...referenceTo(file), partition: { ...partition, spec: { ...partition.spec, fields } } };
  };
  return changes.map(({ before, after }) => ({
    before: before && under(earlier, before),
    after: after && under(later, after),
  }));
}

/** A partition may stand in for its column. Where files hold no field ids, a column's id changes with its place. */
function partitionFieldUnder(today: Layout, then: Layout, field: PartitionField): PartitionField {
  const source = then.fields.find(({ id }) => id === field.sourceId);
  if (!source || field.transform.kind !== "identity") return field;
  const twin = twinOf(source, today.fields, today);
  if (!twin || keepsValues(field.type, twin.type)) return { ...field, sourceId: twin?.id ?? NO_ID };
  throw misfit(
    `were partitioned by ${source.name} as ${formatType(field.type)}, which is now ${formatType(twin.type)}`,
  );
}

/** Whether a `Value` means the same in both types. */
function keepsValues(from: DataType, to: DataType): boolean {
  if (from.kind === "decimal" && to.kind === "decimal") return from.scale === to.scale;
  return from.kind === to.kind || (INTEGERS.includes(from.kind) && INTEGERS.includes(to.kind));
}

function misfit(what: string): LakegateError {
  return new LakegateError("SCHEMA_MISMATCH", `the rows to revert ${what}`, { metadata: { stage: "rows" } });
}
