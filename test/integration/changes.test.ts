import { join } from "node:path";
import { timestampDate } from "@bufbuild/protobuf/wkt";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  ICEBERG_COPY,
  Lake,
  refusal,
  TestTable,
  VARIANTS,
} from "../support/lake.ts";
import { alter, changes, NOTHING_OLD, optimize, restore, vacuum } from "../support/lifecycle.ts";
import { python, sortRows } from "../support/python.ts";

let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start();
});
afterAll(() => lake.stop());

const [A, B, C] = [
  [1, "a"],
  [2, "b"],
  [3, "c"],
];
const sorted = async (table, request) => sortRows(await changes(table, request));

async function messages(table, request) {
  const found = [];
  for await (const { version, parquet } of lake.client.tables.readChanges({ table: table.name, ...request }))
    found.push([version, await python.parquetRows(parquet)]);
  return found;
}

test.each(VARIANTS)("only the rows that changed are given, copy for copy ($name)", async (variant) => {
  const table = await lake.table(variant, [[A, A, B, C], [[4, "d"]]]);
  await table.update("id = 2", { v: "'x'" });
  await table.delete("id = 1");
  await optimize(table);
  await table.merge([C, [5, "e"]]);
  await restore(table, { version: 3n });
  expect(await sorted(table, { startVersion: 2n })).toEqual([
    [2, "insert", 4, "d"],
    [3, "delete", ...B],
    [3, "insert", 2, "x"],
    [4, "delete", ...A],
    [4, "delete", ...A],
    [6, "insert", 5, "e"],
    [7, "delete", 5, "e"],
    [7, "insert", ...A],
    [7, "insert", ...A],
  ]);
});

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  test("a range is given by versions or times, and its last message says where it ended", async () => {
    const table = await lake.table(variant, [[A], [B], [C]]);
    await optimize(table);
    const times = (await lake.client.tables.listHistory({ table: table.name })).commits.map(
      ({ timestamp }) => timestamp,
    );
    const [, third, second] = times;
    const stamp = (time) => timestampDate(time).toISOString().replace("Z", "000Z");
    const expected = [
      [2n, [[...B, "insert", 2, stamp(second)]]],
      [3n, [[...C, "insert", 3, stamp(third)]]],
    ];
    expect(await messages(table, { startVersion: 2n, endVersion: 3n })).toEqual(expected);
    expect(await messages(table, { startTimestamp: second, endTimestamp: third })).toEqual(expected);
    expect(await messages(table, { startVersion: 2n })).toEqual([...expected, [4n, []]]);
    expect(await messages(table, { startVersion: 5n })).toEqual([[4n, []]]);
    await lake.restart();
    for (const start of [{ startVersion: 0n }, { startTimestamp: { seconds: 1n } }])
      expect(await changes(table, { ...start, endVersion: 1n })).toEqual([[1, "insert", ...A]]);
  });

  test("each version has its own columns, and a row may move between partitions", async () => {
    const table = await lake.table(variant, [[A, B]], { partitionBy: ["v"] });
    await alter(table, [{ addColumn: { definition: "n int" } }]);
    await table.update("id = 1", { v: "'b'", n: "7" });
    await restore(table, { version: 1n });
    expect(await sorted(table, { startVersion: 1n })).toEqual([
      [1, "insert", ...A],
      [1, "insert", ...B],
      [3, "delete", ...A, null],
      [3, "insert", 1, "b", 7],
      [4, "delete", 1, "b", 7],
      [4, "insert", ...A],
    ]);
  });

  test("changes whose files are gone, and bad ranges, are errors", async () => {
    const table = await lake.table(variant, [[A]]);
    await table.overwrite([B]);
    await vacuum(table, NOTHING_OLD);
    await lake.restart();
    for (const [request, reason] of [
      [{ startVersion: 0n }, "SNAPSHOT_TOO_OLD"],
      [{ startVersion: 1n }, "SNAPSHOT_TOO_OLD"],
      [{}, "BAD_REQUEST"],
      [{ startVersion: 3n, endVersion: 2n }, "BAD_REQUEST"],
      [{ startVersion: -1n }, "VERSION_NOT_FOUND"],
      [{ startVersion: 9n }, "VERSION_NOT_FOUND"],
      [{ startVersion: 3n, endVersion: 9n }, "VERSION_NOT_FOUND"],
    ])
      expect((await refusal(changes(table, request))).reason).toBe(reason);
  });
});

test("the sign of zero is a change, and a carried NaN is none", async () => {
  const table = await lake.table(
    DELTA_COPY,
    [
      [
        [1, "-0.0"],
        [2, "NaN"],
      ],
    ],
    { schema: "id int, x double" },
  );
  await table.merge([[1, 0]]);
  expect(await sorted(table, { startVersion: 2n })).toEqual([
    [2, "delete", 1, "-0.0"],
    [2, "insert", 1, 0],
  ]);
});

test.each(["none", "id"])("change-data files tell updates apart (column mapping: %s)", async (mode) => {
  const properties = { "delta.enableChangeDataFeed": "true", "delta.columnMapping.mode": mode };
  const table = await lake.table(DELTA_VECTORS, [[A, [2, "a"]]], { properties, partitionBy: ["v"] });
  await table.update("id = 1", { v: "'x'" });
  expect(await sorted(table, { startVersion: 2n })).toEqual([
    [2, "update_postimage", 1, "x"],
    [2, "update_preimage", ...A],
  ]);
});

test("another engine's table has its first rows at version 0, and its compaction changes nothing", async () => {
  const location = join(lake.warehouse, "foreign");
  await python.run(
    `
    from deltalake import DeltaTable, write_deltalake
    schema = "id bigint, v string"
    write_deltalake(args, table(schema, [[1, "a"], [2, "b"]]))
    write_deltalake(args, table(schema, [[3, "c"]]), mode="append")
    DeltaTable(args).optimize.compact()
    DeltaTable(args).delete("id = 2")`,
    location,
  );
  await lake.client.tables.registerTable({ table: "test.foreign", location });
  const table = new TestTable(lake, DELTA_COPY, "test.foreign", location, "");
  expect(await sorted(table, { startVersion: 0n })).toEqual([
    [0, "insert", ...A],
    [0, "insert", ...B],
    [1, "insert", ...C],
    [3, "delete", ...B],
  ]);
});

test("a table with a column of the same name is refused", async () => {
  const table = await lake.table(DELTA_COPY, [[[1]]], { schema: "_commit_version int" });
  expect((await refusal(changes(table, { startVersion: 1n }))).message).toContain("_commit_version");
});
