import { sumBy } from "../../../lib/collections.ts";
import { bytesIn, type Contents, chunksOf, countsIn, type RowGroup } from "../../../lib/parquet/contents.ts";
import { CHUNK, CHUNK_METADATA, STATISTICS } from "../../../lib/parquet/footer.ts";
import type { Struct } from "../../../lib/parquet/thrift.ts";
import { type Positions, toArray } from "../../../lib/table/positions.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Span } from "../read/slice.ts";
import { exactShape } from "../write/stored-form.ts";
import { isLineage, type Target } from "./copyable.ts";

/** A query for one row group takes about as long as to encode this much. */
const BYTES_PER_QUERY = 64 * 1024;
/** New chunks of a row group are sorted and held whole. A group that needs more is written as several. */
const MAX_NEW_CHUNKS_BYTES = 64 * 2 ** 20;

export interface Change {
  /** The rows that are deleted or updated. */
  readonly gone: Positions;
  /** Those of them that have a new form, which differs only in `changedIds`. */
  readonly updated: Positions;
  readonly changedIds: ReadonlySet<number>;
}

/** A row group that keeps its rows in their places. */
export interface KeptGroup {
  readonly group: RowGroup;
  /** The columns that need a new chunk. All others are copied. */
  readonly encoded: readonly Target[];
}

export interface Plan {
  readonly kept: readonly KeptGroup[];
  /** The runs of row groups that are written anew. */
  readonly rewritten: readonly Span[];
}

/** Undefined if too little could be copied to pay for it. */
export function planPatch(
  layout: Layout,
  { groups, columns }: Contents,
  targets: readonly Target[],
  change: Change,
): Plan | undefined {
  const [gone, updated] = [change.gone, change.updated].map((each) => countsIn(groups, toArray(each)));
  const mayCopy = targets.map((target) => chunkTest(layout, target));
  const kept: KeptGroup[] = [];
  const rewritten: Span[] = [];
  let savedBytes = 0;
  for (const [at, group] of groups.entries()) {
    const isUpdated = updated?.[at] !== 0;
    const isCopied = ({ field, old }: Target, index: number): boolean => {
      const hasChanged =
        isUpdated && (change.changedIds.has(field.id) || field === layout.lineage?.rowVersion);
      return !!old && !hasChanged && chunksOf(group, old).every((chunk) => mayCopy[index]?.(chunk));
    };
    const encoded = targets.filter((target, index) => !isCopied(target, index));
    const copied = targets.flatMap((target, index) => (isCopied(target, index) && target.old) || []);
    const saved =
      sumBy(copied, (column) => bytesIn([group], column)) - (encoded.length > 0 ? BYTES_PER_QUERY : 0);
    const plainBytes = (some: typeof columns): number =>
      sumBy(some, (column) => bytesIn([group], column, CHUNK.plainBytes));
    const fits = encoded.length === 0 || plainBytes(columns) - plainBytes(copied) <= MAX_NEW_CHUNKS_BYTES;
    if (gone?.[at] === updated?.[at] && saved > 0 && fits) {
      kept.push({ group, encoded });
      savedBytes += saved;
    } else {
      const from = rewritten.at(-1)?.to === group.start ? (rewritten.pop() as Span).from : group.start;
      rewritten.push({ from, to: group.start + group.rowCount });
    }
  }
  return savedBytes > BYTES_PER_QUERY * rewritten.length ? { kept, rewritten } : undefined;
}

/** What a chunk must be like besides its declaration. */
function chunkTest(layout: Layout, { field }: Target): (chunk: Struct) => boolean {
  const statisticsOf = (chunk: Struct): Struct | undefined =>
    chunk.struct(CHUNK_METADATA)?.struct(CHUNK.statistics);
  // A NULL there stands for a value that the row has from its file, and the new file would give it another.
  if (isLineage(layout, field)) return (chunk) => statisticsOf(chunk)?.number(STATISTICS.nullCount) === 0;
  const shunsBounds = (exactShape(layout, [field])?.unbounded.size ?? 0) > 0;
  return (chunk) => !shunsBounds || !statisticsOf(chunk)?.fields.has(STATISTICS.min);
}
