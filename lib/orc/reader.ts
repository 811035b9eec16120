import { sumBy } from "../collections.ts";
import type { ColumnSizes } from "../parquet/sizes.ts";
import { ENCODING, type PlainFile } from "../transcode/plain-file.ts";
import type { LocalFile, Selection, Source } from "../transcode/source.ts";
import { isCollection, type Leaf, type SourceColumn } from "../transcode/source-column.ts";
import { allNull, type Batch, rowsOf, split, withElements, withKeys, withNulls } from "./levels.ts";
import { statisticsOf, Tally } from "./statistics.ts";
import { readDictionary } from "./strings.ts";
import { type ColumnStreams, STREAM, Stripe } from "./stripe.ts";
import { readTail, type Tail } from "./tail.ts";
import { Clock } from "./times.ts";
import { dictionarySizeOf, formOf, openValues } from "./values.ts";

/** Rows of a stripe, from the start of one of its groups on. */
interface Span {
  readonly group: number;
  rowCount: number;
}

const NO_VALUES = { encoding: ENCODING.plain, pieces: [] };

/**
 * Each stripe becomes a row group, one primitive at a time, so memory holds a few blocks and one dictionary however
 * wide or long the file is.
 */
export class OrcReader implements Source {
  readonly encoding = "orc";
  readonly rowCount: number;
  readonly calendarHazard: Source["calendarHazard"];
  readonly columns: readonly SourceColumn[];
  readonly #tail: Tail;
  readonly #clocks = new Map<string, Clock>();

  private constructor(tail: Tail) {
    const isIcebergs = tail.columns.some(({ id }) => id !== undefined);
    this.rowCount = tail.rowCount;
    this.calendarHazard = tail.isProleptic || (tail.hasCalendar && !isIcebergs) ? "orc-calendar" : undefined;
    this.columns = tail.columns;
    this.#tail = tail;
  }

  static async open(file: LocalFile): Promise<OrcReader> {
    return new OrcReader(await readTail(file));
  }

  async copy(selection: Selection, target: PlainFile): Promise<number> {
    const tallied = target.leaves.map((leaf) => ({ leaf, tally: new Tally(this.#tail, leaf) }));
    let copied = 0;
    for (const place of this.#tail.stripes) {
      if (place.rowCount === 0) continue;
      const stripe = new Stripe(this.#tail, place);
      const spans = select(stripe, target.leaves, selection);
      if (spans.length === 0) {
        await target.pause();
        continue;
      }
      for (const { leaf, tally } of tallied) await this.#copyLeaf(stripe, leaf, spans, target, tally);
      const rowCount = sumBy(spans, (span) => span.rowCount);
      target.endGroup(rowCount);
      copied += rowCount;
    }
    if (copied === this.rowCount) for (const { tally } of tallied) tally.assertAsStated();
    return this.rowCount;
  }

  sizes(named: readonly SourceColumn[]): ColumnSizes {
    const { kinds, stripes } = this.#tail;
    const columns = named.map(({ name, id, index }) => ({ name, id, index, bytes: [] as number[] }));
    for (const place of stripes) {
      const { streams } = new Stripe(this.#tail, place);
      for (const [at, { index: first, bytes }] of columns.entries()) {
        let total = 0;
        for (let index = first; index < (columns[at + 1]?.index ?? kinds.length); index++)
          total += sumBy(streams.get(index)?.values() ?? [], ({ length }) => length);
        bytes.push(total);
      }
    }
    return { rowCounts: stripes.map(({ rowCount }) => rowCount), largestDictionaryBytes: Infinity, columns };
  }

  async #copyLeaf(
    stripe: Stripe,
    leaf: Leaf,
    spans: readonly Span[],
    target: PlainFile,
    tally: Tally,
  ): Promise<void> {
    const { column, type } = leaf;
    const size = dictionarySizeOf(stripe, leaf);
    if (size !== undefined) {
      const form = formOf(this.#tail.kinds[column.index], type);
      await target.dictionary(size, readDictionary(stripe.open(column.index, 0), size, form));
    }
    const clockOf = (zone: string): Clock => {
      const clock = this.#clocks.get(zone) ?? new Clock(zone);
      this.#clocks.set(zone, clock);
      return clock;
    };
    for (const { group, rowCount } of spans) {
      const opened = storedPathOf(leaf).map(({ index }) => stripe.open(index, group));
      const batches = levelsOf(leaf, opened, rowCount);
      const streams = type.kind === "void" ? undefined : opened.at(-1);
      const read = streams && openValues({ stripe, leaf, streams, clockOf });
      for (let batch of batches) {
        if (!read || batch.live === 0) {
          await target.page(batch, NO_VALUES);
          continue;
        }
        for (const page of read(batch.live)) {
          const [first, rest] = split(batch, page.count, leaf.defined);
          tally.add(page);
          await target.page(first, page);
          batch = rest;
        }
      }
      if (group * this.#tail.stride + rowCount === stripe.place.rowCount)
        for (const each of opened) each.assertExhausted();
    }
    target.endChunk();
  }
}

/** A placeholder is in no file. */
function storedPathOf({ path, type }: Leaf): readonly SourceColumn[] {
  return type.kind === "void" ? path.slice(0, -1) : path;
}

function levelsOf({ path }: Leaf, opened: readonly ColumnStreams[], rowCount: number): Iterable<Batch> {
  let [batches, depth, repetition] = [rowsOf(rowCount), 0, 0];
  for (const [at, column] of path.entries()) {
    const streams = opened[at];
    if (!streams) return allNull(batches, depth);
    batches = withNulls(batches, depth, streams.present());
    const parent = path[at - 1];
    if (parent?.type.kind === "map" && parent.children[0] === column) batches = withKeys(batches, depth);
    depth++;
    if (isCollection(column))
      batches = withElements(batches, depth++, ++repetition, streams.integers(STREAM.lengths, false));
  }
  return batches;
}

/** Without an index for every column that is read, a stripe is taken whole or not at all. */
function select(stripe: Stripe, leaves: readonly Leaf[], selection: Selection): Span[] {
  const { start, rowCount } = stripe.place;
  const { stride } = stripe.tail;
  const stored = leaves.flatMap(storedPathOf);
  const isIndexed = () => stored.length > 0 && stored.every(({ index }) => stripe.indexOf(index));
  if (selection.takesAll || stride === 0 || !isIndexed())
    return selection.takes(stripe.place, []) ? [{ group: 0, rowCount }] : [];
  const spans: Span[] = [];
  for (let group = 0; group * stride < rowCount; group++) {
    const range = { start: start + group * stride, rowCount: Math.min(stride, rowCount - group * stride) };
    const statistics = selection.tested.map((column) => statisticsOf(stripe, column, group, range.rowCount));
    if (!selection.takes(range, statistics)) continue;
    const last = spans.at(-1);
    if (last && last.group * stride + last.rowCount === group * stride) last.rowCount += range.rowCount;
    else spans.push({ group, rowCount: range.rowCount });
  }
  return spans;
}
