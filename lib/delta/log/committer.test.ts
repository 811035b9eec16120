import { readdir, rm } from "node:fs/promises";
import { expect, test, vi } from "vitest";
import { changeOf, DeltaTable } from "../../../test/support/delta.ts";

async function setUp() {
  const table = await DeltaTable.create("id bigint", { "delta.checkpointInterval": "2" });
  const added = [await table.file("ours.parquet", [[1]])];
  const base = await table.log.latest();
  const pending = await table.log.prepare(base, changeOf({ added }));
  const create = table.storage.create.bind(table.storage);
  const nextWrite = (fault: typeof create) => vi.spyOn(table.storage, "create").mockImplementationOnce(fault);
  return { table, base, pending, create, nextWrite };
}

async function overtakeAndClean(table: DeltaTable) {
  await table.append("2.parquet", [[2]]);
  await table.log.maintain((await table.append("3.parquet", [[3]])).snapshot);
  await table.clean(2);
}

test("a commit is lost to one of delta-rs", async () => {
  const { table, pending } = await setUp();
  await table.deltaRs(`write_deltalake(location, table("id bigint", [[2]]), mode="append")`);
  expect(await pending.publish()).toEqual({ kind: "lost" });
  expect(await table.rows()).toEqual([[2]]);
});

test("a write of version 0 that the storage client silently resends makes the table", async () => {
  const table = new DeltaTable();
  const create = table.storage.create.bind(table.storage);
  vi.spyOn(table.storage, "create").mockImplementationOnce((...write) =>
    create(...write).then(() => create(...write)),
  );
  expect(await table.create("id bigint")).toEqual({ location: table.location });
});

test("an owner that stalls inside its write, past a cleanup, never hears success", async () => {
  const { table, base, pending, create, nextWrite } = await setUp();
  nextWrite(async (...write) => {
    await overtakeAndClean(table);
    return create(...write);
  });
  const outcome = await pending.publish();
  expect(outcome).toMatchObject({
    kind: "unknown",
    cause: { reason: "OUTCOME_UNKNOWN" },
    isFinal: true,
  });
  expect(await pending.publish()).toEqual(outcome);
  expect(await table.rows()).toEqual([[2], [3]]);
  const { snapshot, steps } = await table.log.advance(base);
  expect(steps).toBeUndefined();
  const versions = [];
  for await (const { version } of table.log.history(snapshot)) versions.push(version);
  expect(versions).toEqual([2n]);
});

test("an owner that stalled before its write loses, and writes nothing", async () => {
  const { table, pending } = await setUp();
  await overtakeAndClean(table);
  table.nowMs += 60_000;
  expect((await pending.publish()).kind).toBe("lost");
  expect(await table.storage.stat(table.logPath(1))).toBeUndefined();
});

test("a commit to a table that was replaced meanwhile stays out of the new one", async () => {
  const { table, pending } = await setUp();
  await rm(table.location, { recursive: true });
  await table.create("id bigint");
  table.nowMs += 60_000;
  expect((await pending.publish()).kind).toBe("lost");
  expect(await readdir(table.logPath(""))).toHaveLength(1);
});

test("a commit is one write and one read, and an idle advance two reads", async () => {
  const { table, pending } = await setUp();
  const spies = (["create", "read", "list", "stat"] as const).map((name) => vi.spyOn(table.storage, name));
  const { step } = await pending.publish();
  await table.log.maintain(step.snapshot);
  expect(spies.map((spy) => spy.mock.calls.length)).toEqual([1, 1, 0, 0]);
  await table.log.advance(step.snapshot);
  expect(spies.map((spy) => spy.mock.calls.length)).toEqual([1, 3, 0, 0]);
});
