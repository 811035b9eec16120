import { expect, test } from "vitest";
import { dueFiles, isCandidate } from "./due-files.ts";

const MIB = 2 ** 20;
const layout = { targetFileSizeBytes: 512 * MIB };
const file = (sizeBytes: number, more = {}) => ({
  path: `${sizeBytes}.parquet`,
  sizeBytes,
  partition: { spec: { id: 0, fields: [] }, values: [] },
  deletes: [],
  ...more,
});
const sizesDue = (sizes: number[], expectsMore: boolean) =>
  [
    ...dueFiles(
      layout,
      sizes.map((size) => file(size)),
      3,
      expectsMore,
    ).due,
  ]
    .map(({ sizeBytes }) => sizeBytes)
    .sort();

test("a file that outweighs the smaller ones waits, until no more are expected", () => {
  expect(sizesDue([1, 40 * MIB, 2, 9 * MIB], true)).toEqual([1, 2]);
  expect(sizesDue([1, 40 * MIB, 2, 9 * MIB], false)).toHaveLength(4);
  expect(sizesDue([1, 2], false)).toEqual([]);
});

test("a stream of small files is rewritten a few times over, and leaves few files", () => {
  let [files, rewrittenBytes] = [[], 0];
  for (let count = 0; count < 6_000; count++) {
    files.push(file(10_000));
    const { due } = dueFiles(layout, files, 50, true);
    const bytes = [...due].reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
    if (due.size > 1) files = [...files.filter((each) => !due.has(each)), file(bytes)];
    rewrittenBytes += bytes;
    expect(files.length).toBeLessThan(50);
  }
  // Merging them all each time would rewrite 60 times as much as arrived.
  expect(rewrittenBytes / (6_000 * 10_000)).toBeLessThan(8);
});

test("a file that no task could open is never chosen", () => {
  const files = [file(1), file(1, { encoding: "orc" }), file(1, { path: "/elsewhere/a.parquet" })];
  expect(files.map((each) => isCandidate(layout, each))).toEqual([true, true, false]);
});
