import { check } from "../codecs/damage.js";
import { legacyCalendarOf } from "../parquet/calendar.ts";
import type { PlainFile } from "../transcode/plain-file.ts";
import type { LocalFile, Selection, Source } from "../transcode/source.ts";
import type { SourceColumn } from "../transcode/source-column.ts";
import { type Container, openContainer } from "./container.ts";
import { type Node, parseSchema } from "./schema.ts";
import { Shredder } from "./shredder.ts";

/** Rows wait in memory until they make a row group. Wide ones make larger groups, or the footer would outgrow them. */
const GROUP_BYTES = { least: 8 * 2 ** 20, perLeaf: 64 * 1024, most: 64 * 2 ** 20 };
/** About this much is decoded before the rest of the process gets a turn. */
const TURN_BYTES = 256 * 1024;
/** What to skip a block costs, counted as bytes. */
const SKIP_BYTES = 1024;

export class AvroReader implements Source {
  readonly encoding = "avro";
  readonly rowCount = undefined;
  readonly calendarHazard: Source["calendarHazard"];
  readonly columns: readonly SourceColumn[];
  readonly #container: Container;
  readonly #root: Node;

  private constructor(container: Container) {
    this.#container = container;
    this.#root = parseSchema(container.properties.get("avro.schema") ?? "");
    this.calendarHazard = legacyCalendarOf(container.properties)?.datetime ? "legacy-calendar" : undefined;
    this.columns = this.#root.children;
  }

  static async open(file: LocalFile): Promise<AvroReader> {
    return new AvroReader(await openContainer(file));
  }

  async copy(selection: Selection, target: PlainFile): Promise<number> {
    const shredder = new Shredder(this.#root, target);
    const { least, perLeaf, most } = GROUP_BYTES;
    const groupBytes = Math.min(most, Math.max(least, perLeaf * target.leaves.length));
    let [start, turnBytes] = [0, 0];
    const spend = async (bytes: number): Promise<void> => {
      turnBytes += bytes;
      if (turnBytes < TURN_BYTES) return;
      turnBytes = 0;
      await (shredder.heldBytes >= groupBytes ? shredder.flush() : target.pause());
    };
    for (const block of this.#container.blocks()) {
      const { rowCount } = block;
      if (selection.takes({ start, rowCount }, [])) {
        const rows = block.rows();
        check(rowCount <= rows.length, "a block holds fewer rows than it says");
        // One byte for a NULL struct gives an entry to each leaf below it.
        const rowBytes = rows.length / rowCount + target.leaves.length;
        const step = Math.ceil(TURN_BYTES / rowBytes);
        shredder.begin(rows);
        for (let left = rowCount; left > 0; left -= step) {
          shredder.take(Math.min(left, step));
          await spend(Math.min(left, step) * rowBytes);
        }
        shredder.end();
      }
      await spend(SKIP_BYTES);
      start += rowCount;
    }
    await shredder.flush();
    return start;
  }
}
