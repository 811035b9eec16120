import { readdir } from "node:fs/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { checkpointName } from "../../lib/delta/log/folder.ts";
import { columnPaths } from "../../lib/table/schema.ts";
import { alteration, DeltaTable, pathsOf } from "../support/delta.ts";
import { type Spark, startSpark } from "../support/spark.ts";

let spark: Spark;
beforeAll(async () => {
  spark = await startSpark();
});
afterAll(() => spark.stop());

test.each([
  ["classic", {}],
  [
    "v2, with typed statistics and column mapping",
    {
      "delta.checkpointPolicy": "v2",
      "delta.checkpoint.writeStatsAsStruct": "true",
      "delta.checkpoint.writeStatsAsJson": "false",
      "delta.columnMapping.mode": "name",
    },
  ],
])("Spark and Lakegate carry on from each other's checkpoints: %s", async (_, properties) => {
  const table = await DeltaTable.create(
    "id bigint not null, price decimal(7,2), at timestamp",
    {
      "delta.checkpointInterval": "1",
      "delta.enableDeletionVectors": "true",
      "delta.enableInCommitTimestamps": "true",
      "delta.enableRowTracking": "true",
      ...properties,
    },
    ["at"],
  );
  const name = `delta.\`${table.location}\``;
  const path = "at=00%3A00/a +b.parquet";
  const columns = { id: { min: 1n, max: 3n, nullCount: 0 }, price: { min: -310n, max: 1999n, nullCount: 0 } };
  await table.append(
    path,
    [
      [1, "-3.10"],
      [2, "0.00"],
      [3, "19.99"],
    ],
    { partition: [1n], columns },
  );
  await table.log.maintain((await table.mask(path, [1])).snapshot);
  await table.clean(2);

  const at = "1970-01-01T00:00:00.000001Z";
  expect(await spark.sql(`SELECT *, _metadata.row_id FROM ${name} WHERE price < 20`)).toEqual([
    [1, "-3.10", at, 0],
    [3, "19.99", at, 2],
  ]);

  const before = await table.log.latest();
  await spark.sql(`UPDATE ${name} SET price = 1.25 WHERE id = 3`);
  const { snapshot, steps } = await table.log.advance(before);
  expect(steps[0].commit.changes.find((change) => change.before)).toMatchObject({
    before: { path, deletes: [{ rowCount: 1 }] },
    after: { path, deletes: [{ rowCount: 2 }] },
  });
  await table.clean(3);
  const reopened = await table.log.latest();
  expect(pathsOf(reopened)).toEqual(pathsOf(snapshot));
  const updated = [...reopened.files.values()].find((file) => file.path !== path);
  expect(updated.statistics(columnPaths(reopened.layout.fields)[1])).toEqual({
    min: 125n,
    max: 125n,
    nullCount: 0,
  });

  await table.remove(path);
  await table.log.maintain((await table.append("b.parquet", [[4, null]], { partition: [null] })).snapshot);
  await table.clean(5);
  expect(await spark.sql(`SELECT id, _metadata.row_id, _metadata.row_commit_version FROM ${name}`)).toEqual([
    [3, 2, 3],
    [4, 4, 5],
  ]);
  const labels = 'result = rows(spark.sql(args).select("operation", "isBlindAppend"))';
  expect(await spark.run(labels, `DESCRIBE HISTORY ${name} LIMIT 1`)).toEqual([["WRITE", true]]);
});

test("Spark reads and keeps writing a table that Lakegate altered and restored", async () => {
  const { add, rename, drop, widen, property, constraint } = alteration;
  const table = await DeltaTable.create("id int, old string, day date, n int", {}, ["day"]);
  const name = `delta.\`${table.location}\``;
  const rows = [
    [1, "x", 5],
    [2, "y", 6],
  ];
  await table.append("a.parquet", rows, { partition: [1n] });
  await table.alter(
    rename("id", "key"),
    drop("old"),
    add("old string"),
    widen("key", "bigint"),
    widen("n", "decimal(12,2)"),
    widen("day", "timestamp_ntz"),
    constraint("positive", "key > 0"),
    ...["DeletionVectors", "RowTracking", "InCommitTimestamps", "ChangeDataFeed"].map((feature) =>
      property(`delta.enable${feature}`, "true"),
    ),
    property("delta.checkpointInterval", "1"),
    property("delta.setTransactionRetentionDuration", "interval 1 millisecond"),
  );
  await table.commit({ appVersions: [{ appId: "lakegate.writer", version: 7n }] });
  await expect(spark.sql(`UPDATE ${name} SET key = 0`)).rejects.toThrow("CHECK constraint positive");
  await spark.sql(`DELETE FROM ${name} WHERE key = 1`);
  const { snapshot } = await table.restore(3);
  // The newest snapshot is built from the checkpoint that Spark wrote with its delete.
  expect(await readdir(table.logPath(""))).toContain(checkpointName(4n));
  expect(snapshot.appVersion("lakegate.writer")).toBe(7n);
  expect([...snapshot.files.values()][0].partition.values).toEqual([86_400_000_000n]);
  expect(await spark.sql(`SELECT key, string(day), n, old, _metadata.row_id FROM ${name}`)).toEqual([
    [1, "1970-01-02 00:00:00", "5.00", null, 0],
    [2, "1970-01-02 00:00:00", "6.00", null, 1],
  ]);
  expect(
    await spark.sql(`SELECT _commit_version, key, _change_type FROM table_changes('${name}', 3)`),
  ).toEqual([
    [4, 1, "delete"],
    [5, 1, "insert"],
  ]);
});
