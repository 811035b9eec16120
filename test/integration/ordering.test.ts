import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { Faults, task } from "../support/faults.ts";
import { DELTA_VECTORS, ICEBERG_POSITIONS, Lake, type TestTable } from "../support/lake.ts";
import { optimize, range } from "../support/lifecycle.ts";
import { python, sortRows } from "../support/python.ts";
import { restUri, withPyIceberg } from "../support/rest-catalog.ts";

const faults = new Faults();
const lake = await Lake.start({}, faults.seams);
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const SCHEMA = { schema: "id bigint, x int, y int" };
/** Every file spans nearly all of `x` and `y`. */
const scattered = (count: number, start = 0) =>
  range(count, start).map((id) => [id, (id * 7919) % 1000, (id * 104729) % 997]);
const pathsOf = async (table: TestTable, where?: string) =>
  (await table.files({ where })).map(({ path }) => path).sort();

/** Writes the next Delta version as another engine would. */
async function commit(table: TestTable, ...actions: object[]) {
  const name = `${String((await table.version()) + 1n).padStart(20, "0")}.json`;
  await writeFile(
    join(table.location, "_delta_log", name),
    actions.map((each) => JSON.stringify(each)).join("\n"),
  );
}

function clusterBy(table: TestTable, ...columns: string[]) {
  const features = {
    readerFeatures: ["deletionVectors"],
    writerFeatures: ["deletionVectors", "clustering", "domainMetadata"],
  };
  const configuration = JSON.stringify({ clusteringColumns: columns.map((name) => [name]) });
  return commit(
    table,
    { protocol: { minReaderVersion: 3, minWriterVersion: 7, ...features } },
    { domainMetadata: { domain: "delta.clustering", configuration, removed: false } },
  );
}

/** `steps` are calls on PyIceberg's builder. */
const sortBy = (table: TestTable, steps: string) =>
  withPyIceberg(
    restUri(lake),
    `from pyiceberg.transforms import *
from pyiceberg.table.sorting import NullOrder
catalog.load_table(args["name"]).update_sort_order()${steps}.commit()`,
    { name: table.name },
  );

describe.each([
  { variant: DELTA_VECTORS, orderBy: clusterBy },
  {
    variant: ICEBERG_POSITIONS,
    orderBy: (table, column) => sortBy(table, `.asc("${column}", IdentityTransform())`),
  },
])("$variant.name", ({ variant, orderBy }) => {
  async function ordered() {
    const table = await lake.table(
      variant,
      range(4).map((file) => scattered(5_000, 5_000 * file)),
      SCHEMA,
    );
    await orderBy(table, "x");
    const target = { targetFileSizeBytes: (await table.files())[0].sizeBytes };
    expect(await optimize(table, target)).toMatchObject({ filesRemoved: 4n, filesAdded: 4n });
    return { table, target };
  }

  test("optimize orders the files that need it, and then has nothing to do", async () => {
    const { table, target } = await ordered();
    expect(await pathsOf(table, "x = 100")).toHaveLength(1);
    expect(await optimize(table, target)).toMatchObject({ binsPlanned: 0 });

    const done = await pathsOf(table);
    for (const start of [20_000, 25_000]) await table.append(scattered(5_000, start));
    await lake.restart();
    expect(await optimize(table, target)).toMatchObject({ filesRemoved: 2n, filesAdded: 2n });
    expect(await pathsOf(table)).toEqual(expect.arrayContaining(done));

    await table.delete("x < 50 OR id = 13");
    expect(await optimize(table, target)).toMatchObject({ filesRemoved: 2n });
    expect(await table.rows()).toEqual(sortRows(scattered(30_000).filter(([id, x]) => x >= 50 && id !== 13)));
  });

  test("a new order takes every file again", async () => {
    const { table, target } = await ordered();
    await orderBy(table, "y");
    expect(await optimize(table, target)).toMatchObject({ filesRemoved: 4n });
    expect(await pathsOf(table, "y = 100")).toHaveLength(1);
  });

  test("writers that come between its plan and its commit lose nothing", async () => {
    const table = await lake.table(variant, [scattered(3), scattered(3, 3)], SCHEMA);
    await orderBy(table, "x");
    const paused = faults.pause(task("reorder"));
    const optimizing = optimize(table);
    await paused.reached;
    await table.delete("id = 1");
    await table.update("id = 4", { x: "-1" });
    paused.resume();
    await optimizing;
    expect((await table.rows()).map(([id, x]) => [id, x < 0])).toEqual([
      [0, false],
      [2, false],
      [3, false],
      [4, true],
      [5, false],
    ]);
  });
});

test("clustered files carry Spark's labels, and those of another provider are left alone", async () => {
  const table = await lake.table(
    DELTA_VECTORS,
    range(3).map((file) => scattered(5, 5 * file)),
    SCHEMA,
  );
  await clusterBy(table, "x", "y");
  const log = join(table.location, "_delta_log");
  const addsOf = async (at: number) => {
    const names = (await readdir(log)).filter((name) => name.endsWith(".json")).sort();
    const lines = (await readFile(join(log, names.at(at)), "utf8")).trim().split("\n");
    return lines.flatMap((line) => JSON.parse(line).add ?? []);
  };
  const [foreign] = await addsOf(1);
  await commit(table, { add: { ...foreign, dataChange: false, clusteringProvider: "other" } });
  expect(await optimize(table)).toMatchObject({ filesRemoved: 2n });
  expect(await addsOf(-1)).toMatchObject([
    { clusteringProvider: "liquid", tags: { ZCUBE_ZORDER_BY: '["x","y"]' } },
  ]);
  expect(await pathsOf(table)).toContain(foreign.path);
});

test("a sort order's transforms, directions and NULLs hold through a large file, which carries the order's id", async () => {
  const table = await lake.table(ICEBERG_POSITIONS, [], SCHEMA);
  await sortBy(
    table,
    `.desc("x", TruncateTransform(100), NullOrder.NULLS_FIRST).asc("y", IdentityTransform(), NullOrder.NULLS_LAST)`,
  );
  const path = join(table.location, "rows.parquet");
  await python.run(
    `ids = range(1_500_000)
pq.write_table(pa.table({"id": ids, "x": pa.array([None if i % 50 == 0 else i * 7919 % 1000 for i in ids], pa.int32()),
    "y": pa.array([None if i % 70 == 0 else i * 104729 % 9973 for i in ids], pa.int32())}), args)`,
    path,
  );
  await table.append([], { rows: { source: { case: "stagedPath", value: path } } });
  await optimize(table);
  const found = await withPyIceberg(
    restUri(lake),
    `t = catalog.load_table(args["name"])
[file] = [task.file for task in t.scan().plan_files()]
data = pq.read_table(file.file_path.removeprefix("file://"))
keys = [(x is not None, -((x or 0) // 100), y is None, y or 0) for x, y in zip(data["x"].to_pylist(), data["y"].to_pylist())]
result = [len(keys), keys == sorted(keys), file.sort_order_id == t.sort_order().order_id]`,
    { name: table.name },
  );
  expect(found).toEqual([1_500_000, true, true]);
});

test("a quick look at a large table without row counts advises what the dry run plans", async () => {
  const table = await lake.table(DELTA_VECTORS, [], SCHEMA);
  await clusterBy(table, "x");
  const add = { partitionValues: {}, size: 2 ** 30, modificationTime: 0, dataChange: true };
  await commit(table, ...range(2_001).map((n) => ({ add: { ...add, path: `${n}.parquet` } })));
  const { advice } = await lake.client.insight.getTableHealth({ table: table.name, quick: true });
  expect(await optimize(table, { dryRun: true })).toMatchObject({ filesRemoved: 2_001n });
  expect(advice).toMatchObject([{ effect: expect.stringMatching(/^Rewrites 2,?001 files/) }]);
});
