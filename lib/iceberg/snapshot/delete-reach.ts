import { groupBy } from "../../collections.ts";
import { onlyValue, type Range } from "../../expression/range.ts";
import type { FileIndex } from "../../table/file-index.ts";
import { formatType, isFloating } from "../../table/schema.ts";
import type { Dimension } from "../../table/segment.ts";
import { EVERY_PARTITION, type FieldTypes, isBelow, scopeOf } from "../deletes/delete-index.ts";
import { type Entry, partitionIdOf } from "../manifest/entry.ts";
import { readMetrics } from "../manifest/metrics.ts";
import { MAX_PLAIN_ENTRIES } from "../manifest/packed-chunk.ts";
import type { IcebergFile } from "./data-file.ts";

interface Reach {
  readonly dimension: Dimension<IcebergFile>;
  test(range: Range): boolean;
}

const PARTITION: Dimension<IcebergFile> = {
  key: "partition",
  rangeOf: ({ entry }) => onlyValue(partitionIdOf(entry)),
};

/** The files that any of these deletes may apply to, and some others. None names its data file. */
export function* filesInReach(
  files: FileIndex<IcebergFile>,
  deletes: readonly Entry[],
  types: FieldTypes,
): Iterable<IcebergFile> {
  if (deletes.length === 0) return;
  const reaches = files.size > MAX_PLAIN_ENTRIES ? deletes.flatMap((each) => reachOf(each, types) ?? []) : [];
  if (reaches.length < deletes.length) return yield* files.values();
  for (const same of groupBy(reaches, ({ dimension }) => dimension.key).values()) {
    const test = (range: Range): boolean => same.some((reach) => reach.test(range));
    yield* files.within((same[0] as Reach).dimension, test);
  }
}

/** Undefined if it may be any file. This must let through whatever `DeleteIndex.applyingTo` does. */
function reachOf(deletes: Entry, types: FieldTypes): Reach | undefined {
  const scope = scopeOf(deletes);
  if (scope !== EVERY_PARTITION)
    return { dimension: PARTITION, test: ({ min, max }) => !isBelow(scope, min) && !isBelow(max, scope) };
  const id = Number(deletes.file.equality_ids?.[0]);
  const type = types.get(id);
  if (!type || isFloating(type)) return undefined;
  const keys = readMetrics(deletes.file, id, type);
  const rangeOf = ({ entry }: IcebergFile): Range => {
    const { nullCount, min, max } = readMetrics(entry.file, id, type);
    return { hasNull: nullCount !== 0, hasNaN: false, hasValues: true, min, max };
  };
  return {
    dimension: { key: `metrics ${id} ${formatType(type)}`, rangeOf },
    test: ({ hasNull, min, max }) =>
      (hasNull && keys.nullCount !== 0) || !(isBelow(keys.max, min) || isBelow(max, keys.min)),
  };
}
