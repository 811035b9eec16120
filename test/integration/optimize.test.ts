import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Faults, fails, task } from "../support/faults.ts";
import { TestTable as IcebergWriter } from "../support/iceberg.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  fragment,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  ICEBERG_VECTORS,
  Lake,
  refusal,
  VARIANTS,
} from "../support/lake.ts";
import { alter, optimize, range } from "../support/lifecycle.ts";
import { python, sortRows } from "../support/python.ts";

const faults = new Faults();
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
});
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const rowsOf = (ids) => ids.map((id) => [id, `v${id}`]);
const filesOf = (...files) => files.map(rowsOf);
const BY_V = { partitionBy: ["v"] };
const inPartitions = (id) => [
  [id, "a"],
  [id, "b"],
  [id, "c"],
];

describe.each(VARIANTS)("$name", (variant) => {
  test("small files are merged and their deletes purged, and a second run has nothing to do", async () => {
    const table = await lake.table(variant, filesOf([1, 2], [3, 4], [5]));
    await table.delete("id = 3");
    expect(await optimize(table)).toMatchObject({
      version: 5n,
      filesRemoved: 3n,
      filesAdded: 1n,
      binsDone: 1,
    });
    expect(await table.files()).toMatchObject([{ rowCount: 4n, deletes: [] }]);
    expect(await table.rows()).toEqual(rowsOf([1, 2, 4, 5]));
    expect(await optimize(table)).toMatchObject({ version: 5n, filesRemoved: 0n, binsPlanned: 0 });
  });

  test("a compaction lands although its rows are updated during each of its rewrites, and every update survives", async () => {
    const table = await lake.table(
      variant,
      [
        [
          [1, 0],
          [2, 0],
          [3, 0],
        ],
        [[4, 0]],
      ],
      { schema: "id int, n int" },
    );
    const updates = [];
    faults.on(
      task("reorder"),
      async (real) => {
        updates.push(table.update(`id IN (1, ${2 + updates.length})`, { n: "n + 1" }));
        // From the second try on the files are reserved, so the update waits for the compaction.
        if (updates.length === 1) await updates[0];
        else
          await expect.poll(() => lake.metric("lakegate_statement_queue_depth"), { timeout: 60_000 }).toBe(1);
        return real();
      },
      Infinity,
    );
    expect(await optimize(table, { zorderBy: ["id"] })).toMatchObject({ filesAdded: 1n });
    await Promise.all(updates);
    expect(updates).toHaveLength(2);
    expect(await table.rows()).toEqual([
      [1, 2],
      [2, 1],
      [3, 1],
      [4, 0],
    ]);
  });

  test("a job that read the files before they were compacted still commits", async () => {
    const table = await lake.table(variant, filesOf([1, 2], [3]));
    const [file] = await table.files({ where: "id = 1" });
    await optimize(table);
    await table.commit({ readVersion: 2n, fragments: [fragment.deleteRows(file.path, [0])] });
    expect(await table.rows()).toEqual(rowsOf([2, 3]));
  });
});

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  test("Z-order lets a filter on either column skip most files", async () => {
    const grid = range(4096)
      .map((at) => (at * 1237) % 4096)
      .map((at) => [at % 64, `y${100 + (at >> 6)}`, randomUUID()]);
    const table = await lake.table(variant, [grid.slice(0, 2048), grid.slice(2048)], {
      schema: "x int, y string, filler string",
    });
    const bytes = (await table.files()).reduce((sum, file) => sum + file.sizeBytes, 0n);
    await optimize(table, { zorderBy: ["x", "Y"], targetFileSizeBytes: bytes / 16n });
    expect(await table.files()).toHaveLength(16);
    expect(await table.files({ where: "x = 5" })).toHaveLength(4);
    expect(await table.files({ where: "y = 'y160'" })).toHaveLength(4);
    expect(await table.rows()).toEqual(sortRows(grid));
  });

  test("each partition is a bin, `where` chooses among them, and progress is reported", async () => {
    const table = await lake.table(variant, [1, 2].map(inPartitions), BY_V);
    const reports = [];
    for await (const { progress } of lake.client.maintenance.optimizeStream({
      table: table.name,
      where: "v <> 'b'",
    }))
      reports.push([progress.binsDone, progress.binsPlanned, progress.filesRemoved]);
    expect(reports).toEqual([
      [0, 2, 0n],
      [1, 2, 2n],
      [2, 2, 4n],
    ]);
    expect((await table.files()).map((file) => file.partitionValues.v).sort()).toEqual(["a", "b", "b", "c"]);
    expect(await table.rows()).toEqual([1, 2].flatMap(inPartitions));
  });

  test("a partition is compacted by itself once it has gathered enough files", async () => {
    const properties = { "lakegate.optimize.auto": "true", "lakegate.optimize.minFiles": "3" };
    const table = await lake.table(variant, [inPartitions(1), inPartitions(2), [[3, "a"]]], {
      ...BY_V,
      properties,
    });
    const countIn = async (v) => (await table.files({ where: `v = '${v}'` })).length;
    await expect.poll(() => countIn("a"), { timeout: 60_000 }).toBe(1);
    expect(await countIn("b")).toBe(2);
    await table.append([[3, "b"]]);
    await expect.poll(() => countIn("b"), { timeout: 60_000 }).toBe(1);
    expect(await table.rows()).toEqual([...[1, 2].flatMap(inPartitions), [3, "a"], [3, "b"]]);
  });

  test("a column that is added during a compaction keeps its values", async () => {
    const table = await lake.table(variant, filesOf([1], [2]));
    const rewrite = faults.pause(task("rewrite"));
    const optimizing = optimize(table);
    await rewrite.reached;
    await alter(table, [{ addColumn: { definition: "n int" } }]);
    await table.update("id = 1", { n: "7" });
    rewrite.resume();
    expect(await optimizing).toMatchObject({ filesRemoved: 2n, filesAdded: 1n });
    expect(await table.rows()).toEqual([
      [1, "v1", 7],
      [2, "v2", null],
    ]);
  });
});

test.each([DELTA_VECTORS, ICEBERG_POSITIONS])(
  "a full file is purged once it is worn, or on request ($name)",
  async (variant) => {
    const table = await lake.table(variant, filesOf(range(500), range(500, 500)));
    const deleted = async () => (await table.files()).filter((file) => file.deletes.length > 0).length;
    await table.delete("id < 100 OR id = 700");
    expect(await optimize(table, { targetFileSizeBytes: 1024n })).toMatchObject({ filesRemoved: 1n });
    expect(await deleted()).toBe(1);
    await optimize(table, { targetFileSizeBytes: 1024n, purgeDeletes: true });
    expect(await deleted()).toBe(0);
    expect(await table.rows()).toEqual(rowsOf(range(900, 100).filter((id) => id !== 700)));
  },
);

test.each([ICEBERG_COPY, ICEBERG_VECTORS])(
  "another writer's equality delete during a compaction stays applied ($name)",
  async (variant) => {
    const table = await lake.table(variant, filesOf([10], [20], [30]));
    const rewrite = faults.pause(task("rewrite"));
    const optimizing = optimize(table);
    await rewrite.reached;
    const sizeBytes = await python.run(
      `
    import os
    key = pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "1"})
    pq.write_table(pa.table([[30]], schema=pa.schema([key])), args)
    result = os.path.getsize(args)`,
      join(table.location, "keys.parquet"),
    );
    const equalityDeletes = [{ path: "keys.parquet", sizeBytes, rowCount: 1, fieldIds: [1] }];
    await new IcebergWriter({ location: table.location }).commit({ equalityDeletes });
    rewrite.resume();
    await optimizing;
    expect(await table.files()).toMatchObject([{ rowCount: 2n, deletes: [] }]);
    expect(await table.rows()).toEqual(rowsOf([10, 20]));
  },
);

test("a run that fails keeps the bins that it finished, and leaves no file behind", async () => {
  const table = await lake.table(DELTA_COPY, [1, 2].map(inPartitions), BY_V);
  faults.on(task("rewrite"), async (real) => {
    await expect.poll(async () => (await table.files()).length, { timeout: 60_000 }).toBe(4);
    return fails(real);
  });
  expect((await refusal(optimize(table))).reason).toBe("STORAGE_UNAVAILABLE");
  expect(await table.filesOnDisk()).toHaveLength(8);
  expect(await optimize(table)).toMatchObject({ binsPlanned: 1, filesRemoved: 2n });
});

test("an append-only table can be optimized", async () => {
  const table = await lake.table(DELTA_COPY, filesOf([1], [2]), {
    properties: { "delta.appendOnly": "true" },
  });
  expect(await optimize(table)).toMatchObject({ filesAdded: 1n });
});

test.each([
  [{ zorderBy: ["tags"] }, "its type is array<int>"],
  [{ zorderBy: ["v"] }, "it is a partition column"],
  [{ zorderBy: ["id", "ID"] }, "named twice"],
  [{ zorderBy: ["idd"] }, "did you mean id"],
  [{ targetFileSizeBytes: -1n }, "from 1 KiB"],
  [{ where: "" }, "the condition is empty"],
])("%o is refused", async (request, message) => {
  const table = await lake.table(DELTA_COPY, [], { schema: "id int, v string, tags array<int>", ...BY_V });
  expect(await refusal(optimize(table, request))).toMatchObject({
    code: "INVALID_ARGUMENT",
    message: expect.stringContaining(message),
  });
});
