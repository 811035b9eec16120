import { termsOf } from "../expression/limits.ts";
import { type Axis, axesOf, mayMatchAny, mayMatchWithin, rangeAlong } from "../expression/prune.ts";
import type { Expression } from "../expression/tree.ts";
import type { DataFile } from "./file.ts";
import { formatTransform } from "./partition.ts";
import { type Probe, RangeIndex } from "./range-index.ts";
import { formatType, leafOf, physicalName } from "./schema.ts";
import { type Dimension, MIN_INDEXED_FILES, type Segment } from "./segment.ts";
import type { Steps } from "./steps.ts";

/** An index costs a pass over the files, which is not worth it once only this share of them is left. */
const SMALL_SHARE = 1 / 64;
/** One search builds no more than this many indexes of a segment. */
const MAX_BUILDS = 2;
/** Nor does it build any once it has this many, or a predicate on many columns would push out its own. */
const MAX_PROBES = 4;
/** Testing a range costs about this many terms more than the predicate has. */
const TERMS_PER_RANGE = 4;

interface Column extends Dimension<DataFile> {
  readonly axis: Axis;
  readonly sourceId: number;
}

/** A predicate as conditions of which a row must meet one, each with the columns that could rule a file out. */
export type Search = readonly {
  readonly condition: Expression;
  readonly terms: number;
  readonly columns: readonly Column[];
}[];

export function* searchFor(predicate: Expression): Steps<Search> {
  const known = new Map<string, Column>();
  const search = [];
  for (const condition of alternativesOf(predicate)) {
    const columns = new Set<Column>();
    for (const column of axesOf(condition).map(columnOf)) {
      if (!known.has(column.key)) known.set(column.key, column);
      columns.add(known.get(column.key) as Column);
    }
    const terms = termsOf(condition) + TERMS_PER_RANGE;
    if (mayMatchAny(condition)) search.push({ condition, terms, columns: [...columns] });
    yield terms;
  }
  return search;
}

/** In order, the slots of all the files that may match, and of few others. */
export function* slotsFor(segment: Segment<DataFile>, search: Search): Steps<Iterable<number>> {
  if (segment.length < MIN_INDEXED_FILES) return everySlot(segment);
  const { indexes } = segment;
  const used = new Set<Column>();
  const found = new Set<number>();
  let builds = 0;
  for (const { condition, terms, columns } of search) {
    const probeOf = (column: Column, index: RangeIndex): Probe => {
      used.add(column);
      return { index, test: (range) => mayMatchWithin(condition, column.axis, range) };
    };
    const probes: Probe[] = [];
    const missing: Column[] = [];
    for (const column of columns) {
      const index = indexes.find(segment, column);
      if (index) probes.push(probeOf(column, index));
      else missing.push(column);
    }
    let slots = probes.length > 0 ? yield* RangeIndex.slotsPassing(probes, terms) : undefined;
    for (const column of partitionsFirst(missing, segment)) {
      if (slots && slots.length <= SMALL_SHARE * segment.length) break;
      if (builds === MAX_BUILDS || used.size >= MAX_PROBES) break;
      builds++;
      const probe = probeOf(column, yield* indexes.build(segment, column));
      slots = yield* slots
        ? probe.index.filter(slots, probe.test, terms)
        : RangeIndex.slotsPassing([probe], terms);
    }
    if (!slots || 2 * (found.size + slots.length) > segment.length) return everySlot(segment);
    for (const slot of slots) {
      found.add(slot);
      yield 1;
    }
  }
  return Uint32Array.from(found).sort();
}

/** The same for a test of one dimension. */
export function* slotsWithin<File>(
  segment: Segment<File>,
  dimension: Dimension<File>,
  test: Probe["test"],
): Steps<Iterable<number>> {
  if (segment.length < MIN_INDEXED_FILES) return everySlot(segment);
  const index = yield* segment.indexes.build(segment, dimension);
  return Uint32Array.from(yield* RangeIndex.slotsPassing([{ index, test }], TERMS_PER_RANGE)).sort();
}

function* everySlot({ length }: Segment<unknown>): Iterable<number> {
  for (let slot = 0; slot < length; slot++) yield slot;
}

function alternativesOf(predicate: Expression): Expression[] {
  return predicate.kind === "or" ? predicate.operands.flatMap(alternativesOf) : [predicate];
}

function columnOf(axis: Axis): Column {
  const { id, type } = leafOf(axis.path);
  const key = JSON.stringify([
    axis.transform && formatTransform(axis.transform, ""),
    id,
    formatType(type),
    axis.path.map(physicalName),
  ]);
  return { key, axis, sourceId: id, rangeOf: (file) => rangeAlong(axis, file) };
}

/** Those are the likeliest to rule files out, and need no statistics read. */
function partitionsFirst(columns: readonly Column[], segment: Segment<DataFile>): readonly Column[] {
  if (columns.length < 2) return columns;
  const sources = segment.live(segment.length - 1)?.partition.spec.fields.map(({ sourceId }) => sourceId);
  const rank = ({ sourceId }: Column): number => (sources?.includes(sourceId) ? 0 : 1);
  return columns.toSorted((left, right) => rank(left) - rank(right));
}
