import { expect, test } from "vitest";
import { add, alteration, DeltaTable } from "../../../test/support/delta.ts";
import { expectSelectionsRight } from "../../../test/support/selections.ts";
import { physicalName } from "../../table/schema.ts";
import { MAX_CACHED_FILES } from "./file.ts";

const PROPERTIES = {
  "delta.columnMapping.mode": "name",
  "delta.enableTypeWidening": "true",
  "delta.enableDeletionVectors": "true",
  "delta.checkpointInterval": "1",
};
const VECTOR = {
  storageType: "u",
  pathOrInlineDv: "^-aqEH.-t@S}K{vb[*k^",
  offset: 1,
  sizeInBytes: 34,
  cardinality: 1,
};

/** Some have no statistics, some a NULL partition or NaN for a bound, and some a vector that voids their bounds. */
function adds({ layout }, count: number) {
  const [a, b, f, p] = layout.fields.map(physicalName);
  return Array.from({ length: count }, (_, n) => {
    const low = (n * 37) % count;
    const stats = JSON.stringify({
      numRecords: 5,
      minValues: { [a]: low, [b]: -low, [f]: (low % 50) + 0.1 },
      maxValues: { [a]: low + 2, [b]: -low, [f]: n % 89 === 0 ? "NaN" : (low % 50) + 0.1 },
      nullCount: { [a]: n % 83 === 0 ? 1 : 0, [b]: 0, [f]: 0 },
    });
    return add(`f${n}`, {
      partitionValues: { [p]: n % 71 === 0 ? null : String(n % 100) },
      stats: n % 97 === 0 ? undefined : stats,
      deletionVector: n % 101 === 0 ? VECTOR : undefined,
    });
  });
}

test.each([
  ["commits", 600],
  ["a packed checkpoint", MAX_CACHED_FILES + 100],
])("files from %s are found through renamed, swapped and widened columns", async (_, count) => {
  const table = await DeltaTable.create("a int, b int, f float, p int", PROPERTIES, ["p"]);
  await table.writeCommit(1, ...adds(await table.log.latest(), count));
  if (count > MAX_CACHED_FILES) await table.log.maintain(await table.log.latest());
  let snapshot = await table.log.latest();
  const advanced = async () => {
    ({ snapshot } = await table.log.advance(snapshot));
    return snapshot;
  };
  const conditions = [
    "a = 40",
    "b = -40",
    "a IS NULL",
    "p = 7",
    "p IS NULL",
    "p IN (1, 2) AND a < 90",
    "a = 3 OR b = -9",
  ];
  const asFloat = ["f = CAST(7.1 AS float)", "f < 1"];
  const [a, b] = expectSelectionsRight(snapshot, [...conditions, ...asFloat]);
  expect(Math.max(a, b)).toBeLessThan(count / 20);

  await table.alter(
    alteration.rename("a", "was"),
    alteration.rename("b", "a"),
    alteration.rename("was", "b"),
  );
  expect(expectSelectionsRight(await advanced(), ["b = 40", "a = -40", ...conditions]).slice(0, 2)).toEqual([
    a,
    b,
  ]);

  await table.alter(
    alteration.widen("b", "bigint"),
    alteration.widen("f", "double"),
    alteration.widen("p", "bigint"),
  );
  await table.remove("f7");
  await table.mask("f107", [0]);
  expectSelectionsRight(await advanced(), [...conditions, ...asFloat, "b = 40"]);

  await table.alter(alteration.drop("b"), alteration.add("b bigint"));
  expect(expectSelectionsRight(await advanced(), ["b = 40"])).toEqual([count - 1]);
});

test("an index does not outlive the partitioning that it was built under, nor fail on files that have left", async () => {
  const fields = ["p", "q"].map((name) => ({ name, type: "string" }));
  const files = Array.from({ length: 400 }, (_, n) =>
    add(`f${n}`, { partitionValues: { p: n < 5 ? "x" : `${n}`, q: `${n % 40}` } }),
  );
  const table = await DeltaTable.handMade({ fields, metadata: { partitionColumns: ["p"] } }, ...files);
  const first = await table.log.latest();
  expect(expectSelectionsRight(first, ["p = '9'", "q = '9'"])).toEqual([1, 400]);

  const { metaData } = (await table.actions(0))[1];
  const schemaString = metaData.schemaString.replace('"type":"string"', '"type":"long"');
  const removes = files.slice(0, 5).map(({ add: { path } }) => ({ remove: { path, dataChange: true } }));
  await table.writeCommit(1, ...removes);
  await table.writeCommit(2, { metaData: { ...metaData, schemaString, partitionColumns: ["p", "q"] } });
  const { snapshot } = await table.log.advance(first);
  expect(expectSelectionsRight(snapshot, ["p = 9", "q = '9'"])).toEqual([1, 10]);

  await table.writeCommit(3, { metaData: { ...metaData, schemaString, partitionColumns: ["q"] } });
  expect(expectSelectionsRight((await table.log.advance(snapshot)).snapshot, ["p = 9"])).toEqual([395]);
});
