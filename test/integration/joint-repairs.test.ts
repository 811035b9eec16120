import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Faults, fails, losesReply, PUBLISH, task } from "../support/faults.ts";
import { readAsJob } from "../support/job.ts";
import { DELTA_COPY, fragment, ICEBERG_COPY, Lake, refusal, type Variant } from "../support/lake.ts";

const faults = new Faults();
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
});
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const calls = (kind: string) => faults.calls.filter((call) => call === `run ${kind}`).length;

/** A table of the ids 0 to 5, whose one file is being repaired by a transaction that has stalled. */
async function stalledRepair(variant: Variant) {
  const table = await lake.table(variant, [[0, 1, 2, 3, 4, 5].map((id) => [id, "old"])]);
  const [file] = await readAsJob(table, 1n);
  await table.delete("id = 0");
  const rewrite = faults.pause(task("rewrite"));
  const stalled = table.delete("id = 1", { readVersion: 1n });
  await rewrite.reached;

  const positionOf = (id: number) => file.rows.find(({ row }) => row[0] === id).position;
  /** Gives the reply to come, once the transaction waits for its turn. */
  async function queue(read: string, fragments, options = {}) {
    const waiting = await lake.metric("lakegate_repair_queue_depth");
    const request = { table: table.name, readVersion: 1n, readSet: { predicates: [read] }, fragments };
    const reply = lake.client.commits.commit({ ...request, requestId: read }, options);
    reply.catch(() => {});
    await expect
      .poll(() => lake.metric("lakegate_repair_queue_depth"), { timeout: 30_000 })
      .toBe(waiting + 1);
    return { reply };
  }
  return {
    table,
    file,
    queue,
    deletes: (id: number) => fragment.deleteRows(file.path, [positionOf(id)]),
    async resume() {
      faults.calls.length = 0;
      rewrite.resume();
      await stalled;
    },
  };
}

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  test("transactions that wait for one file share a rewrite and a version", async () => {
    const { table, file, queue, deletes, resume } = await stalledRepair(variant);
    const added = await table.writeFile([[2, "new"]]);
    const whole = await table.writeFile(file.rows.map(({ row }) => (row[0] === 4 ? [4, "new"] : row)));
    const queued = [
      await queue("id = 2", [deletes(2), fragment.add(added)]),
      await queue("id = 3", [deletes(3)]),
      await queue("id = 4", [fragment.rewrite(file.path, [whole])]),
    ];
    await resume();

    expect(await Promise.all(queued.map(({ reply }) => reply))).toMatchObject(
      [[added], [], [whole]].map((unusedFiles) => ({ version: 4n, rebased: true, unusedFiles })),
    );
    expect(calls("rewrite")).toBe(1);
    expect(await table.rows()).toEqual([
      [2, "new"],
      [4, "new"],
      [5, "old"],
    ]);
  });

  test("one that read or changes a row of another is refused, and the rest commit", async () => {
    const { table, queue, deletes, resume } = await stalledRepair(variant);
    const added = await table.writeFile([[9, "new"]]);
    const [first, sameRow, readsGone, readsNew, readsStalled, last] = [
      await queue("id = 2", [deletes(2), fragment.add(added)]),
      await queue("false", [deletes(2)]),
      await queue("id IN (2, 3)", [deletes(3)]),
      await queue("id > 8", [deletes(3)]),
      await queue("id IN (1, 4)", [deletes(4)]),
      await queue("id = 5", [deletes(5)]),
    ].map(({ reply }) => reply);
    await resume();

    expect([(await first).version, (await last).version]).toEqual([4n, 4n]);
    const errors = await Promise.all([sameRow, readsGone, readsNew, readsStalled].map(refusal));
    expect(errors.map(({ reason }) => reason)).toEqual([
      "CONCURRENT_DELETE_DELETE",
      "CONCURRENT_DELETE_READ",
      "CONCURRENT_APPEND",
      "CONCURRENT_DELETE_READ",
    ]);
    expect(errors[2].metadata.row).toContain("9");
    expect(await table.rows()).toEqual([
      [3, "old"],
      [4, "old"],
      [9, "new"],
    ]);
  });

  test("two that bring the same file do not add it twice", async () => {
    const { table, queue, deletes, resume } = await stalledRepair(variant);
    const add = fragment.add(await table.writeFile([[9, "new"]]));
    const [first, second] = [
      await queue("id = 2", [deletes(2), add]),
      await queue("id = 3", [deletes(3), add]),
    ];
    await resume();
    await first.reply;
    expect((await refusal(second.reply)).reason).toBe("ALREADY_EXISTS");
    expect((await table.rows()).map(([id]) => id)).toEqual([3, 4, 5, 9]);
  });

  test("one that brings a file of the table does not add its rows again", async () => {
    const { table, queue, deletes, resume } = await stalledRepair(variant);
    const add = fragment.add(await table.writeFile([[9, "new"]]));
    const [first, second] = [await queue("id = 2", [deletes(2), add]), await queue("id = 3", [deletes(3)])];
    await lake.client.commits.commit({ table: table.name, fragments: [add] });
    await resume();
    expect((await refusal(first.reply)).reason).toBe("ALREADY_EXISTS");
    await second.reply;
    expect((await table.rows()).map(([id]) => id)).toEqual([2, 4, 5, 9]);
  });

  test("if the shared work fails, each is repaired alone", async () => {
    const { table, queue, deletes, resume } = await stalledRepair(variant);
    const queued = [await queue("id = 2", [deletes(2)]), await queue("id = 3", [deletes(3)])];
    faults.on(task("locate"), fails);
    await resume();
    const versions = await Promise.all(queued.map(async ({ reply }) => (await reply).version));
    expect(versions.sort()).toEqual([4n, 5n]);
    expect((await table.rows()).map(([id]) => id)).toEqual([4, 5]);
  });

  test("if the outcome is unknown, all hear so, and none is tried again", async () => {
    const { table, queue, deletes, resume } = await stalledRepair(variant);
    const queued = [await queue("id = 2", [deletes(2)]), await queue("id = 3", [deletes(3)])];
    const locate = faults.pause(task("locate"));
    await resume();
    await locate.reached;
    faults.on(PUBLISH, losesReply, Infinity);
    locate.resume();
    for (const { reply } of queued) expect((await refusal(reply)).reason).toBe("OUTCOME_UNKNOWN");
    faults.clear();
    expect([await table.version(), (await table.rows()).map(([id]) => id)]).toEqual([4n, [4, 5]]);
  });

  test("the others commit although the one whose turn it was hangs up", async () => {
    const { table, queue, deletes, resume } = await stalledRepair(variant);
    const leaving = new AbortController();
    const leader = await queue("id = 2", [deletes(2)], { signal: leaving.signal });
    const other = await queue("id = 3", [deletes(3)]);
    const locate = faults.pause(task("locate"));
    await resume();
    await locate.reached;
    leaving.abort();
    expect((await refusal(leader.reply)).code).toBe("CANCELLED");
    locate.resume();
    expect((await other.reply).version).toBe(4n);
    expect((await table.rows()).map(([id]) => id)).toEqual([4, 5]);
  });
});
