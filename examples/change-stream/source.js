// Usage: node source.js FOLDER [CHANGES]
// Stands in for a database: a table of orders that keeps changing, and the log of its changes.
import { appendFileSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export class Source {
  /** Item by id. */
  rows = new Map();
  #folder;
  #random;
  #lastId = 0;
  #logBytes = 0;

  /** The first rows are older than the log, so only a backfill can bring them. */
  constructor(folder, firstRows, random = Math.random) {
    this.#folder = folder;
    this.#random = random;
    while (this.#lastId < firstRows) this.rows.set(++this.#lastId, "old");
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, "changes.jsonl"), "", { flag: "wx" });
    this.#publish(false);
  }

  /** Makes one insert, update or delete. */
  change() {
    const ids = [...this.rows.keys()];
    const op = ids.length === 0 ? "c" : "ccuud"[Math.floor(this.#random() * 5)];
    const id = op === "c" ? ++this.#lastId : ids[Math.floor(this.#random() * ids.length)];
    const item = op === "d" ? null : `item-${this.#logBytes}`;
    if (op === "d") this.rows.delete(id);
    else this.rows.set(id, item);
    const line = `${JSON.stringify({ op, id, item })}\n`;
    appendFileSync(join(this.#folder, "changes.jsonl"), line);
    this.#logBytes += Buffer.byteLength(line);
    this.#publish(false);
  }

  close() {
    this.#publish(true);
  }

  /** The table, with the length of the log that leads to it. A reader sees both change at once. */
  #publish(isClosed) {
    const path = join(this.#folder, "table.json");
    writeFileSync(
      `${path}.new`,
      JSON.stringify({ logBytes: this.#logBytes, isClosed, rows: [...this.rows] }),
    );
    renameSync(`${path}.new`, path);
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [folder = "source", changes = "2000"] = process.argv.slice(2);
  const source = new Source(folder, 1000);
  for (let count = 0; count < Number(changes); count++) {
    source.change();
    await setTimeout(10);
  }
  source.close();
  console.log(`The source has ended with ${source.rows.size} rows.`);
}
