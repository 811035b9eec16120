import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { systemEnvironment } from "../../../lib/environment.ts";
import { file, read, replacing } from "../../../test/support/rules.ts";
import { Reservations } from "./reservations.ts";

const MINUTE = 60_000;
let reservations: Reservations;
beforeEach(() => {
  vi.useFakeTimers();
  reservations = new Reservations({ ...systemEnvironment, now: () => Date.now() });
});
afterEach(() => void vi.useRealTimers());

/** Work that asks for the files whose names are these letters. */
function ask(
  letters: string,
  kind = "turn",
  { where = undefined, signal = new AbortController().signal } = {},
) {
  const own = Object.assign(reservations.create(), { work: { letters } });
  const scope = { paths: new Set(letters), reads: where ? [read(where)] : [] };
  if (kind === "prepared") reservations.keep(own, kind, scope, MINUTE);
  else reservations.take(own, kind, scope, MINUTE, signal).catch(() => {});
  return own;
}
const holders = () => reservations.held.map(({ work }) => work.letters).sort();
const blockerOf = (own, changed, cleared = []) =>
  reservations.blockerOf(own, () => [{ before: changed }], new Set(cleared));

test("turns with one file follow one another, and those with other files do not wait", () => {
  const first = ask("a");
  ask("ab");
  ask("c");
  expect(holders()).toEqual(["a", "c"]);
  reservations.release(first);
  expect(holders()).toEqual(["ab", "c"]);
});

test("wide work that waits for one file keeps nobody from the others, until that wait is over", () => {
  const long = ask("a");
  ask("abc");
  const small = ask("b");
  expect(holders()).toEqual(["a", "b"]);
  reservations.release(long);
  ask("c");
  expect(holders()).toEqual(["b"]);
  reservations.release(small);
  expect(holders()).toEqual(["abc"]);
});

test("whoever has the turn takes along those who wait for it alone, and then has their files too", () => {
  const [leader] = [ask("a"), ask("z"), ask("ab"), ask("az"), ask("ac")];
  expect(reservations.takeAlong(leader, ({ letters }) => letters !== "ac")).toEqual([{ letters: "ab" }]);
  ask("b");
  expect(holders()).toEqual(["a", "z"]);
});

test("a caller that leaves gives up its place, and a turn that is never ended lapses", () => {
  const leaving = new AbortController();
  ask("a");
  ask("ab", "turn", { signal: leaving.signal });
  ask("ac");
  leaving.abort();
  vi.advanceTimersByTime(MINUTE);
  expect(holders()).toEqual(["ac"]);
});

test("a turn delays no commit, and a hold only later ones that may disturb it", () => {
  const earlier = reservations.create();
  ask("t");
  const hold = ask("a", "hold", { where: "id = 50" });
  const later = reservations.create();
  const files = [file("t", 0, 9), file("a", 0, 9), file("b", 40, 60), file("c", 0, 9)];
  expect(files.map((each) => blockerOf(later, each))).toEqual([undefined, hold, hold, undefined]);
  expect(blockerOf(earlier, files[1])).toBeUndefined();
});

test("a prepared transaction outranks every hold, and waits only for one that was prepared before it", () => {
  const hold = ask("a", "hold");
  const [first, second] = [ask("a", "prepared"), ask("a", "prepared")];
  const A = file("a", 0, 9);
  expect([hold, first, second].map((own) => blockerOf(own, A))).toEqual([first, undefined, first]);
  expect(blockerOf(second, A, [first.work])).toBeUndefined();
});

test("whoever waits for a hold looks again when that becomes a prepared transaction", async () => {
  const hold = ask("a", "hold");
  const { ended } = hold.held;
  reservations.keep(hold, "prepared", hold, MINUTE);
  await ended.promise;
  expect(hold.held.ended).not.toBe(ended);
});

test("a reserved file's successors are reserved with it, but not the other partitions of that version", () => {
  const hold = ask("a", "hold");
  reservations.observe({
    steps: [{ commit: replacing(file("a", 0, 9), file("heir", 0, 9), file("other", 0, 9, 1)) }],
  });
  expect([...hold.paths]).toEqual(["a", "heir"]);
});

test("another coordinator's announcement delays every change of a file, until it is released or lapses", () => {
  const observe = (record) =>
    reservations.observe({ steps: [{ commit: { changes: [], timestampMs: Date.now(), record } }] });
  const isDelayed = () => blockerOf(reservations.create(), file("any", 0, 9)) !== undefined;
  observe({ reserves: { id: "one", durationMs: 1_000 } });
  observe({ releases: ["another"] });
  expect(isDelayed()).toBe(true);
  observe({ releases: ["one"] });
  expect(isDelayed()).toBe(false);
  observe({ reserves: { id: "two", durationMs: 1_000 } });
  vi.advanceTimersByTime(1_000);
  expect(isDelayed()).toBe(false);
});
