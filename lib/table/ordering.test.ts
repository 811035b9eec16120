import { expect, test } from "vitest";
import { binsToOrder } from "./ordering.ts";

const TARGET = 100;
const partition = { spec: { id: 0, fields: [] }, values: [] };
const ordering = { runOf: ({ path }) => (path === "new" ? undefined : path) };

/** Each file is named after its run. */
const due = (runs: Record<string, number[]>, target = TARGET) => {
  const files = Object.entries(runs).flatMap(([path, sizes]) =>
    sizes.map((sizeBytes) => ({ path, sizeBytes, partition, deletes: [] })),
  );
  return [
    ...new Set(
      binsToOrder(files, ordering, target, new Set())
        .flat()
        .map(({ path }) => path),
    ),
  ];
};

test.each([
  ["a lone small run is left", { a: [10], b: [100, 100] }, []],
  ["a small run joins new files", { a: [10], b: [100], new: [500] }, ["new", "a"]],
  ["a run of scattered files is cut anew", { a: Array(20).fill(10) }, ["a"]],
  ["three runs of a like size are left", { a: [100], b: [100], c: [100, 100], d: Array(9).fill(100) }, []],
  [
    "four become one, without the larger",
    { a: [100], b: [100], c: [100, 100], d: Array(9).fill(100), e: [90] },
    ["a", "b", "c", "e"],
  ],
  [
    "runs that one task could not take are left",
    { a: [2 ** 30], b: [2 ** 30], c: [2 ** 30], d: [2 ** 30] },
    [],
  ],
])("%s", (_, runs, expected) => expect(due(runs)).toEqual(expected));

test("runs that could not share a bin are left, however small or large the target", () => {
  const half = Array(500).fill(TARGET);
  expect(due({ a: half, b: half, c: half, d: half })).toEqual([]);
  expect(due({ a: [2.5 * 2 ** 30], b: [2.5 * 2 ** 30] }, 4 * 2 ** 30)).toEqual([]);
});
