import { readFile } from "node:fs/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Lakegate } from "../../clients/typescript/index.ts";
import { Faults, task } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  Lake,
  refusal,
  type TestTable,
  VARIANTS,
} from "../support/lake.ts";
import { filesIn, Holder, keyedRows } from "./writer-support.ts";

const faults = new Faults();
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
});
afterAll(() => lake.stop());

const schema = "id bigint, v string, big string";

async function prepare(job: Holder, epoch: number, rows: unknown[][], columns = schema, more = {}) {
  const input = await job.table.input(rows, `op string, same array<string>, ${columns}`);
  return job.prepare(epoch, { rows: input, operationColumn: "op", unchangedColumn: "same", ...more });
}

const addColumn = (table: TestTable, definition: string, parent = "") =>
  lake.client.tables.alterTable({
    table: table.name,
    alterations: [{ kind: { case: "addColumn", value: { definition, parent } } }],
  });

describe.each(VARIANTS)("$name", (variant) => {
  test("an unchanged column keeps the value that it has when the epoch commits", async () => {
    const stored = [1, 2, 3, 4, 5].map((id) => [id, "old", `stored ${id}`]);
    const table = await lake.table(variant, [stored], { schema, partitionBy: ["big"] });
    const job = await Holder.open(table, ["id"]);
    await prepare(job, 1, [["u", [], 2, "x", "of epoch 1"]]);
    await prepare(job, 2, [
      ["u", ["big"], 1, "after an update", "ignored"],
      ["u", ["BIG"], 2, "after epoch 1", null],
      ["u", ["v"], 3, null, "of an earlier row"],
      ["u", ["big", "v"], 3, "ignored", "ignored"],
      ["d", ["no column"], 4, null, null],
      ["c", ["big"], 4, "after a delete", "ignored"],
      ["u", null, 5, "x", null],
      ["u", ["big"], 5, "after a NULL", "ignored"],
      ["r", ["big"], 6, "never stored", "ignored"],
    ]);
    await table.update("id = 1", { big: "'of an update'" });
    await job.commit(1);
    await job.commit(2);
    expect(await keyedRows(table)).toEqual([
      [1, "after an update", "of an update"],
      [2, "after epoch 1", "of epoch 1"],
      [3, "old", "of an earlier row"],
      [4, "after a delete", null],
      [5, "after a NULL", null],
      [6, "never stored", null],
    ]);
    expect(await filesIn(table, "_lakegate/epochs")).toEqual([]);
  });

  test("new columns come with the commit, whatever columns the table has gained meanwhile", async () => {
    const properties = variant === DELTA_VECTORS ? { "delta.columnMapping.mode": "name" } : {};
    const table = await lake.table(variant, [[[1, "a", "kept"]]], { schema, properties });
    const job = await Holder.open(table, ["id"]);
    const evolving = { evolveSchema: true };
    await prepare(job, 1, [["c", [], 9, 9]], "id bigint, dropped int", evolving);
    await job.abort(1);
    await prepare(job, 1, [["u", ["big"], 1, "b", 10]], "id bigint, v string, n int", evolving);
    await prepare(job, 2, [["c", [], 2, 20, true]], "id bigint, n int, ok boolean", evolving);
    expect((await table.describe()).schema).toBe(schema);
    expect((await refusal(addColumn(table, "n string"))).reason).toBe("WRITER_PREPARED");
    await addColumn(table, "other string");
    const before = await table.version();
    expect((await job.commit(1)).version).toBe(before + 1n);
    await job.commit(2);
    expect((await table.describe()).schema).toBe(`${schema}, other string, n int, ok boolean`);
    expect(await keyedRows(table)).toEqual([
      [1, "b", "kept", null, 10, null],
      [2, null, null, null, 20, true],
    ]);
  });

  test("a merge and an append in epochs evolve the schema", async () => {
    const table = await lake.table(variant, [
      [
        [1, "a"],
        [2, "b"],
      ],
    ]);
    const job = await Holder.open(table);
    const merge = {
      rows: await table.input(
        [
          [1, 10],
          [3, 30],
        ],
        "id bigint, n int",
      ),
      on: ["id"],
      evolveSchema: true,
    };
    await job.prepare(1, { statement: { case: "merge", value: merge } });
    expect((await refusal(addColumn(table, "other string"))).reason).toBe("WRITER_PREPARED");
    const append = { rows: await table.input([[4, "new"]], "id bigint, s string") };
    await table.update("id = 2", { v: "'changed'" });
    await job.commit(1);
    await job.prepare(2, { statement: { case: "append", value: append }, evolveSchema: true });
    await job.commit(2);
    expect(await table.rows()).toEqual([
      [1, "a", 10, null],
      [2, "changed", null, null],
      [3, null, 30, null],
      [4, null, null, "new"],
    ]);
  });
});

test.each([DELTA_COPY, ICEBERG_POSITIONS])(
  "an update that overtakes the commit is not undone by it: $name",
  async (variant) => {
    const table = await lake.table(variant, [[[1, "a", "old"]]], { schema });
    const job = await Holder.open(table, ["id"]);
    await prepare(job, 1, [["u", ["big"], 1, "b", null]]);
    const completing = faults.pause(task("completeChanges"));
    const commit = job.commit(1);
    await completing.reached;
    await table.update("id = 1", { big: "'new'" });
    completing.resume();
    await commit;
    expect(await keyedRows(table)).toEqual([[1, "b", "new"]]);
  },
);

test("pending rows outlast a restart and a vacuum, and only their epoch's folder holds their values", async () => {
  const table = await lake.table(DELTA_COPY, [[[1, "a", "kept"]]], { schema });
  const job = await Holder.open(table, ["id"]);
  await prepare(job, 1, [["u", ["big"], 1, "planted", 5]], "id bigint, v string, n int", {
    evolveSchema: true,
  });
  await lake.restart();
  await lake.client.maintenance.vacuum({ table: table.name, retention: { seconds: 0n }, force: true });
  await job.commit(1);
  expect(await table.rows()).toEqual([[1, "planted", "kept", 5]]);
  const records = await Promise.all(
    (await filesIn(table, "_lakegate/writers")).map((path) => readFile(path, "utf8")),
  );
  expect(records.join()).toContain("after 1");
  expect(records.join()).not.toContain("planted");
});

test("Prepare checks what it can know, and the commit the rest", async () => {
  const table = await lake.table(DELTA_COPY, [[[1, "a", "kept"]]], {
    schema: "id bigint, v string not null, big string not null",
  });
  const constraint = {
    case: "addConstraint",
    value: { name: "short", condition: "length(big) < 5" },
  } as const;
  await lake.client.tables.alterTable({ table: table.name, alterations: [{ kind: constraint }] });
  const job = await Holder.open(table, ["id"]);
  const refused = async (...rows: unknown[][]) => (await refusal(prepare(job, 1, rows))).message;
  expect(await refused(["u", ["big"], 1, null, null])).toContain("NOT NULL of v");
  expect(await refused(["u", ["big"], 1, "x", null], ["u", ["v"], 2, null, "too long"])).toContain(
    "the constraint short",
  );
  expect(await refused(["u", ["id"], 1, "x", "y"])).toContain("same lists the key column id");
  expect(await refused(["u", ["bgi"], 1, "x", "y"])).toContain(
    'same lists "bgi", which is no column of the table',
  );
  await prepare(job, 1, [["u", ["big"], 2, "no stored row", null]]);
  expect((await refusal(job.commit(1))).message).toContain("NOT NULL of big");
  await job.abort(1);
  await prepare(job, 1, [["u", ["big"], 1, "b", null]]);
  await job.commit(1);
  expect(await table.rows()).toEqual([[1, "b", "kept"]]);
});

test("an epoch widens a column, and the narrow epoch after it still commits", async () => {
  const table = await lake.table(ICEBERG_COPY, [[[1, 1]]], { schema: "id int, n int" });
  const job = await Holder.open(table, ["id"]);
  await prepare(job, 1, [["c", [], 2 ** 40, 2 ** 41]], "id bigint, n bigint", { evolveSchema: true });
  await prepare(job, 2, [["u", [], 1, 7]], "id int, n int");
  await job.commit(1);
  await job.commit(2);
  expect(await table.rows()).toEqual([
    [1, 7],
    [2 ** 40, 2 ** 41],
  ]);
});

test("keys are found after a new member has renumbered their columns", async () => {
  const columns = "s struct<x: int>, a int, b int";
  const table = await lake.table(DELTA_COPY, [[[null, 1, 100]]], { schema: columns });
  const job = await Holder.open(table, ["a", "b"]);
  await prepare(job, 1, [["d", [], null, 1, 100]], columns);
  await addColumn(table, "y int", "s");
  await job.commit(1);
  expect(await table.rows()).toEqual([]);
});

test("the client: `r` replaces a row in spite of insertsAreNew, and an empty batch moves only the position", async () => {
  const table = await lake.table(DELTA_COPY, [[[1, "a", "kept"]]], { schema });
  const client = new Lakegate(lake.server.address);
  const writer = await (await client.table(table.name)).openWriter("job", {
    keyColumns: ["id"],
    insertsAreNew: true,
  });
  const options = { operationColumn: "op", unchangedColumn: "same", evolveSchema: true };
  await writer.write({ ...options, rows: [{ op: "r", same: [], id: 1n, v: "b", big: "kept" }] });
  await writer.write({ ...options, rows: [{ op: "c", same: ["big"], id: 1n, v: "c", n: 5n }] });
  const files = await table.filesOnDisk();
  for (const [index, empty] of [
    { ...options, rows: [] },
    options,
    { debeziumEvents: [] },
    { debeziumEvents: [null] },
  ].entries()) {
    await writer.write({ ...empty, state: `at ${index}` });
    expect(writer.state).toBe(`at ${index}`);
  }
  client.close();
  expect(await table.filesOnDisk()).toEqual(files);
  expect(await table.rows()).toEqual([[1, "c", "kept", 5]]);
});
