import type { FileIndex } from "../../table/file-index.ts";
import type { Ordering, SortKey } from "../../table/ordering.ts";
import { type Field, findPathById, isPrimitive, leafOf } from "../../table/schema.ts";
import { canTransform, parseTransform } from "../metadata/partition-spec.ts";
import type { SortOrderJson, TableMetadata } from "../metadata/shapes.ts";
import type { IcebergFile } from "./data-file.ts";

/** The default sort order. None if it has a transform that Lakegate lacks, since no file could then be labelled so. */
export function sortOrderOf(
  metadata: TableMetadata,
  fields: readonly Field[],
  files: FileIndex<IcebergFile>,
): Ordering | undefined {
  const id = metadata["default-sort-order-id"];
  const stated = metadata["sort-orders"].find((each) => each["order-id"] === id)?.fields ?? [];
  const telling = stated.filter(({ transform }) => transform !== "void");
  const keys = telling.flatMap((each) => keyOf(each, fields) ?? []);
  if (keys.length === 0 || keys.length < telling.length) return undefined;
  return {
    order: { kind: "sort", keys },
    name: String(id),
    runOf({ path }) {
      const entry = files.get(path)?.entry;
      return entry && Number(entry.file.sort_order_id) === id ? String(entry.snapshotId) : undefined;
    },
  };
}

function keyOf(stated: SortOrderJson["fields"][number], fields: readonly Field[]): SortKey | undefined {
  const [column, transform] = [
    findPathById(fields, stated["source-id"] ?? -1),
    parseTransform(stated.transform),
  ];
  const type = column && leafOf(column).type;
  if (!column || !transform || !type || !isPrimitive(type) || !canTransform(transform, type))
    return undefined;
  return {
    column,
    transform,
    isDescending: stated.direction === "desc",
    hasNullsFirst: stated["null-order"] === "nulls-first",
  };
}
