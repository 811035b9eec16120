import { expect, test } from "vitest";
import { encodeMemberFiles, sharesOf } from "./member-files.ts";

const added = (...paths: string[]) => paths.map((path) => ({ after: { path } }));
const ENCODED = encodeMemberFiles([
  { memberCount: 1, paths: ["a", "b"] },
  { memberCount: 2, paths: ["c", "d", "e"] },
  { memberCount: 1, paths: [] },
]);

test("each transaction gets its own changes, in whatever order they come, and the largest lists none", () => {
  expect(ENCODED).toEqual(["ypeBEsPiPoFg", "*", "=", ""]);
  expect(sharesOf(ENCODED, added("e", "b", "c", "a", "d"))).toEqual([
    { members: [0], changes: added("a", "b") },
    { members: [1, 2], changes: added("e", "c", "d") },
    { members: [3], changes: [] },
  ]);
});

test("a hash that fits no change, or several, leaves all in doubt", () => {
  expect(sharesOf(ENCODED, added("a", "c"))).toBeUndefined();
  expect(sharesOf(ENCODED, added("a", "b", "b"))).toBeUndefined();
});
