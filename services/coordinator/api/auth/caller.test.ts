import fc from "fast-check";
import { expect, test } from "vitest";
import { matches } from "../../../../lib/pattern.ts";
import { callerWith, RIGHTS } from "./caller.ts";

test("a pattern matches what the regular expression of the same meaning does", () => {
  const text = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 6 });
  fc.assert(
    fc.property(text("a", "b", ".", "*"), text("a", "b", "."), (pattern, name) => {
      const expression = new RegExp(`^${pattern.replaceAll(".", "\\.").replaceAll("*", ".*")}$`);
      expect(matches(pattern, name)).toBe(expression.test(name));
    }),
    { numRuns: 5_000 },
  );
});

test.each([
  ["*", true],
  ["shop.*", true],
  ["sh*", true],
  ["shop.orders", false],
  ["shop.o*", false],
  ["*.orders", false],
])("whether %s covers the whole namespace shop is %s", (pattern, expected) => {
  expect(callerWith("etl", [{ read: [pattern] }]).may("read", "shop.*")).toBe(expected);
});

test("admin includes the other rights, and they include nothing", () => {
  const held = RIGHTS.map((granted) =>
    RIGHTS.filter((right) => callerWith("etl", [{ [granted]: ["*"] }]).may(right, "shop.orders")),
  );
  expect(held).toEqual([["read"], ["write"], ["read", "write", "admin"]]);
});
