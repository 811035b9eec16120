import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Faults, task } from "../support/faults.ts";
import { DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, ICEBERG_VECTORS, Lake } from "../support/lake.ts";
import { alter, optimize, range } from "../support/lifecycle.ts";
import { restUri, withPyIceberg } from "../support/rest-catalog.ts";
import { Holder } from "./writer-support.ts";

const faults = new Faults();
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
});
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const COUNTERS = { schema: "id int, n int" };
const PARTITIONED = { ...COUNTERS, partitionBy: ["id"] };
const zeros = (...ids) => ids.map((id) => [id, 0]);
const ADD = { n: "n + 1" };
/** Reserved for longer than any test may take. */
const adding = (where) => ({
  statement: { case: "update", value: { where, set: ADD } },
  reserveFor: { seconds: 600n },
});
const queued = (queue, count) =>
  expect.poll(() => lake.metric(`lakegate_${queue}_queue_depth`), { timeout: 60_000 }).toBe(count);
const calls = (kind) => faults.calls.filter((call) => call === `run ${kind}`).length;

describe.each([DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, ICEBERG_VECTORS])("$name", (variant) => {
  test.each([
    ["partition", PARTITIONED],
    ["row of its file", COUNTERS],
  ])("while an update waits for an epoch, that of another %s commits", async (_, options) => {
    const table = await lake.table(variant, [zeros(1, 2)], options);
    const job = await Holder.open(table);
    await job.prepare(1, adding("id = 1"));
    const waiting = table.update("id = 1", { n: "n * 10 + 1" });
    await queued("commit", 1);
    expect((await table.update("id = 2", ADD)).version).toBe(2n);
    expect((await job.commit(1)).version).toBe(3n);
    await waiting;
    expect(await table.rows()).toEqual([
      [1, 11],
      [2, 1],
    ]);
  });

  test("epochs on other rows of one file are prepared side by side, and outlast a compaction and a restart", async () => {
    const table = await lake.table(variant, [zeros(1, 2, 3), zeros(4)], COUNTERS);
    const [one, two] = [await Holder.open(table, [], "one"), await Holder.open(table, [], "two")];
    await one.prepare(1, adding("id = 1"));
    await two.prepare(1, adding("id = 2"));
    await optimize(table);
    await lake.restart();
    await table.update("id = 3", ADD);
    const waiting = table.delete("id = 2 AND n = 0");
    await queued("commit", 1);
    await two.commit(1);
    await one.commit(1);
    expect((await waiting).rowsDeleted).toBe(0n);
    expect(await table.rows()).toEqual([
      [1, 1],
      [2, 1],
      [3, 1],
      [4, 0],
    ]);
  });

  test("an update of an untouched partition does not wait for a long delete", async () => {
    const table = await lake.table(
      variant,
      [
        [
          [1, 0],
          [1, 5],
          [2, 0],
        ],
      ],
      PARTITIONED,
    );
    const evaluation = faults.pause(task("evaluate"));
    const long = table.delete("id = 1 AND n = 5");
    await evaluation.reached;
    expect((await table.update("id = 2", ADD)).version).toBe(2n);
    evaluation.resume();
    expect((await long).version).toBe(3n);
    expect(calls("evaluate")).toBe(2);
    expect(await table.rows()).toEqual([
      [1, 0],
      [2, 1],
    ]);
  });

  test("a property that means nothing to a write neither restarts an update nor refuses a transaction", async () => {
    const table = await lake.table(variant, [zeros(1, 2)], COUNTERS);
    const evaluation = faults.pause(task("evaluate"));
    const update = table.update("id = 1", ADD);
    await evaluation.reached;
    await alter(table, [
      { setProperty: { key: "etl.watermark", value: "1" } },
      { setComment: { column: "n", comment: "a count" } },
    ]);
    evaluation.resume();
    await update;
    expect(calls("evaluate")).toBe(1);
    await table.update("id = 2", ADD, { readVersion: 1n });
    expect(await table.rows()).toEqual([
      [1, 1],
      [2, 1],
    ]);
  });

  test("statements with a read version share a batch, and only those that read a changed row are refused", async () => {
    const table = await lake.table(variant, [zeros(1, 2, 3, 4)], COUNTERS);
    const evaluation = faults.pause(task("evaluate"));
    const first = table.update("id = 1", ADD);
    await evaluation.reached;
    const replies = [];
    for (const [index, id] of [2, 1, 3, 2].entries()) {
      replies.push(table.update(`id = ${id}`, ADD, { readVersion: 1n }).catch((error) => error));
      await queued("statement", index + 1);
    }
    evaluation.resume();
    await first;
    expect((await Promise.all(replies)).map(({ version, reason }) => reason ?? version)).toEqual([
      3n,
      "CONCURRENT_DELETE_DELETE",
      3n,
      "CONCURRENT_DELETE_DELETE",
    ]);
    expect(await table.rows()).toEqual([
      [1, 1],
      [2, 1],
      [3, 1],
      [4, 0],
    ]);
  });

  test("eight two-phase writers and eight statement writers add to one row, and no prepared epoch is refused", async () => {
    const table = await lake.table(variant, [zeros(1)], COUNTERS);
    const holders = await Promise.all(range(8).map((index) => Holder.open(table, [], `job-${index}`)));
    const twice = (add) => add(1).then(() => add(2));
    await Promise.all([
      ...holders.map((job) =>
        twice((epoch) => job.prepare(epoch, adding("id = 1")).then(() => job.commit(epoch))),
      ),
      ...range(8).map(() => twice(() => table.update("id = 1", ADD))),
    ]);
    expect(await table.rows()).toEqual([[1, 32]]);
  });
});

test.each([DELTA_COPY, ICEBERG_COPY])(
  "on $name, an update that another coordinator overtakes every time asks it to wait",
  async (variant) => {
    const other = await Lake.start({ warehouse: lake.warehouse });
    const table = await lake.table(variant, [zeros(1)], COUNTERS);
    const hasAsked = async () =>
      (await lake.client.tables.listHistory({ table: table.name })).commits.some(
        ({ transactions }) => transactions[0]?.operation === "reserve",
      );
    const updates = [];
    const overtake = async (real) => {
      const mustWait = await hasAsked();
      updates.push(table.through(other).update("id = 1", ADD));
      if (mustWait)
        await expect.poll(() => other.metric("lakegate_commit_queue_depth"), { timeout: 60_000 }).toBe(1);
      else await updates.at(-1);
      return real();
    };
    faults.on(task("rewrite"), overtake, Infinity);
    await table.update("id = 1", { n: "n + 100" });
    await Promise.all(updates);
    await other.stop();
    expect(await table.rows()).toEqual([[1, 100 + updates.length]]);
    expect(await hasAsked()).toBe(true);
  },
);

test("a REST commit waits for an epoch whose rows it would change, and no other does", async () => {
  const table = await lake.table(ICEBERG_COPY, [zeros(1, 2, 3)], {
    ...COUNTERS,
    properties: { "commit.retry.num-retries": "0" },
  });
  const remove = (id) =>
    withPyIceberg(restUri(lake), `catalog.load_table(args["name"]).delete(args["where"])`, {
      name: table.name,
      where: `id = ${id}`,
    });
  const job = await Holder.open(table);
  await job.prepare(1, adding("id = 1"));
  await remove(2);
  const waiting = remove(1).catch((error) => error);
  await queued("commit", 1);
  await job.commit(1);
  expect(String(await waiting)).toMatch(/CommitFailedException/);
  expect(await table.rows()).toEqual([
    [1, 1],
    [3, 0],
  ]);
});
