import { mkdtemp, realpath, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { describeChanges, ID_AND_V, TestTable } from "../support/iceberg.ts";
import { python } from "../support/python.ts";
import { startSpark } from "../support/spark.ts";

let warehouse: string;
let spark: Awaited<ReturnType<typeof startSpark>>;

beforeAll(async () => {
  warehouse = await realpath(await mkdtemp(join(tmpdir(), "lakegate-iceberg-")));
  spark = await startSpark({ conf: { "spark.sql.catalog.iceberg.warehouse": warehouse } });
});

afterAll(async () => {
  await spark?.stop();
  await rm(warehouse, { recursive: true, force: true });
});

async function create(name, properties, partitionBy = []) {
  const location = join(warehouse, "db", name);
  const { format } = new TestTable({ location });
  return new TestTable(await format.create({ name, location, fields: ID_AND_V, partitionBy, properties }));
}

const ids = async (name) => (await spark.sql(`select id from iceberg.db.${name}`)).flat();

test.each(["2", "3"])("Spark and Lakegate take turns on format version %s", async (version) => {
  const name = `turns${version}`;
  const properties = { "format-version": version, "write.delete.mode": "merge-on-read" };
  const table = await create(name, properties, [{ sourceId: 2, transform: { kind: "identity" } }]);
  await table.append(
    "a",
    [
      [1, "x"],
      [2, "x"],
      [3, "x"],
      [4, "x"],
    ],
    { values: ["x"] },
  );
  const { snapshot } = await table.commit({ masked: [await table.mask("a", [0])] });
  await spark.sql(`delete from iceberg.db.${name} where id = 2`);
  await spark.sql(`insert into iceberg.db.${name} values (5, 'y')`);
  const { steps } = await table.log.advance(snapshot);
  expect(steps.map(({ commit }) => describeChanges(commit))).toEqual([
    ["~a"],
    [expect.stringMatching(/^\+v=y/)],
  ]);
  expect(await ids(name)).toEqual([3, 4, 5]);

  await table.commit({ masked: [await table.mask("a", [0, 1, 2])] });
  for (let id = 10; id < 20; id++) await table.append(`f${id}`, [[id, "z"]], { values: ["z"] });
  expect(await spark.sql(`select id from iceberg.db.${name} where v < 'z'`)).toEqual([[4], [5]]);
  expect(await spark.sql(`select count(*) from iceberg.db.${name}.delete_files`)).toEqual([[1]]);
  if (version === "3") {
    const [recent, first] = [await table.live("f19"), await table.live("a")];
    const lineage = `select id, _row_id, _last_updated_sequence_number from iceberg.db.${name} where id in (4, 19)`;
    expect(await spark.sql(lineage)).toEqual([
      [4, Number(first.firstRowId) + 3, 1],
      [19, Number(recent.firstRowId), Number(recent.rowVersion)],
    ]);
    expect(await spark.sql(`select count(distinct _row_id) from iceberg.db.${name}`)).toEqual([[12]]);
  }
  await table.commit({ removed: [await table.live("a")] });
  expect(await spark.sql(`select count(*) from iceberg.db.${name}.delete_files`)).toEqual([[0]]);
  expect(await ids(name)).toHaveLength(11);
});

test("a delete file that Spark shares between data files stays until the last of them goes", async () => {
  const table = await create("shared", {
    "write.delete.mode": "merge-on-read",
    "write.delete.granularity": "partition",
  });
  await table.append("a", [
    [1, "a"],
    [2, "a"],
  ]);
  const { snapshot } = await table.append("b", [
    [3, "b"],
    [4, "b"],
  ]);
  await spark.sql("delete from iceberg.db.shared where id in (1, 3)");
  expect(describeChanges((await table.log.advance(snapshot)).steps[0].commit)).toEqual(["~a", "~b"]);
  expect((await table.live("a")).deletes).toEqual((await table.live("b")).deletes);
  await table.commit({ removed: [await table.live("a")] });
  expect(await ids("shared")).toEqual([4]);
  await table.commit({ removed: [await table.live("b")] });
  expect(await spark.sql("select count(*) from iceberg.db.shared.delete_files")).toEqual([[0]]);
});

test("Spark applies equality deletes to older rows of every partition", async () => {
  const table = await create("keys", {}, [{ sourceId: 2, transform: { kind: "identity" } }]);
  await table.append(
    "a",
    [
      [1, "a"],
      [2, "a"],
    ],
    { values: ["a"] },
  );
  const path = "data/keys.parquet";
  await python.run(
    `pq.write_table(pa.table([[1]], pa.schema([pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "1"})])), args)`,
    join(table.root, path),
  );
  const keys = { path, sizeBytes: (await stat(join(table.root, path))).size, rowCount: 1, fieldIds: [1] };
  await table.commit({
    equalityDeletes: [keys],
    added: [await table.file("b", [[1, "b"]], { values: ["b"] })],
  });
  expect(await spark.sql("select * from iceberg.db.keys")).toEqual([
    [1, "b"],
    [2, "a"],
  ]);
});

test("ORC and Avro files are listed by their encoding, and outlive a commit", async () => {
  const table = await create("mixed", {});
  for (const [id, encoding] of ["orc", "avro"].entries()) {
    await spark.sql(
      `alter table iceberg.db.mixed set tblproperties ('write.format.default' = '${encoding}')`,
    );
    await spark.sql(`insert into iceberg.db.mixed values (${id}, 'v')`);
  }
  const { snapshot } = await table.append("a", [[2, "v"]]);
  expect([...snapshot.files.values()].map((file) => file.encoding).sort()).toEqual([
    "avro",
    "orc",
    "parquet",
  ]);
  expect(await ids("mixed")).toEqual([0, 1, 2]);
});
