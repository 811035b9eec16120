import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Faults, fails, PUBLISH, task, withoutSnapshot } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  ICEBERG_VECTORS,
  Lake,
  refusal,
} from "../support/lake.ts";
import { alter, changes, restore } from "../support/lifecycle.ts";
import { restUri, withPyIceberg } from "../support/rest-catalog.ts";
import { Holder, keyedRows } from "./writer-support.ts";

const faults = new Faults();
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
});
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const MAPPED = {
  ...DELTA_COPY,
  name: "Delta, column mapping",
  properties: { "delta.columnMapping.mode": "name" },
};
const FEEDING = {
  ...DELTA_COPY,
  name: "Delta, change feed",
  properties: { "delta.enableChangeDataFeed": "true" },
};
const AB = [
  [1, "a"],
  [2, "b"],
];
const NEW_COLUMN = [{ addColumn: { definition: "n int" } }];
const updating = (where, set) => ({ statement: { case: "update", value: { where, set } } });

describe.each([DELTA_COPY, DELTA_VECTORS, MAPPED, FEEDING, ICEBERG_COPY, ICEBERG_VECTORS])(
  "$name",
  (variant) => {
    test("new columns and the rows that bring them share a version, or neither lands", async () => {
      const table = await lake.table(variant, [AB]);
      const rows = await table.input(
        [
          [2, "x", 7],
          [3, "c", 8],
        ],
        "id bigint, v string, n int",
      );
      faults.on(task("evaluate"), fails);
      await refusal(table.merge([], { rows, evolveSchema: true }));
      expect(await table.describe()).toMatchObject({ version: 1n, schema: "id bigint, v string" });

      expect((await table.merge([], { rows, evolveSchema: true })).version).toBe(2n);
      expect(await table.rows()).toEqual([
        [1, "a", null],
        [2, "x", 7],
        [3, "c", 8],
      ]);
      expect(await table.scan({ where: "n = 8" })).toEqual([[3, "c", 8]]);
      expect((await changes(table, { startVersion: 2n })).map((row) => row.slice(2))).toEqual(
        expect.arrayContaining([
          [2, "b", null],
          [2, "x", 7],
          [3, "c", 8],
        ]),
      );
    });

    test("a new column keeps its values although another came and went while its rows were written", async () => {
      const table = await lake.table(variant, [AB]);
      const write = faults.pause(task("write"));
      const appending = table.append([], {
        rows: await table.input([[3, 7]], "id bigint, m int"),
        evolveSchema: true,
      });
      await write.reached;
      await alter(table, NEW_COLUMN);
      await restore(table, { version: 1n });
      write.resume();
      await appending;
      expect(await table.rows()).toEqual([
        [1, "a", null],
        [2, "b", null],
        [3, null, 7],
      ]);
    });

    const NESTED = { schema: "s struct<a: bigint>, id bigint, k bigint" };
    const GROWN = "s struct<a: bigint, b: bigint>, id bigint, k bigint";

    test("rows that bring a member are found by each of the columns after it", async () => {
      const table = await lake.table(variant, [[[{ a: 1 }, 1, 100]]], NESTED);
      const row = [{ a: 2, b: 50 }, 2, 200];
      await table.append([], { rows: await table.input([row], GROWN), evolveSchema: true });
      await lake.restart();
      for (const where of ["s.b = 50", "id = 2", "k = 200"])
        expect(await table.scan({ where })).toEqual([row]);
    });

    test("a merge that brings a member sees the key that arrives meanwhile", async () => {
      const table = await lake.table(variant, [[[{ a: 1 }, 1, 100]]], NESTED);
      const rows = await table.input([[{ a: 2, b: 50 }, 5, 200]], GROWN);
      const evaluation = faults.pause(task("evaluate"));
      const merging = table.merge([], { rows, evolveSchema: true });
      await evaluation.reached;
      await table.append([[{ a: 3 }, 5, 300]]);
      evaluation.resume();
      await merging;
      expect(await table.scan({ where: "id = 5" })).toEqual([[{ a: 2, b: 50 }, 5, 200]]);
    });

    test("a prepared statement lets a new column pass, and keeps what is written to it meanwhile", async () => {
      const table = await lake.table(
        variant,
        [
          [
            [1, "a", { a: 1 }],
            [2, "b", { a: 2 }],
          ],
        ],
        { schema: "id bigint, v string, s struct<a: int>" },
      );
      const job = await Holder.open(table);
      await job.prepare(1, updating("v = 'a'", { v: "'x'" }));
      await alter(table, [...NEW_COLUMN, { addColumn: { parent: "s", definition: "b int" } }]);
      await table.update("id = 2", { n: "5", "s.b": "6" });
      await job.commit(1);
      expect(await table.rows()).toEqual([
        [1, "x", { a: 1, b: null }, null],
        [2, "b", { a: 2, b: 6 }, 5],
      ]);
      expect(await table.scan({ where: "v = 'x'" })).toHaveLength(1);
    });
  },
);

test("without column mapping, a member before other columns waits only for an epoch that read", async () => {
  const table = await lake.table(DELTA_COPY, [[[{ a: 1 }, 1]]], { schema: "s struct<a: int>, id bigint" });
  const member = [{ addColumn: { parent: "s", definition: "b int" } }];
  const job = await Holder.open(table);
  await job.prepare(1, updating("id = 1", { id: "2" }));
  expect((await refusal(alter(table, member))).reason).toBe("WRITER_PREPARED");
  await job.commit(1);
  await job.prepare(2, { rows: await table.input([[{ a: 3 }, 30]]) });
  await alter(table, member);
  await job.commit(2);
  expect(await table.scan({ where: "id = 30" })).toEqual([[{ a: 3, b: null }, 30]]);
});

test("no epoch is prepared that an alteration of unknown outcome would refuse", async () => {
  const table = await lake.table(DELTA_COPY, [AB]);
  const job = await Holder.open(table);
  let land: () => Promise<unknown>;
  faults.on(
    PUBLISH,
    (real) => {
      land = real;
      return fails(real);
    },
    Infinity,
  );
  const constraint = [{ addConstraint: { name: "short", condition: "length(v) = 1" } }];
  expect((await refusal(alter(table, constraint))).reason).toBe("OUTCOME_UNKNOWN");
  faults.clear();
  const isPrepared = await job.prepareRows(1, [[3, "long"]]).then(
    () => true,
    () => false,
  );
  await land().catch(() => {});
  expect((await table.describe()).properties["delta.constraints.short"] === undefined).toBe(isPrepared);
});

test("rows that widen a decimal are found by their values", async () => {
  const properties = { "delta.enableTypeWidening": "true" };
  const table = await lake.table({ ...DELTA_COPY, properties }, [[[1, "1.5"]]], {
    schema: "id bigint, d decimal(4,1)",
  });
  await table.append([], {
    rows: await table.input([[2, "2.125"]], "id bigint, d decimal(6,3)"),
    evolveSchema: true,
  });
  await lake.restart();
  expect(await table.scan({ where: "d < 3" })).toHaveLength(2);
});

test.each([MAPPED, ICEBERG_POSITIONS])(
  "on $name, a stream that always has an epoch prepared blocks only what would harm it",
  async (variant) => {
    const table = await lake.table(variant, [AB]);
    const stream = await Holder.open(table, ["id"]);
    await stream.prepareChanges(1, [["u", 1, "x"]]);
    await alter(table, NEW_COLUMN);
    await stream.prepareChanges(2, [["u", 2, "y"]]);
    await stream.commit(1);
    await table.append([], {
      rows: await table.input([[3, true]], "id bigint, flag boolean"),
      evolveSchema: true,
    });
    for (const harmful of [
      { dropColumn: { column: "v" } },
      { renameColumn: { column: "id", newName: "key" } },
    ])
      expect((await refusal(alter(table, [harmful]))).reason).toBe("WRITER_PREPARED");
    await stream.commit(2);
    expect(await keyedRows(table)).toEqual([
      [1, "x", null, null],
      [2, "y", null, null],
      [3, null, null, true],
    ]);
  },
);

describe.each([ICEBERG_COPY, ICEBERG_VECTORS])("$name, over REST", (variant) => {
  const inPyIceberg = (table, code) =>
    withPyIceberg(restUri(lake), `t = catalog.load_table(args["name"])\n${code}`, { name: table.name });
  const SWAP = [
    't.update_schema().rename_column("a", "c").commit()',
    't.update_schema().rename_column("b", "a").commit()',
    't.update_schema().rename_column("c", "b").commit()',
  ].join("\n");

  test("a transaction that read before two columns swapped their names is refused, and one that read after commits", async () => {
    const table = await lake.table(variant, [[[1, 10, 20]]], { schema: "id int, a int, b int" });
    await inPyIceberg(table, SWAP);
    const stale = () => refusal(table.update("id = 1", { a: "a + 1" }, { readVersion: 1n }));
    expect((await stale()).reason).toBe("METADATA_CHANGED");
    await lake.restart();
    expect((await stale()).reason).toBe("METADATA_CHANGED");
    await table.update("id = 1", { a: "a + 1" }, { readVersion: await table.version() });
    expect(await table.rows()).toEqual([[1, 10, 21]]);
  });

  test("after a swap without a snapshot, the first transaction is refused and makes the version for the next", async () => {
    const table = await lake.table(variant, [[[1, 10, 20]]], { schema: "id int, a int, b int" });
    for (const step of SWAP.split("\n")) await withoutSnapshot(faults, () => inPyIceberg(table, step));
    const update = async () => table.update("id = 1", { a: "a + 1" }, { readVersion: await table.version() });
    expect((await refusal(update())).reason).toBe("METADATA_CHANGED");
    expect((await update()).version).toBe(3n);
    expect(await table.rows()).toEqual([[1, 10, 21]]);
  });

  test("a table whose column was renamed before it was registered takes a transaction at once", async () => {
    const table = await lake.table(variant, [AB]);
    const { location } = await table.describe();
    await withoutSnapshot(faults, () =>
      inPyIceberg(table, 't.update_schema().rename_column("v", "w").commit()'),
    );
    await lake.client.tables.dropTable({ table: table.name });
    await lake.client.tables.registerTable({ table: table.name, location });
    expect((await table.update("id = 1", { w: "'x'" }, { readVersion: 1n })).version).toBe(2n);
    expect(await table.rows()).toEqual([
      [1, "x"],
      [2, "b"],
    ]);
  });

  test("an epoch that read a column which was widened without a snapshot commits after a restart", async () => {
    const table = await lake.table(variant, [[[1, 10]]], { schema: "id int, n int" });
    await inPyIceberg(
      table,
      'from pyiceberg.types import LongType\nt.update_schema().update_column("n", LongType()).commit()',
    );
    const job = await Holder.open(table);
    await job.prepare(1, updating("id = 1", { n: "5000000000" }));
    await table.append([[2, 20]]);
    await lake.restart();
    await job.commit(1);
    expect(await table.rows()).toEqual([
      [1, 5000000000],
      [2, 20],
    ]);
  });

  test("a new column passes a prepared epoch, and a rename does not", async () => {
    const table = await lake.table(variant, [AB]);
    const job = await Holder.open(table);
    await job.prepare(1, updating("id = 1", { v: "'x'" }));
    await inPyIceberg(
      table,
      'from pyiceberg.types import IntegerType\nt.update_schema().add_column("n", IntegerType()).commit()',
    );
    await expect(inPyIceberg(table, 't.update_schema().rename_column("v", "w").commit()')).rejects.toThrow(
      /WRITER_PREPARED|must wait/,
    );
    await job.commit(1);
    expect(await table.rows()).toEqual([
      [1, "x", null],
      [2, "b", null],
    ]);
  });
});
