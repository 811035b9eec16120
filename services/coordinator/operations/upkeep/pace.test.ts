import { expect, onTestFinished, test, vi } from "vitest";
import { deferred } from "../../../../lib/deferred.ts";
import { systemEnvironment } from "../../../../lib/environment.ts";
import { Pace } from "./pace.ts";

function paced(waiting: () => number | Promise<number>) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const pace = new Pace(systemEnvironment, [{ waiting }]);
  const started: ReturnType<typeof deferred>[] = [];
  const start = () =>
    void pace.rowWork(new AbortController().signal, () => started[started.push(deferred()) - 1].promise);
  const countAfter = (ms: number) => vi.advanceTimersByTimeAsync(ms).then(() => started.length);
  return { start, started, countAfter };
}

test("a bin waits while callers' tasks do, but not for ever", async () => {
  let backlog = 1;
  const { start, countAfter } = paced(() => backlog);
  start();
  expect(await countAfter(1_000)).toBe(0);
  backlog = 0;
  expect(await countAfter(50)).toBe(1);
  backlog = 1;
  start();
  expect([await countAfter(4_900), await countAfter(200)]).toEqual([1, 2]);
});

test("two bins run at once, even if the queue cannot be asked", async () => {
  const { start, started, countAfter } = paced(() => Promise.reject(new Error("Redis is away")));
  for (const _ of [1, 2, 3]) start();
  expect(await countAfter(0)).toBe(2);
  started[0].resolve();
  expect(await countAfter(0)).toBe(3);
});
