import fc from "fast-check";
import { expect, test } from "vitest";
import { parseAction } from "../log/actions.ts";
import { pathFromUri } from "../snapshot/paths.ts";
import { rowCountOf } from "../statistics/reader.ts";
import { entryOfLine } from "./line-entry.ts";

const tricky = fc.string({
  unit: fc.constantFrom("a", "é", '"', "\\", "{", "}", '},"size":7,', "%61"),
  maxLength: 2,
});
const text = fc.oneof(fc.constant("a"), tricky);
const rarely = (arbitrary) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 5 }, arbitrary);
const VECTOR = { storageType: "u", pathOrInlineDv: "v", sizeInBytes: 1, cardinality: 1 };

test("a summary says what parsing its line would", () => {
  const adds = fc.record({
    path: text,
    partitionValues: fc.dictionary(text, fc.option(text), { maxKeys: 2 }),
    size: fc.oneof(fc.nat(), fc.maxSafeNat()),
    modificationTime: fc.nat(),
    dataChange: fc.constant(false),
    stats: fc.constantFrom(
      undefined,
      '{"numRecords":12}',
      '{"numRecords": 0,"a":1}',
      '{"numRecords":1.5}',
      '{"a":1,"numRecords":3}',
    ),
    tags: rarely(fc.dictionary(text, text)),
    deletionVector: rarely(fc.constant(VECTOR)),
    baseRowId: rarely(fc.nat()),
    defaultRowCommitVersion: rarely(fc.nat()),
  });
  let summarized = 0;
  for (const given of fc.sample(adds, { seed: 1, numRuns: 3000 })) {
    const line = `${JSON.stringify({ add: given })}\n`;
    const [entry, { add }] = [entryOfLine("/t", line), parseAction(line, "/t")];
    expect([entry.path, entry.add]).toEqual([pathFromUri("/t", add.path), add]);
    if (!entry.summary) continue;
    summarized++;
    const { partitionValues, size, stats, deletionVector, baseRowId, defaultRowCommitVersion } = add;
    expect(entry.summary).toEqual({ partitionValues, size, rowCount: rowCountOf(stats) });
    expect(deletionVector ?? baseRowId ?? defaultRowCommitVersion).toBeUndefined();
  }
  expect(summarized).toBeGreaterThan(100);
});
