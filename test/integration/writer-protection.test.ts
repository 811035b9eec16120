import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Faults, PUBLISH } from "../support/faults.ts";
import { DELTA_COPY, fragment, ICEBERG_COPY, Lake, refusal, type TestTable } from "../support/lake.ts";
import { filesIn, Holder } from "./writer-support.ts";

const faults = new Faults();
let lake: Lake;
let other: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
  other = await Lake.start({ warehouse: lake.warehouse });
});
afterEach(() => faults.clear());
afterAll(async () => {
  await other.stop();
  await lake.stop();
});

const RECORD = (method: string, location: string) =>
  method === "create" && location.includes("/_lakegate/writers/");
const vacuum = ({ name }: TestTable) =>
  other.client.maintenance.vacuum({ table: name, retention: { seconds: 0n }, force: true });
const restore = ({ name }: TestTable, version: bigint, force = false) =>
  lake.client.maintenance.restore({ table: name, version, force });

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  test("vacuum spares what epochs and their parts hold", async () => {
    const table = await lake.table(variant, [[[1, "a"]]]);
    const job = await Holder.open(table, ["id"]);
    const [part, stray] = [await table.writeFile([[2, "part"]]), await table.writeFile([[3, "stray"]])];
    await job.prepareChanges(1, [["u", 1, "x"]]);
    await job.calls.contribute({ ...job.at(2), part: "task", fragments: [fragment.add(part)] });
    await vacuum(table);
    expect(await table.filesOnDisk()).not.toContain(stray);
    await job.prepare(2, { parts: ["task"] });
    await vacuum(table);
    await job.commit(1);
    await job.commit(2);
    expect(await table.rows()).toEqual([
      [1, "x"],
      [2, "part"],
    ]);
  });

  test("a vacuum that comes before the record is durable refuses the caller's files, and has Lakegate write its own again", async () => {
    const table = await lake.table(variant);
    const job = await Holder.open(table);
    const overtaken = async <Result>(call: () => Promise<Result>): Promise<Result> => {
      const stalled = faults.pause(RECORD);
      const calling = call();
      await stalled.reached;
      await vacuum(table);
      stalled.resume();
      return calling;
    };
    const fragments = [fragment.add(await table.writeFile([[1, "vacuumed"]]))];
    expect((await overtaken(() => refusal(job.prepare(1, { fragments })))).reason).toBe("FILE_VACUUMED");
    expect((await job.status()).preparedEpochs).toEqual([]);
    await overtaken(() => job.prepareRows(1, [[2, "written twice"]]));
    await job.commit(1);
    expect(await table.rows()).toEqual([[2, "written twice"]]);
  });

  test("restore and drop wait for a prepared epoch, and restore crosses a committed one only by fencing", async () => {
    const table = await lake.table(variant, [[[1, "a"]]]);
    const job = await Holder.open(table);
    await job.prepareRows(1, [[2, "b"]]);
    expect((await refusal(restore(table, 0n, true))).reason).toBe("WRITER_PREPARED");
    expect((await refusal(lake.client.tables.dropTable({ table: table.name }))).reason).toBe(
      "WRITER_PREPARED",
    );
    await job.commit(1);
    await table.append([[3, "c"]]);
    await restore(table, 2n);
    expect((await refusal(restore(table, 1n))).message).toMatch(/would undo epoch 1 of the writer job/);
    await restore(table, 1n, true);
    expect((await refusal(job.prepare(2))).reason).toBe("WRITER_FENCED");
    const next = await Holder.open(table);
    expect(await next.commit(1)).toMatchObject({ replayed: true });
    await next.write(2, [[4, "d"]]);
    expect(await table.rows()).toEqual([
      [1, "a"],
      [4, "d"],
    ]);
  });
});

test("a Prepare on another coordinator during a restore is answered after it", async () => {
  const table = await lake.table(DELTA_COPY, [[[1, "a"]], [[2, "b"]]]);
  const job = await Holder.open(table.through(other));
  const stalled = faults.pause(PUBLISH);
  const restoring = restore(table, 1n);
  await stalled.reached;
  const answered = job.prepareRows(1, [[3, "c"]]).then(() => filesIn(table, "_lakegate/writer-holds"));
  await expect.poll(async () => (await job.status()).preparedEpochs, { timeout: 60_000 }).toEqual([1n]);
  await job.table.rows();
  stalled.resume();
  await restoring;
  expect(await answered).toEqual([]);
  await job.commit(1);
  expect(await table.rows()).toEqual([
    [1, "a"],
    [3, "c"],
  ]);
});

test("a Prepare whose table is dropped before its record is durable is refused", async () => {
  const table = await lake.table(DELTA_COPY);
  const job = await Holder.open(table);
  const stalled = faults.pause(RECORD);
  const preparing = refusal(job.prepareRows(1, [[1, "a"]]));
  await stalled.reached;
  await other.client.tables.dropTable({ table: table.name });
  stalled.resume();
  expect((await preparing).reason).toBe("TABLE_NOT_FOUND");
  expect(await table.filesOnDisk()).toEqual([]);
});
