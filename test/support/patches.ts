import { createHash } from "node:crypto";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { expect } from "vitest";
import { sqlString } from "../../lib/duckdb/sql.ts";
import type { Random } from "../simulation/world/random.ts";
import { fragment, type Lake, type TableOptions, type TestTable, type Variant } from "./lake.ts";
import { python, type Row } from "./python.ts";

// A file of another writer's is changed at random, and other readers say what it then holds.

export const SCHEMA =
  "id bigint, n int, f double, note string, pad string, price decimal(10,2), at timestamp, day date, " +
  "tags array<string>, s struct<a: int, b: string>, m map<string, int>";
export const GROUP_ROWS = 2048;
const ROW_COUNT = 4 * GROUP_ROWS - 100;
const [N, F, NOTE, TAGS, S] = [1, 2, 3, 8, 9];

/** Writes the rows of the Parquet file at `from` to `to`, in row groups of `GROUP_ROWS`. */
export type FileWriter = (from: string, to: string, random: Random, variant: Variant) => Promise<unknown>;

export function rowOf(id: number): Row {
  const pad = [1, 2].map((salt) => createHash("sha512").update(`${salt} ${id}`).digest("base64")).join("");
  return [
    id,
    id % 7,
    id === 5000 ? "NaN" : id / 4,
    id % 5 === 0 ? null : `note ${id % 40}`,
    pad,
    `${id}.50`,
    `2026-03-01T09:00:${10 + (id % 50)}.000000Z`,
    id === 7000 ? "1500-03-01" : `2026-03-${10 + (id % 20)}`,
    id % 9 === 0 ? null : Array.from({ length: id % 3 }, (_, at) => `tag ${at}`),
    id % 11 === 0 ? null : { a: id, b: id % 2 ? "odd" : null },
    id % 4 === 0 ? [] : [["k", id]],
  ];
}

export async function duckdb(sql: string): Promise<unknown[][]> {
  const instance = await DuckDBInstance.create(":memory:");
  const connection = await instance.connect();
  try {
    return (await connection.runAndReadAll(sql)).getRowsJS();
  } finally {
    connection.closeSync();
    instance.closeSync();
  }
}

/** A table of one file, and the rows that it must hold. */
export class Patched {
  readonly table: TestTable;
  rows = Array.from({ length: ROW_COUNT }, (_, id) => rowOf(id));

  constructor(table: TestTable) {
    this.table = table;
  }

  static async of(
    lake: Lake,
    variant: Variant,
    write: FileWriter,
    random: Random,
    options: TableOptions = {},
  ) {
    const patched = new Patched(await lake.table(variant, [], { schema: SCHEMA, ...options }));
    const { table, rows } = patched;
    const plain = await table.writeFile(rows);
    await write(join(table.location, plain), join(table.location, "given.parquet"), random, variant);
    await table.commit({ fragments: [fragment.add("given.parquet")] });
    return patched;
  }

  /** One statement on rows of one or two row groups. */
  async change(random: Random, kind = random.below(7)): Promise<void> {
    const from = random.between(0, ROW_COUNT - 1);
    const [to, step] = [from + random.pick([1, 50, GROUP_ROWS]), random.pick([1, 1, 13])];
    const where = `id >= ${from} AND id < ${to} AND id % ${step} = 0`;
    const meets = ([id]: Row) => Number(id) >= from && Number(id) < to && Number(id) % step === 0;
    const update = async (set: Record<string, string>, edit: (row: Row) => Row) => {
      await this.table.update(where, set);
      this.rows = this.rows.map((row) => (meets(row) ? edit(row) : row));
    };
    if (kind === 0)
      await update({ n: "n + 100" }, (row) => row.with(N, row[N] === null ? null : Number(row[N]) + 100));
    else if (kind === 1)
      await update({ n: "NULL", note: "'new'" }, (row) => row.with(N, null).with(NOTE, "new"));
    else if (kind === 2)
      await update({ f: "-id", tags: "NULL" }, (row) => row.with(F, 0 - Number(row[0])).with(TAGS, null));
    else if (kind === 3) await update({ "s.a": "-1" }, (row) => row.with(S, { a: -1, b: row[S]?.b ?? null }));
    else if (kind === 4) {
      const merged = this.rows.filter(meets).map((row) => row.with(NOTE, "merged"));
      const rows = await this.table.input(merged, SCHEMA);
      await this.table.lake.client.statements.merge({ table: this.table.name, rows, on: ["id"] });
      this.rows = this.rows.map((row) => (meets(row) ? row.with(NOTE, "merged") : row));
    } else {
      await this.table.delete(where);
      this.rows = this.rows.filter((row) => !meets(row));
    }
  }

  /** The table's one file. */
  async path(): Promise<string> {
    const [file, ...others] = await this.table.files();
    expect(others).toEqual([]);
    return join(this.table.location, file.path);
  }

  /** A digest of each of the stored chunks of `pad`. */
  async padChunks(): Promise<string[]> {
    return python.run(
      `
      import hashlib
      metadata, data = pq.read_metadata(args), open(args, "rb").read()
      chunks = [metadata.row_group(at).column(4) for at in range(metadata.num_row_groups)]
      starts = [each.dictionary_page_offset or each.data_page_offset for each in chunks]
      result = [hashlib.sha1(data[at : at + each.total_compressed_size]).hexdigest() for at, each in zip(starts, chunks)]`,
      await this.path(),
    );
  }

  /** Conditions by which readers skip row groups and pages, each with its rows. */
  lookups(random: Random): [where: string, rows: Row[]][] {
    const row = random.pick(this.rows);
    return [
      [`id = ${row[0]}`, [row]],
      [`pad = '${row[4]}'`, [row]],
      ["n >= 100", this.rows.filter((each) => Number(each[N]) >= 100)],
      ["note = 'new'", this.rows.filter((each) => each[NOTE] === "new")],
    ];
  }

  async expectReadRight(random: Random): Promise<void> {
    const { table, rows } = this;
    const [path, { metadataLocation }] = [await this.path(), await table.describe()];
    // Far quicker than to compare objects.
    expect(JSON.stringify(await table.rows()) === JSON.stringify(rows), "the table's rows").toBe(true);
    for (const [where, found] of this.lookups(random)) {
      const read = metadataLocation
        ? python.icebergRows(metadataLocation, { where })
        : python.deltaRows(table.location, { where });
      expect(await read, where).toEqual(found);
      const ids = await duckdb(
        `SELECT id::INTEGER FROM read_parquet(${sqlString(path)}) WHERE ${where} ORDER BY 1`,
      );
      expect(ids.flat(), where).toEqual(found.map(([id]) => id));
    }
    await this.#expectExactStatistics(metadataLocation);
  }

  async #expectExactStatistics(metadataLocation: string): Promise<void> {
    const stated = await python.run(
      `
      if args["metadata"]:
          from pyiceberg.table import StaticTable
          metrics = StaticTable.from_metadata(args["metadata"]).inspect.files()["readable_metrics"][0].as_py()
          keys = ("lower_bound", "upper_bound", "null_value_count")
          result = [[metrics[name][key] for key in keys] for name in ("id", "n")] + [metrics["f"]["nan_value_count"]]
      else:
          from deltalake import DeltaTable
          [add] = pa.table(DeltaTable(args["location"]).get_add_actions(flatten=True)).to_pylist()
          result = [[add[f"{key}.{name}"] for key in ("min", "max", "null_count")] for name in ("id", "n")]
          result.append(add.get("max.f"))`,
      { location: this.table.location, metadata: metadataLocation },
    );
    const valuesAt = (at: number) =>
      this.rows.map((row) => row[at]).filter((value) => typeof value === "number");
    const summary = (at: number) => [
      Math.min(...valuesAt(at)),
      Math.max(...valuesAt(at)),
      this.rows.length - valuesAt(at).length,
    ];
    const nanCount = this.rows.length - valuesAt(F).length;
    expect(stated).toEqual([
      summary(0),
      summary(N),
      metadataLocation ? nanCount : nanCount ? null : summary(F)[1],
    ]);
  }
}
