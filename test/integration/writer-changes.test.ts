import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Faults, task } from "../support/faults.ts";
import { DELTA_COPY, ICEBERG_POSITIONS, Lake, refusal, VARIANTS } from "../support/lake.ts";
import { python } from "../support/python.ts";
import { deltaActions, Holder, keyedRows, property } from "./writer-support.ts";

const faults = new Faults();
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
});
afterAll(() => lake.stop());

describe.each(VARIANTS)("$name", (variant) => {
  test("changes apply in their order, to the table as it is when the epoch commits", async () => {
    const table = await lake.table(
      variant,
      [
        [
          [1, "a"],
          [2, "b"],
          [3, "c"],
          [9, "kept"],
        ],
      ],
      { partitionBy: ["v"] },
    );
    const job = await Holder.open(table, ["id"]);
    await job.prepareChanges(1, [
      ["c", 4, "new"],
      ["u", 4, "insert then update"],
      ["c", 5, "insert then delete"],
      ["d", 5],
      ["d", 1],
      ["c", 1, "delete then insert"],
      ["u", 2, "first"],
      ["u", 2, "second"],
      ["d", 3],
      ["d", 6],
      ["u", 7, "update of no row"],
    ]);
    await table.append([
      [6, "came after Prepare"],
      [8, "kept"],
    ]);
    await job.commit(1);
    expect(await keyedRows(table)).toEqual([
      [1, "delete then insert"],
      [2, "second"],
      [4, "insert then update"],
      [7, "update of no row"],
      [8, "kept"],
      [9, "kept"],
    ]);
  });

  test("inserts delete their keys while backfill and stream overlap, and afterwards touch no stored file", async () => {
    const table = await lake.table(variant);
    const job = await Holder.open(table, ["id"]);
    await job.write(
      1,
      [
        [1, "copied"],
        [2, "copied"],
        [50, "copied"],
      ],
      { backfillChunk: "a" },
    );
    await job.change(
      2,
      [
        ["c", 1, "streamed"],
        ["c", 3, "streamed"],
      ],
      { overlapContinues: true },
    );
    await job.write(
      3,
      [
        [3, "copied"],
        [4, "copied"],
      ],
      { backfillChunk: "b" },
    );
    expect(await job.status()).toMatchObject({ dedupInserts: true, backfillChunks: ["a", "b"] });
    await job.change(4, [
      ["c", 4, "twice"],
      ["c", 4, "streamed"],
    ]);
    expect(await job.status()).toMatchObject({ dedupInserts: false, backfillChunks: [] });
    expect((await property(table)).writers).toMatchObject([
      { phase: "stream", dedup_inserts: false, backfill_chunks: [] },
    ]);
    expect(await lake.metric("lakegate_deletes_skipped_total", { table: table.name })).toBe(0);

    const before = await table.filesOnDisk();
    faults.clear();
    await job.change(5, [
      ["c", 5, "new"],
      ["c", 6, "new"],
    ]);
    const calls = [...faults.calls];
    expect(calls.filter((call) => call.startsWith("run "))).toEqual(["run describe", "run foldChanges"]);
    expect(calls.filter((call) => /^(read|borrow) .*\.(parquet|puffin|bin)$/.test(call))).toEqual([]);
    expect((await table.filesOnDisk()).length).toBe(before.length + 1);
    expect(await lake.metric("lakegate_deletes_skipped_total", { table: table.name })).toBe(2);
    expect(await keyedRows(table)).toEqual([
      [1, "streamed"],
      [2, "copied"],
      [3, "copied"],
      [4, "streamed"],
      [5, "new"],
      [6, "new"],
      [50, "copied"],
    ]);
  });

  test("keyed changes take the form that the table's mode asks for", async () => {
    const table = await lake.table(variant, [
      [
        [1, "a"],
        [2, "b"],
      ],
    ]);
    const [original] = await table.files();
    const { version } = await (await Holder.open(table, ["id"])).change(1, [["d", 1]]);
    expect((await table.files()).map(({ path }) => path === original?.path)).toEqual([
      variant.mode === "merge-on-read",
    ]);
    if (variant.format === "delta") {
      const vectors = (await deltaActions(table, version)).filter((action) => action.add?.deletionVector);
      expect(vectors).toHaveLength(variant.mode === "merge-on-read" ? 1 : 0);
    } else {
      const contents = await python.run(
        `from pyiceberg.table import StaticTable
table = StaticTable.from_metadata(args)
manifests = table.current_snapshot().manifests(table.io)
result = sorted(entry.data_file.content.name for each in manifests for entry in each.fetch_manifest_entry(table.io))`,
        (await table.describe()).metadataLocation,
      );
      expect(contents).toEqual(variant.mode === "merge-on-read" ? ["DATA", "EQUALITY_DELETES"] : ["DATA"]);
    }
  });
});

test("backfill chunks are prepared in any order, and each commits once", async () => {
  const table = await lake.table(ICEBERG_POSITIONS);
  const job = await Holder.open(table, ["id"]);
  const chunk = (holder: Holder, epoch: number, id: number) =>
    holder.prepareRows(epoch, [[id, "copied"]], { backfillChunk: `chunk-${id}` });
  await chunk(job, 3, 3);
  await Promise.all([chunk(job, 5, 5), chunk(job, 2, 2), chunk(job, 1, 1)]);
  expect((await refusal(job.prepare(4))).message).toMatch(/would end the backfill/);
  await job.commit(1);
  for (const id of [1, 2]) expect((await refusal(chunk(job, 4, id))).reason).toBe("ALREADY_EXISTS");

  const next = await Holder.open(table);
  expect(await next.status()).toMatchObject({ preparedEpochs: [2n, 3n], keyColumns: ["id"] });
  await chunk(next, 4, 5);
  for (const epoch of [2, 3, 4]) await next.commit(epoch);
  expect((await property(table)).writers[0].backfill_chunks).toEqual([
    "chunk-1",
    "chunk-2",
    "chunk-3",
    "chunk-5",
  ]);
  // Chunks of different ranges need no equality delete, so PyIceberg can read the table.
  expect(await table.rows()).toEqual([1, 2, 3, 5].map((id) => [id, "copied"]));
  expect(await table.filesOnDisk()).toHaveLength(4);
});

test("epochs that are prepared ahead dedup as the epochs before them will leave the flag", async () => {
  const table = await lake.table(DELTA_COPY);
  const job = await Holder.open(table, ["id"]);
  await job.prepareRows(1, [[1, "copied"]], { backfillChunk: "all" });
  await job.prepareChanges(2, [["c", 1, "replaces"]]);
  await job.prepareChanges(3, [["c", 1, "only writes"]]);
  for (const epoch of [1, 2, 3]) await job.commit(epoch);
  expect(await table.rows()).toEqual([
    [1, "only writes"],
    [1, "replaces"],
  ]);
});

test("order holds across row groups, with a key of two columns and a column that DuckDB has a use for", async () => {
  const schema = "id bigint, part string, file_row_number bigint";
  const table = await lake.table(DELTA_COPY, [], { schema });
  const job = await Holder.open(table, ["id", "part"]);
  const changes = Array.from({ length: 6_000 }, (_, index) => ["u", index % 2, `p${index % 3}`, 0 - index]);
  await python.writeParquet(`${table.location}/log.parquet`, `op string, ${schema}`, changes, {
    rowGroupSize: 100,
  });
  await job.prepare(1, {
    rows: { source: { case: "stagedPath", value: "log.parquet" } },
    operationColumn: "op",
  });
  await job.commit(1);
  expect((await table.rows()).map((row) => row[2])).toEqual([-5994, -5998, -5996, -5997, -5995, -5999]);
});

test("a keyed epoch that is overtaken on its own rows is resolved again", async () => {
  const table = await lake.table(DELTA_COPY, [
    [
      [1, "a"],
      [2, "b"],
    ],
  ]);
  const job = await Holder.open(table, ["id"]);
  await job.prepareChanges(1, [["u", 1, "epoch"]]);
  const paused = faults.pause(task("rewrite"));
  const committing = job.commit(1);
  await paused.reached;
  await table.update("true", { v: "'statement'" });
  paused.resume();
  await committing;
  expect(await table.rows()).toEqual([
    [1, "epoch"],
    [2, "statement"],
  ]);
  expect(await table.filesOnDisk()).toHaveLength(4);
});

test("a Delta table with mapped columns takes keyed changes", async () => {
  const properties = { "delta.columnMapping.mode": "name" };
  const table = await lake.table(
    DELTA_COPY,
    [
      [
        [1, "a"],
        [2, "b"],
      ],
    ],
    { properties },
  );
  await (await Holder.open(table, ["id"])).change(1, [["u", 1, "x"]]);
  expect(await table.scan()).toEqual([
    [1, "x"],
    [2, "b"],
  ]);
});

test("an append-only table takes inserts, and refuses other changes at Prepare", async () => {
  const table = await lake.table(DELTA_COPY, [], { properties: { "delta.appendOnly": "true" } });
  const job = await Holder.open(table, ["id"]);
  await job.change(1, [["c", 1, "a"]]);
  expect((await refusal(job.prepareChanges(2, [["u", 1, "b"]]))).message).toMatch(/append-only/);
  expect(await table.filesOnDisk()).toHaveLength(1);
});
