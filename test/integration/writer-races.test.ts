import { rm } from "node:fs/promises";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { KEPT_RECORDS } from "../../services/coordinator/operations/writers/chain.ts";
import { Faults, fails, losesReply, PUBLISH } from "../support/faults.ts";
import { DELTA_COPY, fragment, ICEBERG_COPY, Lake, refusal, type TestTable } from "../support/lake.ts";
import { python } from "../support/python.ts";
import { filesIn, Holder } from "./writer-support.ts";

// Two coordinators on one warehouse, with nothing between them but storage.

const [faults, secondFaults] = [new Faults(), new Faults()];
let first: Lake;
let second: Lake;
beforeAll(async () => {
  first = await Lake.start({}, faults.seams);
  second = await Lake.start({ warehouse: first.warehouse }, secondFaults.seams);
});
afterEach(() => faults.clear());
afterAll(async () => {
  await second.stop();
  await first.stop();
});

const RECORD = (method: string, location: string) =>
  method === "create" && location.includes("/_lakegate/writers/");
const CHAIN_LISTING = (method: string, folder: string) =>
  method === "list" && folder.includes("/_lakegate/writers/");
const reasonOf = async (call: Promise<unknown>) => (await refusal(call)).reason;

/** Removes a Delta table's log before a new checkpoint, or an Iceberg table's snapshots but the last. */
async function forgetHistory(table: TestTable): Promise<void> {
  if (table.variant.format === "iceberg") {
    await table.lake.client.maintenance.vacuum({
      table: table.name,
      retention: { seconds: 0n },
      force: true,
    });
    return;
  }
  await python.run("from deltalake import DeltaTable\nDeltaTable(args).create_checkpoint()", table.location);
  const newest = Number(await table.version());
  for (const path of await filesIn(table, "_delta_log")) {
    if (Number(/(\d{20})\.[^/]*$/.exec(path)?.[1]) < newest) await rm(path);
  }
}

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  test("an owner stalls before publishing epoch 7, and a new one cannot abort it", async () => {
    const table = await first.table(variant);
    const old = await Holder.open(table);
    for (let epoch = 1; epoch < 7; epoch++) await old.prepare(epoch).then(() => old.commit(epoch));
    await old.prepareRows(7, [[7, "once"]]);
    const stalled = faults.pause(PUBLISH);
    const committing = old.commit(7);
    await stalled.reached;

    const next = await Holder.open(table.through(second));
    expect((await refusal(next.abort(7))).message).toMatch(/epoch 7 of job has already committed/);
    await next.write(8, [[8, "next"]]);
    stalled.resume();
    expect(await committing).toMatchObject({ version: 7n });
    expect([await table.version(), await table.rows()]).toEqual([
      8n,
      [
        [7, "once"],
        [8, "next"],
      ],
    ]);
  });

  test("an owner stalls before deciding, a new one aborts, and the epoch never appears", async () => {
    const table = await first.table(variant);
    const old = await Holder.open(table);
    await old.prepareRows(1, [[1, "never"]]);
    const stalled = faults.pause(RECORD);
    const committing = reasonOf(old.commit(1));
    await stalled.reached;
    await (await Holder.open(table.through(second))).abort(1);
    stalled.resume();
    expect(await committing).toBe("WRITER_FENCED");
    expect([await table.version(), await table.filesOnDisk()]).toEqual([0n, []]);
  });

  test("a decision that lands in a pruned place is not called a success", async () => {
    const table = await first.table(variant);
    const old = await Holder.open(table);
    await old.prepare(1, { fragments: [fragment.add(await table.writeFile([[1, "never"]]))] });
    const stalled = faults.pause(RECORD);
    const committing = reasonOf(old.commit(1));
    await stalled.reached;
    await (await Holder.open(table.through(second))).abort(1);
    for (let count = 0; count < KEPT_RECORDS; count++) await Holder.open(table.through(second));
    expect(await filesIn(table, "_lakegate/writers")).toHaveLength(KEPT_RECORDS);
    stalled.resume();
    expect(await committing).toBe("OUTCOME_UNKNOWN");
    expect(await reasonOf(old.commit(1))).toBe("WRITER_FENCED");
    expect(await old.status()).toMatchObject({ committedEpoch: 0n, preparedEpochs: [] });
    expect(await table.version()).toBe(0n);
  });

  test("a stalled owner does not publish again after the writer is dropped", async () => {
    const table = await first.table(variant, [[[1, "a"]]]);
    const old = await Holder.open(table);
    await old.prepare(1, { fragments: [fragment.add(await table.writeFile([[2, "deleted later"]]))] });
    const stalled = faults.pause(PUBLISH);
    const committing = reasonOf(old.commit(1));
    await stalled.reached;
    await old.through(second).drop();
    await table.through(second).delete("id = 2");
    stalled.resume();
    expect(await committing).toBe("WRITER_FENCED");
    expect(await table.rows()).toEqual([[1, "a"]]);
  });

  test("nor after a drop that broke off, once the name has been used again", async () => {
    const table = await first.table(variant);
    const old = await Holder.open(table);
    await old.prepare(1, { fragments: [fragment.add(await table.writeFile([[1, "deleted later"]]))] });
    const stalled = faults.pause(PUBLISH);
    const committing = reasonOf(old.commit(1));
    await stalled.reached;
    await old.through(second).status();
    secondFaults.on(RECORD, (real) => real().finally(() => secondFaults.on(CHAIN_LISTING, fails)));
    expect(await reasonOf(old.through(second).drop())).toBe("STORAGE_UNAVAILABLE");
    await (await Holder.open(table.through(second))).write(1, [[2, "new"]]);
    await table.through(second).delete("id = 1");
    stalled.resume();
    expect(await committing).toBe("WRITER_FENCED");
    expect(await table.rows()).toEqual([[2, "new"]]);
  });

  test("a stalled owner does not publish an epoch that another has withdrawn and aborted", async () => {
    const table = await first.table(variant);
    const old = await Holder.open(table);
    await old.prepare(1, { fragments: [fragment.add(await table.writeFile([[1, "never"]]))] });
    const stalled = faults.pause(PUBLISH);
    const committing = reasonOf(old.commit(1));
    await stalled.reached;
    for (const path of await filesIn(table, "_lakegate/epochs")) await rm(path);
    const next = await Holder.open(table.through(second));
    expect((await next.status()).preparedEpochs).toEqual([1n]);
    await next.abort(1);
    stalled.resume();
    expect(await committing).toBe("WRITER_FENCED");
    expect(await table.rows()).toEqual([]);
  });

  test("the same calls through both coordinators at once take effect once", async () => {
    const table = await first.table(variant);
    const job = await Holder.open(table);
    const both = [job, job.through(second)];
    for (const epoch of [1, 2, 3]) {
      const prepared = await Promise.all(both.map((each) => each.prepareRows(epoch, [[epoch, "once"]])));
      const committed = await Promise.all(both.map((each) => each.commit(epoch)));
      for (const replies of [prepared, committed])
        expect(replies.map(({ replayed }) => replayed).sort()).toEqual([false, true]);
      expect(committed.map(({ version }) => version)).toEqual([BigInt(epoch), BigInt(epoch)]);
    }
    expect([(await table.rows()).length, (await table.filesOnDisk()).length]).toEqual([3, 3]);
  });

  test("a batch whose reply was lost is already committed when it is replayed after history is gone", async () => {
    const table = await first.table(variant);
    const old = await Holder.open(table);
    await old.write(1, [[11, "a"]]);
    await old.prepareRows(2, [[12, "b"]]);
    // The version lands, and nothing after it does: the record still says only that the epoch is decided.
    faults.on(PUBLISH, (real) => {
      faults.on(RECORD, fails, Infinity);
      return losesReply(real);
    });
    expect((await refusal(old.commit(2))).code).toBe("UNAVAILABLE");
    faults.clear();
    await table.append([[13, "other"]]);
    await table.append([[14, "other"]]);
    await forgetHistory(table);
    await first.restart();
    expect(await reasonOf(table.scan({ version: 2n }))).toMatch(/SNAPSHOT_TOO_OLD|VERSION_NOT_FOUND/);

    const next = await Holder.open(table);
    expect(await next.prepareRows(2, [[12, "b"]])).toMatchObject({ replayed: true, committed: true });
    expect(await next.commit(2)).toMatchObject({ replayed: true });
    expect(await reasonOf(old.commit(2))).toBe("WRITER_FENCED");
    expect((await table.rows()).map(([id]) => id)).toEqual([11, 12, 13, 14]);
  });
});
