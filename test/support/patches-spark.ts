import { join } from "node:path";
import { expect } from "vitest";
import type { Random } from "../simulation/world/random.ts";
import type { Variant } from "./lake.ts";
import { GROUP_ROWS, Patched, SCHEMA } from "./patches.ts";
import { python } from "./python.ts";
import { LEGACY, type SparkTables } from "./spark-tables.ts";

/** Spark writes a file with page indexes and bloom filters, Lakegate changes it at random, and Spark reads it. */
export async function expectPatchesReadRight(
  { lake, sparkTable }: SparkTables,
  variant: Variant,
  random: Random,
) {
  const isDelta = variant.format === "delta";
  const properties = isDelta
    ? { "delta.enableRowTracking": "true", "delta.columnMapping.mode": random.pick(["none", "name", "id"]) }
    : {
        "format-version": "3",
        "write.parquet.row-group-size-bytes": "300000",
        "write.parquet.page-row-limit": "200",
        "write.parquet.bloom-filter-enabled.column.pad": "true",
        "write.parquet.bloom-filter-max-bytes": "16384",
      };
  const settings = {
    "parquet.block.row.count.limit": String(GROUP_ROWS),
    "parquet.page.row.count.limit": "200",
    "parquet.bloom.filter.enabled": "true",
    "parquet.bloom.filter.max.bytes": "16384",
    "parquet.writer.version": random.pick(["v1", "v2"]),
    ...(isDelta && LEGACY),
  };
  const { table, run } = await sparkTable(variant, `(${SCHEMA}) $options`, properties);
  const patched = new Patched(table);
  const source = join(lake.warehouse, `${table.name}.parquet`);
  await python.writeParquet(source, SCHEMA, patched.rows);
  await run(`INSERT INTO $t SELECT * FROM parquet.\`${source}\``, settings);
  const lineage = isDelta
    ? "_metadata.row_id, _metadata.row_commit_version"
    : "_row_id, _last_updated_sequence_number";
  const identities = () => run(`SELECT id, ${lineage} FROM $t`);
  const [before, chunks] = [await identities(), await patched.padChunks()];

  await table.update("id IN (1, 5001)", { note: "'new'" });
  patched.rows = patched.rows.map((row) => (row[0] === 1 || row[0] === 5001 ? row.with(3, "new") : row));
  const version = Number(await table.version());
  expect(await identities()).toEqual(
    before.map((row) => (row[0] === 1 || row[0] === 5001 ? row.with(2, version) : row)),
  );
  expect(chunks.length).toBeGreaterThan(2);
  expect(await patched.padChunks()).toEqual(chunks);

  for (const kinds of [[], [5, 0], [undefined, undefined]]) {
    for (const kind of kinds) await patched.change(random, kind);
    expect(
      JSON.stringify(await run("SELECT * FROM $t")) === JSON.stringify(patched.rows),
      "the table's rows",
    ).toBe(true);
    for (const [where, rows] of patched.lookups(random))
      expect(await run(`SELECT * FROM $t WHERE ${where}`), where).toEqual(rows);
  }
  const rowIds = new Map(before.map(([id, rowId]) => [id, rowId]));
  expect((await identities()).filter(([id, rowId]) => rowIds.get(id) !== rowId)).toEqual([]);
}
