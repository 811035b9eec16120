import { rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Isolation } from "../../lib/gen/lakegate/v1/common_pb.ts";
import { Faults, PUBLISH, task } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  fragment,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  Lake,
  refusal,
} from "../support/lake.ts";
import { Holder, keyedRows } from "./writer-support.ts";

const faults = new Faults();
let lake: Lake;
/** Once it has loaded a table, it learns of no new reservation, as another engine would not. */
let outsider: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
  outsider = await Lake.start({ warehouse: lake.warehouse });
});
afterEach(() => faults.clear());
afterAll(async () => {
  await outsider.stop();
  await lake.stop();
});

const newTable: Lake["table"] = async (...options) => {
  const table = await lake.table(...options);
  await table.through(outsider).delete("false");
  await outsider.client.writers.listWriters({ table: table.name });
  return table;
};

const ROWS = [
  [1, "a"],
  [2, "b"],
  [3, "c"],
];
const LONG = { seconds: 600n };
const statement = (kind: string, value: object, reserveFor = LONG) => ({
  statement: { case: kind, value },
  reserveFor,
});
const update = (id: number, v: string, reserveFor = LONG) =>
  statement("update", { where: `id = ${id}`, set: { v } }, reserveFor);

describe.each([DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, ICEBERG_POSITIONS])("$name", (variant) => {
  test("a statement's fragments are made at Prepare, removed at abort and published at commit", async () => {
    const table = await newTable(variant, [ROWS]);
    const job = await Holder.open(table);
    await job.prepare(1, update(1, "'x'"));
    expect(await table.filesOnDisk()).toHaveLength(2);
    await job.abort(1);
    expect(await table.filesOnDisk()).toHaveLength(1);

    await job.prepare(1, update(1, "'y'"));
    const written = await table.filesOnDisk();
    expect(await table.rows()).toEqual(ROWS);
    faults.clear();
    await job.commit(1);
    expect(faults.calls.filter((call) => /^run (rewrite|evaluate)/.test(call))).toEqual([]);
    expect(written).toEqual(expect.arrayContaining((await table.files()).map(({ path }) => path)));
    expect(await table.rows()).toEqual([
      [1, "y"],
      [2, "b"],
      [3, "c"],
    ]);
  });

  test("an epoch is repaired when an outsider changes other rows of its file, and refused for its own", async () => {
    const table = await newTable(variant, [ROWS]);
    const job = await Holder.open(table);
    await job.prepare(
      1,
      statement("merge", {
        rows: await table.input([
          [1, "x"],
          [4, "d"],
        ]),
        on: ["id"],
      }),
    );
    await table.through(outsider).delete("id = 3");
    await job.commit(1);

    await job.prepare(2, statement("merge", { rows: await table.input([[5, "epoch"]]), on: ["id"] }));
    const { version } = await table.through(outsider).append([[5, "outsider"]]);
    expect((await refusal(job.commit(2))).reason).toBe("CONCURRENT_APPEND");
    expect([await table.version(), (await job.status()).preparedEpochs]).toEqual([version, [2n]]);
    await job.abort(2);
    expect(await table.rows()).toEqual([
      [1, "x"],
      [2, "b"],
      [4, "d"],
      [5, "outsider"],
    ]);
  });
});

test("a reservation outlives the server, and holds back the commits that would disturb its epoch", async () => {
  const table = await newTable(ICEBERG_POSITIONS, [ROWS]);
  const [job, stream] = [await Holder.open(table), await Holder.open(table, ["id"], "stream")];
  await job.prepare(1, statement("update", { where: "id <= 2", set: { v: "v || ' epoch'" } }));
  await stream.prepareChanges(1, [["d", 2]]);
  await lake.restart();
  const late = [table.update("id = 1", { v: "v || ' late'" }), stream.commit(1)];
  await expect.poll(() => lake.metric("lakegate_commit_queue_depth"), { timeout: 60_000 }).toBe(2);
  await table.append([[9, "elsewhere"]]);
  expect(await job.commit(1)).toMatchObject({ version: 3n });
  await Promise.all(late);
  expect(await keyedRows(table)).toEqual([
    [1, "a epoch late"],
    [3, "c"],
    [9, "elsewhere"],
  ]);
});

test("an epoch that reads what an earlier reserved epoch adds is prepared after it", async () => {
  const table = await newTable(DELTA_COPY);
  const [one, two] = [await Holder.open(table, [], "one"), await Holder.open(table, [], "two")];
  await one.prepare(1, statement("merge", { rows: await table.input([[1, "one"]]), on: ["id"] }));
  const written = faults.pause(task("rewrite"));
  const preparing = two.prepare(1, statement("merge", { rows: await table.input([[1, "two"]]), on: ["id"] }));
  await written.reached;
  written.resume();
  await expect.poll(async () => (await table.filesOnDisk()).length, { timeout: 60_000 }).toBe(2);
  await one.commit(1);
  await preparing;
  await two.commit(1);
  expect(await table.rows()).toEqual([[1, "two"]]);
});

test("an epoch's statement keeps the isolation that it asks for", async () => {
  const table = await newTable(DELTA_COPY, [ROWS]);
  const job = await Holder.open(table);
  await job.prepare(
    1,
    statement("update", { where: "id >= 3", set: { v: "'x'" }, isolation: Isolation.SNAPSHOT }),
  );
  await table.append([[4, "d"]]);
  await job.commit(1);
  expect((await table.rows()).slice(2)).toEqual([
    [3, "x"],
    [4, "d"],
  ]);
});

test("epochs of two writers keep their order across a restart", async () => {
  const table = await newTable(DELTA_COPY, [ROWS]);
  const [early, late] = [await Holder.open(table, [], "z"), await Holder.open(table, [], "a")];
  await early.prepare(1, statement("update", { where: "id = 1 OR v = 'y'", set: { v: "'x'" } }));
  await late.prepare(1, update(2, "'y'"));
  await lake.restart();
  const waiting = late.commit(1);
  await expect.poll(() => lake.metric("lakegate_commit_queue_depth"), { timeout: 60_000 }).toBe(1);
  await early.commit(1);
  await waiting;
  expect(await table.rows()).toEqual([
    [1, "x"],
    [2, "y"],
    [3, "c"],
  ]);
});

test("an epoch that commits while the table's writers are still being read does not wait for itself", async () => {
  const table = await newTable(DELTA_COPY, [ROWS]);
  const job = await Holder.open(table);
  await job.prepare(1, update(1, "'x'"));
  await lake.restart();
  const loading = faults.pause((method, location) => method === "list" && location.endsWith("/writers"));
  const committing = job.commit(1);
  await loading.reached;
  // Time for it to get as far as it can without that list.
  await setTimeout(500);
  loading.resume();
  await committing;
  expect(await table.rows()).toContainEqual([1, "x"]);
});

test("once its reservation has lapsed, an epoch holds nobody back and can meet a conflict", async () => {
  const table = await newTable(DELTA_COPY, [ROWS]);
  const job = await Holder.open(table);
  await job.prepare(1, update(1, "'x'", { nanos: 200_000_000 }));
  await table.delete("id = 1");
  expect((await refusal(job.commit(1))).reason).toBe("CONCURRENT_DELETE_DELETE");
  const { conflicts } = await lake.client.commits.listConflicts({ table: table.name });
  expect(conflicts).toMatchObject([{ writer: "job" }]);
});

test("a conflict that comes after the decision withdraws it", async () => {
  const table = await newTable(ICEBERG_COPY, [ROWS]);
  const job = await Holder.open(table);
  await job.prepare(1, update(1, "'x'"));
  const stalled = faults.pause(PUBLISH);
  const committing = refusal(job.commit(1));
  await stalled.reached;
  await table.through(outsider).delete("id = 1");
  stalled.resume();
  expect((await committing).reason).toBe("CONCURRENT_DELETE_DELETE");
  await job.abort(1);
  await job.write(1, [[4, "d"]]);
  expect(await table.rows()).toEqual([
    [2, "b"],
    [3, "c"],
    [4, "d"],
  ]);
});

test("fragments with a read version are validated at Prepare, and keep their key set", async () => {
  const table = await newTable(DELTA_COPY, [ROWS]);
  const job = await Holder.open(table);
  const [{ path }] = await table.files();
  const staged = await table.writeFile([[7]], "keys.parquet", "id bigint");
  const readSet = { keySets: [{ columns: ["id"], rows: { source: { case: "stagedPath", value: staged } } }] };
  const request = { readVersion: 1n, readSet, fragments: [fragment.deleteRows(path, [0])] };
  await job.prepare(1, request);
  await rm(join(table.location, staged));
  await table.through(outsider).append([[7, "read as absent"]]);
  expect((await refusal(job.commit(1))).reason).toBe("CONCURRENT_APPEND");
  await job.abort(1);
  expect((await refusal(job.prepare(1, { ...request, readSet: { predicates: ["id = 7"] } }))).reason).toBe(
    "CONCURRENT_APPEND",
  );
  await job.prepare(1, { ...request, readSet: { predicates: ["id = 1"] } });
  await job.commit(1);
  expect((await table.rows()).map(([id]) => id)).toEqual([2, 3, 7]);
});

test("a dynamic overwrite reads just its partitions, and a statement that matches nothing still commits its state", async () => {
  const table = await newTable(ICEBERG_COPY, [ROWS], { partitionBy: ["v"] });
  const job = await Holder.open(table);
  await job.prepare(
    1,
    statement("overwrite", { rows: await table.input([[4, "a"]]), dynamicPartitions: true }),
  );
  await table.through(outsider).append([[5, "b"]]);
  await job.commit(1);
  await job.prepare(2, statement("delete", { where: "id = 99" }));
  await job.commit(2);
  await job.prepare(3, statement("append", { rows: await table.input([[6, "c"]]) }));
  await job.commit(3);
  expect((await table.rows()).map(([id]) => id)).toEqual([2, 3, 4, 5, 6]);
  expect((await job.status()).state).toBe("after 3");
});

test("a statement's own read set counts until the epoch commits", async () => {
  const table = await newTable(DELTA_COPY, [ROWS]);
  const job = await Holder.open(table);
  const append = {
    rows: await table.input([[4, "d"]]),
    readVersion: 1n,
    readSet: { predicates: ["id = 3"] },
  };
  await job.prepare(1, statement("append", append));
  await table.through(outsider).delete("id = 3");
  expect((await refusal(job.commit(1))).reason).toBe("CONCURRENT_DELETE_READ");
});

test("a reservation ends when another coordinator aborts its epoch", async () => {
  const table = await newTable(DELTA_COPY, [ROWS]);
  const job = await Holder.open(table);
  await job.prepare(1, update(1, "'x'"));
  await job.through(outsider).abort(1);
  expect(await table.delete("id = 1")).toMatchObject({ rowsDeleted: 1n });
});
