import { link, readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import type { Data } from "../../bench/data.ts";
import { type Shape, wideRows } from "../../bench/wide-rows.ts";
import { fragment, type Lake, refusal, type TestTable, type Variant } from "./lake.ts";
import { python } from "./python.ts";

/** Files in which statistics rule out no key, and the stories in which the row check must answer on them. */
export class WideFiles {
  readonly #data: Data;
  readonly #shape: Shape;
  readonly #paths: string[] = [];
  #rowCount = 0;

  private constructor(data: Data, shape: Shape) {
    this.#data = data;
    this.#shape = shape;
  }

  static async write(data: Data, shape: Shape, count: number, rowsEach: number): Promise<WideFiles> {
    const files = new WideFiles(data, shape);
    for (; files.#paths.length < count; files.#rowCount += rowsEach) {
      const numbers = `FROM range(${files.#rowCount}, ${files.#rowCount + rowsEach})`;
      files.#paths.push(await data.file(wideRows(shape, numbers), undefined, rowsEach));
    }
    return files;
  }

  /** All merges name one read version, and each has ten keys of its own. One more has a key of the first. */
  async expectMergesCommit(lake: Lake, variant: Variant, count: number): Promise<void> {
    const table = await this.#table(lake, variant);
    const readVersion = await table.version();
    // The first is a winner to all the others, and after the restart its change is not known.
    await this.#merge(table, 0, 10, readVersion);
    await lake.restart();
    await Promise.all(
      Array.from({ length: count - 1 }, (_, at) => this.#merge(table, 10 * (at + 1), 10, readVersion)),
    );
    const { reason, metadata } = await refusal(this.#merge(table, 3, 1, readVersion));
    expect([reason, metadata.tier]).toEqual(["CONCURRENT_DELETE_DELETE", "row"]);
    await this.#expectMerged(table, 10 * count);
  }

  /** A one-row merge names the version before all the winners. */
  async expectLateMergeCommits(
    lake: Lake,
    variant: Variant,
    winners: number,
    properties = {},
  ): Promise<void> {
    const table = await this.#table(lake, variant, properties);
    const readVersion = await table.version();
    for (let winner = 0; winner < winners; winner++) {
      if (variant.mode === "merge-on-read") await this.#merge(table, winner + 1, 1);
      else await this.#replaceFile(table, winner);
    }
    await lake.restart();
    await this.#merge(table, 0, 1, readVersion);
    await this.#expectMerged(table, variant.mode === "merge-on-read" ? winners + 1 : 1);
  }

  async #table(lake: Lake, variant: Variant, properties = {}): Promise<TestTable> {
    const table = await lake.table(variant, [], { schema: this.#shape.schema, properties });
    for (const [index, path] of this.#paths.entries())
      await link(path, join(table.location, `${index}.parquet`));
    await table.commit({ fragments: this.#paths.map((_, index) => fragment.add(`${index}.parquet`)) });
    return table;
  }

  /** To the check this is a copy-on-write winner, but the new file is a link, which takes no time or room. */
  async #replaceFile(table: TestTable, index: number): Promise<void> {
    const [before, after] = [`${index}.parquet`, `${index + this.#paths.length}.parquet`];
    await link(join(table.location, before), join(table.location, after));
    await table.commit({
      readVersion: await table.version(),
      fragments: [fragment.rewrite(before, [after])],
    });
  }

  #keys(first: number, count: number): string {
    return wideRows(
      this.#shape,
      `SELECT (range + 1) * 1299709 % ${this.#rowCount} FROM range(${first}, ${first + count})`,
      1,
    );
  }

  async #merge(table: TestTable, first: number, count: number, readVersion?: bigint) {
    const value = await readFile(await this.#data.file(this.#keys(first, count)));
    const rows = { source: { case: "parquet", value } } as const;
    return table.lake.client.statements.merge({ table: table.name, rows, on: ["id"], readVersion });
  }

  async #expectMerged(table: TestTable, count: number): Promise<void> {
    const { location, metadataLocation } = await table.describe();
    const found = await python.run(
      `
      import pyarrow.compute as pc
      if args["metadata"]:
          from pyiceberg.table import StaticTable
          rows = StaticTable.from_metadata(args["metadata"]).scan(selected_fields=("id", "val")).to_arrow()
      else:
          from deltalake import DeltaTable, QueryBuilder
          query = QueryBuilder().register("t", DeltaTable(args["location"]))
          query.execute("SET datafusion.execution.target_partitions = 1").read_all()
          rows = pa.table(query.execute("SELECT id, val FROM t").read_all())
      ids = rows["id"].cast(pa.string())
      result = [len(ids), len(pc.unique(ids)), sorted(ids.filter(pc.equal(rows["val"], 1)).to_pylist())]`,
      { location, metadata: metadataLocation },
    );
    const merged = (await this.#data.query(`SELECT id FROM (${this.#keys(0, count)})`)).flat().sort();
    expect(found).toEqual([this.#rowCount, this.#rowCount, merged]);
    expect(await table.lake.metric("lakegate_row_tier_fallbacks_total")).toBe(0);
  }
}
