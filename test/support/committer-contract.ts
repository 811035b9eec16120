import { expect, test } from "vitest";
import { loseReply, loseRequest } from "./committers.ts";
import { changeOf } from "./delta.ts";

/**
 * The contract of every committer. `open` is as in committers.ts, and `lostReply` is what an unknown outcome then
 * says. Rows are read back by delta-rs or PyIceberg.
 */
export function testCommitter(open, lostReply: RegExp, { isThrottled = false } = {}): void {
  async function setUp() {
    const { table, reopen, ...faults } = await open();
    const prepare = async ({ log }, id, v) =>
      log.prepare(await log.latest(), changeOf({ added: [await table.file(`${v}.parquet`, [[id, v]])] }));
    const prepareRival = () => prepare(reopen(), 2, "b");
    const commitRival = async () => expect((await (await prepareRival()).publish()).kind).toBe("committed");
    return { table, ...faults, pending: await prepare(table, 1, "a"), prepareRival, commitRival };
  }

  test("of two commits on one base, the second is lost", async () => {
    const { table, pending, prepareRival } = await setUp();
    const rival = await prepareRival();
    expect((await pending.publish()).kind).toBe("committed");
    expect(await rival.publish()).toEqual({ kind: "lost" });
    expect(await table.rows()).toEqual([[1, "a"]]);
  });

  test("of two commits that are sent at once, exactly one lands", async () => {
    const { table, pending, prepareRival } = await setUp();
    const rival = await prepareRival();
    const kinds = (await Promise.all([pending.publish(), rival.publish()])).map(({ kind }) => kind);
    expect(kinds.toSorted()).toEqual(["committed", "lost"]);
    expect(await table.rows()).toEqual([kinds[0] === "committed" ? [1, "a"] : [2, "b"]]);
  });

  test.each([0, 1])("a lost reply is unknown, then committed, with %i commits after it", async (later) => {
    const { table, pending, failNextCommit, commitRival } = await setUp();
    failNextCommit(loseReply);
    expect(await pending.publish()).toMatchObject({
      kind: "unknown",
      cause: { message: expect.stringMatching(lostReply) },
    });
    if (later) await commitRival();
    const { kind, step } = await pending.publish();
    expect([kind, step.commit.version, step.snapshot.version, step.snapshot.files.size]).toEqual([
      "committed",
      1n,
      1n,
      1,
    ]);
    expect((await table.log.advance(step.snapshot)).steps).toHaveLength(later);
    expect(await table.rows()).toHaveLength(1 + later);
  });

  test("a lost request is sent again", async () => {
    const { table, pending, failNextCommit } = await setUp();
    failNextCommit(loseRequest);
    expect((await pending.publish()).kind).toBe("unknown");
    expect((await pending.publish()).kind).toBe("committed");
    expect(await table.rows()).toEqual([[1, "a"]]);
  });

  test("a delayed request is lost once another has its place, and cannot land afterwards", async () => {
    const { table, pending, failNextCommit, commitRival } = await setUp();
    const delayed = [];
    failNextCommit((send) => loseRequest(delayed.push(send)));
    expect((await pending.publish()).kind).toBe("unknown");
    await commitRival();
    expect(await pending.publish()).toEqual({ kind: "lost" });
    await delayed[0]();
    expect(await table.rows()).toEqual([[2, "b"]]);
  });

  test("a write that is silently resent and refused is one success", async () => {
    const { table, pending, failNextCommit } = await setUp();
    failNextCommit((send) => send().then(send));
    expect((await pending.publish()).kind).toBe("committed");
    expect((await table.log.latest()).version).toBe(1n);
    expect(await table.rows()).toEqual([[1, "a"]]);
  });

  test("a commit that has landed is not sent again", async () => {
    const { pending, failNextCommit } = await setUp();
    await pending.publish();
    failNextCommit(loseRequest);
    expect((await pending.publish()).kind).toBe("committed");
  });

  if (!isThrottled) return;
  test("a commit that is told to wait lands once, and is never unknown", async () => {
    const { table, pending, throttle } = await setUp();
    const wasMet = await throttle();
    expect([(await pending.publish()).kind, wasMet()]).toEqual(["committed", true]);
    expect(await table.rows()).toEqual([[1, "a"]]);
  });
}
