import { expect, test } from "vitest";
import { exactLong } from "./avro-long.ts";

function zigzag(value: bigint): Buffer {
  const bytes = [];
  let rest = BigInt.asUintN(64, (value << 1n) ^ (value >> 63n));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

test("a long is exact on both sides of every power of two", () => {
  const values = Array.from({ length: 64 }, (_, bits) => 2n ** BigInt(bits))
    .flatMap((power) => [power - 1n, power, power + 1n, 1n - power, -power, -power - 1n])
    .filter((value) => BigInt.asIntN(64, value) === value);
  expect(values.map((value) => exactLong.toBuffer(value))).toEqual(values.map(zigzag));
  expect(values.map((value) => exactLong.fromBuffer(zigzag(value)))).toEqual(values);
});

test("a long that is cut short, and a number, are refused", () => {
  for (const value of [300n, 2n ** 60n])
    expect(() => exactLong.fromBuffer(zigzag(value).subarray(0, -1))).toThrow("truncated");
  expect(() => exactLong.toBuffer(1)).toThrow("invalid");
});
