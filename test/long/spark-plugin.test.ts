import { existsSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, ICEBERG_VECTORS, Lake, VARIANTS } from "../support/lake.ts";
import { range } from "../support/lifecycle.ts";
import { restUri, withPyIceberg } from "../support/rest-catalog.ts";
import { startSparkCluster } from "../support/spark-cluster.ts";
import { failureOf, PLUGIN_JAR, startPlugin } from "../support/spark-plugin.ts";
import {
  expectEveryTypeRead,
  expectEveryTypeWritten,
  expectPartitionsFound,
} from "../support/spark-plugin-values.ts";
import { expectSameAsStock } from "../support/spark-statements.ts";
import { TOKYO } from "../support/spark-tables.ts";

const lake = await Lake.start();
const plugin = await startPlugin(lake, { conf: { "spark.sql.codegen.wholeStage": "true" } });
afterAll(() => Promise.all([lake.stop(), plugin.spark.stop()]));

const SEED = Number(process.env.LAKEGATE_TEST_SEED ?? 10);

describe.each(VARIANTS)("$name", (variant) => {
  test("random statements leave the rows that stock Spark's do", () =>
    expectSameAsStock(plugin, variant, SEED + VARIANTS.indexOf(variant), 20));
  test("every type is written", () => expectEveryTypeWritten(plugin, variant));
  test("every type is read", () => expectEveryTypeRead(plugin, variant));
});

test.each(["name", "id"])("every type is written under column mapping by %s", (mode) =>
  expectEveryTypeWritten(plugin, DELTA_VECTORS, { "delta.columnMapping.mode": mode }),
);

test.each([
  [DELTA_COPY, ["flag", "tiny", "big", "single", "wide", "dec38", "words", "day", "at", "clock"]],
  [ICEBERG_COPY, ["flag", "big", "single", "wide", "dec38", "words", "bytes", "day", "at", "clock"]],
  [
    ICEBERG_COPY,
    ["whole", "big", "dec5", "dec38", "words", "bytes", "day", "at", "clock"].map(
      (name) => `bucket(1000, ${name})`,
    ),
  ],
  [
    ICEBERG_COPY,
    [
      "truncate(8, whole)",
      "truncate(8, big)",
      "truncate(9, dec38)",
      "truncate(3, words)",
      "truncate(2, bytes)",
    ],
  ],
  [ICEBERG_COPY, ["years(day)", "months(at)", "days(clock)"]],
  [ICEBERG_COPY, ["days(day)", "hours(at)", "years(clock)"]],
])("rows land in their partitions: %#", (variant, partitioning) =>
  expectPartitionsFound(plugin, variant, partitioning),
);

test("on Iceberg, the string that stands for a NULL partition is no NULL", async () => {
  const table = await plugin.table(
    ICEBERG_COPY,
    "$options PARTITIONED BY (v) AS SELECT 1 AS id, '__HIVE_DEFAULT_PARTITION__' AS v",
  );
  expect(await table.stock("SELECT id FROM $t WHERE v IS NOT NULL")).toEqual([[1]]);
});

test("Iceberg's defaults fill old files at any depth, and inserts that omit the column", async () => {
  const table = await plugin.table(
    ICEBERG_VECTORS,
    "$options AS SELECT 1 AS id, array(named_struct('a', 1)) AS l",
  );
  await withPyIceberg(
    restUri(lake),
    `import json, urllib.request
t = catalog.load_table(args["name"])
schema = json.loads(t.schema().model_dump_json())
field = lambda id, name, type, value: {"id": id, "name": name, "type": type, "required": False, "initial-default": value, "write-default": value}
schema["fields"][1]["type"]["element"]["fields"].append(field(10, "b", "string", "it's"))
schema["fields"] += [field(11, "day", "date", "2020-02-29"), field(12, "bytes", "binary", "00FF")]
updates = [{"action": "add-schema", "schema": {**schema, "schema-id": 1}}, {"action": "set-current-schema", "schema-id": -1}]
url = f"{catalog.uri}/v1/namespaces/spark/tables/{t.name()[-1]}"
urllib.request.urlopen(urllib.request.Request(url, json.dumps({"requirements": [], "updates": updates}).encode(), {"content-type": "application/json"}))`,
    { name: table.name },
  );
  await table.sql("INSERT INTO $t (id) VALUES (2)");
  const query = "SELECT id, l.b, day, hex(bytes) FROM $t WHERE day = DATE '2020-02-29'";
  const expected = [
    [1, ["it's"], "2020-02-29", "00FF"],
    [2, null, "2020-02-29", "00FF"],
  ];
  expect([await table.sql(query), await table.stock(query)]).toEqual([expected, expected]);
});

test("partitions by a time without a zone are read in UTC alone", async () => {
  const stock = await plugin.stockTable(DELTA_COPY, "(id int, at timestamp) $options PARTITIONED BY (at)");
  await stock.run("INSERT INTO $t VALUES (1, TIMESTAMP '2026-03-01 09:00:00')", {
    "spark.databricks.delta.write.utcTimestampPartitionValues": "false",
  });
  const table = await stock.register();
  expect(await table.sql("SELECT * FROM $t")).toEqual(await table.stock());
  expect(
    await failureOf(table.sql("SELECT * FROM $t WHERE at < TIMESTAMP '2026-03-01 10:00:00'", TOKYO)),
  ).toContain("without a zone");
});

test("rows keep their ids through an update that is repaired", async () => {
  const table = await plugin.table(ICEBERG_COPY, "$options AS SELECT id, 0 AS n FROM range(0, 6, 1, 1)", {
    "format-version": "3",
  });
  const ids = () => table.sql("SELECT id, _row_id FROM $t");
  const before = await ids();
  const finishes = [];
  for (const id of range(4)) finishes.push(await table.begin(`UPDATE $t SET n = 1 WHERE id = ${id}`));
  await table.update("id = 5", { n: "1" });
  for (const finish of finishes) await finish();
  expect([await ids(), await table.stock("SELECT sum(n) FROM $t")]).toEqual([before, [[5]]]);
});

test("on executors of their own, a speculative task adds nothing twice", async () => {
  const { url, stop } = await startSparkCluster();
  onTestFinished(stop);
  const cluster = await startPlugin(lake, {
    alone: true,
    conf: {
      "spark.master": url,
      "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
      "spark.driver.extraClassPath": "",
      "spark.jars": PLUGIN_JAR,
      "spark.speculation": "true",
      "spark.speculation.quantile": "0.5",
      "spark.speculation.efficiency.enabled": "false",
      "spark.sql.adaptive.enabled": "false",
    },
  });
  try {
    const table = await cluster.table(DELTA_VECTORS, "$options AS SELECT id, 0 AS n FROM range(0, 4, 1, 2)");
    await table.run(
      `from pyspark import TaskContext
import os, time
def slow(id, mark=args["mark"]):
    if id == 7 and TaskContext.get().attemptNumber() == 0:
        deadline = time.time() + 60
        while not os.path.exists(mark) and time.time() < deadline:
            time.sleep(0.05)
    elif id == 7:
        open(mark, "w").close()
    return id
spark.udf.register("slow", slow, "bigint")`,
      { mark: join(lake.warehouse, "second-try") },
    );
    await table.sql("INSERT INTO $t SELECT slow(id), 0 FROM range(4, 8, 1, 2)");
    expect(existsSync(join(lake.warehouse, "second-try"))).toBe(true);
    await table.sql(
      "MERGE INTO $t t USING (SELECT id FROM range(6, 10, 1, 2)) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = 1 WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id, 1)",
    );
    expect(await table.rows()).toEqual(range(10).map((id) => [id, Number(id > 5)]));
  } finally {
    await cluster.spark.stop();
  }
});
