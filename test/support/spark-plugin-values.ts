import { expect } from "vitest";
import type { Variant } from "./lake.ts";
import { optimize } from "./lifecycle.ts";
import type { Plugin } from "./spark-plugin.ts";
import { edited, LEGACY, TOKYO } from "./spark-tables.ts";
import { matchingRow, ROW_NUMBERS, valuesQuery } from "./spark-values.ts";

/** The plug-in writes every type, and moves the rows. It and the format's own connector find each row by its bounds. */
export async function expectEveryTypeWritten(plugin: Plugin, variant: Variant, properties = {}) {
  const table = await plugin.table(variant, `$options AS ${valuesQuery(0)}`, properties);
  const written = await plugin.sql(valuesQuery(0));
  expect(await table.stock()).toEqual(written);
  expect(await table.sql("SELECT * FROM $t", TOKYO)).toHaveLength(written.length);
  await table.sql("UPDATE $t SET note = 'new' WHERE id % 2 = 0");
  await table.sql("DELETE FROM $t WHERE id = 4");
  for (const n of ROW_NUMBERS)
    await table.sql(`INSERT INTO $t SELECT * FROM (${valuesQuery(10)}) WHERE id = ${10 + n}`);
  const all = [...edited(written, { gone: [4], noted: [0, 2] }), ...(await plugin.sql(valuesQuery(10)))];
  expect(await table.sql("SELECT * FROM $t")).toEqual(all);
  expect(await table.stock()).toEqual(all);
  for (const n of ROW_NUMBERS) {
    const query = `SELECT id FROM $t WHERE id >= 10 AND ${matchingRow(n)}`;
    const expected = await plugin.sql(query.replace("$t", `(${valuesQuery(10)})`));
    expect([await table.sql(query), expected], query).toEqual([expected, [[10 + n]]]);
  }
  await optimize(table, { purgeDeletes: true });
  expect(await table.sql("SELECT * FROM $t")).toEqual(all);
}

/** The format's own connector writes every type, in the legacy calendar too, and the plug-in reads the same. */
export async function expectEveryTypeRead(plugin: Plugin, variant: Variant) {
  const stock = await plugin.stockTable(variant, `$options AS ${valuesQuery(0)}`);
  const legacy = { ...LEGACY, ...TOKYO, "spark.sql.parquet.writeLegacyFormat": "true" };
  await stock.run(`INSERT INTO $t ${valuesQuery(10)}`, legacy);
  await stock.run("DELETE FROM $t WHERE id IN (1, 12)");
  const expected = await stock.run("SELECT * FROM $t");
  expect(await (await stock.register()).sql("SELECT * FROM $t")).toEqual(expected);
}

/** Rows land in the partitions where the format's own connector looks for them. */
export async function expectPartitionsFound(
  plugin: Plugin,
  variant: Variant,
  partitioning: readonly string[],
) {
  const rows = `SELECT * FROM (${valuesQuery(0, false)})`;
  const table = await plugin.table(variant, `$options PARTITIONED BY (${partitioning}) AS ${rows}`);
  const expected = await plugin.sql(rows);
  expect(await table.sql("SELECT * FROM $t")).toEqual(expected);
  expect(await table.stock()).toEqual(expected);
  // The server works the partitions out for itself when it looks at a file's rows.
  const copy = await table.lake.table(variant, [], await table.describe());
  for await (const { parquet } of table.lake.client.tables.scan({ table: table.name }))
    await copy.append([], { rows: { source: { case: "parquet", value: parquet } } });
  const partitionsOf = async (each) =>
    new Set((await each.files()).map((file) => JSON.stringify(file.partitionValues)));
  expect(await partitionsOf(table)).toEqual(await partitionsOf(copy));
}
