import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { Lake } from "../support/lake.ts";
import { python } from "../support/python.ts";
import { startSpark } from "../support/spark.ts";

const SECRET = "0secret@x.org";
const lake = await Lake.start();
const spark = await startSpark({
  conf: {
    "spark.sql.catalog.rest": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.rest.type": "rest",
    "spark.sql.catalog.rest.uri": `http://${lake.server.httpAddress}/iceberg`,
    "spark.sql.catalog.rest.cache-enabled": "false",
  },
});
afterAll(async () => {
  await spark.stop();
  await lake.stop();
});

const erase = (table: string) => lake.client.maintenance.erase({ table, where: `v = '${SECRET}'` });

/** Its predicates go into the log too. */
async function writeHistory(name: string): Promise<void> {
  await spark.sql(`INSERT INTO ${name} VALUES (1, '${SECRET}'), (2, 'b'), (3, 'c'), (4, '${SECRET}')`);
  await spark.sql(`UPDATE ${name} SET id = 5 WHERE v = '${SECRET}' AND id = 4`);
  await spark.sql(`DELETE FROM ${name} WHERE id = 3`);
  await spark.sql(`INSERT INTO ${name} VALUES (6, 'f')`);
}

async function expectToGoOn(name: string): Promise<void> {
  expect(await spark.sql(`SELECT * FROM ${name}`)).toEqual([
    [2, "b"],
    [6, "f"],
  ]);
  await spark.sql(`UPDATE ${name} SET id = 7 WHERE id = 2`);
  expect(await spark.sql(`SELECT * FROM ${name}`)).toEqual([
    [6, "f"],
    [7, "b"],
  ]);
}

test.each([
  ["plain", "TBLPROPERTIES ('delta.checkpointInterval' = '2')"],
  ["partitioned", "PARTITIONED BY (v) TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')"],
  [
    "modern",
    `TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'delta.checkpointPolicy' = 'v2', 'delta.checkpointInterval' = '2',
      'delta.columnMapping.mode' = 'name', 'delta.enableRowTracking' = 'true', 'delta.enableInCommitTimestamps' = 'true')`,
  ],
])("Spark's %s Delta table is erased from, and Spark goes on", async (kind, clauses) => {
  const [table, location] = [`delta.${kind}`, join(lake.warehouse, kind)];
  const name = `delta.\`${location}\``;
  await spark.sql(`CREATE TABLE ${name} (id bigint, v string) USING delta ${clauses}`);
  await writeHistory(name);
  await lake.client.tables.registerTable({ table, location });
  expect(await erase(table)).toMatchObject({ rowsDeleted: 2n, remaining: [] });
  expect(await python.traces(location, SECRET)).toEqual([]);

  await expectToGoOn(name);
  await expect(spark.sql(`SELECT * FROM ${name} VERSION AS OF 2`)).rejects.toThrow(/version/i);
  const history = await spark.run(
    "result = [row.operation for row in spark.sql(args).collect()]",
    `DESCRIBE HISTORY ${name}`,
  );
  expect([history[0], history.at(-1)]).toEqual(["UPDATE", "ERASED"]);
  await spark.sql(`VACUUM ${name}`);
  expect(await python.deltaRows(location)).toEqual([
    [6, "f"],
    [7, "b"],
  ]);
});

test("a Spark stream that is behind an erasure stops, and skips no row", async () => {
  const location = join(lake.warehouse, "streamed");
  const name = `delta.\`${location}\``;
  const follow = () =>
    spark.run(
      `
      result = []
      stream = spark.readStream.format("delta").option("skipChangeCommits", "true").load(args).writeStream
      stream = stream.foreachBatch(lambda batch, _: result.extend(row.id for row in batch.collect()))
      stream.option("checkpointLocation", args + "-stream").trigger(availableNow=True).start().awaitTermination()`,
      location,
    );
  await spark.sql(`CREATE TABLE ${name} (id bigint, v string) USING delta`);
  await spark.sql(`INSERT INTO ${name} VALUES (1, '${SECRET}')`);
  expect(await follow()).toEqual([1]);
  await spark.sql(`INSERT INTO ${name} VALUES (2, 'b')`);
  await lake.client.tables.registerTable({ table: "delta.streamed", location });
  await erase("delta.streamed");
  await expect(follow()).rejects.toThrow(/DELTA_LOG_FILE_NOT_FOUND/);
});

const MERGES_ON_READ = "'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read'";

test.each([
  ["plain", ""],
  ["positions", `TBLPROPERTIES (${MERGES_ON_READ})`],
  [
    "vectors",
    `PARTITIONED BY (v) TBLPROPERTIES (${MERGES_ON_READ}, 'format-version' = '3', 'write.summary.partition-limit' = '9')`,
  ],
])("Spark's %s Iceberg table is erased from, and Spark goes on", async (kind, clauses) => {
  const [table, name] = [`ice.${kind}`, `rest.ice.${kind}`];
  await spark.sql("CREATE NAMESPACE IF NOT EXISTS rest.ice");
  await spark.sql(`CREATE TABLE ${name} (id bigint, v string) USING iceberg ${clauses}`);
  await writeHistory(name);
  await spark.sql(`CALL rest.system.compute_table_stats('${table}')`);
  if (kind === "vectors") await spark.sql(`CALL rest.system.compute_partition_stats('${table}')`);
  expect(await erase(table)).toMatchObject({ rowsDeleted: 2n, remaining: [] });
  const { location } = (await lake.client.tables.getTable({ table })).table;
  expect(await python.traces(location, SECRET)).toEqual([]);

  await expectToGoOn(name);
  await spark.sql(`CALL rest.system.expire_snapshots('${table}', TIMESTAMP '2100-01-01 00:00:00', 1)`);
  const { metadataLocation } = (await lake.client.tables.getTable({ table })).table;
  expect(await python.icebergRows(metadataLocation)).toEqual([
    [6, "f"],
    [7, "b"],
  ]);
});
