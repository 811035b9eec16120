import type { RowRange, Selection } from "./source.ts";

/** Each range costs every row a test as it is read. From the last one on, all rows are taken. */
const MAX_RANGES = 64;

/** Takes what `wanted` takes, and notes which rows those are. */
export class NotedSelection implements Selection {
  readonly takesAll: boolean;
  readonly tested: Selection["tested"];
  readonly ranges: RowRange[] = [];
  readonly #wanted: Selection;

  constructor(wanted: Selection) {
    this.takesAll = wanted.takesAll;
    this.tested = wanted.tested;
    this.#wanted = wanted;
  }

  takes({ start, rowCount }: RowRange, statistics: Parameters<Selection["takes"]>[1]): boolean {
    const { ranges } = this;
    if (ranges.length < MAX_RANGES && !this.#wanted.takes({ start, rowCount }, statistics)) return false;
    const last = ranges.at(-1);
    if (last && last.start + last.rowCount === start)
      ranges[ranges.length - 1] = { start: last.start, rowCount: last.rowCount + rowCount };
    else ranges.push({ start, rowCount });
    return true;
  }
}
