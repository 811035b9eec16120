import { check } from "../codecs/damage.js";
import { sumBy } from "../collections.ts";
import { present } from "../errors.ts";
import { Bytes, packFlags } from "../transcode/bytes.ts";
import { ENCODING, type PlainFile } from "../transcode/plain-file.ts";
import type { Leaf, SourceColumn } from "../transcode/source-column.ts";
import { Cursor } from "./cursor.ts";
import type { Node } from "./schema.ts";
import { copierOf, skipperOf } from "./values.ts";

/** Reads one value. Its first entry in each leaf gets this repetition level. */
type Read = (repetition: number) => unknown;

/** One leaf's entries since the last row group. */
class Entries {
  readonly leaf: Leaf;
  readonly definitions = new Bytes();
  readonly repetitions = new Bytes();
  readonly values = new Bytes();

  constructor(leaf: Leaf) {
    this.leaf = leaf;
  }

  mark(repetition: number, definition: number): void {
    if (this.leaf.repeated > 0) this.repetitions.push(repetition);
    this.definitions.push(definition);
  }
}

/**
 * Takes rows apart into the target's leaves. Values go from bytes to bytes: a library's objects would take longer,
 * replace what is not UTF-8, and reorder a map's keys.
 */
export class Shredder {
  readonly #target: PlainFile;
  readonly #cursor = new Cursor(new Uint8Array(0));
  readonly #entries: readonly Entries[];
  readonly #below = new Map<SourceColumn, Entries[]>();
  readonly #readRow: Read;
  #rowCount = 0;

  constructor(root: Node, target: PlainFile) {
    this.#target = target;
    this.#entries = target.leaves.map((leaf) => new Entries(leaf));
    const row = { ...root, children: target.columns };
    this.#below.set(row, [...this.#entries]);
    for (const entries of this.#entries) {
      for (const column of entries.leaf.path)
        if (!this.#below.get(column)?.push(entries)) this.#below.set(column, [entries]);
    }
    this.#readRow = this.#valueReader(root, row, 0, 0);
  }

  get heldBytes(): number {
    return sumBy(this.#entries, ({ definitions, values }) => definitions.length + values.length);
  }

  begin(block: Uint8Array): void {
    this.#cursor.bytes = block;
    this.#cursor.at = 0;
  }

  take(rowCount: number): void {
    for (let row = 0; row < rowCount; row++) this.#readRow(0);
    this.#rowCount += rowCount;
  }

  end(): void {
    check(this.#cursor.at === this.#cursor.bytes.length, "a block holds more than its rows");
  }

  /** Writes the rows that it holds as a row group. */
  async flush(): Promise<void> {
    if (this.#rowCount === 0) return;
    for (const { leaf, definitions, repetitions, values } of this.#entries) {
      const levels = {
        count: definitions.length,
        definitions: definitions.view(),
        repetitions: leaf.repeated > 0 ? repetitions.view() : undefined,
      };
      const bytes = leaf.type.kind === "boolean" ? packFlags(values.view()) : values.view();
      await this.#target.page(levels, { encoding: ENCODING.plain, pieces: [bytes] });
      this.#target.endChunk();
      for (const each of [definitions, repetitions, values]) each.length = 0;
    }
    this.#target.endGroup(this.#rowCount);
    this.#rowCount = 0;
  }

  /** `wanted` is the node as the target has it, if it does. `depth` is the level of a NULL in its place. */
  #reader(
    node: Node,
    wanted: SourceColumn | undefined,
    depth: number,
    repeated: number,
    isKey = false,
  ): Read {
    const cursor = this.#cursor;
    const readValue = this.#valueReader(node, wanted, depth + 1, repeated);
    const { nullBranch, isLoneBranch } = node;
    if (nullBranch === undefined && !isLoneBranch) return readValue;
    const valueBranch = nullBranch === 0 ? 1 : 0;
    const markNull = this.#marker(wanted, depth);
    return (repetition) => {
      const branch = cursor.int();
      if (branch === valueBranch) return readValue(repetition);
      check(branch === nullBranch, "a union has no such branch");
      check(!isKey, "a map has a NULL key");
      return markNull(repetition);
    };
  }

  /** `depth` is the level of a value that is there. */
  #valueReader(node: Node, wanted: SourceColumn | undefined, depth: number, repeated: number): Read {
    const cursor = this.#cursor;
    const { form, children } = node;
    const byIndex = new Map(wanted?.children.map((child) => [child.index, child]));
    if (form === "union") {
      const branches = children.map((child) => this.#reader(child, undefined, 0, 0));
      return () => {
        const branch = branches[cursor.int()];
        check(branch, "a union has no such branch");
        return branch(0);
      };
    }
    if (form === "record") {
      const members = children.map((child) => this.#reader(child, byIndex.get(child.index), depth, repeated));
      if (!children.some((child) => byIndex.has(child.index))) members.push(this.#marker(wanted, depth));
      return (repetition) => {
        for (const read of members) read(repetition);
      };
    }
    if (form === "array" || form === "map") {
      const parts = children.map((child, at) =>
        this.#reader(child, byIndex.get(child.index), depth + 1, repeated + 1, form === "map" && at === 0),
      );
      const markEmpty = this.#marker(wanted, depth);
      return (first) => {
        let [left, repetition] = [cursor.itemCount(), first];
        if (left === 0) markEmpty(first);
        for (; left > 0; left = left - 1 || cursor.itemCount()) {
          for (const read of parts) read(repetition);
          repetition = repeated + 1;
        }
      };
    }
    if (!wanted) return skipperOf(node, cursor);
    if (form === "null") return this.#marker(wanted, depth - 1);
    const entries = present(this.#below.get(wanted)?.[0], "entries for each leaf");
    const copy = copierOf(node, entries.leaf.type, cursor, entries.values);
    return (repetition) => {
      entries.mark(repetition, depth);
      copy();
    };
  }

  /** Gives every leaf below the column an entry without a value. */
  #marker(column: SourceColumn | undefined, definition: number): Read {
    const below = (column && this.#below.get(column)) ?? [];
    return (repetition) => {
      for (const entries of below) entries.mark(repetition, definition);
    };
  }
}
