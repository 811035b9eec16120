import { expect, test } from "vitest";
import { dutiesOf, restMs, waitMs } from "./policy.ts";

const DAY_MS = 86_400_000;
const CREATED = { ownsFolder: false, isCreated: true };

test.each([
  ["an earlier release's own folder", { ownsFolder: true }, {}, [true, true]],
  ["a folder of which an earlier release says nothing", { ownsFolder: false }, {}, [false, false]],
  ["a word that makes no sense", CREATED, { "lakegate.upkeep": "off" }, [false, false]],
  [
    "compaction alone",
    CREATED,
    { "lakegate.upkeep": "false", "lakegate.optimize.auto": "true" },
    [true, false],
  ],
])("under the flag: %s", (_, entry, properties, [compacts, isVisited]) => {
  expect(dutiesOf(entry, { properties }, true)).toEqual({ compacts, isVisited });
});

test.each([{ redirect: { state: "ready" } }, { maintainedUnder: "catalogManaged" }])(
  "a table with %j is left alone",
  (state) => {
    const head = { properties: { "lakegate.upkeep": "true" }, ...state };
    expect(dutiesOf(CREATED, head, true)).toEqual({ compacts: false, isVisited: false });
  },
);

test.each([0, 3_000, 3_600_000, 7 * DAY_MS, Infinity])(
  "an idle table with a retention of %d ms soon gets one visit a day",
  (retentionMs) => {
    let visits = 0;
    for (let idleMs = 0; idleMs < 30 * DAY_MS; idleMs += waitMs(idleMs, retentionMs)) visits++;
    expect(visits).toBeGreaterThanOrEqual(30);
    expect(visits).toBeLessThan(30 + 25);
  },
);

test("a rest follows the work, but never outlasts the period", () => {
  expect([restMs(100, 8_000), restMs(60_000, 8_000)]).toEqual([300, 2_000]);
});
