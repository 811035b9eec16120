import { stat } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { RowOperation } from "../../clients/typescript/index.ts";
import { toArray } from "../../lib/table/positions.ts";
import { Faults } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  fragment,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  Lake,
  refusal,
  type TestTable,
} from "../support/lake.ts";
import { alter } from "../support/lifecycle.ts";
import { python } from "../support/python.ts";
import { Holder } from "./writer-support.ts";

// What the API gives to an engine that reads and writes a table's files itself, as the Spark plug-in does.

const faults = new Faults();
const lake = await Lake.start({}, faults.seams);
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const ABC = [
  [1, "a"],
  [2, "b"],
  [3, "c"],
];
const layoutOf = async (table: TestTable) =>
  (await lake.client.tables.getTable({ table: table.name, withLayout: true })).layout;
const planned = async (table: TestTable, where?: string) =>
  table.files({ where, engine: { layoutKey: (await layoutOf(table)).key } });
const inspections = () => faults.calls.filter((call) => call === "run inspect").length;

/** A file that the writer vouches for, footer and all. */
async function trusted(table: TestTable, path: string, rowCount: number, more = {}) {
  const { size } = await stat(join(table.location, path));
  return { path, sizeBytes: BigInt(size), rowCount: BigInt(rowCount), trustFooter: true, ...more };
}

test("a layout has each field's id and the names that files know it by", async () => {
  const table = await lake.table(ICEBERG_COPY, [], {
    schema: "id int not null, l array<struct<x: uuid>>",
    partitionBy: ["bucket(4, id)"],
  });
  await alter(table, [{ renameColumn: { column: "id", newName: "key" } }]);
  expect(await layoutOf(table)).toMatchObject({
    findsColumnsById: true,
    partitionFields: [{ sourceId: 1, transform: "bucket", size: 4 }],
    columns: [
      { id: 1, name: "key", type: "int", nullable: false, storedNames: expect.arrayContaining(["id"]) },
      { type: "array", children: [{ id: 3, writesId: true, children: [{ id: 4, type: "uuid" }] }] },
    ],
  });
});

describe.each([DELTA_VECTORS, ICEBERG_POSITIONS])("$name", (variant) => {
  test("a plan for an engine has one bitmap for all of a file's deletes, and its partition's values", async () => {
    const table = await lake.table(
      variant,
      [
        [
          [1, "a"],
          [2, "a"],
          [3, "a"],
          [4, null],
        ],
      ],
      { partitionBy: ["v"] },
    );
    await table.delete("id = 1");
    await (await Holder.open(table, ["id"])).change(1, [["d", 3]]);
    const [file, ...others] = await planned(table, "v = 'a'");
    expect([[...toArray(file.resolved.deletedPositions)], others]).toEqual([[0, 2], []]);
    expect(file).toMatchObject({
      deletes: [],
      deletedRowCount: 2n,
      resolved: { matchesWholly: true, constants: [{ id: 2, value: "a" }] },
    });
    expect((await planned(table, "id = 2"))[0].resolved.matchesWholly).toBe(false);
    const misnamed = await table.files({ where: "gone = 1", engine: { layoutKey: "of other columns" } });
    expect(misnamed.map(({ resolved }) => resolved.matchesWholly)).toEqual([false, false]);
  });

  test("a trusted footer gives the bounds of every row group, and those of a double only if it has no NaN", async () => {
    const schema = "id bigint not null, v string, s struct<d: decimal(30,2)>, x double, y double";
    const table = await lake.table(variant, [], { schema });
    await python.run(
      `import os
from decimal import Decimal
columns = {"id": [5, -7, 1], "v": [None, "é", "b"], "s": [{"d": Decimal("-1.5")}, None, {"d": Decimal("2")}], "x": [1.0] * 3, "y": [1.0, float("nan"), 1.0]}
schema = pa.schema([pa.field("id", pa.int64(), False), ("v", pa.string()), ("s", pa.struct([("d", pa.decimal128(30, 2))])), ("x", pa.float64()), ("y", pa.float64())])
pq.write_table(pa.table(columns, schema), args, row_group_size=1)`,
      join(table.location, "job.parquet"),
    );
    const file = await trusted(table, "job.parquet", 3, { statistics: { x: { nanCount: 0n } } });
    await table.commit({ fragments: [fragment.add(file.path, file)] });
    expect(inspections()).toBe(0);
    const found = (where: string) => table.files({ where }).then(({ length }) => length === 1);
    for (const where of [
      "id = -7",
      "id = 5",
      "v = 'é'",
      "v IS NULL",
      "s.d = -1.5",
      "s.d IS NULL",
      "x = 1",
      "y > 1",
    ])
      expect(await found(where), where).toBe(true);
    for (const where of ["id < -7", "id > 5", "v < 'b'", "s.d < -2", "s.d > 3", "x < 0"])
      expect(await found(where), where).toBe(false);
    expect(await table.rows()).toHaveLength(3);
  });

  test("a trusted file whose schema allows a forbidden NULL is read all the same", async () => {
    const table = await lake.table(variant, [], { schema: "id bigint not null, v string" });
    const file = await trusted(
      table,
      await table.writeFile([[null, "a"]], undefined, "id bigint, v string"),
      1,
    );
    expect((await refusal(table.commit({ fragments: [fragment.add(file.path, file)] }))).reason).toBe(
      "CONSTRAINT_VIOLATED",
    );
  });

  test("an overwrite takes a job's files, if their rows match its condition", async () => {
    const table = await lake.table(variant, [ABC]);
    const overwrite = async (rows, where) => {
      const files = [await trusted(table, await table.writeFile(rows), rows.length)];
      return lake.client.statements.overwrite({ table: table.name, where, files: { files } });
    };
    expect(
      (
        await refusal(
          overwrite(
            [
              [2, "x"],
              [0, "x"],
            ],
            "id > 1",
          ),
        )
      ).reason,
    ).toBe("CONSTRAINT_VIOLATED");
    expect(await overwrite([[5, "x"]], "id > 1")).toMatchObject({ rowsInserted: 1n, rowsDeleted: 2n });
    expect([await table.rows(), inspections()]).toEqual([
      [
        [1, "a"],
        [5, "x"],
      ],
      1,
    ]);
    expect((await refusal(table.overwrite([], { files: {} }))).reason).toBe("BAD_REQUEST");
  });
});

test("partition values that were worked out for another spec are ignored", async () => {
  const table = await lake.table(ICEBERG_COPY, [], { partitionBy: ["v"] });
  const file = await trusted(table, await table.writeFile([[1, "a"]]), 1, {
    partitionSpecId: 9,
    partitionValues: { v: "b" },
  });
  await table.commit({ fragments: [fragment.add(file.path, file)] });
  expect(await table.files()).toMatchObject([{ partitionValues: { v: "a" } }]);
});

test.each([3, 3_000])(
  "a key set of %i keys in several files reads only the rows that match its condition too",
  async (count) => {
    const table = await lake.table(DELTA_COPY, [ABC]);
    const keys = (ids: number[], schema = "id bigint") =>
      table.writeFile(
        ids.map((id) => [id]),
        undefined,
        schema,
      );
    const [first, more] = [
      await keys(Array.from({ length: count }, (_, index) => 10 + index)),
      await keys([1, 2]),
    ];
    const reading = async (moreStagedPaths = [more]) => ({
      readVersion: 1n,
      readSet: {
        keySets: [
          {
            columns: ["id"],
            rows: { source: { case: "stagedPath", value: first } },
            moreStagedPaths,
            where: "v <> 'b' AND v <> 'x'",
          },
        ],
      },
      fragments: [fragment.add(await table.writeFile([[-1, "new"]]))],
    });
    await table.update("id IN (2, 3)", { v: "'x'" });
    await table.commit(await reading());
    const job = await Holder.open(table);
    await job.prepare(1, await reading());
    await lake.restart();
    await table.delete("id = 2");
    await job.commit(1);
    await table.delete("id = 1");
    expect((await refusal(table.commit(await reading()))).reason).toBe("CONCURRENT_DELETE_READ");
    expect((await refusal(table.commit(await reading([await keys([1], "id int")])))).message).toContain(
      "differ in their schemas",
    );
  },
);

test("a commit follows the table's mode and isolation for the operation that it names", async () => {
  const properties = { "write.update.mode": "merge-on-read", "write.update.isolation-level": "snapshot" };
  const table = await lake.table(ICEBERG_COPY, [ABC], { properties });
  const [{ path }] = await table.files();
  await table.append([[4, "d"]]);
  const commit = (operation) =>
    table.commit({ readVersion: 1n, operation, fragments: [fragment.deleteRows(path, [0])] });
  expect((await refusal(commit(RowOperation.MERGE))).reason).toBe("CONCURRENT_APPEND");
  await commit(RowOperation.UPDATE);
  expect((await table.files()).find((file) => file.path === path).deletes).toHaveLength(1);
});

test("a Delta column may be declared with a length, at any depth, and an Iceberg one may not", async () => {
  const table = await lake.table(DELTA_COPY, [], { schema: "id int, s struct<a: int>, v varchar(2)" });
  await alter(table, [{ addColumn: { parent: "s", definition: "c char(1)" } }]);
  await lake.restart();
  const append = async (v, c) =>
    lake.client.statements.append({
      table: table.name,
      rows: await table.input([[{ c }, v]], "s struct<c: string>, v string"),
    });
  for (const values of [
    ["abc", "a"],
    ["ab", "ab"],
  ])
    expect((await refusal(append(...values))).reason).toBe("CONSTRAINT_VIOLATED");
  await append("ab", "a");
  expect(await table.rows()).toEqual([[null, { a: null, c: "a" }, "ab"]]);
  expect((await refusal(lake.table(ICEBERG_COPY, [], { schema: "l array<char(2)>" }))).message).toContain(
    "char(2) is not a type of Iceberg",
  );
});
