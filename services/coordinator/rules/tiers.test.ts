import { expect, test } from "vitest";
import { appending, file, replacing, snapshot, transaction } from "../../../test/support/rules.ts";
import { follow, footprintOf, screen } from "./tiers.ts";

const OWN = file("own", 0, 9);
const told = (given, winner) => {
  const screening = screen(footprintOf(transaction(given)), winner);
  return screening.kind === "harmless"
    ? screening.tier
    : `row, else ${screening.verdict?.change ?? "harmless"}`;
};

test.each([
  ["a file of another partition", { where: "p = 0" }, appending(file("new", 0, 9, 1)), "partition"],
  ["a file with other bounds", { where: "id = 5" }, appending(file("new", 6, 9)), "statistics"],
  [
    "a file that may hold a row that was read",
    { where: "id = 5" },
    appending(file("new", 0, 9)),
    "row, else added",
  ],
  [
    "the rewrite of such a file",
    { where: "id = 5" },
    replacing(file("old", 0, 9), file("new", 0, 9)),
    "row, else removed",
  ],
  [
    "the rewrite of an own file",
    { where: "id = 5", takes: [OWN] },
    replacing(OWN, file("new", 0, 9)),
    "row, else own-row-removed",
  ],
  [
    "the removal of a file that may hold an equal row",
    { takes: [OWN] },
    replacing(file("twin", 0, 9)),
    "row, else harmless",
  ],
  [
    "a compaction",
    { where: "true", takes: [OWN] },
    { ...replacing(OWN, file("new", 0, 9)), record: { rowsUnchanged: true } },
    "partition",
  ],
  [
    "a blind append, under write-serializable",
    { where: "true", isolation: "write-serializable" },
    appending(file("new", 0, 9)),
    "partition",
  ],
  [
    "any other append, under write-serializable",
    { where: "true", isolation: "write-serializable" },
    { ...appending(file("new", 0, 9)), blindAppend: false },
    "row, else added",
  ],
  [
    "a row that was only read, under snapshot isolation",
    { where: "true", isolation: "snapshot" },
    replacing(file("old", 0, 9)),
    "partition",
  ],
])("a winner with %s", (_, given, winner, tier) => {
  expect(told(given, winner)).toBe(tier);
});

test("a table that stops at the partition tier does not look at bounds", () => {
  const base = snapshot([], { properties: { "lakegate.conflict.tier": "partition" } });
  expect(told({ where: "id = 5", base }, appending(file("new", 6, 9)))).toBe("row, else added");
});

test("own rows are followed into the files that may hold them, and the earlier footprint stays as it was", () => {
  const before = footprintOf(transaction({ takes: [OWN] }));
  const after = follow(
    before,
    replacing(OWN, file("heir", 1, 9), file("far", 20, 29), file("elsewhere", 0, 9, 1)),
  );
  expect([[...before.paths], [...after.paths]]).toEqual([["own"], ["own", "heir"]]);
  expect(screen(after, replacing(file("heir", 1, 9))).verdict.change).toBe("own-row-removed");
  expect(follow(before, replacing(file("other", 0, 9), file("heir", 0, 9)))).toBe(before);
});
