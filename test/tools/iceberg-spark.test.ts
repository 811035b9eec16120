import { mkdtemp, realpath, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { describeChanges, ID_AND_V, TestTable } from "../support/iceberg.ts";
import {
  fragment,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  ICEBERG_VECTORS,
  Lake,
  TestTable as LakeTable,
  refusal,
} from "../support/lake.ts";
import { python } from "../support/python.ts";
import { restUri } from "../support/rest-catalog.ts";
import { startSpark } from "../support/spark.ts";

let warehouse: string;
let lake: Lake;
let spark: Awaited<ReturnType<typeof startSpark>>;

beforeAll(async () => {
  warehouse = await realpath(await mkdtemp(join(tmpdir(), "lakegate-iceberg-")));
  lake = await Lake.start();
  spark = await startSpark({
    conf: {
      "spark.sql.catalog.iceberg.warehouse": warehouse,
      "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
      "spark.sql.catalog.lake.type": "rest",
      "spark.sql.catalog.lake.uri": restUri(lake),
      "spark.sql.catalog.lake.cache-enabled": "false",
    },
  });
  await spark.sql("create namespace lake.test");
});

afterAll(async () => {
  await spark?.stop();
  await lake?.stop();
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

describe("with Lakegate as Spark's catalog", () => {
  const MODES = ["delete", "update", "merge"].map((each) => `write.${each}.mode`);
  const inMode = (mode) => MODES.map((key) => `'${key}' = '${mode}'`).join(", ");
  const rowsIn = (table) => spark.sql(`select * from lake.${table.name}`);
  const hasDeletes = async (table) => (await table.describe()).features.some((name) => /delet/.test(name));
  const FOUR = [
    [1, "a"],
    [2, "b"],
    [3, "c"],
    [4, "d"],
  ];

  async function expectRows(table, rows) {
    expect([await rowsIn(table), await table.scan()]).toEqual([rows, rows]);
  }

  test.each([
    ["2", "copy-on-write"],
    ["2", "merge-on-read"],
    ["3", "copy-on-write"],
    ["3", "merge-on-read"],
  ])("their statements alternate on format version %s, %s", async (version, mode) => {
    const table = new LakeTable(
      lake,
      ICEBERG_COPY,
      `test.v${version}_${mode.slice(0, 4)}`,
      "",
      "id bigint, v string",
    );
    const name = `lake.${table.name}`;
    await spark.sql(`create table ${name} using iceberg partitioned by (bucket(2, id))
      tblproperties ('format-version' = '${version}', ${inMode(mode)}) as select id, 'new' as v from range(1, 9)`);
    await table.delete("id = 1");
    await spark.sql(`insert into ${name} values (9, 'spark')`);
    await table.append([[10, "lakegate"]]);
    await spark.sql(`delete from ${name} where id = 2`);
    await table.update("id in (3, 9)", { v: "'lakegate'" });
    await spark.sql(`update ${name} set v = concat(v, '!') where id in (3, 4)`);
    await table.merge([
      [5, "merged"],
      [11, "merged"],
    ]);
    await spark.sql(`merge into ${name} t using (select * from values (5, 'again'), (6, null), (12, 'spark') as given(id, v)) s
      on t.id = s.id
      when matched and s.v is null then delete when matched then update set * when not matched then insert *`);
    const rows = [
      [3, "lakegate!"],
      [4, "new!"],
      [5, "again"],
      [7, "new"],
      [8, "new"],
      [9, "lakegate"],
      [10, "lakegate"],
      [11, "merged"],
      [12, "spark"],
    ];
    await expectRows(table, rows);
    expect(await hasDeletes(table)).toBe(mode === "merge-on-read");
    if (mode === "copy-on-write") return;

    await spark.sql(`alter table ${name} set tblproperties (${inMode("copy-on-write")})`);
    await table.update("id > 0", { v: "'last'" });
    await expectRows(
      table,
      rows.map(([id]) => [id, "last"]),
    );
    // A file whose every row Spark had deleted held nothing to update, and keeps its deletes.
    const inUse = (await spark.sql(`select distinct _file from ${name}`)).flat();
    const holdingRows = (await table.files()).filter(({ path }) => inUse.some((uri) => uri.endsWith(path)));
    expect(holdingRows.map(({ deletes }) => deletes)).toEqual(inUse.map(() => []));
  });

  test.each([ICEBERG_COPY, ICEBERG_VECTORS])(
    "$name: Spark's commits are winners, row by row",
    async (variant) => {
      const table = await lake.table(variant, [FOUR]);
      await spark.sql(`update lake.${table.name} set v = 'spark' where id = 1`);
      const read = { readVersion: 1n };
      expect((await refusal(table.delete("id = 1", read))).reason).toBe("CONCURRENT_DELETE_DELETE");
      expect((await refusal(table.delete("id = 4 or v = 'spark'", read))).reason).toBe("CONCURRENT_APPEND");
      await table.delete("id = 2", read);
      await expectRows(table, [
        [1, "spark"],
        [3, "c"],
        [4, "d"],
      ]);
    },
  );

  test("a rewrite beside an equality delete for another of its rows revives nothing", async () => {
    const table = await lake.table(ICEBERG_POSITIONS, [FOUR]);
    const [{ path }] = await table.files();
    const rewritten = await table.writeFile([[1, "job"], ...FOUR.slice(1)]);
    const { writers } = lake.client;
    const { fence } = await writers.openWriter({ table: table.name, writer: "stream", keyColumns: ["id"] });
    const epoch = { table: table.name, writer: "stream", fence, epoch: 1n };
    const rows = await table.input([[2, null, "d"]], "id bigint, v string, op string");
    await writers.prepare({ ...epoch, rows, operationColumn: "op" });
    await writers.commitPrepared(epoch);
    expect((await table.describe()).features).toContain("equality-deletes");
    await table.commit({
      readVersion: 1n,
      readSet: { predicates: ["id = 1"] },
      fragments: [fragment.rewrite(path, [rewritten])],
    });
    await expectRows(table, [
      [1, "job"],
      [3, "c"],
      [4, "d"],
    ]);
  });

  test("Spark reads a restored and vacuumed table with its row ids, and goes on writing", async () => {
    const table = await lake.table(ICEBERG_VECTORS, [FOUR]);
    const lineage = () =>
      spark.sql(`select id, _row_id, _last_updated_sequence_number from lake.${table.name}`);
    const { version } = await table.delete("id = 2");
    const before = await lineage();
    await table.overwrite([[9, "z"]]);
    await lake.client.maintenance.restore({ table: table.name, version });
    await lake.client.maintenance.vacuum({ table: table.name, retention: { seconds: 0n }, force: true });
    expect(await lineage()).toEqual(before);
    await spark.sql(`delete from lake.${table.name} where id = 3`);
    await expectRows(table, [
      [1, "a"],
      [4, "d"],
    ]);
  });

  test("Spark's ORC and Avro files are read and rewritten among Parquet ones", async () => {
    const table = await lake.table(ICEBERG_COPY, [FOUR]);
    for (const [id, encoding] of [
      [10, "orc"],
      [20, "avro"],
    ]) {
      const write = `spark.sql(f"select id, 'v' v from range({args[1]}, {args[1] + 2})").writeTo(args[0]).option("write-format", args[2]).append()`;
      await spark.run(write, [`lake.${table.name}`, id, encoding]);
      await table.update(`id = ${id}`, { v: "'x'" });
    }
    await table.delete("id between 2 and 4");
    await expectRows(table, [
      [1, "a"],
      [10, "x"],
      [11, "v"],
      [20, "x"],
      [21, "v"],
    ]);
  });
});
