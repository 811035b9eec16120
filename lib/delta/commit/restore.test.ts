import { expect, test } from "vitest";
import { alteration, DeltaTable, pathsOf } from "../../../test/support/delta.ts";
import { formatSchema } from "../../table/schema.ts";

const { add, rename, property } = alteration;

test("a restore brings back files, vectors and row ids, with one add and one remove a path", async () => {
  const properties = { "delta.enableDeletionVectors": "true", "delta.enableRowTracking": "true" };
  const table = await DeltaTable.create("id bigint", properties);
  await table.append("masked.parquet", [[1], [2], [3]]);
  await table.append("removed.parquet", [[4]]);
  await table.append("same.parquet", [[5]]);
  await table.mask("masked.parquet", [0]);
  await table.mask("masked.parquet", [0, 1]);
  await table.remove("removed.parquet");
  await table.append("later.parquet", [[6]]);

  const { commit } = await table.restore(4);
  expect(commit).toMatchObject({ operation: "RESTORE", blindAppend: false, filesAdded: 1, filesRemoved: 1 });
  const files = (await table.actions(8)).slice(1).map((action) => {
    const [[kind, file]] = Object.entries(action);
    return [kind, file.path, file.deletionVector?.cardinality, file.baseRowId, file.dataChange];
  });
  expect(files.sort()).toEqual([
    ["add", "masked.parquet", 1, 0, true],
    ["add", "removed.parquet", undefined, 3, true],
    ["remove", "later.parquet", undefined, 5, true],
    ["remove", "masked.parquet", 2, 0, true],
  ]);
  expect(await table.rows()).toEqual([[2], [3], [4], [5]]);
  expect((await table.append("new.parquet", [[7]])).snapshot.files.get("new.parquet").firstRowId).toBe(6n);
});

test("the definition comes back, but not lakegate.* properties, column ids or the protocol", async () => {
  const table = await DeltaTable.create("id bigint", {
    "delta.columnMapping.mode": "name",
    "lakegate.a": "1",
    x: "1",
  });
  const later = [property("lakegate.a", null), property("lakegate.b", "2"), property("x", "2")];
  await table.alter(
    add("v string"),
    rename("id", "n"),
    property("delta.enableInCommitTimestamps", "true"),
    ...later,
  );
  const { snapshot } = await table.restore(0);
  expect(formatSchema(snapshot.layout.fields)).toBe("id bigint");
  expect(snapshot.features).toContain("inCommitTimestamp");
  expect(snapshot.properties).toEqual({
    "delta.columnMapping.mode": "name",
    "delta.columnMapping.maxColumnId": "2",
    "lakegate.b": "2",
    x: "1",
  });
  const again = await table.restore(1);
  expect(again.snapshot.properties["delta.inCommitTimestampEnablementVersion"]).toBe("3");
});

test("a file from before row tracking keeps the ids it got later, or gets new ones", async () => {
  const table = await DeltaTable.create("id bigint", { "delta.enableDeletionVectors": "true" });
  await table.append("a.parquet", [[1], [2]]);
  await table.append("b.parquet", [[3]]);
  await table.remove("b.parquet");
  await table.alter(property("delta.enableRowTracking", "true"));
  await table.mask("a.parquet", [0]);
  await table.restore(2);
  const adds = (await table.actions(6)).flatMap(({ add }) => (add ? [[add.path, add.baseRowId]] : []));
  expect(adds.sort()).toEqual([
    ["a.parquet", 0],
    ["b.parquet", 2],
  ]);
});

test("a restore does not land on a redirect or take rows from an append-only table", async () => {
  const table = await DeltaTable.create("id bigint");
  await table.alter(rename("id", "n"));
  const redirect = { state: "enabling", destination: "/elsewhere", isWriterOnly: false, rules: [] };
  await table.alter({ kind: "redirect", redirect });
  await expect(table.restore(1)).rejects.toThrow("REDIRECT_IN_PROGRESS");
  await table.alter({ kind: "redirect", redirect: undefined });
  await table.append("a.parquet", [[1]]);
  await expect(table.restore(2)).rejects.toThrow("UNSUPPORTED_FEATURE: redirectReaderWriter-preview");
  await table.alter(property("delta.appendOnly", "true"));
  await expect(table.restore(1)).rejects.toThrow("CONSTRAINT_VIOLATED: delta.appendOnly");
  await table.alter(property("delta.appendOnly", null));
  expect(pathsOf((await table.restore(1)).snapshot)).toEqual([]);
});
