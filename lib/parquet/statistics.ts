import { sumBy } from "../collections.ts";
import type { ColumnStatistics } from "../table/file.ts";
import { type Field, formatType, isFloating, isPrimitive, type PrimitiveType } from "../table/schema.ts";
import type { Layout } from "../table/snapshot.ts";
import { compareScalars, type Scalar } from "../table/value.ts";
import { isInLegacyCalendar, legacyCalendarOf } from "./calendar.ts";
import { CHUNK, CHUNK_METADATA, type FileMetadata, ROW_GROUP, STATISTICS } from "./footer.ts";
import { lookupFor } from "./lookup.ts";
import {
  ELEMENT,
  leavesOf,
  PHYSICAL,
  type SchemaNode,
  type StoredColumn,
  schemaTree,
  storedColumns,
  storedTypeOf,
} from "./schema.ts";
import type { Struct } from "./thrift.ts";

const UTF8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/**
 * What a footer says of the columns that the table keeps statistics for, by field id. It cannot say whether a
 * floating column holds NaN, so such a column gets bounds only if `isFreeOfNaN`.
 */
export function footerStatistics(
  layout: Layout,
  metadata: FileMetadata,
  rowGroups: readonly Struct[],
  isFreeOfNaN: (fieldId: number, ofChunks: readonly (Struct | undefined)[]) => boolean,
): Map<number, ColumnStatistics> {
  const root = schemaTree(metadata.elements);
  const places = new Map(leavesOf(root).map((node, index) => [node, index]));
  const groups = rowGroups.map((group) => ({
    rowCount: group.number(ROW_GROUP.rowCount),
    chunks: group.structs(ROW_GROUP.chunks),
  }));
  const columns = storedColumns(root);
  const lookup = lookupFor(layout, { columns });
  const calendar = legacyCalendarOf(metadata.properties);
  const wanted = new Set(layout.statisticsFieldIds);
  const found = new Map<number, ColumnStatistics>();

  const measure = (id: number, type: PrimitiveType, node: SchemaNode): ColumnStatistics => {
    const all = groups.map(({ rowCount, chunks }) => {
      const statistics = chunks[places.get(node) ?? -1]?.struct(CHUNK_METADATA)?.struct(CHUNK.statistics);
      return { rowCount, statistics, nullCount: statistics?.number(STATISTICS.nullCount) };
    });
    const stored = storedTypeOf(node);
    const hasBounds =
      !stored.form &&
      stored.type !== undefined &&
      formatType(stored.type) === formatType(type) &&
      !isInLegacyCalendar(node, calendar) &&
      (!isFloating(type) ||
        isFreeOfNaN(
          id,
          all.map(({ statistics }) => statistics),
        ));
    const filled = hasBounds ? all.filter(({ rowCount, nullCount }) => nullCount !== rowCount) : [];
    const boundsAt = (side: number): Scalar[] => {
      const bounds = filled.flatMap(({ statistics }) => decode(statistics?.bytes(side), type, node) ?? []);
      return bounds.length === filled.length ? bounds.sort(compareScalars) : [];
    };
    const nullCount = sumBy(all, (each) => each.nullCount ?? Number.NaN);
    return {
      min: boundsAt(STATISTICS.min)[0],
      max: boundsAt(STATISTICS.max).at(-1),
      nullCount: Number.isNaN(nullCount) ? undefined : nullCount,
    };
  };
  const visit = (stored: readonly StoredColumn[], fields: readonly Field[]): void => {
    for (const field of fields) {
      const { id, type } = field;
      const column = lookup(stored, field);
      if (column && type.kind === "struct") visit(column.children, type.fields);
      else if (column && isPrimitive(type) && wanted.has(id)) found.set(id, measure(id, type, column.node));
    }
  };
  visit(columns, layout.fields);
  return found;
}

/** Undefined for what cannot serve as a bound. */
function decode(
  given: Uint8Array | undefined,
  type: PrimitiveType,
  { element }: SchemaNode,
): Scalar | undefined {
  if (!given || type.kind === "uuid" || type.kind === "void") return undefined;
  const bytes = Buffer.from(given);
  try {
    switch (element.number(ELEMENT.physicalType)) {
      case PHYSICAL.boolean:
        return bytes.readUInt8() !== 0;
      case PHYSICAL.int32:
        return BigInt(bytes.readInt32LE());
      case PHYSICAL.int64:
        return bytes.readBigInt64LE();
      case PHYSICAL.float:
      case PHYSICAL.double: {
        const value = type.kind === "float" ? bytes.readFloatLE() : bytes.readDoubleLE();
        return Number.isNaN(value) ? undefined : value;
      }
    }
    if (type.kind === "decimal") return BigInt.asIntN(bytes.length * 8, BigInt(`0x${bytes.toString("hex")}`));
    if (type.kind === "fixed" && bytes.length !== type.length) return undefined;
    return type.kind === "string" ? UTF8.decode(bytes) : new Uint8Array(bytes);
  } catch {
    // It is too short for its type, or is cut within a character.
    return undefined;
  }
}
