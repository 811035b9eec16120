import type { DuckDBMapValue, DuckDBValue } from "@duckdb/node-api";
import { sqlIdentifier } from "../../../lib/duckdb/sql.ts";
import { fromDuckDBValue } from "../../../lib/duckdb/values.ts";
import type { ColumnStatistics } from "../../../lib/table/file.ts";
import {
  type ColumnPath,
  columnPaths,
  type Field,
  isFloating,
  isPrimitive,
  leafOf,
  type PrimitiveType,
  physicalName,
} from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Scalar } from "../../../lib/table/value.ts";
import { parseScalar } from "../../../lib/table/value-text.ts";
import { pathSql } from "../columns.ts";

/** The primitive columns and members among `fields` that get statistics. */
export function statisticsPaths(layout: Layout, fields: readonly Field[]): ColumnPath[] {
  const wanted = new Set(layout.statisticsFieldIds);
  return columnPaths(fields).filter((path) => {
    const { id, type } = leafOf(path);
    return wanted.has(id) && isPrimitive(type) && type.kind !== "void";
  });
}

/** A DuckDB map with text keys. */
export function toMap(value: DuckDBValue | undefined): Map<string, DuckDBValue> {
  return new Map((value as DuckDBMapValue | null)?.entries.map((entry) => [String(entry.key), entry.value]));
}

/** Reads the column statistics that COPY returns. A cut string's bounds are already rounded outwards. */
export function returnedStatistics(
  paths: readonly ColumnPath[],
  returned: DuckDBValue,
): Map<number, ColumnStatistics> {
  const byColumn = toMap(returned);
  return new Map(
    paths.map((path) => {
      const facts = toMap(byColumn.get(path.map((field) => sqlIdentifier(physicalName(field))).join(".")));
      const type = leafOf(path).type as PrimitiveType;
      const count = (name: string): number | undefined =>
        facts.has(name) ? Number(facts.get(name)) : undefined;
      const nanCount = facts.get("has_nan") === "false" ? 0 : count("nan_count");
      const statistics = {
        min: bound(facts.get("min"), type),
        max: bound(facts.get("max"), type),
        nullCount: count("null_count"),
        nanCount: isFloating(type) ? nanCount : undefined,
      };
      return [leafOf(path).id, statistics];
    }),
  );
}

function bound(text: DuckDBValue | undefined, type: PrimitiveType): Scalar | undefined {
  if (typeof text !== "string") return undefined;
  if (type.kind === "boolean") return text === "1" || text === "true";
  const value = parseScalar(text, type);
  return Number.isNaN(value) ? undefined : value;
}

export function rangeOf(sql: string): string[] {
  return [`min(${sql})`, `max(${sql})`, `count(${sql})`];
}

/** The select items whose values `aggregatedStatistics` takes. */
export function aggregatesOf(path: ColumnPath): string[] {
  const sql = pathSql(path);
  const ordinary = isFloating(leafOf(path).type) ? `CASE WHEN NOT isnan(${sql}) THEN ${sql} END` : sql;
  return [...rangeOf(ordinary), `count(${sql})`];
}

export function aggregatedStatistics(
  path: ColumnPath,
  rowCount: number,
  next: () => DuckDBValue,
): ColumnStatistics {
  const type = leafOf(path).type as PrimitiveType;
  const [min, max] = [fromDuckDBValue(next(), type) ?? undefined, fromDuckDBValue(next(), type) ?? undefined];
  const [ordinary, notNull] = [Number(next()), Number(next())];
  return {
    min,
    max,
    nullCount: rowCount - notNull,
    nanCount: isFloating(type) ? notNull - ordinary : undefined,
  };
}
