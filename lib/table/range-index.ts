import { countLeading } from "../collections.ts";
import { present } from "../errors.ts";
import { compareForOrder, joinRanges, type Range } from "../expression/range.ts";
import { type Steps, TERMS_PER_FILE } from "./steps.ts";

const MIN_FILES_PER_SAMPLE = 16;
/** Each sample makes two leaves, whose numbers must fit 16 bits. */
const MAX_SAMPLES = 16_384;
const FAN_OUT = 8;

/** A question to one index. `test` must hold for a range if it holds for any range within it. */
export interface Probe {
  readonly index: RangeIndex;
  test(range: Range): boolean;
}

/** The nodes of one level that have passed a probe's test. Level 0 has the leaves. */
interface Frontier {
  readonly probe: Probe;
  level: number;
  nodes: number[];
}

/**
 * Numbered files in the order of the range that each has in one column, under a tree whose every node covers the
 * ranges below it. So it serves however the files are listed, and is right however well they sort.
 */
export class RangeIndex {
  /** From the leaves up to the root. A node without files is undefined. */
  readonly #levels: (Range | undefined)[][];
  readonly #leafOf: Uint16Array;
  /** The slots, leaf by leaf. `#starts` has where each leaf begins. */
  readonly #slots: Uint32Array;
  readonly #starts: Uint32Array;

  private constructor(leaves: (Range | undefined)[], leafOf: Uint16Array) {
    this.#levels = [leaves];
    for (let level = leaves; level.length > 1; this.#levels.push(level)) level = parentsOf(level);
    const ends = new Uint32Array(leaves.length + 1);
    for (const leaf of leafOf) (ends[leaf] as number)++;
    for (let leaf = 1; leaf < ends.length; leaf++) (ends[leaf] as number) += ends[leaf - 1] as number;
    this.#slots = new Uint32Array(leafOf.length);
    for (let slot = leafOf.length - 1; slot >= 0; slot--)
      this.#slots[--(ends[leafOf[slot] as number] as number)] = slot;
    this.#starts = ends;
    this.#leafOf = leafOf;
  }

  /**
   * A sorted sample fixes the leaves, so no more ranges than that are ever held. One leaf has the files that equal
   * a sample and the next has those between two, which keeps a small partition out of a large neighbour's leaf.
   */
  static *build(length: number, rangeAt: (slot: number) => Range): Steps<RangeIndex> {
    const stride = Math.max(MIN_FILES_PER_SAMPLE, Math.ceil(length / MAX_SAMPLES));
    const samples: Range[] = [];
    for (let start = 0; start + stride <= length; start += stride) {
      // An even stride could fall in step with the order of the partitions.
      samples.push(rangeAt(start + ((Math.imul(start, 0x9e3779b1) >>> 8) % stride)));
      yield TERMS_PER_FILE;
    }
    samples.sort(compareForOrder);
    const leaves = new Array<Range | undefined>(2 * samples.length + 1).fill(undefined);
    const leafOf = new Uint16Array(length);
    for (let slot = 0; slot < length; slot++) {
      const range = rangeAt(slot);
      const below = countLeading(samples, (sample) => compareForOrder(sample, range) < 0);
      const next = samples[below];
      const leaf = 2 * below + Number(next !== undefined && compareForOrder(next, range) === 0);
      leaves[leaf] = join(leaves[leaf], range);
      leafOf[slot] = leaf;
      yield TERMS_PER_FILE;
    }
    return new RangeIndex(leaves, leafOf);
  }

  /**
   * The slots that no probe rules out, in no order. There is at least one probe, and a test costs `terms`. The
   * trees are walked side by side, so one that rules out little is left near its root.
   */
  static *slotsPassing(probes: readonly Probe[], terms: number): Steps<number[]> {
    const open: Frontier[] = probes.map((probe) => ({
      probe,
      level: probe.index.#levels.length,
      nodes: [0],
    }));
    let best: { frontier: Frontier; count: number } | undefined;
    for (;;) {
      const [frontier] = open.sort((left, right) => left.nodes.length - right.nodes.length);
      if (!frontier || (best && best.count <= frontier.nodes.length * FAN_OUT)) break;
      const { index } = frontier.probe;
      yield* index.#descend(frontier, terms);
      if (frontier.level > 0) continue;
      open.shift();
      const count = frontier.nodes.reduce((sum, leaf) => sum + index.#slotsOf(leaf).length, 0);
      if (!best || count < best.count) best = { frontier, count };
    }
    const { probe, nodes } = present(best, "a probe").frontier;
    let slots: number[] = [];
    for (const leaf of nodes) for (const slot of probe.index.#slotsOf(leaf)) slots.push(slot);
    for (const other of probes)
      if (other !== probe) slots = yield* other.index.filter(slots, other.test, terms);
    return slots;
  }

  /** Those of the slots whose leaves pass. */
  *filter(slots: readonly number[], test: Probe["test"], terms: number): Steps<number[]> {
    const verdicts = new Map<number, boolean>();
    const passed = [];
    for (const slot of slots) {
      const leaf = this.#leafOf[slot] as number;
      const known = verdicts.get(leaf);
      const passes = known ?? test(this.#levels[0]?.[leaf] as Range);
      if (known === undefined) verdicts.set(leaf, passes);
      if (passes) passed.push(slot);
      yield known === undefined ? terms : 1;
    }
    return passed;
  }

  *#descend(frontier: Frontier, terms: number): Steps<void> {
    const level = this.#levels[--frontier.level] ?? [];
    const passed = [];
    for (const parent of frontier.nodes) {
      for (let node = parent * FAN_OUT; node < (parent + 1) * FAN_OUT; node++) {
        const range = level[node];
        if (!range) continue;
        if (frontier.probe.test(range)) passed.push(node);
        yield terms;
      }
    }
    frontier.nodes = passed;
  }

  #slotsOf(leaf: number): Uint32Array {
    return this.#slots.subarray(this.#starts[leaf], this.#starts[leaf + 1]);
  }
}

function parentsOf(level: readonly (Range | undefined)[]): (Range | undefined)[] {
  return Array.from({ length: Math.ceil(level.length / FAN_OUT) }, (_, parent) =>
    level.slice(parent * FAN_OUT, (parent + 1) * FAN_OUT).reduce(join, undefined),
  );
}

function join(left: Range | undefined, right: Range | undefined): Range | undefined {
  return left && right ? joinRanges(left, right) : (left ?? right);
}
