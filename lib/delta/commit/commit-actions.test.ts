import { expect, test } from "vitest";
import { changeOf, DeltaTable, pathsOf, withFeatures } from "../../../test/support/delta.ts";
import { parseDate, parseTimestamp } from "../../table/calendar.ts";

const VECTORS = { "delta.enableDeletionVectors": "true" };

test("delta-rs reads an append, a rewrite and their labels", async () => {
  const table = await DeltaTable.create("id bigint not null, v string");
  const first = await table.append("a.parquet", [
    [1, "a"],
    [2, "b"],
  ]);
  const added = [
    await table.file("b.parquet", [
      [1, "x"],
      [2, "b"],
    ]),
  ];
  const second = await table.commit({ operation: "update", removed: [await table.live("a.parquet")], added });

  expect(await table.rows()).toEqual([
    [1, "x"],
    [2, "b"],
  ]);
  expect(
    await table.deltaRs(
      `result = [[c["operation"], c["isBlindAppend"]] for c in DeltaTable(location).history()]`,
    ),
  ).toEqual([
    ["UPDATE", false],
    ["WRITE", true],
    ["CREATE TABLE", true],
  ]);
  expect(second.commit).toMatchObject({ version: 2n, blindAppend: false, filesAdded: 1, filesRemoved: 1 });
  const history = [];
  for await (const summary of table.log.history(second.snapshot)) history.push(summary);
  const { changes: _, ...summary } = first.commit;
  expect(history.map(({ version }) => version)).toEqual([2n, 1n, 0n]);
  expect(history[1]).toEqual(summary);
  expect(summary.record?.commitId).toBe((await table.actions(1))[0].commitInfo.lakegate.commitId);
});

test("a compaction says that no data changed, even on an append-only table", async () => {
  const table = await DeltaTable.create("id bigint", { "delta.appendOnly": "true" });
  expect((await table.append("a.parquet", [[1]])).snapshot.appendOnlyBy).toBe("delta.appendOnly");
  await expect(table.remove("a.parquet")).rejects.toThrow(/CONSTRAINT_VIOLATED: delta.appendOnly/);
  const edits = { removed: [await table.live("a.parquet")], added: [await table.file("b.parquet", [[1]])] };
  await table.commit({ operation: "compact", dataChange: false, ...edits });
  expect(await table.actions(2)).toMatchObject([
    {
      commitInfo: { operation: "OPTIMIZE", isBlindAppend: false, operationMetrics: { numRemovedFiles: "1" } },
    },
    { remove: { dataChange: false } },
    { add: { dataChange: false } },
  ]);
  expect(await table.rows()).toEqual([[1]]);
});

test("a vector replaces the one before it, and keeps every digit of the bounds", async () => {
  const table = await DeltaTable.create("id bigint", VECTORS);
  const id = { min: 1n, max: 9007199254740993n, nullCount: 0 };
  await table.append("a.parquet", [[1], [2], [9007199254740993n]], { columns: { id } });
  const first = await table.mask("a.parquet", [0]);
  const second = await table.mask("a.parquet", [0, 1]);

  expect(await table.rows()).toEqual([["9007199254740993"]]);
  expect(second.commit.changes).toMatchObject([
    {
      before: { deletes: first.commit.changes[0].after.deletes },
      after: { rowCount: 3, deletes: [{ rowCount: 2 }] },
    },
  ]);
  const [, { remove }, { add }] = await table.actions(3);
  expect(remove.deletionVector).toEqual((await table.actions(2))[2].add.deletionVector);
  expect(add.stats).toBe(
    '{"numRecords":3,"minValues":{"id":1},"maxValues":{"id":9007199254740993},"nullCount":{"id":0},"tightBounds":false}',
  );
  const stale = changeOf({ operation: "delete", removed: [first.snapshot.files.get("a.parquet")] });
  await expect(table.log.prepare(second.snapshot, stale)).rejects.toThrow(
    /a.parquet is live, with the deletes given/,
  );
});

test("vectors are written only when the property asks for them", async () => {
  const table = await DeltaTable.create("id bigint", { "delta.feature.deletionVectors": "supported" });
  expect((await table.append("a.parquet", [[1], [2]])).snapshot.policy("delete").mode).toBe("copy-on-write");
  await expect(table.mask("a.parquet", [0])).rejects.toThrow(/UNSUPPORTED_FEATURE: deletionVectors/);
});

test("odd paths and partition values survive, in delta-rs and here", async () => {
  const table = await DeltaTable.create("id bigint, p string", {}, ["p"]);
  const values = ["a b", "a+b", "12:30", "100%", "%41", "é😀", "a/b", "#?[]", null];
  const paths = values.map((value, id) => `p=${encodeURIComponent(String(value))}/x +é#${id}.parquet`);
  for (const [id, value] of values.entries()) await table.append(paths[id], [[id]], { partition: [value] });
  await table.append("empty.parquet", [[99]], { partition: [""] });

  expect(await table.rows()).toEqual([...values.map((value, id) => [id, value]), [99, null]]);
  const snapshot = await table.log.latest();
  expect(paths.map((path) => snapshot.files.get(path)?.partition.values[0])).toEqual(values);
  expect((await table.actions(3))[1].add.path).toBe("p=12%253A30/x%20%2B%C3%A9%232.parquet");
  await table.commit({ operation: "delete", removed: paths.map((path) => snapshot.files.get(path)) });
  expect(await table.rows()).toEqual([[99, null]]);
});

test.each([
  ["bigint", -9223372036854775808n, "-9223372036854775808"],
  ["boolean", false, false],
  ["decimal(7,2)", 310n, "3.10"],
  ["double", 1e21, 1e21],
  ["float", Math.fround(1.1), Math.fround(1.1)],
  ["date", parseDate("1969-12-31"), "1969-12-31"],
  ["timestamp", parseTimestamp("2026-03-01 09:00:00.000001", 6), "2026-03-01T09:00:00.000001Z"],
  ["timestamp", parseTimestamp("2026-03-01 09:00:00", 6), "2026-03-01T09:00:00.000000Z"],
  ["timestamp_ntz", parseTimestamp("2026-03-01 09:00:00.5", 6), "2026-03-01T09:00:00.500000"],
])("a partition value of type %s is read back", async (type, value, expected) => {
  const table = await DeltaTable.create(`id bigint, p ${type}`, {}, ["p"]);
  await table.append("a.parquet", [[1]], { partition: [value] });
  expect(await table.rows()).toEqual([[1, expected]]);
  expect((await table.live("a.parquet")).partition.values).toEqual([value]);
});

test("a binary partition value is text, so bytes that are not UTF-8 are refused", async () => {
  const table = await DeltaTable.create("id bigint, p binary", {}, ["p"]);
  await table.append("a.parquet", [[1]], { partition: [Uint8Array.of(1, 65)] });
  expect((await table.live("a.parquet")).partition.values).toEqual([Uint8Array.of(1, 65)]);
  const refused = table.append("b.parquet", [[1]], { partition: [Uint8Array.of(255)] });
  await expect(refused).rejects.toThrow(/UNSUPPORTED_FEATURE: binary partition values/);
});

test("column mapping keys partitions and statistics by physical name", async () => {
  const table = await DeltaTable.create(
    "`my id` bigint, `p;` string",
    { "delta.columnMapping.mode": "name" },
    ["p;"],
  );
  const columns = { "my id": { min: 1n, max: 1n, nullCount: 0 } };
  const { snapshot } = await table.append("a.parquet", [[1]], { partition: ["x"], columns });
  const [id, p] = snapshot.layout.fields.map((field) => field.physicalName);
  const { add } = (await table.actions(1))[1];
  expect([add.partitionValues, JSON.parse(add.stats).minValues]).toEqual([{ [p]: "x" }, { [id]: 1 }]);
  expect(await table.rows('"my id" = 1')).toEqual([[1, "x"]]);
});

test("in-commit timestamps rise though the clock goes back", async () => {
  const table = await DeltaTable.create("id bigint", { "delta.enableInCommitTimestamps": "true" });
  const createdMs = table.nowMs;
  table.nowMs -= 5000;
  await table.append("a.parquet", [[1]]);
  expect((await table.append("b.parquet", [[2]])).commit.timestampMs).toBe(createdMs + 2);
  expect((await table.actions(2))[0].commitInfo.inCommitTimestamp).toBe(createdMs + 2);
  expect(await table.rows()).toEqual([[1], [2]]);
});

test("row ids are fresh for new files and stay with a masked one", async () => {
  const table = await DeltaTable.create("id bigint", { "delta.enableRowTracking": "true", ...VECTORS });
  await table.append("a.parquet", [[1], [2], [3]]);
  await table.append("b.parquet", [[4], [5]]);
  const { snapshot } = await table.mask("b.parquet", [0]);
  expect(snapshot.files.get("b.parquet")).toMatchObject({ firstRowId: 3n, rowVersion: 2n });
  expect(snapshot.layout.lineage.rowId.name).toMatch(/^_row-id-col-/);
  expect((await table.actions(2))[1].domainMetadata.configuration).toBe('{"rowIdHighWaterMark":4}');
  expect((await table.actions(3)).some((action) => action.domainMetadata)).toBe(false);
  expect(await table.rows()).toEqual([[1], [2], [3], [5]]);
});

test("row ids past 2^53 are exact, and are assigned though tracking is only supported", async () => {
  const configuration = '{"rowIdHighWaterMark":9007199254740992}';
  const table = await DeltaTable.handMade(
    { protocol: withFeatures([], ["rowTracking", "domainMetadata"]) },
    { domainMetadata: { domain: "delta.rowTracking", configuration, removed: false } },
  );
  const { snapshot } = await table.append("a.parquet", [[1]]);
  expect([pathsOf(snapshot), snapshot.layout.lineage]).toEqual([["a.parquet"], undefined]);
  expect((await table.log.latest()).state.entries.get("a.parquet").add.baseRowId).toBe(9007199254740993n);
});
