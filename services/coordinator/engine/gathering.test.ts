import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { systemEnvironment } from "../../../lib/environment.ts";
import { Gathering } from "./gathering.ts";

const FILES = new Set(["a"]);

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** The simulated time for which a batch waits, when `answered` callers heard of one that took 100 ms. */
async function waitedMs(
  answered: number,
  arrivalsMs: number[],
  meanwhile = (_: Gathering) => {},
  files = FILES,
) {
  const gathering = new Gathering({ ...systemEnvironment, now: () => Date.now() });
  const startedMs = Date.now();
  gathering.noteAnswered(answered, 100, FILES);
  meanwhile(gathering);
  for (const atMs of arrivalsMs) setTimeout(() => gathering.noteArrival(FILES), atMs);
  const ended = gathering.wait(files).then(() => Date.now() - startedMs);
  await vi.runAllTimersAsync();
  return ended;
}

test("a batch leaves when all who were answered are back", async () => {
  expect(await waitedMs(3, [5, 10, 25])).toBe(25);
  expect(await waitedMs(1, [], (gathering) => gathering.noteArrival(FILES))).toBe(0);
});

test("it gives up when they stop coming", async () => {
  expect(await waitedMs(3, [5, 90])).toBe(25);
});

test("it waits for a statement that is being planned, but no longer than the last batch took", async () => {
  const planning = (gathering: Gathering) => void gathering.whilePlanning(new Promise(() => {}));
  expect(await waitedMs(1, [70], planning)).toBe(70);
  expect(await waitedMs(1, [700], planning)).toBe(100);
});

test("work on other files does not wait", async () => {
  expect(await waitedMs(3, [], undefined, new Set(["b"]))).toBe(0);
});
