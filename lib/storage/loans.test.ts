import { expect, test } from "vitest";
import { deferred } from "../deferred.ts";
import { systemEnvironment } from "../environment.ts";
import { Loans } from "./loans.ts";

const MINUTE_MS = 60_000;

/** The folder's keys last an hour, and each client is known by the number of its keys. */
function setUp() {
  const state = { nowMs: 0, asked: 0, isAway: false, closed: [] };
  const loans = new Loans({ ...systemEnvironment, now: () => state.nowMs }, async (_folder, { key }) => ({
    key,
    close: () => state.closed.push(key),
  }));
  loans.lend("s3://b/t", async () => {
    if (state.isAway) throw new Error("the catalog is away");
    return { variables: { key: ++state.asked }, expiresAtMs: state.nowMs + 60 * MINUTE_MS };
  });
  const via = loans.before(async (_location, work) => work({ key: "own" }));
  return { state, via, keyAt: (location = "s3://b/t/file") => via(location, async ({ key }) => key) };
}

test("only what lies in the folder gets its keys, which are fetched once", async () => {
  const { keyAt } = setUp();
  const locations = ["s3://b/t", "s3://b/t/a/b", "s3://b/t2/a", "s3://b", "/s3://b/t"];
  expect(await Promise.all(locations.map((each) => keyAt(each)))).toEqual([1, 1, "own", "own", "own"]);
});

test("keys outlast a catalog that is away, until they expire", async () => {
  const { state, keyAt } = setUp();
  await keyAt();
  Object.assign(state, { isAway: true, nowMs: 59 * MINUTE_MS });
  expect(await keyAt()).toBe(1);
  state.nowMs = 60 * MINUTE_MS;
  await expect(keyAt()).rejects.toThrow("the catalog is away");
  state.isAway = false;
  expect(await keyAt()).toBe(2);
});

test("a client with old keys is closed once its transfers have ended", async () => {
  const { state, via, keyAt } = setUp();
  await keyAt();
  const transfer = deferred();
  const running = via("s3://b/t/large", () => transfer.promise);
  state.nowMs = 5 * MINUTE_MS;
  expect([await keyAt(), state.closed]).toEqual([2, []]);
  transfer.resolve();
  await running;
  expect(state.closed).toEqual([1]);
});
