import { expect, test } from "vitest";
import { sumBy } from "../../collections.ts";
import { joined } from "../pieces.ts";
import { copiedBytesOf, MIN_PART_BYTES, partsOf } from "./parts.ts";

const MIB = 2 ** 20;

test.each([
  [[1, -30, 1], 26],
  [[-30, 1, -6], 30],
  [[4, -5.5, 12, -5], 5],
  [[-4, 0.5, -4, 0.5, -4], 0],
  [[-300], 300],
])("pieces of %j MiB, the negative ones from the source, leave the store %i to copy", (sizes, copied) => {
  const pieces = sizes.map((size, at) => ({
    offset: at * 1000 * MIB,
    length: Math.abs(size) * MIB,
    ...(size > 0 && { localPath: "new" }),
  }));
  const parts = partsOf(pieces);
  const contents = parts.map((part) => ("copied" in part ? [part.copied] : part.sent));
  expect(joined(contents.flat())).toEqual(pieces);
  for (const each of contents.slice(0, -1))
    expect(sumBy(each, ({ length }) => length)).toBeGreaterThanOrEqual(MIN_PART_BYTES);
  expect(copiedBytesOf(parts)).toBe(copied * MIB);
});
