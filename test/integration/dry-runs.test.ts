import { readdir } from "node:fs/promises";
import { afterAll, describe, expect, test } from "vitest";
import { DELTA_VECTORS, ICEBERG_VECTORS, Lake, refusal } from "../support/lake.ts";
import { NOTHING_OLD, optimize, restore, vacuum } from "../support/lifecycle.ts";
import { Holder } from "./writer-support.ts";

const lake = await Lake.start();
afterAll(() => lake.stop());

const FILES = [
  [
    [1, "a"],
    [2, "b"],
  ],
  [[3, "c"]],
  [[4, "d"]],
];
const dryRun = true;
const contentsOf = async ({ location }) => (await readdir(location, { recursive: true })).sort();

describe.each([DELTA_VECTORS, ICEBERG_VECTORS])("$name", (variant) => {
  test("a dry run of optimize and of restore writes nothing, and counts as the real one does", async () => {
    const table = await lake.table(variant, FILES);
    await table.delete("id = 1");
    const before = await contentsOf(table);
    const packing = await optimize(table, { dryRun });
    const back = await restore(table, { version: 1n, dryRun });
    expect(await contentsOf(table)).toEqual(before);
    expect(packing).toMatchObject({ version: 4n, filesRemoved: 3n, filesAdded: 1n, binsDone: 0 });
    expect(back).toMatchObject({ version: 4n, restoredVersion: 1n, rowsBefore: 3n, rowsAfter: 2n });

    const { filesRestored, filesRemoved } = back;
    expect(await restore(table, { version: 1n })).toMatchObject({ filesRestored, filesRemoved });
    expect(await table.rows()).toEqual(FILES[0]);
    await restore(table, { version: 4n });
    const { bytesRemoved, filesAdded } = packing;
    expect(await optimize(table)).toMatchObject({ bytesRemoved, filesAdded });

    await vacuum(table, NOTHING_OLD);
    const refused = await refusal(restore(table, { version: 1n, dryRun }));
    expect(refused.reason).toBe((await refusal(restore(table, { version: 1n }))).reason);
  });

  test("a dry run of restore names the writers that it would fence, and fences none", async () => {
    const table = await lake.table(variant, [FILES[0]]);
    const job = await Holder.open(table);
    await job.write(1, [[5, "e"]]);
    const request = { version: 1n, dryRun };
    expect((await refusal(restore(table, request))).reason).toBe("INVALID_TRANSITION");
    expect((await restore(table, { ...request, force: true })).writersFenced).toEqual(["job"]);
    await job.prepareRows(2, [[6, "f"]]);
    expect((await refusal(restore(table, { ...request, force: true }))).reason).toBe("WRITER_PREPARED");
    await job.commit(2);
  });
});
