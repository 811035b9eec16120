import { afterAll, beforeAll, expect, test } from "vitest";
import { sumBy } from "../../lib/collections.ts";
import { MAX_PLAIN_ENTRIES } from "../../lib/iceberg/manifest/packed-chunk.ts";
import { DELTA_VECTORS, ICEBERG_POSITIONS, ICEBERG_VECTORS, Lake } from "../support/lake.ts";
import { alter, changes, NOTHING_OLD, optimize, restore, vacuum } from "../support/lifecycle.ts";
import { sortRows } from "../support/python.ts";
import { type Spark, startSpark } from "../support/spark.ts";

let lake: Lake;
let spark: Spark;
beforeAll(async () => {
  lake = await Lake.start();
  spark = await startSpark({ conf: { "spark.sql.catalog.iceberg.warehouse": lake.warehouse } });
});
afterAll(async () => {
  await spark?.stop();
  await lake?.stop();
});

const DELTA_TRACKED = {
  ...DELTA_VECTORS,
  name: "Delta, with row tracking and a change feed",
  properties: {
    ...DELTA_VECTORS.properties,
    "delta.columnMapping.mode": "name",
    "delta.enableRowTracking": "true",
    "delta.enableChangeDataFeed": "true",
  },
};

test.each([
  { ...DELTA_TRACKED, rowId: "_metadata.row_id" },
  { ...ICEBERG_POSITIONS, rowId: "id" },
  { ...ICEBERG_VECTORS, rowId: "_row_id" },
])("Spark reads and keeps writing after alter, optimize, restore and vacuum ($name)", async (variant) => {
  const table = await lake.table(
    variant,
    [
      [
        [1, "a", 0],
        [2, "b", 0],
      ],
      [
        [3, "c", 0],
        [4, "d", 0],
      ],
    ],
    { schema: "id int, v string, junk int" },
  );
  const name = variant.format === "delta" ? `delta.\`${table.location}\`` : `iceberg.${table.name}`;
  const expectRows = async (rows) => {
    expect(await spark.sql(`select * from ${name}`)).toEqual(rows);
    expect(await table.scan()).toEqual(rows);
  };
  const large = 2 ** 40;

  await alter(table, [
    { dropColumn: { column: "junk" } },
    { renameColumn: { column: "v", newName: "label" } },
    { widenColumn: { column: "id", type: "bigint" } },
    { addColumn: { definition: "n int" } },
  ]);
  await spark.sql(`insert into ${name} values (${large}, 'e', 5)`);
  await spark.sql(`delete from ${name} where id = 1`);
  const rows = [
    [2, "b", null],
    [3, "c", null],
    [4, "d", null],
    [large, "e", 5],
  ];
  const rowIds = () => spark.sql(`select id, ${variant.rowId} as row_id from ${name}`);
  const [idsBefore, beforeOptimize] = [await rowIds(), await table.version()];

  await optimize(table, { zorderBy: ["id", "label"] });
  expect(await rowIds()).toEqual(idsBefore);
  await spark.sql(`update ${name} set n = 7 where id = 3`);
  const updated = await table.version();
  const [removed, added] =
    variant.format === "delta" ? ["update_preimage", "update_postimage"] : ["delete", "insert"];
  expect(await changes(table, { startVersion: beforeOptimize + 1n })).toEqual([
    [Number(updated), removed, 3, "c", null],
    [Number(updated), added, 3, "c", 7],
  ]);

  await restore(table, { version: beforeOptimize });
  await expectRows(rows);
  expect(await rowIds()).toEqual(idsBefore);
  await spark.sql(`delete from ${name} where id = 4`);

  await optimize(table);
  expect((await vacuum(table, NOTHING_OLD)).filesDeleted).toBeGreaterThan(0n);
  await spark.sql(`insert into ${name} values (6, 'f', 6)`);
  await expectRows(sortRows([...rows.filter(([id]) => id !== 4), [6, "f", 6]]));
});

test("Spark enforces a constraint that Lakegate added", async () => {
  const table = await lake.table(DELTA_VECTORS, [[[1, "a"]]]);
  await alter(table, [{ addConstraint: { name: "positive", condition: "id > 0" } }]);
  await expect(spark.sql(`insert into delta.\`${table.location}\` values (0, 'z')`)).rejects.toThrow(
    /CHECK constraint positive/,
  );
});

test.each([ICEBERG_POSITIONS, ICEBERG_VECTORS])(
  "Spark reads and rewrites the manifests of a table so large that they are copied in chunks ($name)",
  async (variant) => {
    const count = MAX_PLAIN_ENTRIES + 200;
    const rows = Array.from({ length: count }, (_, id) => [id, id]);
    const table = await lake.table(variant, [rows], { schema: "id int, p int", partitionBy: ["p"] });
    await lake.restart();
    await table.delete("p IN (7, 1000) OR p BETWEEN 128 AND 377");
    await table.update("p = 4000", { id: "-1" });
    const name = `iceberg.${table.name}`;
    const files = `select count(*), sum(partition.p) from ${name}.data_files`;
    const kept = rows.filter(([p]) => p !== 7 && p !== 1000 && (p < 128 || p > 377));
    const expected = [[kept.length, sumBy(kept, ([p]) => p)]];
    const some = `select id from ${name} where p in (6, 7, 127, 128, 378, 4000)`;
    expect([await spark.sql(files), await spark.sql(some)]).toEqual([expected, [[-1], [6], [127], [378]]]);
    await spark.sql(`call iceberg.system.rewrite_manifests('${table.name}')`);
    expect(await spark.sql(files)).toEqual(expected);
    expect((await table.files()).length).toBe(kept.length);
  },
);
