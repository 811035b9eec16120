import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeActions } from "../log/commit-file.ts";
import { pathFromUri } from "../snapshot/paths.ts";
import { PackedEntries } from "./packed-entries.ts";

const add = (path: string, size: number) => ({ add: { path, size } });

function pack(blocks) {
  const packed = new PackedEntries("/t");
  for (const block of blocks) packed.append(encodeActions(block));
  return packed;
}

test("packed entries hold what a map would, whatever their paths and however often they come", () => {
  const path = fc.string({
    unit: fc.constantFrom("a", "é", '"', "\\", "\n", "%61", "😀", "/", ".", ":"),
    minLength: 1,
    maxLength: 3,
  });
  const blocks = fc.array(fc.array(fc.tuple(path, fc.nat()), { minLength: 1 }));
  fc.assert(
    fc.property(blocks, fc.array(path), (given, left) => {
      const packed = pack(given.map((block) => block.map(([uri, size]) => add(uri, size))));
      const sizes = new Map(given.flat().map(([uri, size]) => [pathFromUri("/t", uri), size]));
      const listed = (entries) => [...entries.values()].map((entry) => [entry.path, entry.add.size]).sort();
      expect([packed.size, listed(packed)]).toEqual([sizes.size, [...sizes].sort()]);
      expect([...packed.keys()].sort()).toEqual([...sizes.keys()].sort());
      for (const each of [...sizes.keys(), ...left]) expect(packed.get(each)?.add.size).toBe(sizes.get(each));

      const rest = new PackedEntries("/t");
      for (const lines of packed.linesWithout(new Set(left))) rest.append(lines);
      expect(listed(rest)).toEqual([...sizes].filter(([each]) => !left.includes(each)).sort());
    }),
    { seed: 1 },
  );
});

test("paths whose hashes collide stay apart", () => {
  // Among this many, about forty pairs share a hash.
  const paths = Array.from({ length: 300_000 }, (_, index) => `${(index * 2654435761).toString(36)}.parquet`);
  const packed = pack([paths.map(add)]);
  expect(packed.size).toBe(paths.length);
  expect(paths.filter((path, index) => packed.get(path)?.add.size !== index)).toEqual([]);
});
