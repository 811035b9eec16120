import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { LocalStorage } from "../../../lib/storage/local.ts";
import type { FileReference } from "../../../lib/table/file.ts";
import { toArray } from "../../../lib/table/positions.ts";
import { TaskBench } from "../../../test/support/tasks.ts";

const bench = new TaskBench("a bigint, b double");
const [A, B] = bench.fields.map(({ id }) => id);

const keyFile = ({ path }: FileReference, fieldIds: number[]) =>
  ({ kind: "equality", id: path, path, encoding: "parquet", fieldIds }) as const;
const hiddenIn = async (files: FileReference[]) =>
  (await bench.run("liveness", { files })).map(({ deleted }) => [...toArray(deleted)]);

test("each file loses just the rows that its own key files name", async () => {
  const row = fc.tuple(fc.constantFrom("NULL", 1, 2, 3, 4, 5), fc.constantFrom("NULL", "'NaN'", 0.5, 1, 2));
  const [dataRows, keyRows] = [
    fc.sample(fc.array(row, { minLength: 1, maxLength: 12 }), { numRuns: 6, seed: 1 }),
    fc.sample(fc.array(row, { minLength: 1, maxLength: 2 }), { numRuns: 100, seed: 2 }),
  ];
  const data = [];
  for (const rows of dataRows) data.push(await bench.file(rows));
  const keys = [];
  for (const [at, rows] of keyRows.entries()) {
    const columns = at % 10 === 0 ? [0] : [0, 1];
    const fieldIds = columns.map((column) => [A, B][column]);
    keys.push({ rows, columns, deletes: keyFile(await bench.file(rows), fieldIds) });
  }
  // One path comes several times, as it does in the two sides of a change.
  const use = fc.tuple(fc.nat(data.length - 1), fc.shuffledSubarray(keys, { maxLength: 12 }));
  await fc.assert(
    fc.asyncProperty(fc.array(use, { minLength: 1, maxLength: 30, size: "max" }), async (uses) => {
      const files = uses.map(([at, own]) => ({ ...data[at], deletes: own.map(({ deletes }) => deletes) }));
      const expected = uses.map(([at, own]) =>
        dataRows[at].flatMap((values, position) =>
          own.some(({ rows, columns }) => rows.some((key) => columns.every((c) => key[c] === values[c])))
            ? [position]
            : [],
        ),
      );
      expect(await hiddenIn(files)).toEqual(expected);
    }),
    { numRuns: 15 },
  );
});

test("a key file is opened once, however many data files it applies to", async () => {
  const epochs = [];
  for (let epoch = 0; epoch < 70; epoch++) {
    const rows = [
      [epoch + 1, 0],
      [0, 0],
    ];
    epochs.push({ data: await bench.file(rows), keys: keyFile(await bench.file(rows), [A]) });
  }
  const files = epochs.map(({ data }, at) => ({
    ...data,
    deletes: epochs.slice(at + 1).map(({ keys }) => keys),
  }));
  const resolved = vi.spyOn(LocalStorage.prototype, "canonical");
  expect(await hiddenIn(files)).toEqual([...Array(69).fill([1]), []]);
  expect(resolved.mock.calls.filter(([path]) => path.endsWith(`/${epochs[69].keys.path}`))).toHaveLength(1);
  resolved.mockRestore();
});
