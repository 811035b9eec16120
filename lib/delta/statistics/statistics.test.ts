import fc from "fast-check";
import { expect, test } from "vitest";
import { add, DeltaTable, pathsOf, withFeatures } from "../../../test/support/delta.ts";
import { parseTimestamp } from "../../table/calendar.ts";
import { compareScalars } from "../../table/value.ts";
import { membersOf } from "../log/exact-json.ts";
import { above, prefixOf } from "./string-bounds.ts";

async function read(field: object, stats: string, rest: object = {}) {
  const options = { fields: [{ name: "c", ...field }], protocol: withFeatures(["deletionVectors"]) };
  return (await DeltaTable.handMade(options, add("a", { stats, ...rest }))).statistics("a", "c");
}

const bounds = (min: string, max: string) =>
  `{"numRecords":2,"minValues":{"c":${min}},"maxValues":{"c":${max}}}`;

test("delta-rs filters by our decimal bounds and loses no row", async () => {
  const table = await DeltaTable.create("small decimal(7,2), wide decimal(38,10)");
  const wide = "1234567890123456789012345678.0123456789";
  const columns = {
    small: { min: -310n, max: 1999n, nullCount: 0 },
    wide: { min: -1n, max: BigInt(wide.replace(".", "")), nullCount: 0 },
  };
  const rows = [
    ["-3.10", "-0.0000000001"],
    ["19.99", wide],
  ];
  await table.append("a.parquet", rows, { columns });

  expect((await table.actions(1))[1].add.stats).toContain(`"maxValues":{"small":19.99,"wide":${wide}}`);
  expect(await table.rows("small < 20")).toEqual(rows);
  expect(await table.rows("small <= -3.10")).toEqual([rows[0]]);
  expect(await table.rows(`wide = CAST('${wide}' AS DECIMAL(38,10))`)).toEqual([rows[1]]);
  expect(await table.statistics("a.parquet", "small")).toEqual(columns.small);
  expect(await table.statistics("a.parquet", "wide")).toEqual(columns.wide);
});

test("the bounds that delta-rs writes hold its values", async () => {
  const table = new DeltaTable();
  const text = `${"z".repeat(70)}😀`;
  await table.deltaRs(`
    schema = "l bigint, a decimal(38,10), b decimal(38,0), c decimal(18,0), t timestamp, s string, f float"
    write_deltalake(location, table(schema, [[9007199254740993, "1234567890123456.0123456789",
      "123456789012345678901234567890", "123456789012345679", "2026-03-01T09:00:00.000999Z", "${text}", 1.1]]))`);
  const [path] = pathsOf(await table.log.latest());
  const values = {
    l: 9007199254740993n,
    a: 12345678901234560123456789n,
    b: 123456789012345678901234567890n,
    c: 123456789012345679n,
    t: parseTimestamp("2026-03-01 09:00:00.000999", 6),
    s: text,
    f: Math.fround(1.1),
  };
  for (const [column, value] of Object.entries(values)) {
    const { min = value, max = value, nullCount } = await table.statistics(path, column);
    expect([compareScalars(min, value) <= 0, compareScalars(max, value) >= 0, nullCount], column).toEqual([
      true,
      true,
      0,
    ]);
  }
  expect(await table.statistics(path, "l")).toMatchObject({ min: values.l, max: values.l });
});

test("bounds that other engines could misread are rounded outward or left out", async () => {
  const table = await DeltaTable.create("s string, t timestamp, nan double, inf double, n struct<x: int>");
  const long = `${"a".repeat(31)}😀z`;
  const columns = {
    s: { min: long, max: long },
    t: { min: -1n, max: 1n },
    nan: { min: 1, max: 1, nanCount: 1 },
    inf: { min: 0.5, max: Infinity, nanCount: 0 },
    "n.x": { min: 1n, max: 1n, nullCount: 1 },
  };
  const rows = [
    [long, "1969-12-31T23:59:59.999999Z", 1, 0.5, { x: 1 }],
    [long, "1970-01-01T00:00:00.000001Z", "NaN", "Infinity", null],
  ];
  await table.append("a.parquet", rows, { columns });
  expect(JSON.parse((await table.actions(1))[1].add.stats)).toEqual({
    numRecords: 2,
    minValues: { s: "a".repeat(31), t: "1969-12-31T23:59:59.999Z", inf: 0.5, n: { x: 1 } },
    maxValues: { s: `${"a".repeat(30)}b`, t: "1970-01-01T00:00:00.001Z", n: { x: 1 } },
    nullCount: { n: { x: 1 } },
  });
  expect(await table.rows(`s = '${long}' AND t > '1970-01-01T00:00:00Z' AND inf > 1`)).toEqual([rows[1]]);
});

test.each([
  [
    "a timestamp maximum gains 1 ms",
    "timestamp",
    '"2001-09-09T02:46:40.001+01:00"',
    { min: 1_000_000_000_001_000n, max: 1_000_000_000_002_000n },
  ],
  [
    "an old offset may have lost its seconds, as Monrovia's -00:44:30 has here",
    "timestamp",
    '"1969-12-31T23:15:30.000-00:44"',
    { min: -90_000_000n, max: 30_001_000n },
  ],
  [
    "a string that may be cut is raised",
    "string",
    `"${"a".repeat(32)}\ufffd"`,
    { max: `${"a".repeat(31)}b` },
  ],
  ["a short string is whole", "string", '"a\\"1"', { min: 'a"1', max: 'a"1' }],
  ["an exponent is exact", "decimal(20,10)", "1E-10", { min: 1n, max: 1n }],
  ["a value of another type is unknown", "integer", '"x"', { min: undefined, max: undefined }],
])("%s", async (_, type, text, expected) => {
  expect(await read({ type }, bounds(text, text))).toMatchObject(expected);
});

test("a decimal bound that a double rounded leaves room, even when padded to its scale", async () => {
  const { max } = await read({ type: "decimal(38,20)" }, bounds("1.0", "1.00000000000000000000"));
  expect(max).toBeGreaterThan(10n ** 20n + 10n ** 4n);
});

test("a NaN bound makes both unknown, and broken statistics are none", async () => {
  expect(await read({ type: "double" }, bounds("1.0", '"NaN"'))).toEqual({});
  expect(await read({ type: "long" }, '{"minValues":{"c":1')).toEqual({});
});

test("bounds from before a widening still hold", async () => {
  const metadata = { "delta.typeChanges": [{ fromType: "float", toType: "double" }] };
  expect(await read({ type: "double", metadata }, bounds("0.7", "1.1"))).toEqual({
    min: Math.fround(0.7),
    max: Math.fround(1.1),
  });
  expect(await read({ type: "decimal(12,2)" }, bounds("1", "2"))).toEqual({ min: 100n, max: 200n });
});

test("beside a vector, only wide statistics count, and of their null counts only none and all", async () => {
  const deletionVector = {
    storageType: "p",
    pathOrInlineDv: "/v.bin",
    offset: 1,
    sizeInBytes: 9,
    cardinality: 1,
  };
  const stats = (nulls: number, tight: boolean) =>
    JSON.stringify({ numRecords: 3, minValues: { c: 1 }, nullCount: { c: nulls }, tightBounds: tight });
  expect(await read({ type: "long" }, stats(0, true), { deletionVector })).toBeUndefined();
  expect(await read({ type: "long" }, stats(1, false), { deletionVector })).toEqual({ min: 1n });
  expect(await read({ type: "long" }, stats(0, false), { deletionVector })).toEqual({
    min: 1n,
    nullCount: 0,
  });
});

test.each([
  [{}, [2, 4, 7, 8]],
  [{ "delta.dataSkippingNumIndexedCols": "3" }, [2, 4]],
  [{ "delta.dataSkippingNumIndexedCols": "0", "delta.dataSkippingStatsColumns": "`N`, z" }, [4, 7, 8]],
])("the properties %o choose the columns with statistics", async (properties, ids) => {
  const table = await DeltaTable.create(
    "p int, a int, n struct<x: int, l: array<int>, y: int>, z int",
    properties,
    ["p"],
  );
  expect((await table.log.latest()).layout.statisticsFieldIds).toEqual(ids);
});

test("a cut string's bounds enclose it in UTF-8 order", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "\ud7ff", "\ue000", "\uffff", "😀", "\u{10ffff}") });
  fc.assert(
    fc.property(text, fc.nat(6), (value, length) => {
      const prefix = prefixOf(value, length);
      expect(Buffer.compare(Buffer.from(prefix), Buffer.from(value))).toBeLessThanOrEqual(0);
      const upper = above(prefix);
      if (upper === undefined) expect(prefix).toMatch(/^\u{10ffff}*$/u);
      else expect(Buffer.compare(Buffer.from(upper), Buffer.from(value))).toBe(1);
    }),
  );
});

test("an object's members are cut out whole", () => {
  fc.assert(
    fc.property(fc.dictionary(fc.string(), fc.jsonValue()), (object) => {
      const json = JSON.stringify(object);
      expect([...membersOf(json).keys()]).toEqual(Object.keys(object));
      expect(`{${[...membersOf(json).values()].join()}}`).toBe(json);
    }),
  );
});
