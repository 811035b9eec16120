import { stat } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DeltaTable } from "../../../test/support/delta.ts";
import { python } from "../../../test/support/python.ts";

test("change files are read by delta-rs, and a rewrite without them is refused", async () => {
  const table = await DeltaTable.create("id bigint, day int", { "delta.enableChangeDataFeed": "true" }, [
    "day",
  ]);
  const inDay = { partition: [7n] };
  const { snapshot } = await table.append("a.parquet", [[1], [2]], inDay);
  expect(snapshot.layout.changeFolder).toBe("_change_data");
  const rewrite = {
    removed: [await table.live("a.parquet")],
    added: [await table.file("b.parquet", [[2]], inDay)],
  };
  await expect(table.commit({ operation: "delete", ...rewrite })).rejects.toThrow(
    /INTERNAL.*has change files/,
  );

  const path = "_change_data/day=7/c d.parquet";
  await python.writeParquet(join(table.location, path), "id bigint, _change_type string", [[1, "delete"]]);
  const changeFile = { ...rewrite.added[0], path, sizeBytes: (await stat(join(table.location, path))).size };
  await table.commit({ operation: "delete", ...rewrite, changeFiles: [changeFile] });
  await table.remove("b.parquet");

  const { steps } = await table.log.advance(snapshot);
  expect(steps.map(({ commit }) => commit.changeFiles)).toMatchObject([
    [{ path, sizeBytes: changeFile.sizeBytes, partition: { values: [7n] } }],
    undefined,
  ]);
  const changes = "pa.table(DeltaTable(location).load_cdf(starting_version=0).read_all())";
  const columns = '["_commit_version", "id", "day", "_change_type"]';
  expect(await table.deltaRs(`result = sorted(rows(${changes}.select(${columns})))`)).toEqual([
    [1, 1, 7, "insert"],
    [1, 2, 7, "insert"],
    [2, 1, 7, "delete"],
    [3, 2, 7, "delete"],
  ]);
});
