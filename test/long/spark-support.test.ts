import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { python } from "../support/python.ts";
import { type Spark, startSpark } from "../support/spark.ts";

const folder = await mkdtemp(join(tmpdir(), "lakegate-spark-support-"));
let spark: Spark;
beforeAll(async () => {
  spark = await startSpark({ conf: { "spark.sql.catalog.iceberg.warehouse": folder } });
});
afterAll(async () => {
  await spark?.stop();
  await rm(folder, { recursive: true });
});

const values = `SELECT * FROM VALUES
  (9007199254740993, 1.50, TIMESTAMP '2026-03-01 09:00:00.000001', named_struct('x', array(1))),
  (1, NULL, NULL, NULL), (2, NULL, NULL, NULL) AS t(id, price, at, nested)`;
const survivors = [
  [1, null, null, null],
  ["9007199254740993", "1.50", "2026-03-01T09:00:00.000001Z", { x: [1] }],
];

test("Spark writes and reads a Delta table, as delta-rs sees it", async () => {
  const table = `delta.\`${folder}/delta\``;
  await spark.sql(
    `CREATE TABLE ${table} USING delta TBLPROPERTIES (delta.enableDeletionVectors = true) AS ${values}`,
  );
  await spark.sql(`DELETE FROM ${table} WHERE id = 2`);
  expect(await spark.sql(`SELECT * FROM ${table}`)).toEqual(survivors);
  expect(await python.deltaRows(`${folder}/delta`)).toEqual(survivors);
});

test("Spark writes and reads an Iceberg table, as PyIceberg sees it", async () => {
  await spark.sql(`CREATE TABLE iceberg.shop.orders USING iceberg AS ${values}`);
  await spark.sql("DELETE FROM iceberg.shop.orders WHERE id = 2");
  expect(await spark.sql("SELECT * FROM iceberg.shop.orders")).toEqual(survivors);
  const metadata = `${folder}/shop/orders/metadata/v2.metadata.json`;
  expect(await python.icebergRows(metadata)).toEqual(survivors);
  const byFile = "result = rows(spark.read.format('iceberg').load(args))";
  expect(await spark.run(byFile, metadata)).toEqual(survivors);
});

test("a failed query names its cause, and Spark carries on", async () => {
  await expect(spark.sql("SELECT * FROM missing")).rejects.toThrow("TABLE_OR_VIEW_NOT_FOUND");
  expect(await spark.sql("SELECT 1")).toEqual([[1]]);
});

test("what the JVM prints is not taken for a reply", async () => {
  expect(await spark.run("spark._jvm.System.out.println('{\"result\": 1}'); result = 2")).toBe(2);
});
