import { z } from "zod";
import {
  type ColumnPath,
  columnPaths,
  type Field,
  isPrimitive,
  leafOf,
  physicalName,
} from "../../table/schema.ts";
import type { Domain } from "../log/actions.ts";
import { type Properties, parseColumnList, parseInteger } from "../protocol/properties.ts";

export const CLUSTERING_DOMAIN = "delta.clustering";
const DEFAULT_INDEXED_COLUMNS = 32;

const clusteringSchema = z.object({
  clusteringColumns: z.array(z.union([z.array(z.string()), z.string().transform((name) => [name])])),
});

/** The columns that new files get statistics for: those that the properties choose, clustering and identity columns. */
export function statisticsColumns(
  dataFields: readonly Field[],
  properties: Properties,
  clustering: Domain | undefined,
): ColumnPath[] {
  const leaves = columnPaths(dataFields).filter((path) => leafOf(path).type.kind !== "struct");
  const listed = properties["delta.dataSkippingStatsColumns"];
  const names = parseColumnList(listed ?? "");
  const count = parseInteger(properties["delta.dataSkippingNumIndexedCols"], -1) ?? DEFAULT_INDEXED_COLUMNS;
  const clustered = clusteringColumns(clustering);
  return leaves.filter((path, index) => {
    const { type } = leafOf(path);
    if (!isPrimitive(type) || type.kind === "void") return false;
    if (leafOf(path).identity) return true;
    if (clustered.some((prefix) => startsWith(path.map(physicalName), prefix))) return true;
    if (listed === undefined) return count === -1 || index < count;
    return names.some((prefix) => isWithin(path, prefix));
  });
}

/** Whether the names spell the column or a struct above it. */
export function isWithin(path: ColumnPath, names: readonly string[]): boolean {
  return startsWith(
    path.map((field) => field.name),
    names,
  );
}

function startsWith(names: readonly string[], prefix: readonly string[]): boolean {
  return prefix.every((name, index) => name.toLowerCase() === names[index]?.toLowerCase());
}

export function clusteringColumns(domain: Domain | undefined): string[][] {
  if (!domain) return [];
  try {
    return clusteringSchema.parse(JSON.parse(domain.configuration)).clusteringColumns;
  } catch {
    // The empty prefix names every column, which is sure to include the clustering columns.
    return [[]];
  }
}
