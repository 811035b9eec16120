import fc from "fast-check";
import { expect, test } from "vitest";
import { compareScalars } from "../../table/value.ts";
import { lowerBound, readMetrics, upperBound, writeMetrics } from "./metrics.ts";
import { decodeBound, encodeBound } from "./values.ts";

const decimal = { kind: "decimal", precision: 38, scale: 2 };

test.each([
  [0n, decimal, "00"],
  [127n, decimal, "7f"],
  [128n, decimal, "0080"],
  [-128n, decimal, "80"],
  [-129n, decimal, "ff7f"],
  [-2n, { kind: "int" }, "feffffff"],
  [1n, { kind: "long" }, "0100000000000000"],
  [1, { kind: "float" }, "0000803f"],
])("%s as %j is %s", (value, type, hex) => {
  expect(encodeBound(value, type).toString("hex")).toBe(hex);
  expect(decodeBound(Buffer.from(hex, "hex"), type)).toBe(value);
});

test("four-byte bounds survive a promotion", () => {
  const read = (hex, kind) => decodeBound(Buffer.from(hex, "hex"), { kind });
  expect([read("feffffff", "long"), read("0000803f", "double")]).toEqual([-2n, 1]);
  expect([read("01000000", "timestamp_ntz"), read("01000000", "timestamp_ntz_ns")]).toEqual([
    86_400_000_000n,
    86_400_000_000_000n,
  ]);
});

test("cut bounds still enclose the value, and are valid text", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "\u007f", "\ud7ff", "\uffff", "😀", "\u{10ffff}") });
  const bytes = fc.uint8Array({ min: 254 });
  fc.assert(
    fc.property(fc.oneof(text, bytes), (value) => {
      const type = { kind: typeof value === "string" ? "string" : "binary" };
      const stored = (bound) => decodeBound(encodeBound(bound, type), type);
      expect(compareScalars(stored(lowerBound(value, 2)), value)).toBeLessThanOrEqual(0);
      const upper = upperBound(value, 2);
      if (upper === undefined) return;
      expect([...upper].length).toBeLessThanOrEqual(2);
      expect(stored(upper)).toEqual(upper);
      expect(compareScalars(upper, value)).toBeGreaterThanOrEqual(0);
    }),
  );
});

test("zero is bounded on both signs, NaN is only counted, and what does not fit is left out", () => {
  const roundTrip = (kind, statistics) => {
    const record = writeMetrics(3, new Map([[1, statistics]]), [{ id: 1, type: { kind }, boundLength: 16 }]);
    return readMetrics(record, 1, { kind });
  };
  expect(roundTrip("double", { min: 0, max: -0, nanCount: 1 })).toEqual({ min: -0, max: 0, nanCount: 1 });
  expect(roundTrip("int", { min: 1n, max: 2n ** 31n })).toEqual({ min: 1n });
  const bound = (value) => [{ key: 1, value: encodeBound(value, { kind: "double" }) }];
  expect(
    readMetrics({ lower_bounds: bound(5), upper_bounds: bound(Number.NaN) }, 1, { kind: "double" }),
  ).toEqual({});
});
