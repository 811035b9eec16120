import { expect, test } from "vitest";
import { TablePaths } from "../metadata/paths.ts";
import { DeleteIndex } from "./delete-index.ts";

const paths = new TablePaths("/t", { location: "/t", properties: {} });
const specOf = (id, ...transforms) => ({
  model: { id },
  json: { fields: transforms.map((transform) => ({ transform })) },
});
const entry = (path, sequenceNumber, file = {}, place = {}) => ({
  path,
  sequenceNumber,
  spec: specOf(1, "identity"),
  partition: ["x"],
  file: { file_path: `/t/${path}`, file_format: "PARQUET", ...file },
  ...place,
});
const pathBounds = (lower, upper) => ({
  lower_bounds: [{ key: 2147483546, value: Buffer.from(lower) }],
  upper_bounds: [{ key: 2147483546, value: Buffer.from(upper) }],
});
const POSITIONS = { content: 1 };
const KEYS = { content: 2, equality_ids: [1] };
const VECTOR = { content: 1, file_format: "PUFFIN", referenced_data_file: "/t/m", content_offset: 4n };

const applying = (...deletes) =>
  DeleteIndex.EMPTY.with([], deletes, paths)
    .index.applyingTo(entry("m", 5n), new Map())
    .map((each) => each.path);

test.each([
  ["positions of the same commit", true, entry("d", 5n, POSITIONS)],
  ["older positions", false, entry("d", 4n, POSITIONS)],
  ["positions in another partition", false, entry("d", 6n, POSITIONS, { partition: ["y"] })],
  ["unpartitioned positions", false, entry("d", 6n, POSITIONS, { spec: specOf(0), partition: [] })],
  ["positions of paths around it", true, entry("d", 6n, { ...POSITIONS, ...pathBounds("/t/a", "/t/z") })],
  ["positions of paths before it", false, entry("d", 6n, { ...POSITIONS, ...pathBounds("/t/a", "/t/b") })],
  ["positions of its own path", true, entry("d", 6n, { ...POSITIONS, ...pathBounds("/t/m", "/t/m") })],
  ["another file's vector", false, entry("d", 6n, { ...VECTOR, referenced_data_file: "/t/n" })],
  ["a vector from before the path was added again", false, entry("d", 4n, VECTOR)],
  ["keys of the same commit", false, entry("d", 5n, KEYS)],
  ["newer keys", true, entry("d", 6n, KEYS)],
  ["keys under another spec", false, entry("d", 6n, KEYS, { spec: specOf(2, "identity") })],
  [
    "keys under a spec of only void",
    true,
    entry("d", 6n, KEYS, { spec: specOf(2, "void"), partition: [null] }),
  ],
])("%s: %s", (_name, applies, deletes) => {
  expect(applying(deletes)).toEqual(applies ? ["d"] : []);
});

test("a vector stands for all positions but for no keys, and there is at most one", () => {
  expect(applying(entry("p", 6n, POSITIONS), entry("v", 7n, VECTOR), entry("k", 6n, KEYS))).toEqual([
    "v",
    "k",
  ]);
  expect(() => applying(entry("v", 6n, VECTOR), entry("w", 7n, VECTOR))).toThrow(/2 deletion vectors/);
});
